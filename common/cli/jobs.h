/* The -j option. */
#pragma once

#include "common/util/error.h"

#define JOBS_HELP "at most 256; default: one for each CPU, up to 16"

uint64_t jobs_default(void);
int jobs_check(struct error *err, uint64_t count);
