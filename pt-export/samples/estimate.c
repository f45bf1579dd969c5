#include "pt-export/samples/estimate.h"

#include "common/util/sort.h"
#include "pt-export/samples/span_paths.h"

/* In nanoseconds, from the sample of a context switch to its record. */
#define LONGEST_SWITCH 50000

/* A timer sample, with where it lies in the time that the thread was on the CPU. */
struct timer_sample {
	const struct observation *sample;
	const struct observation *call; /* around it, or NULL */
	/* The last observation before it that left the thread blocked. */
	const struct observation *last_block;
	uint64_t cpu_time;
};

/* Goes through one episode at a time: observations with no hole between them. */
struct estimator {
	struct error *err;
	bool failed;
	struct observations *observations;
	struct label_stacks *stacks;
	const wait_sum_list *timed; /* an entry for each span that began on the thread */
	interval_list *intervals;
	struct label_stack roots; /* the callers that every whole stack of the thread has */

	const struct observation *end; /* of the episode */
	ARRAY(struct timer_sample) timers; /* of the episode */
	size_t next_timer;
	uint64_t now, cpu_time;
	uint32_t snapshot;
	bool is_first, is_observed; /* for the next interval */
	const struct observation *call;
	struct label_stack call_path;
	uint32_t wait_flags; /* CALL_BLOCKED, CALL_PREEMPTED, or 0 on the CPU */
	const struct observation *wait_sample, *last_block;
	bool is_wait_sample_shown;
};

static void estimator_deinit(struct estimator *estimator)
{
	array_free(&estimator->timers);
}

static struct label_stack stack_of(const struct estimator *estimator,
				   const struct observation *sample)
{
	return label_stacks_get(estimator->stacks, sample ? sample->subject : 0);
}

/* Starts an interval with this stack at `now`. */
static void add_stack(struct estimator *estimator, uint32_t stack, const struct observation *sample)
{
	const struct observation *call = estimator->call;
	const struct interval *last =
		estimator->is_first ? NULL : &ARRAY_LAST(estimator->intervals);
	struct interval interval = {
		.time = estimator->now,
		.stack = stack,
		.snapshot = call ? call->snapshot : estimator->snapshot,
		.call = call,
		.sample = sample,
		.call_depth = call ? (uint32_t)estimator->call_path.count - 1 : 0,
		.is_observed = estimator->is_observed,
		.is_first = estimator->is_first,
	};

	if (last && stack && last->stack == stack && last->call == call && !interval.is_observed)
		return;
	if (ARRAY_PUSH(estimator->err, estimator->intervals, interval) < 0)
		estimator->failed = true;
	else
		estimator->is_first = estimator->is_observed = false;
}

/* add_stack for the stack that has been pushed to `stacks` so far. */
static void add_interval(struct estimator *estimator, const struct observation *sample)
{
	add_stack(estimator, label_stacks_finish(estimator->stacks), sample);
}

/* Pushes the stack, inside the timed call if there is one. If the stack is not the call's, pushes
 * [parked] instead and returns false. But if the call's stack is known by its address, its run
 * would have ended at any other stack, so the frames are taken to be its own. */
static bool push_stack(struct estimator *estimator, struct label_stack stack)
{
	struct label_stacks *stacks = estimator->stacks;
	const struct observation *call = estimator->call;

	if (call && push_inside_call(stacks, estimator->call_path, stack))
		return true;
	if (call && !call->stack_low) {
		label_stacks_push_special(stacks, LABEL_PARKED, "[parked]", 0);
		return false;
	}
	if (call)
		label_stacks_push_special(stacks, LABEL_TRUNCATED, "[truncated]", 0);
	label_stacks_push_part(stacks, stack, 0, stack.count);
	return true;
}

/* Starts an interval with the sample's stack. `is_taken_now` says that `now` is the sample's own
 * time. */
