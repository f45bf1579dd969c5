#include "pt-record/perf/trigger_hits.h"

#include <sys/timerfd.h>

#include "pt-record/system/clock.h"
#include "pt-record/trigger/call_check.h"

#define SHORTEST_LOOK_INTERVAL NS_PER_MS
#define HIT_STACK_SIZE (32 * KIB)
#define SCARCE_HIT_STACK_SIZE (8 * KIB)

/* Where the perf clock cannot be read, the latest hit gives a time that is a little early. */
static uint64_t current_time(const struct trigger_hits *hits)
{
	return scope_now(hits->breakpoints->scope)
		       ?: hits->last_hit_time + clock_ns(CLOCK_MONOTONIC) - hits->last_hit_read_at;
}

/* ---- Hits */

static bool samples_parks(const struct trigger_hits *hits, const struct open_call *call)
{
	return call->runtime == RUNTIME_GO && hits->context->info->sample_period;
}

static uint64_t next_look_at(const struct trigger_hits *hits, const struct open_call *call,
			     uint64_t now)
{
	uint64_t stuck_after = hits->context->settings->stuck_after;
	uint64_t age = now - call->entry.time;
	uint64_t next =
		now + (samples_parks(hits, call) ? parked_goroutines_period(&hits->parked, age)
						 : max_u64(hits->timer->threshold / 4, age));

	return stuck_after && age < stuck_after ? min_u64(next, call->entry.time + stuck_after)
						: next;
}

static int start_call(struct error *err, struct trigger_hits *hits, const struct site *site,
		      struct call_event *entry)
{
	struct open_call *call;

	hot_trigger_note_entry(&hits->hot, site, entry);
	if (site->role != SITE_ENTRY && site->role != SITE_FROM)
		return recorder_trigger_reached(err, hits->context->recorder, entry);
	if (recorder_start_call(err, hits->context->recorder, site, entry, &call) < 0)
		return -1;
	if (!call)
		return 0;
	call->next_look = next_look_at(hits, call, entry->time);
	if (call->was_deferred)
		return 0; /* the polling finds it */
	hits->next_look = min_u64(hits->next_look, call->next_look);
	if (call->entry.watch == WATCH_DOUBTFUL ||
	    arguments_include_strings(hits->context->settings))
		return ARRAY_PUSH(err, &hits->urgent_calls, call->key);
	return 0;
}

static int trigger_reached(struct error *err, void *context, struct call_event *event)
{
	struct trigger_hits *hits = context;
	const struct site_table *sites = hits->breakpoints->listener.sites;

	if (hits->hot.has_uprobes && !site_table_find(sites, event->address))
		event->address -= ENDBR_SIZE;

	const struct site *site = site_table_find(sites, event->address);

	if (!site || recorder_is_done(hits->context->recorder))
		return 0;
	hits->last_hit_time = event->time;
	if (hits->timer)
		return start_call(err, hits, site, event);
	if (event->time >= hits->last_snapshot_end)
		return recorder_trigger_reached(err, hits->context->recorder, event);
	recorder_trigger_missed(hits->context->recorder);
	return 0;
}

/* Something other than the call's return has touched its slot: a later call, or an unwinder. */
static int note_stray_access(struct error *err, struct trigger_hits *hits, struct open_call *call,
			     const struct call_event *access)
{
	uint64_t slot = call->entry.registers[GPR_SP], top = access->registers[GPR_SP];

	if (access->time > call->watched_since && (top == slot || stack_has_shrunk(slot, top)))
		call->gone_by = access->time;
	return ARRAY_PUSH(err, &hits->urgent_calls, call->key);
}

