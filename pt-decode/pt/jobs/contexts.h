/* Works out from the sideband which threads ran during a job, and in which address spaces. */
#pragma once

#include "pt-decode/code/code_history.h"
#include "pt-decode/pt/jobs/job.h"
#include "pt-decode/sideband/threads.h"

int contexts_fill(struct error *err, struct job *job, const struct settings *settings,
		  struct threads *threads, struct processes *processes);
