#include "pt-export/samples/between_hooks.h"

/* Of the functions of the instrument engine's runtime. */
#define HOOK_PREFIX "pt_tools_"
#define LEAST_OWN_RATIO 7
#define SHORTEST_WEIGHED_PART 8 /* of a period */

struct hook_filler hook_filler_init(struct canvas *canvas, const struct replay *replay,
				    const interval_list *intervals, size_t *next_interval)
{
	return (struct hook_filler){ canvas, canvas->timeline->labels, replay, intervals,
				     .next_interval = next_interval };
}

void hook_filler_free(struct hook_filler *filler)
{
	map_free(&filler->hooked_names);
}

static bool is_wait(const struct hook_filler *filler, const struct interval *interval)
{
	struct label_stack stack = label_stacks_get(filler->canvas->stacks, interval->stack);

	return stack.count &&
	       labels_get(filler->labels, innermost_frame(stack))->kind == LABEL_OFF_CPU;
}

/* A wait that the end of a snapshot cut short continues for as long as the thread passes no
 * hook. */
static struct interval carry_wait(const struct hook_filler *filler, const struct interval *interval)
{
	if (!interval->is_last || interval == filler->intervals->items ||
	    !is_wait(filler, interval - 1) || filler->last_hook_time > interval->time)
		return *interval;
	return (struct interval){ interval->time, .stack = interval[-1].stack };
}

/* The name of the first function from that index on that is not inlined or the kernel's, or 0. */
static uint32_t callee_name(const struct labels *labels, struct label_stack stack, size_t first)
{
	for (size_t i = first, count = user_frame_count(labels, stack); i < count; i++) {
		if (is_real_frame(labels, stack.labels[i]))
			return labels_get(labels, stack.labels[i])->name;
	}
	return 0;
}

/* The index of the frame that the innermost traced call has called, if that is code without hooks.
 * A sample that was taken in a hook, or beyond one, says nothing of the time on this side. */
static size_t find_unhooked(const struct hook_filler *filler, struct label_stack stack)
{
	const struct labels *labels = filler->labels;
	size_t first = canvas_find_held(filler->canvas, stack);
	uint32_t name = callee_name(labels, stack, first);

	if (first >= stack.count ||
	    (!name && labels_get(labels, innermost_frame(stack))->kind == LABEL_UNSAMPLED) ||
	    (name && map_get(&filler->hooked_names, name)) ||
	    starts_with(labels_text(labels, name), HOOK_PREFIX))
		return NOT_IN_STACK;
	return first;
}

/* A thread that is preempted inside a hook has a frame that belongs on the other side of that hook,
 * so only the kernel's frames are drawn. */
static size_t first_frame_of_wait(const struct hook_filler *filler, struct label_stack stack)
{
	size_t first = canvas_find_held(filler->canvas, stack);

	if (labels_get(filler->labels, innermost_frame(stack))->flags & CALL_PREEMPTED &&
	    find_unhooked(filler, stack) == NOT_IN_STACK)
		first = max_u64(first, user_frame_count(filler->labels, stack));
	return min_u64(first, stack.count - 1);
}

/* How the samples are used for the running time in one stretch between two hooks. */
enum sample_use {
	SAMPLES_UNUSED, /* a sample in so short a time is chance, and would stand for too much */
	/* The time counts for the nearest sample, but only the sample itself is drawn. */
	SAMPLES_WEIGHED,
	SAMPLES_DRAWN,
};

/* A wait is exact, and is drawn even if its stack is not known. Running time stays the traced
 * function's own, unless a sample shows what that function had called. */
static void draw_inside_call(struct hook_filler *filler, const struct interval *interval,
			     enum sample_use use)
{
	struct canvas *canvas = filler->canvas;
	struct label_stack stack = label_stacks_get(canvas->stacks, interval->stack);
	struct interval drawn = *interval;
	size_t first = use == SAMPLES_UNUSED ? NOT_IN_STACK : find_unhooked(filler, stack);

	drawn.call = NULL;
	drawn.is_first = drawn.is_last = false;
	if (is_wait(filler, interval)) {
		canvas_draw(canvas, &drawn, first_frame_of_wait(filler, stack));
	} else if (first != NOT_IN_STACK && (use == SAMPLES_DRAWN || interval->sample)) {
		canvas_draw(canvas, &drawn, first);
	} else {
		canvas_close_to(canvas, canvas->held, 0);
		canvas->estimate = first == NOT_IN_STACK ? 0 : innermost_frame(stack);
	}

	struct open_slice *own = &canvas->open.items[canvas->held - 1];

