#include "pt-record/perf/hot_trigger.h"

#include <inttypes.h>

#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-record/perf/event.h"
#include "pt-record/system/clock.h"
#include "pt-record/trigger/call_check.h"

/* At this rate, two traps a call are 5% of a core in a virtual machine. */
#define HOT_CALLS_PER_SECOND 2000
/* The rate is taken over at least this long, so that a short burst does not count. */
#define RATE_WINDOW (100 * NS_PER_MS)
/* A shorter call would often be over before the recorder could look at it. */
#define SHORTEST_DEFERRED_THRESHOLD (2 * NS_PER_MS)
#define LONGEST_POLL_INTERVAL (10 * NS_PER_MS)
#define TIME_BETWEEN_BURSTS (25 * NS_PER_MS)
#define COSTLY_PERCENT 10
/* A uprobe hit takes a microsecond or so. */
#define COSTLY_UPROBE_HITS_PER_SECOND 200000

enum caller_kind {
	CALLER_DIRECT = 1,
	CALLER_WATCHED
};

static bool may_defer(const struct hot_trigger *hot)
{
	const struct settings *settings = hot->context->settings;

	/* Only a return that was watched for all along can show that a call is stuck. */
	return !settings->stuck_after && settings->slower_than >= SHORTEST_DEFERRED_THRESHOLD &&
	       !hot->timer->calls_change_threads;
}

static bool is_direct(struct hot_trigger *hot, const struct call_event *entry)
{
	uint64_t kind = map_get(&hot->callers, entry->return_address);
	struct error ignored;

	if (!kind) {
		kind = call_is_direct(entry) ? CALLER_DIRECT : CALLER_WATCHED;
		map_put(&ignored, &hot->callers, entry->return_address, kind);
	}
	return kind == CALLER_DIRECT;
}

void hot_trigger_note_entry(struct hot_trigger *hot, const struct site *site,
			    struct call_event *entry)
{
	bool can_defer = site->role == SITE_ENTRY && site->runtime == RUNTIME_NATIVE &&
			 may_defer(hot) && is_direct(hot, entry);

	hot->counts.calls += site->role == SITE_ENTRY || site->role == SITE_FROM;
	hot->counts.direct_calls += can_defer;
	hot->counts.uprobe_hits += hot->has_uprobes;
	hot->counts.traps += !hot->has_uprobes;
	if (can_defer && hot->deferring_since) {
		entry->watch = WATCH_DEFERRED;
		if (entry->time > hot->last_burst + TIME_BETWEEN_BURSTS) {
			hot->burst_entry = *entry;
			hot->last_burst = entry->time;
		}
	} else if (site->role == SITE_ENTRY) {
		breakpoint_events_watch_return(hot->breakpoints, entry, entry->time);
	}
}

void hot_trigger_stop_deferring(struct hot_trigger *hot, const struct call_event *entry)
{
	struct error ignored;

	map_put(&ignored, &hot->callers, entry->return_address, CALLER_WATCHED);
}

static void start_deferring(struct hot_trigger *hot)
{
	hot->deferring_since = scope_now(hot->breakpoints->scope);
	breakpoint_events_spare_slots(hot->breakpoints);
	ARRAY_EACH(call, &hot->timer->calls) {
		call->was_deferred = call->role == SITE_ENTRY && call->runtime == RUNTIME_NATIVE &&
				     is_direct(hot, &call->entry);
		call->entry.watch = call->was_deferred ? WATCH_DEFERRED : WATCH_DOUBTFUL;
		call->next_look = 0;
	}
}

static void settle(struct hot_trigger *hot, uint64_t address)
{
	ARRAY_EACH(site, &hot->breakpoints->armed_sites)
		site->is_settled |= site->address == address;
}

/* Intel PT would trace the int3, and the decoder would not find it in the code. */
static bool may_use_uprobes(const struct hot_trigger *hot)
{
	return capture_has_only_samples(hot->context->info) &&
	       !hot->context->settings->no_uprobes && !hot->uprobes.is_denied;
}

/* Setting up a uprobe takes tens of milliseconds, so returns are still watched meanwhile. Returns
 * 1 if anything has changed. */
static int lighten(struct error *err, struct hot_trigger *hot)
{
	const struct replacement uprobe = uprobes_replacement(&hot->uprobes), quiet = { 0 };
	struct breakpoint_events *breakpoints = hot->breakpoints;
	bool defers = !hot->deferring_since && hot->counts.direct_calls > hot->counts.calls / 2;
	int changed = defers;

	for (size_t i = 0; may_use_uprobes(hot) && i < breakpoints->armed_sites.count; i++) {
		struct armed_site site = breakpoints->armed_sites.items[i];
		int replaced = site.is_settled ? 0
					       : breakpoint_events_replace(err, breakpoints,
									   site.address, &uprobe);

		if (replaced < 0)
			return -1;
		if (replaced || !(defers || hot->deferring_since))
			settle(hot, site.address);
		hot->has_uprobes |= replaced;
		changed |= replaced;
	}
	if (defers)
		start_deferring(hot);
	for (size_t i = 0; hot->deferring_since && i < breakpoints->armed_sites.count; i++) {
		struct armed_site site = breakpoints->armed_sites.items[i];

		if (site.is_settled)
			continue;
		if (breakpoint_events_replace(err, breakpoints, site.address, &quiet) < 0)
			return -1;
		settle(hot, site.address);
	}
	hot->has_quiet_sites |= changed;
	return changed;
}