static void add_sampled(struct estimator *estimator, const struct observation *sample,
			bool is_taken_now)
{
	uint32_t stack = sample->subject;

	if (estimator->call) {
		push_stack(estimator, stack_of(estimator, sample));
		stack = label_stacks_finish(estimator->stacks);
	}
	add_stack(estimator, stack, is_taken_now ? sample : NULL);
}

/* The timer sample at that index, unless a blocking wait or a timed call's edge lies between. */
static const struct timer_sample *usable_timer(const struct estimator *estimator, size_t index)
{
	if (index >= estimator->timers.count ||
	    estimator->timers.items[index].call != estimator->call ||
	    estimator->timers.items[index].last_block != estimator->last_block)
		return NULL;
	return &estimator->timers.items[index];
}

/* The user's frames that are known to have stayed from one sample to the next. Either may be NULL.
 */
static struct label_stack frames_between(const struct estimator *estimator,
					 const struct timer_sample *before,
					 const struct timer_sample *after)
{
	const struct labels *labels = estimator->stacks->labels;
	struct label_stack shared = { 0 };

	if (before && after) {
		shared = stack_of(estimator, before->sample);
		shared.count =
			common_frame_count(labels, shared, stack_of(estimator, after->sample));
		shared.count = user_frame_count(labels, shared);
	}
	/* A timed function that has left by a tail call is known by its callers. */
	if (estimator->call &&
	    find_frame(labels, shared, 0, innermost_frame(estimator->call_path)) == NOT_IN_STACK &&
	    (estimator->call_path.count < 2 ||
	     common_frame_count(labels, shared, estimator->call_path) + 1 <
		     estimator->call_path.count))
		shared.count = 0;
	return estimator->call || shared.count ? shared : estimator->roots;
}

static void add_unsampled(struct estimator *estimator, const struct timer_sample *before,
			  const struct timer_sample *after)
{
	/* Without context switches, the thread may as well have slept. */
	if (estimator->observations->has_switches || estimator->call) {
		push_stack(estimator, frames_between(estimator, before, after));
		label_stacks_push_special(estimator->stacks, LABEL_UNSAMPLED, "[unsampled]", 0);
	}
	add_interval(estimator, NULL);
}

/* Divides the CPU time between two samples: `before` stands for the time up to `*until`, and
 * `after` for the time from `*from`. */
static void share_out(const struct timer_sample *before, const struct timer_sample *after,
		      uint64_t *until, uint64_t *from)
{
	*until = before ? before->cpu_time + sample_reach(before->sample) : 0;
	*from = after ? after->cpu_time - min_u64(after->cpu_time, sample_reach(after->sample))
		      : UINT64_MAX;
	if (!before || !after)
		return;
	uint64_t distance = after->cpu_time - before->cpu_time;
	uint64_t period = max_u64(before->sample->length, after->sample->length);

	if (distance <= period + period / 2) {
		*until = *from = before->cpu_time + distance / 2;
	} else {
		*until = before->cpu_time + before->sample->length / 2;
		*from = after->cpu_time - after->sample->length / 2;
	}
}

static void run_until(struct estimator *estimator, uint64_t time)
{
	const struct timer_sample *before = usable_timer(estimator, estimator->next_timer - 1);
	const struct timer_sample *after = usable_timer(estimator, estimator->next_timer);
	uint64_t until, from;

	share_out(before, after, &until, &from);
	while (estimator->now < time) {
		uint64_t at = estimator->cpu_time, length = time - estimator->now;

		if (before && at < until) {
			add_sampled(estimator, before->sample, false);
			length = min_u64(length, until - at);
		} else if (after && at >= from) {
			add_sampled(estimator, after->sample, false);
		} else {
			add_unsampled(estimator, before, after);
			length = min_u64(length, from - at);
		}
		estimator->now += length;
		estimator->cpu_time += length;
	}
}

/* Drops the frames after the interrupt's, since the way from an interrupt to the scheduler is
 * always the same. */