	/* A sample does not reach across a wait, yet it stands for a whole period. So the short
	 * unsampled runs that follow count for it too. */
	if (interval->sample && interval->sample->kind == OBSERVED_TIMER_SAMPLE) {
		own->sampled_callee = canvas->estimate;
		own->sampled_until = own->own_time + sample_reach(interval->sample);
	} else if (stack.count &&
		   labels_get(filler->labels, innermost_frame(stack))->kind == LABEL_UNSAMPLED &&
		   own->own_time < own->sampled_until) {
		canvas->estimate = own->sampled_callee;
	}
}

/* For how long the thread runs from its last hook to this step. */
static uint64_t stretch_running_time(const struct hook_filler *filler,
				     const struct interval *ongoing)
{
	const interval_list *intervals = filler->intervals;
	uint64_t running = filler->run_since_hook, from = filler->canvas->time;
	size_t index = *filler->next_interval;
	bool waits = is_wait(filler, ongoing);

	for (const struct interval *next;
	     (next = intervals_take(intervals, &index, filler->replay->time));) {
		struct interval shown = carry_wait(filler, next);

		running += waits ? 0 : next->time - from;
		from = next->time;
		waits = is_wait(filler, &shown);
	}
	return running + (waits ? 0 : filler->replay->time - from);
}

/* A function that a sample shows within a long stretch has had its hooks switched off. */
static void notice_switched_off(struct hook_filler *filler)
{
	size_t index = *filler->next_interval;

	for (const struct interval *next;
	     (next = intervals_take(filler->intervals, &index, filler->replay->time));) {
		struct label_stack stack = label_stacks_get(filler->canvas->stacks, next->stack);

		if (next->sample && next->sample->kind == OBSERVED_TIMER_SAMPLE)
			map_remove(&filler->hooked_names,
				   callee_name(filler->labels, stack,
					       canvas_find_held(filler->canvas, stack)));
	}
}

/* The running time of the call's function in long stretches that have come one soon after another,
 * before this one. */
static uint64_t extend_series(struct hook_filler *filler, const struct call *call, uint64_t stretch)
{
	const struct canvas *canvas = filler->canvas;

	if (stretch < canvas->period / SHORTEST_WEIGHED_PART)
		return 0;
	if (call->name != filler->series.name || canvas->time > filler->series.end + canvas->period)
		filler->series.running = 0;
	filler->series.name = call->name;
	filler->series.end = filler->replay->time;
	filler->series.running += stretch - filler->run_since_hook;
	return filler->series.running - min_u64(filler->series.running, stretch);
}

/* A call that has run for a period, and hardly at all in callees that have hooks, is like one long
 * stretch. An example is a loop that takes page faults, and reads the clock through a function. A
 * series of calls that each spend a good part of a period in a library is treated the same way. */
static enum sample_use choose_sample_use(struct hook_filler *filler, const struct call *call,
					 const struct interval *ongoing)
{
	const struct canvas *canvas = filler->canvas;
	uint64_t own = canvas->open.items[canvas->held - 1].own_time;

	if (!canvas->period)
		return SAMPLES_UNUSED;

	uint64_t stretch = stretch_running_time(filler, ongoing);
	uint64_t series = extend_series(filler, call, stretch);

	if (stretch >= canvas->period)
		return SAMPLES_DRAWN;
	return series >= canvas->period ||
			       (own >= canvas->period && own / LEAST_OWN_RATIO >= call->child_time)
		       ? SAMPLES_WEIGHED
		       : SAMPLES_UNUSED;
}

/* ---- Edges: a timed call begins before its first hook, if any, and ends after its last */

static uint32_t timed_function(const struct hook_filler *filler, const struct interval *interval)
{
	return label_stacks_get(filler->canvas->stacks, interval->stack)
		.labels[interval->call_depth];
}

static size_t count_held(const struct hook_filler *filler, uint32_t function)
{
	size_t count = 0;

	for (size_t i = 0; i < filler->canvas->held; i++)
		count += is_same_frame(filler->labels, filler->canvas->open.items[i].label,
				       function);
	return count;
}

/* Opens the timed call as the first loose slice, if the interval lies in the call but outside its
 * hooks. */
static bool draw_edge(struct hook_filler *filler, const struct interval *interval)
{
	struct canvas *canvas = filler->canvas;

	if (!interval->call || !interval->stack)
		return false;
	if (interval->call == filler->edge)
		return canvas->open.count > canvas->held;

	uint32_t function = timed_function(filler, interval);
	bool has_hooks = map_get(&filler->hooked_names, labels_get(filler->labels, function)->name);

	if (interval->call->time <= filler->last_hook_time || count_held(filler, function))
		return false;
	canvas_close_to(canvas, canvas->held, 0);
	/* With its `call`, a slice stays open around the callbacks that it makes. */
	canvas_open(canvas, (struct open_slice){ .label = function,
						 .call = has_hooks ? NULL : interval->call });
	return canvas->open.count > canvas->held;
}

