#include "pt-export/samples/join.h"

#include "pt-export/samples/between_hooks.h"
#include "pt-export/samples/outer_frames.h"
#include "pt-export/samples/short_waits.h"

/* The time before a timer sample that the sample stands for. */
struct lead {
	uint64_t from; /* the time of the sample before */
	uint32_t stack;
};

/* The state of drawing one thread. */
struct painter {
	struct canvas canvas;
	struct labels *labels;
	observation_list observations;
	interval_list intervals;
	outer_frames_list outer_frames;
	struct replay replay;
	struct hook_filler filler;

	size_t next_interval, next_outermost;
	struct event_counts counts;
	bool is_after_samples; /* samples were drawn last, and no trace since */
	/* The trace of this snapshot has ended. Its samples would only add a sliver to that. */
	bool is_after_trace;
	uint32_t traced_snapshot;
	bool has_switched_stacks; /* in that snapshot */
	bool has_hooks; /* see SOURCE_HOOKS */
	struct lead false_lead; /* it is not drawn */
};

static void painter_deinit(struct painter *painter)
{
	canvas_free(&painter->canvas);
	array_free(&painter->observations);
	array_free(&painter->intervals);
	array_free(&painter->outer_frames);
	replay_deinit(&painter->replay);
	hook_filler_free(&painter->filler);
}

/* ---- Samples */

static const struct interval *take_interval(struct painter *painter, uint64_t time)
{
	return intervals_take(&painter->intervals, &painter->next_interval, time);
}

/* For time outside any traced call. */
static void draw_samples_until(struct painter *painter, uint64_t time)
{
	struct canvas *canvas = &painter->canvas;

	if (painter->is_after_trace && time > canvas->time)
		canvas_close_to(canvas, 0, CALL_UNFINISHED);
	for (const struct interval *interval; (interval = take_interval(painter, time));) {
		bool begins_anew = interval->is_first && interval->time > canvas->time;

		if (interval->time < canvas->time ||
		    (painter->is_after_trace && !begins_anew &&
		     interval->snapshot == painter->traced_snapshot))
			continue;
		painter->is_after_trace = false;

		struct interval shown = *interval;

		if (shown.stack == painter->false_lead.stack &&
		    shown.time >= painter->false_lead.from && !shown.sample && !shown.call)
			shown.stack = 0;
		painter->is_after_samples = shown.stack;
		canvas_move_to(canvas, shown.time, shown.snapshot);
		canvas_draw_whole(canvas, &shown);
	}
}

static bool has_observation_within(const struct painter *painter, uint64_t from, uint64_t to)
{
	for (size_t i = painter->next_interval;
	     i < painter->intervals.count && painter->intervals.items[i].time <= to; i++) {
		if (painter->intervals.items[i].time >= from &&
		    painter->intervals.items[i].is_observed)
			return true;
	}
	return false;
}

static void draw_plain_gap(struct canvas *canvas, uint32_t label)
{
	canvas->estimate = 0;
	if (canvas->open.count == canvas->held + 1 && ARRAY_LAST(&canvas->open).label == label)
		return;
	canvas_close_to(canvas, canvas->held, 0);
	canvas_open(canvas, (struct open_slice){ .label = label, .is_traced = true });
}

/* Time that the samples do not explain stays a gap. */
static void draw_in_gap(struct painter *painter, const struct interval *interval,
			uint32_t gap_label)
{
	struct canvas *canvas = &painter->canvas;
	struct label_stack stack = label_stacks_get(canvas->stacks, interval->stack);
	size_t first = canvas_find_held(canvas, stack);
	uint32_t top = stack.count
			       ? labels_get(painter->labels, stack.labels[stack.count - 1])->kind
			       : LABEL_UNSAMPLED;

	if (first == NOT_IN_STACK || top == LABEL_UNSAMPLED || top == LABEL_SHORT_WAITS) {
		draw_plain_gap(canvas, gap_label);
		return;
	}
	canvas_draw(canvas, interval, first);
	painter->is_after_samples = true;
}

/* Samples replace a gap only if something was observed in it, which is seldom so for a short
 * gap. */
