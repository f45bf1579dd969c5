/* How the tools that analyse use the CPUs: the -j option, and their scheduling. */
#pragma once

#include "common/util/error.h"

#define JOBS_HELP "at most 256; default: one for each CPU, up to 16"

uint64_t jobs_default(void);
int jobs_check(struct error *err, uint64_t count);

/* Selects SCHED_BATCH, so that this thread and those that it starts do not preempt another when
 * they wake. Otherwise the tools of a pipeline take turns on a CPU for every chunk, and lose their
 * caches each time. */
void jobs_run_as_batch(void);