static struct label_stack without_interrupt_frames(const struct labels *labels,
						   struct label_stack stack)
{
	size_t entry = user_frame_count(labels, stack);

	if (entry < stack.count && labels_get(labels, stack.labels[entry])->kind == LABEL_INTERRUPT)
		stack.count = entry + 1;
	return stack;
}

/* A preemption that has no stack of its own lies under the frames that the samples on both sides
 * share. For a blocking wait, the samples on both sides say nothing. */
static struct label_stack waiting_stack(const struct estimator *estimator)
{
	const struct timer_sample *before = usable_timer(estimator, estimator->next_timer - 1);
	const struct timer_sample *after = usable_timer(estimator, estimator->next_timer);

	if (estimator->wait_flags == CALL_BLOCKED)
		return stack_of(estimator, estimator->wait_sample);
	if (estimator->wait_sample)
		return without_interrupt_frames(estimator->stacks->labels,
						stack_of(estimator, estimator->wait_sample));
	return frames_between(estimator, before, after);
}

static void wait_until(struct estimator *estimator, uint64_t time)
{
	if (push_stack(estimator, waiting_stack(estimator)))
		label_stacks_push_special(estimator->stacks, LABEL_OFF_CPU, "[off-cpu]",
					  estimator->wait_flags);
	add_interval(estimator, estimator->is_wait_sample_shown ? NULL : estimator->wait_sample);
	estimator->is_wait_sample_shown = true;
	estimator->now = time;
}

static void end_call(struct estimator *estimator)
{
	bool leaves_thread = estimator->call->flags;

	estimator->call = NULL;
	label_stacks_push_part(estimator->stacks, estimator->call_path, 0,
			       leaves_thread ? 0 : estimator->call_path.count - 1);
	add_interval(estimator, NULL);
}

static void advance_to(struct estimator *estimator, uint64_t time)
{
	for (;;) {
		const struct observation *call = estimator->call;
		bool ends_call = call && call->kind == OBSERVED_CALL && call_end(call) <= time;
		uint64_t until = ends_call ? call_end(call) : time;

		if (estimator->wait_flags && estimator->now < until)
			wait_until(estimator, until);
		else
			run_until(estimator, until);
		if (!ends_call)
			return;
		end_call(estimator);
	}
}

static void begin_call(struct estimator *estimator, const struct observation *call)
{
	if (estimator->call) /* a stuck one, whose return was not seen */
		end_call(estimator);
	estimator->call = call;
	estimator->call_path = label_stacks_get(estimator->stacks, call->subject);
	push_stack(estimator, (struct label_stack){ 0 });
	add_interval(estimator, NULL);
}

/* Whether the thread is off the CPU after the observation. */
static uint32_t wait_flags_after(const struct observations *observations,
				 const struct observation *at, uint32_t before, bool is_first)
{
	switch (at->kind) {
	case OBSERVED_BLOCKED:
		return CALL_BLOCKED;
	case OBSERVED_PREEMPTED:
		return CALL_PREEMPTED;
	case OBSERVED_SWITCH_SAMPLE:
		/* A thread that blocked before the rings began has only this. */
		return is_first && observations->has_switches ? CALL_BLOCKED : before;
	case OBSERVED_HIT_SAMPLE:
		return before;
	default:
		return 0;
	}
}

static bool is_switch_out(const struct observation *at)
{
	return at->kind == OBSERVED_BLOCKED || at->kind == OBSERVED_PREEMPTED;
}

/* The sample that has a wait's stack. The kernel takes such a sample just before the switch, while
 * the recorder reads one at any time in the wait. */
