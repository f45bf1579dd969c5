/* Makes a trigger that is called often cheaper to time, and says what it still costs.
 *
 * At first a call takes two breakpoint hits, each of which wakes the recorder. Once calls are
 * frequent, the entry becomes a uprobe, or else a breakpoint that wakes nobody, and returns are
 * deferred: the recorder reads the entries a few times per threshold, and watches for the return
 * only of a call that is late. Ordinary calls are then timed in short bursts.
 *
 * A return can be deferred only if the call instruction is direct. Otherwise a later call of
 * another function, through the same pointer, could be taken for the trigger's. */
#pragma once

#include "pt-record/perf/thread_breakpoints.h"
#include "pt-record/perf/uprobes.h"
#include "pt-record/recording/engine.h"

/* Since `start`. */
struct call_counts {
	uint64_t start, calls, direct_calls;
	uint64_t traps, uprobe_hits;
};

/* Set the first four, and zero the rest. */
struct hot_trigger {
	const struct engine_context *context;
	struct breakpoint_events *breakpoints;
	struct thread_breakpoints *thread_breakpoints;
	struct call_timer *timer;

	struct uprobes uprobes;
	struct call_counts counts;
	struct map callers; /* by return address: enum caller_kind */
	struct call_event
		burst_entry; /* calls like it are to be timed next, unless its time is 0 */
	uint64_t deferring_since, last_burst;
	uint64_t trap_cost; /* 0 until it is measured */
	bool has_quiet_sites, has_uprobes, has_warned;
};

/* Counts the entry of a call, and sees to its return. Sets entry->watch. */
void hot_trigger_note_entry(struct hot_trigger *hot, const struct site *site,
			    struct call_event *entry);
/* Future calls from the same place have their returns watched from the start. */
void hot_trigger_stop_deferring(struct hot_trigger *hot, const struct call_event *entry);
/* Follows the hits up to `now`. */
int hot_trigger_service(struct error *err, struct hot_trigger *hot, uint64_t now);
/* How often hits must be read, because they wake nobody; else 0. */
uint64_t hot_trigger_poll_interval(const struct hot_trigger *hot);
/* The breakpoints must have been closed. */
void hot_trigger_free(struct hot_trigger *hot);
