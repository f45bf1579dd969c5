/* Writes one thread's events. For merge.c, which decides whose turn it is. */
#pragma once

#include "pt-decode/pt/jobs/merge.h"

int thread_write_run(struct error *err, struct merge *merge, const struct job *job,
		     const struct event_run *run);

/* Writes its side events up to the end of the round. */
int thread_write_side_events(struct error *err, struct merge *merge, struct traced_thread *thread,
			     const struct job *round_end);
