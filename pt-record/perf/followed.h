/* The target's processes: those that were named, and their descendants. Per-thread events report
 * only these. CPU-wide events report every process, and this set picks out the target's. */
#pragma once

#include "common/perf/sideband.h"
#include "common/util/hash.h"

/* A zeroed set is empty. */
struct followed {
	struct map states; /* by pid */
	struct map gone; /* the pids that the last sweep did not find */
	uint64_t next_sweep;
	struct map others_on_cpu; /* the CPUs that were last said to run another process */
};

/* `is_awaited` is for a command that has been forked but still runs our code. It is followed from
 * its exec on. */
int followed_add(struct error *err, struct followed *followed, uint32_t pid, bool is_awaited);
/* Follows forks and execs. Records must come in order of time. */
int followed_note(struct error *err, struct followed *followed,
		  const struct sideband_record *record);
/* Call this now and then, once all records so far have been noted. */
int followed_forget_gone(struct error *err, struct followed *followed);
bool followed_has(const struct followed *followed, uint32_t pid);
/* Turns another process's switch into one of OTHER_PROCESSES, unless the CPU is already known to
 * run other processes. Returns 1 if the record is to be kept, 0, or -1. */
int followed_mask_switch(struct error *err, struct followed *followed,
			 struct sideband_record *record);
void followed_free(struct followed *followed);
