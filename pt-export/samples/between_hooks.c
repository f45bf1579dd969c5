#include "pt-export/samples/between_hooks.h"

/* Of the functions of the instrument engine's runtime. */
#define HOOK_PREFIX "pt_tools_"
#define LEAST_OWN_RATIO 7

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
	    labels_get(labels, innermost_frame(stack))->kind == LABEL_UNSAMPLED ||
	    (name && map_get(&filler->hooked_names, name)) ||
	    starts_with(labels_text(labels, name), HOOK_PREFIX))
		return NOT_IN_STACK;
	return first;
}

/* What the samples tell of the running time in one stretch between two hooks. */
enum sample_use {
	SAMPLES_UNUSED, /* one in so short a time is chance, and would stand for too much */
	SAMPLES_WEIGHED, /* the time counts for the nearest, but only a sample is drawn */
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
		canvas_draw(canvas, &drawn,
			    min_u64(canvas_find_held(canvas, stack), stack.count - 1));
	} else if (first != NOT_IN_STACK && (use == SAMPLES_DRAWN || interval->sample)) {
		canvas_draw(canvas, &drawn, first);
	} else {
		canvas_close_to(canvas, canvas->held, 0);
		canvas->estimate = first == NOT_IN_STACK ? 0 : innermost_frame(stack);
	}
}

/* Whether the stretch up to this step is a period long, and has samples. A function that one of
 * those shows has had its hooks switched off. */
static bool survey_stretch(struct hook_filler *filler)
{
	const struct canvas *canvas = filler->canvas;
	uint64_t end = filler->replay->time;
	bool has_samples = false;

	for (size_t i = *filler->next_interval;
	     i < filler->intervals->count && filler->intervals->items[i].time < end; i++) {
		const struct interval *interval = &filler->intervals->items[i];
		struct label_stack stack = label_stacks_get(canvas->stacks, interval->stack);

		if (!interval->sample || interval->sample->kind != OBSERVED_TIMER_SAMPLE ||
		    end - filler->last_hook_time < interval->sample->length)
			continue;
		has_samples = true;
		map_remove(&filler->hooked_names,
			   callee_name(filler->labels, stack, canvas_find_held(canvas, stack)));
	}
	return has_samples;
}

/* A call that has run for a period, and hardly at all in callees that have hooks, is like one long
 * stretch. So it is with a loop that takes page faults, and reads the clock through a function. */
static enum sample_use choose_sample_use(struct hook_filler *filler, const struct call *call)
{
	const struct canvas *canvas = filler->canvas;
	uint64_t own = canvas->open.items[canvas->held - 1].own_time;

	if (survey_stretch(filler))
		return SAMPLES_DRAWN;
	return canvas->period && own >= canvas->period && own / LEAST_OWN_RATIO >= call->child_time
		       ? SAMPLES_WEIGHED
		       : SAMPLES_UNUSED;
}

static void fill_until(struct hook_filler *filler, const struct interval *interval,
		       enum sample_use use, uint64_t time)
{
	struct canvas *canvas = filler->canvas;

	draw_inside_call(filler, interval, use);
	if (!is_wait(filler, interval) && time > canvas->time)
		canvas->open.items[canvas->held - 1].own_time += time - canvas->time;
	canvas_move_to(canvas, time, filler->replay->snapshot);
}

/* A wait that the end of a snapshot cut short goes on, for as long as the thread passes no hook. */
static struct interval carry_wait(const struct hook_filler *filler, const struct interval *interval)
{
	if (!interval->is_last || interval == filler->intervals->items ||
	    !is_wait(filler, interval - 1) || filler->last_hook_time > interval->time)
		return *interval;
	return (struct interval){ interval->time, .stack = interval[-1].stack };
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

	enum sample_use use = choose_sample_use(filler, call);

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

int hook_filler_follow(struct error *err, struct hook_filler *filler, int step)
{
	const struct replay *replay = filler->replay;

	if (is_inside_call(filler, step))
		fill_call(filler, replay_call_before(replay, step));
	if (step == REPLAY_ENTER || step == REPLAY_LEAVE)
		filler->last_hook_time = replay->time;
	return step == REPLAY_ENTER ? map_put(err, &filler->hooked_names, replay->call->name, 1)
				    : 0;
}