static void fill_gap(struct painter *painter, const struct call *gap)
{
	struct canvas *canvas = &painter->canvas;
	uint64_t end = gap->start + gap->duration;
	const char *cause =
		labels_text(painter->labels, labels_get(painter->labels, gap->label)->detail);

	while (take_interval(painter, gap->start))
		continue;
	/* Damage loses samples and context switches too. */
	if (!gap->duration || strcmp(cause, gap_cause_name(GAP_DAMAGE)) == 0 ||
	    !has_observation_within(painter, gap->start, end)) {
		draw_plain_gap(canvas, gap->label);
		return;
	}
	const struct interval *interval = &painter->intervals.items[painter->next_interval];

	if (interval->time > gap->start) {
		struct interval ongoing =
			painter->next_interval ? interval[-1] : (struct interval){ 0 };

		ongoing.sample = NULL;
		draw_in_gap(painter, &ongoing, gap->label);
	}
	while ((interval = take_interval(painter, end))) {
		canvas_move_to(canvas, interval->time, gap->snapshot);
		draw_in_gap(painter, interval, gap->label);
	}
}

/* ---- Trace */

static void move_to_step(struct painter *painter, bool keeps_loose)
{
	const struct replay *replay = &painter->replay;
	struct canvas *canvas = &painter->canvas;

	if (!keeps_loose)
		canvas_close_to(canvas, canvas->held, 0);
	canvas_move_to(canvas, replay->time, replay->snapshot);
	if (memcmp(&painter->counts, &replay->counts, sizeof(painter->counts)) != 0)
		timeline_counts(canvas->timeline, canvas->time, replay->counts);
	painter->counts = replay->counts;
}

/* The number of open slices up to a loose timed call that runs past `time`, or else `held`. */
static size_t keep_running_call(const struct canvas *canvas, uint64_t time)
{
	for (size_t i = canvas->held; i < canvas->open.count; i++) {
		const struct open_slice *slice = &canvas->open.items[i];

		if (slice->call && !slice->is_traced &&
		    (call_end(slice->call) > time || slice->call->kind == OBSERVED_STUCK_CALL))
			return i + 1;
	}
	return canvas->held;
}

/* Finds the loose slice that stands for a call which began before the trace, or NOT_IN_STACK. Some
 * slices are skipped, because the trace does not know the inlined calls around the call, or a timed
 * function that reached it by a tail call. */
static size_t find_loose(const struct painter *painter, uint32_t label, bool may_skip_any)
{
	const struct canvas *canvas = &painter->canvas;

	for (size_t i = canvas->held; i < canvas->open.count && !canvas->open.items[i].is_traced;
	     i++) {
		const struct open_slice *slice = &canvas->open.items[i];

		if (is_same_frame(painter->labels, slice->label, label))
			return i;
		if (!may_skip_any && !slice->call &&
		    !(labels_get(painter->labels, slice->label)->flags & CALL_INLINED))
			break;
	}
	return NOT_IN_STACK;
}

static void mark_trace_begins(struct painter *painter)
{
	if (!painter->is_after_samples)
		return;

	struct label label = { .kind = LABEL_TRACE_BEGINS,
			       .name = labels_add_text(painter->labels, "trace begins") };

	timeline_mark(painter->canvas.timeline, painter->canvas.time,
		      labels_add(painter->labels, label), NULL, 0);
	painter->is_after_samples = false;
}

/* `outer` is NULL unless the call is an outermost one. */
static void enter_call(struct painter *painter, struct call *call, const struct outer_frames *outer)
{
	struct canvas *canvas = &painter->canvas;
	bool began_earlier = call->flags & CALL_INFERRED || painter->filler.shares_slice;

	move_to_step(painter, began_earlier || canvas->time == call->start);
	mark_trace_begins(painter);
	canvas->estimate = 0;
	call->note = canvas->held;
	size_t same = began_earlier ? find_loose(painter, call->label, outer && !outer->interval)
				    : NOT_IN_STACK;

	if (same != NOT_IN_STACK) {
		canvas->held = same + 1;
		return;
	}
	/* An outermost call that outlasts the timed call is its caller, and cannot go inside it. */
	canvas_close_to(canvas, keep_running_call(canvas, outer ? outer->end : canvas->time), 0);
	canvas_open(canvas, (struct open_slice){ .label = call->label });
	canvas->held = canvas->open.count;
}

/* A sample reaches back half a period, but not past the entry hook of an outermost call. A call
 * that began before the trace has no such hook, and earlier samples lead up to it. */
static struct lead find_false_lead(const struct painter *painter, const struct call *call)
{
	const interval_list *intervals = &painter->intervals;
	uint64_t limit = call->start + call->duration + painter->canvas.period, from = 0;

	for (size_t i = painter->next_interval;
	     i < intervals->count && intervals->items[i].time <= limit; i++) {
		const struct interval *interval = &intervals->items[i];

		if (!interval->sample || interval->sample->kind != OBSERVED_TIMER_SAMPLE)
			continue;
		if (interval->time >= call->start)
			return (struct lead){ from, interval->stack };
		if (call->flags & CALL_INFERRED)
			break;
		from = interval->time;
	}
	return (struct lead){ 0 };
}

