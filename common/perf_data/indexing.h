/* The pass over a perf.data that fills its index. */
#pragma once

#include "common/perf_data/index.h"

/* Set `name` and `files`, and zero the rest. The sideband and the samples end up in order of time.
 */
int perf_index_build(struct error *err, struct perf_index *index);
