/* The target's processes: those that were named, and their descendants. Events that belong to
 * threads report nothing else. CPU-wide events report everything, and this tells the two apart. */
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

/* A command that has been forked, and is ours until its exec, is only `awaited`. */
int followed_add(struct error *err, struct followed *followed, uint32_t pid, bool is_awaited);
/* Follows forks and execs. Records must come in order of time. */
int followed_note(struct error *err, struct followed *followed,
		  const struct sideband_record *record);
/* Call it now and then, once all records so far have been noted. */
int followed_forget_gone(struct error *err, struct followed *followed);
bool followed_has(const struct followed *followed, uint32_t pid);
/* Turns another process's switch into one of OTHER_PROCESSES, unless the CPU is known to run those
 * already. Returns 1 if the record is to be kept, 0, or -1. */
int followed_mask_switch(struct error *err, struct followed *followed,
			 struct sideband_record *record);
void followed_free(struct followed *followed);
