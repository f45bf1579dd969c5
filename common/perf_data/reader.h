/* Gives a perf.data as the items of a capture, in the order that a recording would have. */
#pragma once

#include "common/ptrec/capture.h"

struct perf_reader;

/* If the input is the file `data` in a folder from `perf record --kcore` or `--threads`, `folder`
 * names that folder. `event` names the event whose samples are wanted. Either may be NULL. */
int perf_reader_create(struct error *err, struct input *in, const char *folder, const char *event,
		       struct perf_reader **ret);
void perf_reader_destroy(struct perf_reader *reader);
DEFINE_CLEANUP(struct perf_reader *, perf_reader_destroy)

/* As capture_next. */
int perf_reader_next(struct error *err, struct perf_reader *reader, struct capture_item *ret);
void perf_reader_rewind(struct perf_reader *reader);
bool perf_reader_damaged(const struct perf_reader *reader);
