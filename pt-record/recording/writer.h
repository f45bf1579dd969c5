/* Compresses and writes on a thread of its own, so that draining the rings never waits for it. */
#pragma once

#include "pt-record/recording/write_batch.h"
#include "pt-record/settings/settings.h"

/* Past this backlog, a full trace waits where it is. */
#define WRITER_TRACE_BACKLOG (32 * MIB)
/* Past this one, hits get no snapshot. At twice as much, submitting waits. */
#define WRITER_SNAPSHOT_BACKLOG (256 * MIB)

struct writer;

/* Opens the output and writes the header. */
int writer_start(struct error *err, const struct settings *settings,
		 const struct capture_info *info, struct writer **ret);
/* Leaves the batch empty. Fails if an earlier write did. */
int writer_submit(struct error *err, struct writer *writer, struct write_batch *batch);
int writer_submit_item(struct error *err, struct writer *writer, struct capture_item item);
/* Takes over the bytes, as write_batch_add_bytes does. */
int writer_submit_bytes(struct error *err, struct writer *writer, struct capture_item item,
			struct buffer *bytes);
size_t writer_backlog(struct writer *writer);
/* Fails if a write did, or if the reader of the output has gone. */
int writer_check(struct error *err, struct writer *writer);

/* Asks for the rest to be written, with the end mark if `complete`. */
void writer_close(struct writer *writer, bool complete);
/* Returns 1 once the output is closed, with its size; 0 if it is not within `ms`; or -1. */
int writer_wait(struct error *err, struct writer *writer, unsigned ms, uint64_t *ret);
void writer_destroy(struct writer *writer);
