/* Reads the records of several rings as one sequence, in order of time. */
#pragma once

#include "pt-record/perf/ring.h"

/* A zeroed one is empty. */
struct ring_merger {
	ARRAY(struct ring *) rings; /* not owned */
	/* If set, a LOST record is listed at the time by which the loss was over, on this clock.
	 * The kernel dates it by the next record, which may come much later. */
	const struct event_scope *loss_clock;
	struct record_list waiting, ready;
};

/* Refills `ready`. It has every record that was written before the call. */
int merger_collect(struct error *err, struct ring_merger *merger);
void merger_free(struct ring_merger *merger);
