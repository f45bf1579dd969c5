#include "pt-record/perf/followed.h"

#include <signal.h>

#include "pt-record/system/clock.h"

#define SWEEP_INTERVAL (2 * NS_PER_SECOND)

enum process_state {
	PROCESS_OTHER,
	PROCESS_AWAITED,
	PROCESS_FOLLOWED,
};

int followed_add(struct error *err, struct followed *followed, uint32_t pid, bool is_awaited)
{
	return map_put(err, &followed->states, pid,
		       is_awaited ? PROCESS_AWAITED : PROCESS_FOLLOWED);
}

int followed_note(struct error *err, struct followed *followed,
		  const struct sideband_record *record)
{
	if (sideband_is_exec(record) && map_get(&followed->states, record->pid))
		return map_put(err, &followed->states, record->pid, PROCESS_FOLLOWED);
	if (record->type != PERF_RECORD_FORK || record->pid != record->tid)
		return 0;
	map_remove(&followed->gone, record->pid);

	uint64_t inherited = map_get(&followed->states, record->parent.pid);

	if (inherited)
		return map_put(err, &followed->states, record->pid, inherited);
	map_remove(&followed->states, record->pid); /* the pid is used again */
	return 0;
}

/* A process stays for one more sweep after it has gone, since its records may still come. */
int followed_forget_gone(struct error *err, struct followed *followed)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	if (now < followed->next_sweep)
		return 0;
	followed->next_sweep = now + SWEEP_INTERVAL;
	MAP_EACH(slot, &followed->gone)
		map_remove(&followed->states, slot->key);
	map_free(&followed->gone);
	MAP_EACH(slot, &followed->states) {
		if (kill((pid_t)slot->key, 0) < 0 && errno == ESRCH &&
		    map_put(err, &followed->gone, slot->key, 1) < 0)
			return -1;
	}
	return 0;
}

bool followed_has(const struct followed *followed, uint32_t pid)
{
	return map_get(&followed->states, pid) > PROCESS_AWAITED;
}

int followed_mask_switch(struct error *err, struct followed *followed,
			 struct sideband_record *record)
{
	if (followed_has(followed, record->pid)) {
		map_remove(&followed->others_on_cpu, record->cpu);
		return 1;
	}

	bool leaves = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
	/* When the other process leaves the CPU, that dates the end of its trace better than the
	 * next thread's arrival does. */
	bool is_needed = leaves ? followed_has(followed, record->other.pid)
				: !map_get(&followed->others_on_cpu, record->cpu);

	if (!is_needed || record->pid == UNKNOWN_ID)
		return 0;
	record->pid = record->tid = OTHER_PROCESSES;
	return map_put(err, &followed->others_on_cpu, record->cpu, 1) < 0 ? -1 : 1;
}

void followed_free(struct followed *followed)
{
	map_free(&followed->states);
	map_free(&followed->gone);
	map_free(&followed->others_on_cpu);
}
