#include "pt-export/samples/join.h"

#include "pt-export/samples/canvas.h"
#include "pt-export/samples/outer_frames.h"
#include "pt-export/samples/short_waits.h"

/* One thread's. */
struct joiner {
	struct canvas canvas;
	struct labels *labels;
	observation_list observations;
	interval_list intervals;
	outer_frames_list outer_frames;
	struct replay replay;

	size_t next_interval, next_outermost;
	struct event_counts counts;
	bool is_after_samples; /* no trace has been drawn since some were */
	/* The trace of this snapshot has ended. Its samples would only add a sliver to that. */
	bool is_after_trace;
	uint32_t traced_snapshot;
	bool has_switched_stacks; /* in that snapshot */
};

static void joiner_deinit(struct joiner *joiner)
{
	canvas_free(&joiner->canvas);
	array_free(&joiner->observations);
	array_free(&joiner->intervals);
	array_free(&joiner->outer_frames);
	replay_deinit(&joiner->replay);
}

/* ---- Samples */

/* The next interval, if it begins before `time`. */
static const struct interval *take_interval(struct joiner *joiner, uint64_t time)
{
	if (joiner->next_interval == joiner->intervals.count ||
	    joiner->intervals.items[joiner->next_interval].time >= time)
		return NULL;
	return &joiner->intervals.items[joiner->next_interval++];
}

/* For time outside any traced call. */
static void draw_samples_until(struct joiner *joiner, uint64_t time)
{
	struct canvas *canvas = &joiner->canvas;

	if (joiner->is_after_trace && time > canvas->time)
		canvas_close_to(canvas, 0, CALL_UNFINISHED);
	for (const struct interval *interval; (interval = take_interval(joiner, time));) {
		bool begins_anew = interval->is_first && interval->time > canvas->time;

		if (interval->time < canvas->time ||
		    (joiner->is_after_trace && !begins_anew &&
		     interval->snapshot == joiner->traced_snapshot))
			continue;
		joiner->is_after_trace = false;
		joiner->is_after_samples = interval->stack;
		canvas_move_to(canvas, interval->time, interval->snapshot);
		canvas_draw_whole(canvas, interval);
	}
}

static bool has_observation_within(const struct joiner *joiner, uint64_t from, uint64_t to)
{
	for (size_t i = joiner->next_interval;
	     i < joiner->intervals.count && joiner->intervals.items[i].time <= to; i++) {
		if (joiner->intervals.items[i].time >= from &&
		    joiner->intervals.items[i].is_observed)
			return true;
	}
	return false;
}

/* The index in the stack after the frames that are held, or NOT_IN_STACK if it lacks them. */
static size_t find_held(const struct canvas *canvas, struct label_stack stack)
{
	const struct labels *labels = canvas->timeline->labels;
	size_t held = canvas->held, after = 0;

	while (held && !is_real_frame(labels, canvas->open.items[held - 1].label))
		held--;
	for (size_t i = 0; i < held; i++) {
		uint32_t innermost = canvas->open.items[held - 1].label;

		if (!is_same_frame(labels, canvas->open.items[i].label, innermost))
			continue;
		after = find_frame(labels, stack, after, innermost);
		if (after++ == NOT_IN_STACK)
			return NOT_IN_STACK;
	}
	for (; held < canvas->held && after < stack.count &&
	       is_same_frame(labels, canvas->open.items[held].label, stack.labels[after]);
	     held++)
		after++;
	return after;
}

static void draw_plain_gap(struct canvas *canvas, uint32_t label)
{
	if (canvas->open.count == canvas->held + 1 && ARRAY_LAST(&canvas->open).label == label)
		return;
	canvas_close_to(canvas, canvas->held, 0);
	canvas_open(canvas, (struct open_slice){ .label = label, .is_traced = true });
}

