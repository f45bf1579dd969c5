/* Refuses the perf.data of a machine that is not x86, whose registers and code would be misread. */
#pragma once

#include "common/perf_data/index.h"

int perf_check_magic(struct error *err, const struct perf_index *index, struct span magic);
int perf_check_architecture(struct error *err, struct perf_index *index);
