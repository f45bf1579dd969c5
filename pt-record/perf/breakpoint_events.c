/* The rings that breakpoints write to, and reading their hits. */
#include "pt-record/perf/breakpoint_events.h"

#include "pt-record/perf/breakpoint_sets.h"
#include "pt-record/perf/event.h"

static size_t hit_ring_size(const struct event_scope *scope, const struct hit_listener *listener)
{
	size_t usual = scope->memory_is_ample ? MIB : scope_ring_size(scope, 64 * KIB);

	return listener->return_stack_size ? 4 * usual : max_u64(usual, 4 * listener->stack_size);
}

/* The rings belong to idle events of our own, so that they outlive any set of breakpoints. */
int breakpoint_events_init(struct error *err, struct breakpoint_events *breakpoints,
			   const struct event_scope *scope, struct hit_listener listener)
{
	breakpoints->scope = scope;
	breakpoints->listener = listener;
	breakpoints->merger.loss_clock = scope;
	breakpoints->stoppers =
		(struct stoppers){ scope, &breakpoints->merger, .stack_size = listener.stack_size };
	if (ARRAY_EXTEND(err, &breakpoints->rings, scope->cpus.count) < 0)
		return -1;
	for (size_t i = 0; i < scope->cpus.count; i++) {
		struct perf_event_attr idle =
			event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
		struct ring *ring = &breakpoints->rings.items[i];
		int fd = scope_open_event(scope, &idle, 0, scope->cpus.items[i], -1);

		*ring = (struct ring){ hit_ring_size(scope, &listener), .scope = scope };
		if (fd < 0)
			return event_refused(err, &idle, 0);
		if (ring_add_event(err, ring, fd) < 0 ||
		    ARRAY_PUSH(err, &breakpoints->merger.rings, ring) < 0)
			return -1;
	}
	return 0;
}

static int handle_entry(struct error *err, struct breakpoint_events *breakpoints,
			struct call_event *entry)
{
	if (breakpoints->listener.reached(err, breakpoints->listener.context, entry) < 0)
		return -1;
	stoppers_restart(&breakpoints->stoppers, entry);
	return 0;
}

static int handle_return(struct error *err, struct breakpoint_events *breakpoints,
			 const struct call_event *event)
{
	breakpoint_events_note_return(breakpoints, event);
	return breakpoints->listener.returned(err, breakpoints->listener.context, event);
}

static void note_loss(struct breakpoint_events *breakpoints, struct sideband_record record,
		      uint64_t time)
{
	if (record.type != PERF_RECORD_LOST)
		return;
	breakpoints->reported_losses += record.lost_count;
	if (breakpoints->listener.timer)
		call_timer_forget(breakpoints->listener.timer, time);
}

/* A CPU-wide breakpoint is also hit by other processes that have code at its address. Returns 1 for
 * such a hit, else 0, or -1. */
static int is_stray(struct error *err, const struct breakpoint_events *breakpoints,
		    const struct call_event *hit)
{
	const struct followed *followed = &breakpoints->scope->followed;

	if (!map_get(&breakpoints->cpu_wide_events, hit->source) ||
	    followed_has_first_code(followed, hit->pid))
		return 0;
	/* It may be a child whose fork has not been read yet. */
	if (breakpoints->hooks.read_sideband(err, breakpoints->hooks.context) < 0)
		return -1;
	return !followed_has_first_code(followed, hit->pid);
}

static int handle_hit(struct error *err, struct breakpoint_events *breakpoints, struct span raw)
{
	struct call_event event;
	bool is_at_site = breakpoint_read_sample(raw, breakpoints->listener.stack_size, &event);
	int stray = is_stray(err, breakpoints, &event);

	if (stray)
		return stray < 0 ? -1 : 0;
	return is_at_site ? handle_entry(err, breakpoints, &event)
			  : handle_return(err, breakpoints, &event);
}

int breakpoint_events_service(struct error *err, struct breakpoint_events *breakpoints)
{
	const struct record_list *hits = &breakpoints->merger.ready;

	if (merger_collect(err, &breakpoints->merger) < 0)
		return -1;
	ARRAY_EACH(listed, &hits->records) {
		struct span raw = { hits->bytes.data + listed->offset, listed->size };
		struct cursor header = cursor_over(raw);

		if (cursor_u32(&header) != PERF_RECORD_SAMPLE)
			note_loss(breakpoints, record_list_get(hits, listed), listed->time);
		else if (handle_hit(err, breakpoints, raw) < 0)
			return -1;
	}
	return 0;
}

static uint64_t count_losses(const struct breakpoint_set *set)
{
	uint64_t count = 0;

	for (size_t i = 0; i < BREAKPOINT_SLOTS; i++) {
		ARRAY_EACH(fd, &set->slots[i].events)
			count += event_lost_records(*fd);
	}
	return count;
}

/* A LOST record comes only with the next hit that fits, and old kernels do not count. */
uint64_t breakpoint_events_lost_hits(const struct breakpoint_events *breakpoints)
{
	uint64_t counted = breakpoints->closed_losses;

	ARRAY_EACH(set, &breakpoints->sets)
		counted += count_losses(set);
	return max_u64(counted, breakpoints->reported_losses);
}

static bool is_orphaned(const struct breakpoint_set *set)
{
	for (size_t i = 0; i < BREAKPOINT_SLOTS; i++) {
		if (!breakpoint_is_orphaned(&set->slots[i]))
			return false;
	}
	return true;
}

void breakpoint_events_collect_garbage(struct breakpoint_events *breakpoints)
{
	if (!breakpoints->sets.count)
		return;
	breakpoint_events_forget_ended(breakpoints);
	for (size_t i = breakpoints->sets.count; i-- > 0;) {
		struct breakpoint_set *set = &breakpoints->sets.items[i];

		if (!is_orphaned(set))
			continue;
		breakpoints->closed_losses += count_losses(set);
		breakpoint_set_close(set);
		*set = breakpoints->sets.items[--breakpoints->sets.count];
	}
	/* Polling an event takes its ring's pending wake-up, which may have been that of a hit. */
	scope_wake(breakpoints->scope);
}

void breakpoint_events_free(struct breakpoint_events *breakpoints)
{
	ARRAY_EACH(set, &breakpoints->sets)
		breakpoint_set_close(set);
	stoppers_free(&breakpoints->stoppers);
	ARRAY_EACH(ring, &breakpoints->rings)
		ring_close(ring);
	map_free(&breakpoints->cpu_wide_events);
	array_free(&breakpoints->sets);
	array_free(&breakpoints->armed_sites);
	array_free(&breakpoints->rings);
	merger_free(&breakpoints->merger);
}
