/* Compresses and writes on a thread of its own, so that draining the rings never waits for it. */
#pragma once

#include "pt-record/recording/write_batch.h"
#include "pt-record/settings/settings.h"

struct writer;

/* `has_ended` is called ten times a second while a writer function waits for the output. Once it
 * returns true, that function fails. */
struct patience {
	bool (*has_ended)(void *context);
	void *context;
};

/* Only a whole recording replaces an earlier file. */
enum writer_ending {
	ENDS_UNSTARTED, /* nothing was recorded, so no file is left */
	ENDS_CUT_SHORT, /* without the end mark */
	ENDS_EARLY, /* valid, but the engine has failed */
	ENDS_WHOLE,
};

/* Opens the output and writes the header. */
int writer_start(struct error *err, const struct settings *settings,
		 const struct capture_info *info, struct patience patience, struct writer **ret);
/* Leaves the batch empty. Fails if an earlier write did. */
int writer_submit(struct error *err, struct writer *writer, struct write_batch *batch);
int writer_submit_item(struct error *err, struct writer *writer, struct capture_item item);
/* Takes ownership of the bytes, as write_batch_add_bytes does. */
int writer_submit_bytes(struct error *err, struct writer *writer, struct capture_item item,
			struct buffer *bytes);
/* Whether the backlog is so large that a full trace should stay in its rings for now. */
bool writer_is_behind(struct writer *writer);
/* Whether the backlog is so large that hits should get no snapshot. At twice that size,
 * writer_submit waits. */
bool writer_is_overloaded(struct writer *writer);
/* Waits until all that was submitted has been written. */
int writer_catch_up(struct error *err, struct writer *writer);
/* Fails if a write did, or if the reader of the output has gone. */
int writer_check(struct error *err, struct writer *writer);
/* True unless the output is a regular file. */
bool writer_can_stall(const struct writer *writer);

/* Writes the rest, and waits until it is delivered. Sets `ret` to the output's size. */
int writer_finish(struct error *err, struct writer *writer, enum writer_ending ending,
		  uint64_t *ret);
/* Whether patience has ended. If so, the thread is still at work, and the process must exit without
 * calling writer_destroy. */
bool writer_was_given_up(const struct writer *writer);
/* After writer_finish: the file beside an earlier one that holds what was recorded, or NULL. */
const char *writer_partial_file(const struct writer *writer);
void writer_destroy(struct writer *writer);
