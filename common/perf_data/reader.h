/* Gives a perf.data as the items of a capture, in the order that a recording would have. */
#pragma once

#include "common/ptrec/capture.h"

struct perf_reader;

/* `kcore_folder` is the kcore_dir of `perf record --kcore`, or NULL. */
int perf_reader_create(struct error *err, struct input *in, const char *kcore_folder,
		       struct perf_reader **ret);
void perf_reader_destroy(struct perf_reader *reader);
DEFINE_CLEANUP(struct perf_reader *, perf_reader_destroy)

/* As capture_next. */
int perf_reader_next(struct error *err, struct perf_reader *reader, struct capture_item *ret);
void perf_reader_rewind(struct perf_reader *reader);
bool perf_reader_damaged(const struct perf_reader *reader);
