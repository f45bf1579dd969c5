/* Reads a recording or a perf.data as one sequence of capture items. */
#pragma once

#include "common/ptrec/capture.h"

struct capture_reader;

/* Opens a recording, a perf.data in file or pipe form, or a folder that perf made. A
 * perf.data gives IMAGE items without parts, for the build ids that it lists. */
int capture_open(struct error *err, const char *path, struct capture_reader **ret);
/* Like capture_open, but `event` names the perf.data event whose samples are wanted. NULL lets the
 * reader choose. */
int capture_open_event(struct error *err, const char *path, const char *event,
		       struct capture_reader **ret);
/* Takes ownership of the input. */
int capture_open_input(struct error *err, struct input *in, struct capture_reader **ret);
void capture_close(struct capture_reader *reader);
DEFINE_CLEANUP(struct capture_reader *, capture_close)

/* Returns 1 with an item that is valid until the next call, 0 at the end, or -1. Blobs may still be
 * compressed. Damage is reported when it is met, and is not an error. */
int capture_next(struct error *err, struct capture_reader *reader, struct capture_item *ret);

/* Makes the reader follow each CAPTURE_REFERENCE with the parts that it stands for. `path` may be
 * NULL. Code that cannot be read from the store is reported. It counts as damage if it is corrupt
 * or `needs_all` is set. */
void capture_use_store(struct capture_reader *reader, const char *path, bool needs_all);

const char *capture_name(const struct capture_reader *reader);
/* Call this before the first item. Gives the recording's bytes, for a caller that reads the chunks
 * itself. */
struct input *capture_input(const struct capture_reader *reader);
bool capture_is_perf_data(const struct capture_reader *reader);
bool capture_damaged(const struct capture_reader *reader);
bool capture_may_block(const struct capture_reader *reader);

/* Leaves the reporting of damage to another reader. */
void capture_keep_quiet(struct capture_reader *reader);

/* For a second pass: prepare before the first item, and rewind after the last. The first pass
 * leaves the reporting of damage to the second. */
int capture_prepare_rewind(struct error *err, struct capture_reader *reader);
int capture_rewind(struct error *err, struct capture_reader *reader);
