/* Works out from the sideband who ran during a job, and in what code. */
#pragma once

#include "pt-decode/code/code_history.h"
#include "pt-decode/pt/jobs/job.h"
#include "pt-decode/sideband/threads.h"

int contexts_fill(struct error *err, struct job *job, const struct settings *settings,
		  struct threads *threads, struct processes *processes);

/* The code at an address of a thread at a time. */
int contexts_site(struct error *err, struct processes *processes,
		  const struct traced_thread *thread, uint64_t time, uint64_t address,
		  struct site *ret);