static void enter_outermost(struct painter *painter, struct call *call)
{
	const struct outer_frames *outer = &painter->outer_frames.items[painter->next_outermost++];
	struct canvas *canvas = &painter->canvas;

	if (painter->has_hooks)
		painter->false_lead = find_false_lead(painter, call);
	draw_samples_until(painter, call->start);
	painter->false_lead = (struct lead){ 0 };
	canvas_move_to(canvas, call->start, call->snapshot);
	if (labels_get(painter->labels, call->label)->kind == LABEL_GAP)
		return;
	painter->has_switched_stacks &= call->snapshot == painter->traced_snapshot;
	/* A fiber's later slices must lie as its first does, to be joined to it. */
	if (outer->interval && !painter->has_switched_stacks)
		canvas_hold_callers(canvas, outer->interval, outer->count);
	enter_call(painter, call, outer);
}

/* If the call is unfinished, its slices stay open as loose ones, since samples may carry it through
 * a gap. */
static void leave_call(struct painter *painter, const struct call *call, bool is_outermost)
{
	struct canvas *canvas = &painter->canvas;
	bool is_unfinished = call->flags & CALL_UNFINISHED;
	size_t own = canvas->held;

	move_to_step(painter, is_unfinished && canvas->time == painter->replay.time);
	for (size_t i = call->note; i < own; i++) {
		struct open_slice *slice = &canvas->open.items[i];

		slice->is_traced = true;
		slice->leave_flags |=
			call->flags & (i + 1 == own ? ~CALL_INFERRED : CALL_UNFINISHED | CALL_GAP);
	}
	canvas->held = is_outermost ? 0 : call->note;
	if (painter->filler.shares_slice && !is_outermost && !is_unfinished) {
		canvas_close_to(canvas, call->note + 1, 0);
		ARRAY_LAST(&canvas->open).is_traced = false;
	} else if (!is_unfinished && own > call->note) {
		canvas_close_to(canvas, is_outermost ? own - 1 : call->note, 0);
	}
}

static void leave_gap(struct painter *painter, const struct call *gap)
{
	struct canvas *canvas = &painter->canvas;

	fill_gap(painter, gap);
	move_to_step(painter, true);
	if (canvas->open.count && ARRAY_LAST(&canvas->open).label == gap->label)
		canvas_close_to(canvas, canvas->open.count - 1, 0);
	if (replay_depth(&painter->replay))
		canvas->estimate = 0;
	painter->is_after_trace = false;
}

static void leave(struct painter *painter, const struct call *call)
{
	bool is_outermost = replay_depth(&painter->replay) == 0;

	if (labels_get(painter->labels, call->label)->kind == LABEL_GAP) {
		leave_gap(painter, call);
		return;
	}
	leave_call(painter, call, is_outermost);
	if (!is_outermost)
		return;
	while (take_interval(painter, painter->replay.time))
		continue;
	/* Whatever comes next is on another stack, and so in none of the calls that are open. */
	ARRAY_EACH(slice, &painter->canvas.open)
		slice->is_traced |= !!(call->flags & CALL_PARKED);
	painter->is_after_trace = true;
	painter->traced_snapshot = painter->replay.snapshot;
}

static void copy_mark(struct painter *painter)
{
	const struct replay *replay = &painter->replay;
	struct canvas *canvas = &painter->canvas;

	if (replay_mark_kind(replay) == LABEL_STACK_SWITCH) {
		draw_samples_until(painter, replay->time);
		canvas_move_to(canvas, replay->time, replay->snapshot);
		canvas_close_to(canvas, 0, CALL_UNFINISHED);
		painter->is_after_trace = painter->has_switched_stacks = true;
		painter->traced_snapshot = replay->snapshot;
	} else if (replay->top == replay->stack.items) {
		draw_samples_until(painter, replay->time);
		/* A wake-up belongs in the wait that it ends, and a trigger after its call. */
		if (!canvas->open.count ||
		    labels_get(painter->labels, ARRAY_LAST(&canvas->open).label)->kind !=
			    LABEL_OFF_CPU)
			draw_samples_until(painter, replay->time + 1);
	}
	move_to_step(painter, replay->top == replay->stack.items || canvas->time == replay->time);
	canvas_mark(canvas, &replay->mark);
}

