/* Reads the records of several rings as one sequence, in order of time. */
#pragma once

#include "pt-record/perf/ring.h"

/* Zeroed, it is empty. */
struct ring_merger {
	ARRAY(struct ring *) rings; /* not owned */
	uint64_t full_since; /* a ring may have lost records from then on; 0 if none has */
	struct record_list waiting, ready;
};

/* Refills `ready`, which then has every record that was written before the call. */
int merger_collect(struct error *err, struct ring_merger *merger);
void merger_free(struct ring_merger *merger);
