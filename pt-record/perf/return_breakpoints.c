/* Shares the slots that sites leave free among the return addresses of timed calls. */
#include "pt-record/perf/breakpoint_sets.h"
#include "pt-record/perf/event.h"
#include "pt-record/system/clock.h"

/* Moving a breakpoint takes a call to another CPU for each of its events. The time between two
 * moves is at least the first of these, and the second times what the last one took. */
#define TIME_BETWEEN_EVICTIONS NS_PER_MS
#define REST_AFTER_EVICTION 20
#define SPARED_SLOTS 2

void breakpoint_events_spare_slots(struct breakpoint_events *breakpoints)
{
	breakpoints->spared_slots = SPARED_SLOTS;
	ARRAY_EACH(set, &breakpoints->sets) {
		for (size_t i = set->site_count; i < BREAKPOINT_SLOTS; i++) {
			if (i < breakpoint_slot_count(breakpoints))
				breakpoint_disable(&set->slots[i]);
			else
				breakpoint_close(&set->slots[i]);
		}
	}
}

/* The slot at the address, else a free one, else the one that has gone unused for longest. */
static struct breakpoint *choose_return_slot(struct breakpoint_set *set, uint64_t address)
{
	struct breakpoint *oldest = NULL;

	for (size_t i = set->site_count; i < BREAKPOINT_SLOTS && set->slots[i].events.count; i++) {
		if (breakpoint_is_at(&set->slots[i], address))
			return &set->slots[i];
		if (!oldest || set->slots[i].last_used < oldest->last_used)
			oldest = &set->slots[i];
	}
	return oldest;
}

static void watch_return_in(struct breakpoint_events *breakpoints, struct breakpoint_set *set,
			    struct call_event *entry, uint64_t now)
{
	struct breakpoint *slot = choose_return_slot(set, entry->return_address);

	if (!slot)
		return;
	if (breakpoint_is_at(slot, entry->return_address)) {
		if (slot->working_since && slot->working_since < entry->time)
			entry->watch = WATCH_FROM_START;
		slot->last_used = now;
		return;
	}
	if (slot->armed) {
		if (now < breakpoints->next_eviction)
			return;
		call_timer_unwatch(breakpoints->listener.timer, slot->attributes.bp_addr);
	}

	bool evicts = slot->armed;
	uint64_t began = clock_ns(CLOCK_MONOTONIC);
	bool has_moved = breakpoint_slot_move(breakpoints, set, slot, entry->return_address);

	if (evicts)
		breakpoints->next_eviction =
			now + max_u64(TIME_BETWEEN_EVICTIONS,
				      REST_AFTER_EVICTION * (clock_ns(CLOCK_MONOTONIC) - began));
	slot->working_since = has_moved ? scope_now(breakpoints->scope) : UINT64_MAX;
	slot->last_used = now;
}

void breakpoint_events_watch_return(struct breakpoint_events *breakpoints, struct call_event *entry,
				    uint64_t now)
{
	if (entry->return_address < PAGE_BYTES || is_kernel_address(entry->return_address))
		return;
	/* By address, because a forked child has its parent's set. */
	ARRAY_EACH(set, &breakpoints->sets) {
		for (size_t i = 0; i < set->site_count; i++) {
			if (breakpoint_is_at(&set->slots[i], entry->address))
				watch_return_in(breakpoints, set, entry, now);
		}
	}
}

void breakpoint_events_note_return(struct breakpoint_events *breakpoints,
				   const struct call_event *event)
{
	ARRAY_EACH(set, &breakpoints->sets) {
		struct breakpoint *slot = choose_return_slot(set, event->address);

		/* Without a clock, only a hit shows since when it has been in place. */
		if (slot && breakpoint_is_at(slot, event->address) && !slot->working_since)
			slot->working_since = event->time;
	}
}
