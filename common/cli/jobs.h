/* How the tools that analyse use the CPUs: the -j option, and their scheduling. */
#pragma once

#include "common/util/error.h"

#define JOBS_HELP "at most 256; default: one for each CPU, up to 16"

uint64_t jobs_default(void);
int jobs_check(struct error *err, uint64_t count);

/* Keeps this thread, and those that it starts, from taking the CPU of another when they wake. The
 * tools of a pipeline otherwise take turns for every chunk, and lose their caches each time. */
void jobs_run_as_batch(void);