/* What the samples do not explain stays a gap. */
static void draw_in_gap(struct joiner *joiner, const struct interval *interval, uint32_t gap_label)
{
	struct canvas *canvas = &joiner->canvas;
	struct label_stack stack = label_stacks_get(&canvas->observations->stacks, interval->stack);
	size_t first = find_held(canvas, stack);
	uint32_t top = stack.count ? labels_get(joiner->labels, stack.labels[stack.count - 1])->kind
				   : LABEL_UNSAMPLED;

	if (first == NOT_IN_STACK || top == LABEL_UNSAMPLED || top == LABEL_SHORT_WAITS) {
		draw_plain_gap(canvas, gap_label);
		return;
	}
	canvas_draw(canvas, interval, first);
	joiner->is_after_samples = true;
}

/* Samples stand in for a gap only if something was seen in it, which a short one seldom has. */
static void fill_gap(struct joiner *joiner, const struct call *gap)
{
	struct canvas *canvas = &joiner->canvas;
	uint64_t end = gap->start + gap->duration;
	const char *cause =
		labels_text(joiner->labels, labels_get(joiner->labels, gap->label)->detail);

	while (take_interval(joiner, gap->start))
		continue;
	/* Damage takes samples and context switches too. */
	if (!gap->duration || strcmp(cause, gap_cause_name(GAP_DAMAGE)) == 0 ||
	    !has_observation_within(joiner, gap->start, end)) {
		draw_plain_gap(canvas, gap->label);
		return;
	}
	const struct interval *interval = &joiner->intervals.items[joiner->next_interval];

	if (interval->time > gap->start) {
		struct interval ongoing =
			joiner->next_interval ? interval[-1] : (struct interval){ 0 };

		ongoing.sample = NULL;
		draw_in_gap(joiner, &ongoing, gap->label);
	}
	while ((interval = take_interval(joiner, end))) {
		canvas_move_to(canvas, interval->time, gap->snapshot);
		draw_in_gap(joiner, interval, gap->label);
	}
}

/* ---- Trace */