static const struct observation *find_wait_sample(const struct estimator *estimator,
						  const struct observation *first,
						  const struct observation *at)
{
	const struct observation *after = at;

	/* A sample of cycles can come in between, since it interrupts even the scheduler. */
	while (after > first && after[-1].kind == OBSERVED_TIMER_SAMPLE &&
	       at->time - after[-1].time < LONGEST_SWITCH)
		after--;
	if (after > first && after[-1].kind == OBSERVED_SWITCH_SAMPLE &&
	    (after == at || at->time - after[-1].time < LONGEST_SWITCH))
		return after - 1;
	at += is_switch_out(at);
	return at < estimator->end && is_sample(at) && at->kind != OBSERVED_TIMER_SAMPLE ? at
											 : NULL;
}

/* Whether this is the sample of the switch that comes next. It is shown in that wait instead. */
static bool leads_to_switch(const struct estimator *estimator, const struct observation *at)
{
	return at->kind == OBSERVED_SWITCH_SAMPLE && at + 1 < estimator->end &&
	       is_switch_out(at + 1);
}

static void observe(struct estimator *estimator, const struct observation *first,
		    const struct observation *at)
{
	uint32_t before = estimator->wait_flags;

	advance_to(estimator, at->time);
	if (leads_to_switch(estimator, at))
		return;
	estimator->snapshot = at->snapshot;
	estimator->is_observed = !is_timed_call(at);
	estimator->wait_flags = wait_flags_after(estimator->observations, at, before, at == first);
	if (estimator->wait_flags == CALL_BLOCKED)
		estimator->last_block = at;
	if (estimator->wait_flags && (!before || is_switch_out(at))) {
		estimator->wait_sample = find_wait_sample(estimator, first, at);
		estimator->is_wait_sample_shown = false;
		wait_until(estimator, at->time);
	} else if (is_timed_call(at)) {
		begin_call(estimator, at);
	} else if (is_sample(at) && !estimator->wait_flags) {
		estimator->next_timer += at->kind == OBSERVED_TIMER_SAMPLE;
		add_sampled(estimator, at, true);
	}
}

/* CPU time counts from the episode's first observation, and starts at that one's time. */
static void list_timer_samples(struct estimator *estimator, const struct observation *first)
{
	const struct observation *call = NULL, *last_block = NULL;
	uint64_t cpu_time = first->time;
	uint32_t wait_flags = 0;

	estimator->timers.count = estimator->next_timer = 0;
	for (const struct observation *at = first; at < estimator->end; at++) {
		if (at > first && !wait_flags)
			cpu_time += at->time - at[-1].time;
		if (leads_to_switch(estimator, at))
			continue;
		wait_flags = wait_flags_after(estimator->observations, at, wait_flags, at == first);
		if (wait_flags == CALL_BLOCKED)
			last_block = at;
		if (is_timed_call(at))
			call = at;
		else if (call && call->kind == OBSERVED_CALL && call_end(call) <= at->time)
			call = NULL;
		if (at->kind == OBSERVED_TIMER_SAMPLE &&
		    ARRAY_PUSH(estimator->err, &estimator->timers,
			       (struct timer_sample){ at, call, last_block, cpu_time }) < 0)
			estimator->failed = true;
	}
}

/* What a thread did between two snapshots is not known, unless it was in one timed call, or in one
 * wait. Without trace, a snapshot opens with every wait that began since the one before. So a wait
 * that ends with no such opening has lasted since then. */
static const struct observation *find_episode_end(const struct observations *observations,
						  const struct observation *first,
						  const struct observation *end)
{
	uint64_t in_call_until = 0;
	uint32_t snapshot = first->snapshot;

	for (const struct observation *at = first; at < end; at++) {
		bool ends_wait = !observations->has_trace && at->kind == OBSERVED_ON_CPU;

		if (at->snapshot != snapshot && at->time >= in_call_until && !ends_wait)
			return at;
		if (at->kind == OBSERVED_END)
			return at + 1;
		if (is_timed_call(at))
			in_call_until = call_end(at);
		snapshot = max_u64(snapshot, at->snapshot);
	}
	return end;
}

