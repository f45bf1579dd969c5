/* Which threads are off the CPU, and since when, according to their context switches. */
#pragma once

#include "common/perf/sideband.h"
#include "common/util/hash.h"

struct thread_wait {
	uint32_t pid, tid;
	bool is_preempted;
	uint64_t ran_at; /* when the thread last came onto a CPU before this wait, or 0 */
	uint64_t from; /* 0 while it runs */
	uint64_t to; /* UINT64_MAX until the wait ends */
};

typedef ARRAY(struct thread_wait) wait_list;

/* A zeroed table is empty. */
struct waits {
	wait_list threads; /* the latest wait of each live thread */
	struct map numbers; /* by tid: the index in `threads`, plus 1 */
	wait_list ended; /* the most recent long ones */
	uint64_t switch_count; /* how often any thread has left a CPU */
};

int waits_apply(struct error *err, struct waits *waits, const struct sideband_record *record);
/* NULL for a thread that has exited, or has not switched yet. */
const struct thread_wait *waits_find(const struct waits *waits, uint32_t tid);
/* Adds the waits that were going on at `time`. Short ones that have ended are not known. */
int waits_at(struct error *err, const struct waits *waits, uint64_t time, wait_list *ret);
void waits_free(struct waits *waits);