static int trigger_returned(struct error *err, void *context, const struct call_event *event)
{
	struct trigger_hits *hits = context;
	const struct thread_breakpoint *own =
		thread_breakpoints_note_hit(&hits->thread_breakpoints, event);
	struct open_call *call = call_timer_find_return(hits->timer, event);

	hits->hot.counts.traps++;
	if (own && own->call_time) {
		struct open_call *watched = thread_breakpoint_call(&hits->thread_breakpoints, own);

		if (!call || call->key != own->call_key || call->entry.time != own->call_time)
			return watched ? note_stray_access(err, hits, watched, event) : 0;
	} else if (!call || call->entry.watch == WATCH_SLOT) {
		return 0;
	} else if (call->entry.watch == WATCH_DEFERRED &&
		   (own ? own->armed_at < call->entry.time
			: event->time < hits->hot.deferring_since)) {
		call->entry.watch = WATCH_FROM_START;
	}
	return recorder_trigger_returned(err, hits->context->recorder, event);
}

/* ---- Looking at calls that are still open */

static int read_strings(struct error *err, const struct trigger_hits *hits, struct open_call *call)
{
	if (call->shown || !arguments_include_strings(hits->context->settings))
		return 0;
	if (open_call_read_strings(err, call, hits->context->settings) < 0)
		return -1;
	call->shown_at = current_time(hits);
	return 0;
}

static int look_at(struct error *err, struct trigger_hits *hits, struct open_call *call,
		   uint64_t now)
{
	call->next_look = next_look_at(hits, call, max_u64(now, call->entry.time));
	if (call->gone_by || !scope_now(hits->breakpoints->scope))
		return 0;
	if (call->entry.watch == WATCH_DOUBTFUL) {
		struct call_event entry = call->entry;

		breakpoint_events_watch_return(hits->breakpoints, &entry, now);
	}
	if (call_check_stack(call) == CALL_GONE) {
		call->gone_by = current_time(hits);
		return 0;
	}
	if (call->entry.watch == WATCH_DEFERRED || call->entry.watch == WATCH_SLOT) {
		int watched = thread_breakpoints_watch_slot(err, &hits->thread_breakpoints, call);

		if (watched < 0)
			return -1;
		if (!watched)
			hot_trigger_stop_deferring(&hits->hot, &call->entry);
	}
	if (samples_parks(hits, call) &&
	    parked_goroutines_sample(err, &hits->parked, call, current_time(hits)) < 0)
		return -1;
	return read_strings(err, hits, call);
}

/* All hits from before `now` have been read. */
static int look_at_calls(struct error *err, struct trigger_hits *hits, uint64_t now)
{
	ARRAY_EACH(key, &hits->urgent_calls) {
		struct open_call *call = call_timer_find_key(hits->timer, *key);

		if (call && look_at(err, hits, call, now) < 0)
			return -1;
	}
	hits->urgent_calls.count = 0;
	if (now < hits->next_look)
		return 0;

	uint64_t interval = hot_trigger_poll_interval(&hits->hot);

	call_timer_sweep(hits->timer, now);
	hits->next_look = interval ? now + interval : UINT64_MAX;
	ARRAY_EACH(call, &hits->timer->calls) {
		if (call->next_look <= now && look_at(err, hits, call, now) < 0)
			return -1;
		if (!call->was_deferred)
			hits->next_look = min_u64(hits->next_look, call->next_look);
	}
	hits->next_look = max_u64(hits->next_look, now + SHORTEST_LOOK_INTERVAL);
	return recorder_check_stuck_calls(err, hits->context->recorder, now);
}

/* An alarm that is set for sooner stays, because setting one is costly in a virtual machine. */
static void set_alarm(struct trigger_hits *hits)
{
	uint64_t now = current_time(hits);

	if (hits->next_look == UINT64_MAX ||
	    (hits->alarm_time > now && hits->alarm_time <= hits->next_look))
		return;
	hits->alarm_time = max_u64(hits->next_look, now + 1);

	uint64_t wait = hits->alarm_time - now;
	struct itimerspec once = { .it_value = { (time_t)(wait / NS_PER_SECOND),
						 (long)(wait % NS_PER_SECOND) } };

	timerfd_settime(hits->alarm, 0, &once, NULL);
}

/* ---- The whole */

