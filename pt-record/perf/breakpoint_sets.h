/* Keeps hardware breakpoints at the trigger's sites, as processes map code, fork and exec. They
 * change neither the target's code nor its stack, and they vanish with our descriptors.
 *
 * A thread has four breakpoints, or SLOTS. A process's SET of slots is inherited by its new threads
 * and forked children, its HEIRS. Where calls are timed, the slots that the entries leave free go
 * to the function's own return instructions if those all fit. Otherwise they follow the return
 * addresses that calls have shown. Any that are still free watch exceptions and longjmp.
 *
 * One process with many threads may have its set on the CPUs instead, within its cgroup. Linux then
 * keeps those slots from everybody else on the machine. */
#pragma once

#include "pt-record/perf/breakpoint.h"

#define BREAKPOINT_SLOTS 4

/* Where the hits go. The last two functions may be NULL. */
struct breakpoint_output {
	void *context;
	uint32_t start_stack_size, end_stack_size; /* how much of the stack to copy at a hit */
	bool reads_memory; /* it can read the target's memory at a hit, as SITE_GO_RECOVERY needs */
	/* Adds the events of a thread, or of TARGET_THREADS. Returns 1, 0 if the kernel refused
	 * (with errno set), or -1. */
	int (*add_thread)(struct error *err, void *context, struct breakpoint *breakpoint,
			  uint32_t tid);
	/* A slot is about to watch the address. `site` is NULL for a return address. */
	void (*will_watch)(void *context, uint64_t address, const struct site *site,
			   bool has_own_returns);
	/* A return address is no longer watched, or not in every process. */
	void (*unwatched)(void *context, uint64_t return_address);
};

struct breakpoint_sets {
	const struct event_scope *scope;
	struct breakpoint_output output;
	const thread_list *only_threads; /* or NULL, if new threads and children are watched too */
	bool times_spans;
	bool has_started; /* the recording has started, so it is too late to refuse */
	uint32_t cpu_wide_pid; /* the process whose set is on the CPUs, until its exec; or 0 */
	ARRAY(struct breakpoint_set) all;
	uint64_t next_eviction;
	uint64_t closed_losses;
	bool has_blind_spots; /* some hits may be missed, and the user has been warned */
};

void breakpoint_sets_init(struct breakpoint_sets *sets, const struct event_scope *scope,
			  const struct settings *settings, const thread_list *only_threads,
			  struct breakpoint_output output);
/* `sites` is every site that the process has now, the most important first. */
int breakpoint_sets_place(struct error *err, struct breakpoint_sets *sets, uint32_t pid,
			  const site_list *sites);
int breakpoint_sets_note_fork(struct error *err, struct breakpoint_sets *sets,
			      const struct sideband_record *fork);
/* Call this after the process's exec or exit. */
void breakpoint_sets_forget(struct breakpoint_sets *sets, uint32_t pid);
/* Arranges to see the end of a call that began at the site. Returns the time from which that end is
 * watched, on the monotonic clock, or UINT64_MAX if it is not. */
uint64_t breakpoint_sets_watch_return(struct breakpoint_sets *sets, uint64_t site,
				      uint64_t return_address);
/* The hits at starts that the kernel has dropped; 0 if it does not count them. */
uint64_t breakpoint_sets_lost_starts(const struct breakpoint_sets *sets);
/* The sets may be used again afterwards. */
void breakpoint_sets_close(struct breakpoint_sets *sets);