static void move_to_step(struct joiner *joiner, bool keeps_loose)
{
	const struct replay *replay = &joiner->replay;
	struct canvas *canvas = &joiner->canvas;

	if (!keeps_loose)
		canvas_close_to(canvas, canvas->held, 0);
	canvas_move_to(canvas, replay->time, replay->snapshot);
	if (memcmp(&joiner->counts, &replay->counts, sizeof(joiner->counts)) != 0)
		timeline_counts(canvas->timeline, canvas->time, replay->counts);
	joiner->counts = replay->counts;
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

/* The loose slice that a call which began before the trace is, or NOT_IN_STACK. The trace does not
 * know the inlined calls around it, or a timed function that reached it by a tail call. */
static size_t find_loose(const struct joiner *joiner, uint32_t label, bool may_skip_any)
{
	const struct canvas *canvas = &joiner->canvas;

	for (size_t i = canvas->held; i < canvas->open.count && !canvas->open.items[i].is_traced;
	     i++) {
		const struct open_slice *slice = &canvas->open.items[i];

		if (is_same_frame(joiner->labels, slice->label, label))
			return i;
		if (!may_skip_any && !slice->call &&
		    !(labels_get(joiner->labels, slice->label)->flags & CALL_INLINED))
			break;
	}
	return NOT_IN_STACK;
}

static void mark_trace_begins(struct joiner *joiner)
{
	struct label label = { .kind = LABEL_TRACE_BEGINS,
			       .name = labels_add_text(joiner->labels, "trace begins") };

	if (joiner->is_after_samples)
		timeline_mark(joiner->canvas.timeline, joiner->canvas.time,
			      labels_add(joiner->labels, label), NULL, 0);
	joiner->is_after_samples = false;
}

/* `outer` is NULL unless the call is an outermost one. */
static void enter_call(struct joiner *joiner, struct call *call, const struct outer_frames *outer)
{
	struct canvas *canvas = &joiner->canvas;
	bool began_earlier = call->flags & CALL_INFERRED;

	move_to_step(joiner, began_earlier || canvas->time == call->start);
	mark_trace_begins(joiner);
	call->note = canvas->held;
	size_t same = began_earlier ? find_loose(joiner, call->label, outer && !outer->interval)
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

static void enter_outermost(struct joiner *joiner, struct call *call)
{
	const struct outer_frames *outer = &joiner->outer_frames.items[joiner->next_outermost++];
	struct canvas *canvas = &joiner->canvas;

	draw_samples_until(joiner, call->start);
	canvas_move_to(canvas, call->start, call->snapshot);
	if (labels_get(joiner->labels, call->label)->kind == LABEL_GAP)
		return;
	joiner->has_switched_stacks &= call->snapshot == joiner->traced_snapshot;
	/* A fiber's later slices must lie as its first does, to be joined to it. */
	if (outer->interval && !joiner->has_switched_stacks)
		canvas_hold_callers(canvas, outer->interval, outer->count);
	enter_call(joiner, call, outer);
}

/* Its slices stay open, as loose ones, if it is unfinished: samples may carry it through a gap. */
static void leave_call(struct joiner *joiner, const struct call *call, bool is_outermost)
{
	struct canvas *canvas = &joiner->canvas;
	bool is_unfinished = call->flags & CALL_UNFINISHED;
	size_t own = canvas->held;

	move_to_step(joiner, is_unfinished && canvas->time == joiner->replay.time);
	for (size_t i = call->note; i < own; i++) {
		struct open_slice *slice = &canvas->open.items[i];

		slice->is_traced = true;
		slice->leave_flags |=
			call->flags & (i + 1 == own ? ~CALL_INFERRED : CALL_UNFINISHED | CALL_GAP);
	}
	canvas->held = is_outermost ? 0 : call->note;
	if (!is_unfinished && own > call->note)
		canvas_close_to(canvas, is_outermost ? own - 1 : call->note, 0);
}

static void leave_gap(struct joiner *joiner, const struct call *gap)
{
	struct canvas *canvas = &joiner->canvas;

	fill_gap(joiner, gap);
	move_to_step(joiner, true);
	if (canvas->open.count && ARRAY_LAST(&canvas->open).label == gap->label)
		canvas_close_to(canvas, canvas->open.count - 1, 0);
	joiner->is_after_trace = false;
}

static void leave(struct joiner *joiner, const struct call *call)
{
	bool is_outermost = replay_depth(&joiner->replay) == 0;

	if (labels_get(joiner->labels, call->label)->kind == LABEL_GAP) {
		leave_gap(joiner, call);
		return;
	}
	leave_call(joiner, call, is_outermost);
	if (!is_outermost)
		return;
	while (take_interval(joiner, joiner->replay.time))
		continue;
	joiner->is_after_trace = true;
	joiner->traced_snapshot = joiner->replay.snapshot;
}

static void copy_mark(struct joiner *joiner)
{
	const struct replay *replay = &joiner->replay;
	struct canvas *canvas = &joiner->canvas;

	if (replay_mark_kind(replay) == LABEL_STACK_SWITCH) {
		draw_samples_until(joiner, replay->time);
		canvas_move_to(canvas, replay->time, replay->snapshot);
		canvas_close_to(canvas, 0, CALL_UNFINISHED);
		joiner->is_after_trace = joiner->has_switched_stacks = true;
		joiner->traced_snapshot = replay->snapshot;
	} else if (replay->top == replay->stack.items) {
		draw_samples_until(joiner, replay->time);
		/* A wake-up belongs in the wait that it ends, and a trigger after its call. */
		if (!canvas->open.count ||
		    labels_get(joiner->labels, ARRAY_LAST(&canvas->open).label)->kind !=
			    LABEL_OFF_CPU)
			draw_samples_until(joiner, replay->time + 1);
	}
	move_to_step(joiner, replay->top == replay->stack.items || canvas->time == replay->time);
	timeline_mark(canvas->timeline, canvas->time, replay->mark.label, replay->mark.values,
		      replay->mark.value_count);
}

static void enter(struct joiner *joiner, struct call *call)
{
	if (replay_depth(&joiner->replay) == 0)
		enter_outermost(joiner, call);
	else if (labels_get(joiner->labels, call->label)->kind == LABEL_GAP)
		move_to_step(joiner, joiner->canvas.time == call->start);
	else
		enter_call(joiner, call, NULL);
}

/* Leaves the replay before the first step of the track, which must have some. */
static int start_replay(struct error *err, struct joiner *joiner)
{
	replay_deinit(&joiner->replay);
	if (replay_init(err, &joiner->replay, joiner->canvas.timeline) < 0)
		return -1;
	joiner->replay.track_index = joiner->canvas.track;
	return replay_next(err, &joiner->replay) < 0 ? -1 : 0;
}

static int copy_trace(struct error *err, struct joiner *joiner, bool nests_tail_calls)
{
	struct canvas *canvas = &joiner->canvas;
	struct replay *replay = &joiner->replay;
	int step;

	if (start_replay(err, joiner) < 0 ||
	    outer_frames_find(err, replay, &canvas->observations->stacks, &joiner->intervals,
			      nests_tail_calls, &joiner->outer_frames) < 0 ||
	    start_replay(err, joiner) < 0)
		return -1;
	/* The replay has found the old steps, so the track can begin again. */
	canvas->timeline->tracks.items[canvas->track].first.size = 0;
	while ((step = replay_next(err, replay)) > 0 && step != REPLAY_TRACK_END) {
		if (step == REPLAY_ENTER)
			enter(joiner, replay->call);
		else if (step == REPLAY_LEAVE)
			leave(joiner, replay->call);
		else if (step == REPLAY_MARK)
			copy_mark(joiner);
	}
	return step < 0 ? -1 : 0;
}

static int join_thread(struct error *err, struct joiner *joiner, struct observations *observations,
		       struct observed_thread *thread, bool nests_tail_calls)
{
	struct canvas *canvas = &joiner->canvas;
	struct timeline *timeline = canvas->timeline;

	if (observed_thread_take(err, thread, &joiner->observations) < 0 ||
	    estimate_stacks(err, observations, &joiner->observations, &joiner->intervals) < 0 ||
	    short_waits_place(err, &observations->stacks, &joiner->observations, thread,
			      &joiner->intervals) < 0 ||
	    timeline_flush(err, timeline) < 0 ||
	    (timeline->tracks.items[canvas->track].first.size &&
	     copy_trace(err, joiner, nests_tail_calls) < 0))
		return -1;
	draw_samples_until(joiner, UINT64_MAX);
	canvas_close_to(canvas, 0, CALL_UNFINISHED);
	if (joiner->intervals.count)
		timeline->start = min_u64(timeline->start, joiner->intervals.items[0].time);
	timeline->end = max_u64(timeline->end, canvas->time);
	return timeline_flush(err, timeline);
}

int join_samples(struct error *err, struct observations *observations, bool nests_tail_calls,
		 struct timeline *timeline, struct recording *recording)
{
	uint64_t period_sum = 0;

	ARRAY_EACH(thread, &observations->threads) {
		uint32_t track = observations->first_track +
				 (uint32_t)(thread - observations->threads.items);
		AUTO(joiner_deinit)
		struct joiner joiner = { .canvas = { timeline, observations, .track = track },
					 .labels = timeline->labels };

		if (!thread->is_sampled)
			continue;
		if (join_thread(err, &joiner, observations, thread, nests_tail_calls) < 0)
			return -1;
		recording->has_sampled_slices |= joiner.canvas.has_sampled_slices;
		recording->sample_count += joiner.canvas.sample_count;
		period_sum += joiner.canvas.period_sum;
	}
	recording->sample_period = period_sum / max_u64(recording->sample_count, 1);
	return 0;
}