static void enter(struct painter *painter, struct call *call)
{
	if (replay_depth(&painter->replay) == 0)
		enter_outermost(painter, call);
	else if (labels_get(painter->labels, call->label)->kind == LABEL_GAP)
		move_to_step(painter, painter->canvas.time == call->start);
	else
		enter_call(painter, call, NULL);
}

/* A bundle stays as it is, unless its first call takes over from samples. */
static int copy_bundle(struct error *err, struct painter *painter)
{
	struct canvas *canvas = &painter->canvas;

	if (painter->is_after_samples || canvas->estimate || canvas->held != canvas->open.count)
		return replay_open_bundle(err, &painter->replay);
	move_to_step(painter, false);
	return canvas_take_bundle(err, canvas, &painter->replay);
}

/* Leaves the replay before the first step of the track, which must have some. */
static int start_replay(struct error *err, struct painter *painter)
{
	replay_deinit(&painter->replay);
	if (replay_init(err, &painter->replay, painter->canvas.timeline) < 0)
		return -1;
	painter->replay.track_index = painter->canvas.track;
	return replay_next(err, &painter->replay) < 0 ? -1 : 0;
}

static int copy_trace(struct error *err, struct painter *painter, bool nests_tail_calls)
{
	struct canvas *canvas = &painter->canvas;
	struct replay *replay = &painter->replay;
	int step;

	painter->filler =
		hook_filler_init(canvas, replay, &painter->intervals, &painter->next_interval);
	if (start_replay(err, painter) < 0 ||
	    outer_frames_find(err, replay, canvas->stacks, &painter->intervals, nests_tail_calls,
			      &painter->outer_frames) < 0 ||
	    start_replay(err, painter) < 0)
		return -1;
	/* The replay has found the old steps, so the track can begin again. */
	canvas->timeline->tracks.items[canvas->track].first.size = 0;
	replay->passes_bundles = !painter->has_hooks;
	while ((step = replay_next(err, replay)) > 0 && step != REPLAY_TRACK_END) {
		if (painter->has_hooks && hook_filler_follow(err, &painter->filler, step) < 0)
			return -1;
		if (step == REPLAY_ENTER)
			enter(painter, replay->call);
		else if (step == REPLAY_LEAVE)
			leave(painter, replay->call);
		else if (step == REPLAY_MARK)
			copy_mark(painter);
		else if (step == REPLAY_BUNDLE && copy_bundle(err, painter) < 0)
			return -1;
	}
	return step < 0 ? -1 : 0;
}

static int join_thread(struct error *err, struct painter *painter,
		       struct observations *observations, struct observed_thread *thread,
		       bool nests_tail_calls)
{
	struct canvas *canvas = &painter->canvas;
	struct timeline *timeline = canvas->timeline;

	if (observed_thread_take(err, thread, &painter->observations) < 0 ||
	    estimate_stacks(err, observations, &painter->observations, &thread->call_sums,
			    &painter->intervals) < 0 ||
	    short_waits_place(err, &timeline->stacks, &painter->observations, thread,
			      &painter->intervals) < 0 ||
	    timeline_flush(err, timeline) < 0 ||
	    (timeline->tracks.items[canvas->track].first.size &&
	     copy_trace(err, painter, nests_tail_calls) < 0))
		return -1;
	draw_samples_until(painter, UINT64_MAX);
	canvas_close_to(canvas, 0, CALL_UNFINISHED);
	if (painter->intervals.count)
		timeline->start = min_u64(timeline->start, painter->intervals.items[0].time);
	timeline->end = max_u64(timeline->end, canvas->time);
	return timeline_flush(err, timeline);
}

int join_samples(struct error *err, struct observations *observations, bool nests_tail_calls,
		 struct recording *recording)
{
	struct timeline *timeline = observations->timeline;
	uint64_t period_sum = 0;

	ARRAY_EACH(thread, &observations->threads) {
		uint32_t track = observations->first_track +
				 (uint32_t)(thread - observations->threads.items);
		AUTO(painter_deinit)
		struct painter painter = { .labels = timeline->labels,
					   .has_hooks = recording->flags & SOURCE_HOOKS };

		canvas_init(&painter.canvas, timeline, track, observations_period(observations));
		if (!thread->is_sampled)
			continue;
		if (join_thread(err, &painter, observations, thread, nests_tail_calls) < 0)
			return -1;
		recording->has_sampled_slices |= painter.canvas.has_sampled_slices;
		recording->sample_count += painter.canvas.sample_count;
		period_sum += painter.canvas.period_sum;
	}
	timeline->has_samples |= recording->has_sampled_slices || recording->sample_count;
	recording->sample_period = period_sum / max_u64(recording->sample_count, 1);
	return 0;
}