/* The end of the thread's span that is open at `time`, or else that time. */
static uint64_t end_of_open_span(const struct estimator *estimator, uint64_t time)
{
	size_t begun = ARRAY_COUNT_UP_TO(estimator->timed, time);

	return begun ? max_u64(estimator->timed->items[begun - 1].to, time) : time;
}

/* A wait lasts to the end of the snapshot. Running time lasts as far as its last sample reaches, or
 * to the end of the span that it is in. */
static uint64_t closing_time(const struct estimator *estimator)
{
	const struct observation *last = estimator->end - 1, *call = estimator->call;
	uint64_t snapshot_end = map_get(&estimator->observations->snapshot_ends, last->snapshot);
	uint64_t time = last->time;

	if (last->kind == OBSERVED_END)
		return time;
	if (estimator->wait_flags || (call && call->kind == OBSERVED_STUCK_CALL)) {
		time = snapshot_end;
	} else if (estimator->timers.count) {
		const struct timer_sample *timer = &ARRAY_LAST(&estimator->timers);

		if (estimator->observations->has_switches)
			time = min_u64(snapshot_end, time + sample_reach(timer->sample));
		else
			time = timer->sample->time + timer->sample->length / 2;
	}
	if (estimator->observations->has_switches && !estimator->observations->has_trace)
		time = max_u64(time,
			       min_u64(end_of_open_span(estimator, last->time), snapshot_end));
	return max_u64(max_u64(time, last->time), call ? call_end(call) : 0);
}

static void estimate_episode(struct estimator *estimator, const struct observation *first,
			     uint64_t next_time)
{
	uint64_t lead = first->kind == OBSERVED_TIMER_SAMPLE ? first->length / 2 : 0;
	uint64_t start = first[leads_to_switch(estimator, first)].time;

	list_timer_samples(estimator, first);
	estimator->now = estimator->cpu_time =
		max_u64(estimator->now, start - min_u64(start, lead));
	estimator->snapshot = first->snapshot;
	estimator->is_first = true;
	estimator->wait_flags = 0;
	estimator->last_block = NULL;
	for (const struct observation *at = first; at < estimator->end && !estimator->failed; at++)
		observe(estimator, first, at);
	advance_to(estimator, min_u64(closing_time(estimator), next_time));
	estimator->call = NULL;
	add_interval(estimator, NULL);
	if (!estimator->failed)
		ARRAY_LAST(estimator->intervals).is_last = true;
}

struct label_stack estimate_roots(const struct label_stacks *stacks, const observation_list *all)
{
	const struct labels *labels = stacks->labels;
	struct label_stack roots = { 0 };

	ARRAY_EACH(sample, all) {
		struct label_stack stack =
			label_stacks_get(stacks, is_sample(sample) ? sample->subject : 0);
		size_t user_count = user_frame_count(labels, stack);

		if (!user_count || is_truncated(labels, stack))
			continue;
		stack.count = user_count - (sample->kind != OBSERVED_HIT_SAMPLE);
		roots = roots.labels ? roots : stack;
		roots.count = common_frame_count(labels, roots, stack);
	}
	return roots;
}

int estimate_stacks(struct error *err, struct observations *observations,
		    const observation_list *all, const wait_sum_list *timed, interval_list *ret)
{
	AUTO(estimator_deinit)
	struct estimator estimator = { .err = err,
				       .observations = observations,
				       .stacks = &observations->timeline->stacks,
				       .timed = timed,
				       .intervals = ret };

	if (!all->count)
		return 0;
	estimator.roots = estimate_roots(estimator.stacks, all);
	for (const struct observation *first = all->items, *end = first + all->count;
	     first < end && !estimator.failed; first = estimator.end) {
		estimator.end = find_episode_end(observations, first, end);
		estimate_episode(&estimator, first,
				 estimator.end < end ? estimator.end->time : UINT64_MAX);
	}
	return estimator.failed ? -1 : 0;
}