/* A timed call's stack is taken at its return, and otherwise comes from the samples within it. */
static uint32_t site_stack_size(const struct engine_context *context,
				const struct event_scope *scope, bool keeps_stacks)
{
	bool times_calls = settings_time_calls(context->settings);

	if (keeps_stacks && !times_calls)
		return scope->memory_is_scarce ? SCARCE_HIT_STACK_SIZE : HIT_STACK_SIZE;
	return context->settings->shown_arguments.count &&
			       (!times_calls || context->target->role == SITE_FROM)
		       ? ARGUMENT_STACK_SIZE
		       : sizeof(uint64_t);
}

int trigger_hits_init(struct error *err, struct trigger_hits *hits,
		      const struct engine_context *context, struct breakpoint_events *breakpoints,
		      const struct event_scope *scope)
{
	struct call_timer *timer = recorder_call_timer(context->recorder);
	/* Without a common clock, a stack could not be placed in the trace. */
	bool keeps_stacks = context->rings_overwrite && scope_now(scope);
	bool keeps_return_stacks =
		keeps_stacks && timer && context->info->pt_config && !scope->memory_is_scarce;

	*hits = (struct trigger_hits){
		context,
		breakpoints,
		timer,
		.hot = { context, breakpoints, &hits->thread_breakpoints, .timer = timer },
		.thread_breakpoints = { scope, &breakpoints->merger, .timer = timer },
		.parked = { context->recorder, .threshold = settings_threshold(context->settings) },
		.next_look = UINT64_MAX,
		.alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
	};
	if (hits->alarm < 0)
		return error_errno(err, "cannot make a timer");
	if (scope_wait_on(err, scope, hits->alarm) < 0)
		return -1;
	return breakpoint_events_init(
		err, breakpoints, scope,
		(struct hit_listener){ hits, trigger_reached, trigger_returned, timer,
				       recorder_sites(context->recorder),
				       site_stack_size(context, scope, keeps_stacks),
				       keeps_return_stacks ? RETURN_STACK_SIZE : 0 });
}

int trigger_hits_service(struct error *err, struct trigger_hits *hits)
{
	if (!hits->context)
		return 0;

	uint64_t now = current_time(hits), last_hit_time = hits->last_hit_time;

	if (breakpoint_events_service(err, hits->breakpoints) < 0)
		return -1;
	if (hits->last_hit_time != last_hit_time)
		hits->last_hit_read_at = clock_ns(CLOCK_MONOTONIC);
	if (!hits->timer || recorder_is_done(hits->context->recorder))
		return 0;
	if (!last_hit_time && !scope_now(hits->breakpoints->scope))
		now = hits->last_hit_time;

	bool was_polling = hot_trigger_poll_interval(&hits->hot);

	if (look_at_calls(err, hits, now) < 0 || hot_trigger_service(err, &hits->hot, now) < 0)
		return -1;
	if (!was_polling && hot_trigger_poll_interval(&hits->hot))
		hits->next_look = 0;
	thread_breakpoints_release(&hits->thread_breakpoints);
	set_alarm(hits);
	return 0;
}

int trigger_hits_follow_jit(struct error *err, struct trigger_hits *hits)
{
	struct jit_site change;
	int result = 0;

	while (hits->context && (result = recorder_next_jit_site(err, hits->context->recorder,
								 UNKNOWN_ID, &change)) > 0) {
		if (!scope_follows(hits->breakpoints->scope, change.pid))
			continue;
		if (change.is_gone)
			breakpoint_events_disarm(hits->breakpoints, change.pid, change.site.address,
						 1);
		else if (breakpoint_events_arm(err, hits->breakpoints, change.pid,
					       change.site.address) < 0)
			return -1;
	}
	return result;
}

void trigger_hits_collect_garbage(struct trigger_hits *hits)
{
	if (!hits->context)
		return;
	thread_breakpoints_collect_garbage(&hits->thread_breakpoints);
	breakpoint_events_collect_garbage(hits->breakpoints);
}

void trigger_hits_free(struct trigger_hits *hits)
{
	if (!hits->context)
		return;
	thread_breakpoints_free(&hits->thread_breakpoints);
	breakpoint_events_free(hits->breakpoints);
	hot_trigger_free(&hits->hot);
	array_free(&hits->urgent_calls);
	close_fd(&hits->alarm);
	*hits = (struct trigger_hits){ 0 };
}