/* The timed call that continues after this step has left its function, or a callback in it; or
 * NULL. */
static const struct observation *outlasting_call(const struct hook_filler *filler)
{
	const struct interval *ongoing =
		*filler->next_interval ? &filler->intervals->items[*filler->next_interval - 1]
				       : NULL;
	size_t slice = filler->replay->call->note;

	if (!ongoing || !ongoing->call || !ongoing->stack || slice >= filler->canvas->held ||
	    call_end(ongoing->call) <= filler->replay->time ||
	    labels_get(filler->labels, filler->replay->call->label)->kind != LABEL_FUNCTION)
		return NULL;

	uint32_t function = timed_function(filler, ongoing);

	return is_same_frame(filler->labels, function, filler->canvas->open.items[slice].label) &&
			       count_held(filler, function) == 1
		       ? ongoing->call
		       : NULL;
}

/* ---- Stretches */

static void fill_until(struct hook_filler *filler, const struct interval *interval,
		       enum sample_use use, uint64_t time)
{
	struct canvas *canvas = filler->canvas;

	filler->edge = draw_edge(filler, interval) ? interval->call : NULL;
	canvas->held += filler->edge != NULL;
	draw_inside_call(filler, interval, use);
	if (!is_wait(filler, interval) && time > canvas->time) {
		canvas->open.items[canvas->held - 1].own_time += time - canvas->time;
		filler->run_since_hook += time - canvas->time;
	}
	canvas_move_to(canvas, time, filler->replay->snapshot);
	canvas->held -= filler->edge != NULL;
}

/* Fills the time since the last step with what code that has no hooks did. */
static void fill_call(struct hook_filler *filler, const struct call *call)
{
	struct interval ongoing = { 0 };

	while (intervals_take(filler->intervals, filler->next_interval, filler->canvas->time))
		continue;
	if (*filler->next_interval)
		ongoing = carry_wait(filler, &filler->intervals->items[*filler->next_interval - 1]);
	ongoing.sample = NULL;

	enum sample_use use = choose_sample_use(filler, call, &ongoing);

	if (use == SAMPLES_DRAWN)
		notice_switched_off(filler);
	for (const struct interval *next;
	     (next = intervals_take(filler->intervals, filler->next_interval,
				    filler->replay->time));
	     ongoing = carry_wait(filler, next))
		fill_until(filler, &ongoing, use, next->time);
	fill_until(filler, &ongoing, use, filler->replay->time);
	filler->canvas->estimate = 0;
}

/* Whether the time up to this step was spent in a traced call, and not in a gap. */
static bool is_inside_call(const struct hook_filler *filler, int step)
{
	const struct replay *replay = filler->replay;

	return filler->canvas->held && replay->time > filler->canvas->time &&
	       (step != REPLAY_LEAVE ||
		labels_get(filler->labels, replay->call->label)->kind != LABEL_GAP);
}

static bool is_crash(const struct hook_filler *filler, int step)
{
	uint32_t label = filler->replay->mark.label;

	return step == REPLAY_MARK && (label_is_trigger(filler->labels, label, TRIGGER_CRASH) ||
				       label_is_trigger(filler->labels, label, TRIGGER_FAULT));
}

/* The stack that was taken at a crash is no chance sample, so it is drawn however soon after a hook
 * it came. */
static void draw_crash(struct hook_filler *filler)
{
	struct canvas *canvas = filler->canvas;

	for (const struct interval *next;
	     (next = intervals_take(filler->intervals, filler->next_interval, canvas->time + 1));) {
		struct label_stack stack = label_stacks_get(canvas->stacks, next->stack);

		if (next->sample && next->sample->kind == OBSERVED_HIT_SAMPLE && stack.count)
			canvas_draw(canvas,
				    &(struct interval){ next->time, .stack = next->stack,
							.sample = next->sample },
				    min_u64(canvas_find_held(canvas, stack), stack.count));
	}
	canvas->estimate = 0;
}

int hook_filler_follow(struct error *err, struct hook_filler *filler, int step)
{
	const struct replay *replay = filler->replay;

	if (step == REPLAY_ENTER && map_put(err, &filler->hooked_names, replay->call->name, 1) < 0)
		return -1;
	if (is_inside_call(filler, step))
		fill_call(filler, replay_call_before(replay, step));
	if (filler->canvas->held && is_crash(filler, step))
		draw_crash(filler);
	if (step == REPLAY_ENTER || step == REPLAY_LEAVE) {
		filler->shares_slice = step == REPLAY_ENTER && filler->edge;
		filler->edge = step == REPLAY_LEAVE ? outlasting_call(filler) : NULL;
		filler->shares_slice |= filler->edge != NULL;
		filler->last_hook_time = replay->time;
		filler->run_since_hook = 0;
	}
	return 0;
}
