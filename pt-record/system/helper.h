/* Runs another program for its answer. */
#pragma once

#include "common/util/buffer.h"

/* Appends what it prints, whatever its exit status. Fails only if it cannot be started. */
int helper_run(struct error *err, const char *const *argv, struct span input, bool shows_errors,
	       struct buffer *output);