__attribute__((noinline)) static void trap_target(void)
{
	__asm__ volatile("");
}

/* What a breakpoint hit costs on this machine, measured on a function of our own. */
static uint64_t measure_trap(void)
{
	AUTO(breakpoint_close) struct breakpoint own = breakpoint_make(0, false);
	uint64_t quickest = UINT64_MAX;

	own.attributes.bp_addr = (uint64_t)trap_target;
	own.attributes.disabled = 0;

	AUTO(close_fd) int fd = event_open(&own.attributes, 0, ANY_CPU, -1);

	for (int i = 0; i < 16; i++) {
		uint64_t start = clock_ns(CLOCK_MONOTONIC);

		trap_target();
		quickest = min_u64(quickest, clock_ns(CLOCK_MONOTONIC) - start);
	}
	return max_u64(quickest, 1);
}

static const char *remedy(const struct hot_trigger *hot)
{
	const struct settings *settings = hot->context->settings;

	if (hot->uprobes.is_denied)
		return "root could use a uprobe, which is cheaper";
	if (settings->stuck_after && hot->context->target->role == SITE_ENTRY)
		return "without --stuck-after, returns may not all need watching";
	if (settings->slower_than < SHORTEST_DEFERRED_THRESHOLD &&
	    hot->context->target->role == SITE_ENTRY)
		return "with --slower-than 2ms or more, returns may not all need watching";
	return "to spare the program, let it time itself and call magic_trace_stop_indicator (--trigger .)";
}

static void report_cost(struct hot_trigger *hot, uint64_t elapsed)
{
	const struct call_counts *counts = &hot->counts;
	const char *name = hot->context->target->name;
	uint64_t rate = counts->calls * NS_PER_SECOND / elapsed;

	hot->trap_cost = hot->trap_cost ?: measure_trap();

	uint64_t percent = 100 * counts->traps * hot->trap_cost / elapsed;

	if (percent >= COSTLY_PERCENT)
		notice("%s is called %" PRIu64
		       " times a second; timing it takes %.1f traps of %s a call, or %" PRIu64
		       "%% of a core; %s",
		       name, rate, (double)counts->traps / (double)max_u64(counts->calls, 1),
		       format_duration(hot->trap_cost).text, percent, remedy(hot));
	else if (counts->uprobe_hits * NS_PER_SECOND / elapsed >= COSTLY_UPROBE_HITS_PER_SECOND)
		notice("%s is called %" PRIu64
		       " times a second, and its uprobe adds a microsecond or so to each call; %s",
		       name, rate, remedy(hot));
	else
		return;
	hot->has_warned = true;
}

static int check_rate(struct error *err, struct hot_trigger *hot, uint64_t now)
{
	const struct call_counts *counts = &hot->counts;
	uint64_t elapsed = now - counts->start;

	if (counts->start && elapsed < RATE_WINDOW)
		return 0;
	if (counts->start && max_u64(counts->calls, counts->traps / 2) * NS_PER_SECOND / elapsed >=
				     HOT_CALLS_PER_SECOND) {
		int changed = scope_now(hot->breakpoints->scope) ? lighten(err, hot) : 0;

		if (changed < 0)
			return -1;
		if (changed) /* the hits that are waiting say nothing of the new cost */
			now = 0;
		else if (!hot->has_warned)
			report_cost(hot, elapsed);
	}
	hot->counts = (struct call_counts){ .start = now };
	return 0;
}

int hot_trigger_service(struct error *err, struct hot_trigger *hot, uint64_t now)
{
	if (hot->burst_entry.time &&
	    thread_breakpoints_time_burst(err, hot->thread_breakpoints, &hot->burst_entry) < 0)
		return -1;
	hot->burst_entry.time = 0;
	return check_rate(err, hot, now);
}

uint64_t hot_trigger_poll_interval(const struct hot_trigger *hot)
{
	uint64_t interval = max_u64(hot->timer->threshold, SHORTEST_DEFERRED_THRESHOLD) / 2;

	return hot->has_quiet_sites ? min_u64(interval, LONGEST_POLL_INTERVAL) : 0;
}

void hot_trigger_free(struct hot_trigger *hot)
{
	uprobes_free(&hot->uprobes);
	map_free(&hot->callers);
}
