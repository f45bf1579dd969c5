/* `pt-record run` and `pt-record attach`. */
#pragma once

#include "pt-record/settings/settings.h"

/* What `run` exits with for a failure of its own, as env and timeout do. */
enum {
	EXIT_RECORDER_FAILED = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

/* Returns the exit status, or -1. */
int session_run(struct error *err, const struct settings *settings);
