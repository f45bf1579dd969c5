/* What a perf.data says of the machine, the command and the files that ran. */
#pragma once

#include "common/perf_data/index.h"

int perf_read_feature(struct error *err, struct perf_index *index, uint64_t feature,
		      struct cursor *body);
int perf_read_build_ids(struct error *err, struct perf_index *index, struct cursor *records);
void perf_read_pt_info(struct perf_index *index, struct cursor *body);
