/* Gives a span a track of its own, if the view needs the span as one slice and its thread's track
 * has no such slice.
 *
 * That applies to a timed call that parks, and to a span that is not a call, as with pt-record
 * --until. The new track has what the threads did in the span's runs, with its parks between them
 * (timeline/spans.h). A call's runs are then taken off the threads' tracks, so that no time counts
 * twice. */
#include "pt-export/filters/copier.h"
#include "pt-export/samples/canvas.h"
#include "pt-export/timeline/replay_window.h"
#include "pt-export/timeline/stages.h"
#include "pt-export/timeline/weights.h"

/* Traps and timing packets put a span's edges this far from the trace's, at most. */
#define EDGE_SLACK 1000
#define NO_SLICE UINT64_MAX

struct framer {
	struct copier copier;
	struct timeline *input;
	struct replay_index index;
	struct replay_window window;
	struct map moved; /* by number: the slices whose copies are on a span's track */

	/* The state of the current span. */
	const struct timed_span *span;
	struct canvas canvas;
	uint32_t flags; /* for the span's slice, when it is left */
	const struct stage *stage; /* the stage whose frame is open, or NULL */
};

static void framer_free(struct framer *framer)
{
	copier_deinit(&framer->copier);
	replay_window_free(&framer->window);
	replay_index_free(&framer->index);
	map_free(&framer->moved);
	canvas_free(&framer->canvas);
}

/* Brings the span's track up to the window's step. */
static int catch_up(struct error *err, struct framer *framer)
{
	const struct replay *replay = &framer->window.replay;
	struct canvas *canvas = &framer->canvas;
	uint64_t running = running_time_between(framer->input, replay->track_index, canvas->time,
						replay->time);

	canvas_move_to(canvas, replay->time, replay->snapshot);
	if (framer->input->source_flags & SOURCE_COUNTS && !span_parks(framer->span))
		timeline_counts(canvas->timeline, canvas->time, replay->counts);
	return running_time_add(err, canvas->timeline, canvas->track, canvas->time - running,
				canvas->time);
}

static bool has_loose_slices(const struct canvas *canvas)
{
	return canvas->open.count - canvas->ending > canvas->held;
}

/* Ends the park's slices. The next run may continue them. */
static void end_park(struct canvas *canvas)
{
	while (has_loose_slices(canvas))
		canvas_end(canvas, 0);
}

/* Triggers and stack switches stay with their threads. */
static int copy_step(struct error *err, struct framer *framer, int step)
{
	struct replay *replay = &framer->window.replay;
	struct canvas *canvas = &framer->canvas;

	if (step == REPLAY_BUNDLE)
		return canvas_take_bundle(err, canvas, replay);
	if (step == REPLAY_ENTER) {
		canvas_begin(canvas, labels_add_flags(canvas->timeline->labels, replay->call->label,
						      replay->call->flags & CALL_CLIPPED));
		framer->flags |= replay->call->flags & CALL_SAMPLED ? CALL_SAMPLED | CALL_TIMED : 0;
	} else if (step == REPLAY_LEAVE && has_loose_slices(canvas)) {
		bool is_stuck = framer->span->is_stuck && canvas->time >= framer->span->end;

		canvas_end(canvas,
			   (replay->call->flags & ~CALL_PARKED) | (is_stuck ? CALL_UNFINISHED : 0));
	} else if (step == REPLAY_MARK && replay_mark_kind(replay) != LABEL_TRIGGER &&
		   replay_mark_kind(replay) != LABEL_STACK_SWITCH) {
		canvas_mark(canvas, &replay->mark);
	}
	return 0;
}

/* ---- A run of a call */

/* Sets `*number` to the number of the run's slice. If `*number` already had that value, the window
 * is left at the slice's entry. Runs of no length may begin at the same time, and they come
 * first. */
static int enter_slice(struct error *err, struct framer *framer, const struct run *run,
		       uint64_t *number)
{
	const struct replay *replay = &framer->window.replay;
	bool is_first = run == &framer->input->spans.runs.items[framer->span->first_run];
	uint64_t wanted = *number;
	int step;

	if (replay_window_aim(err, &framer->window, &framer->index, run->track, run->start,
			      UINT64_MAX) < 0)
		return -1;
	while ((step = replay_window_next(err, &framer->window)) > 0 &&
	       replay->time == run->start) {
		if (step != REPLAY_ENTER ||
		    (replay->call->flags & (CALL_TIMED | CALL_CLIPPED | CALL_RESUMED)) !=
			    (is_first ? CALL_TIMED : CALL_TIMED | CALL_RESUMED) ||
		    map_get(&framer->moved, replay->call->number))
			continue;
		*number = replay->call->number;
		if (*number == wanted || run->start == run->end)
			break;
	}
	return step < 0 ? -1 : 0;
}

/* Copies one run of a timed call. Returns 1, 0 if the call cannot be followed any further, or
 * -1. */
static int copy_slice(struct error *err, struct framer *framer, const struct run *run)
{
	const struct replay *replay = &framer->window.replay;
	struct canvas *canvas = &framer->canvas;
	uint64_t number = NO_SLICE;
	int step;

	if (enter_slice(err, framer, run, &number) < 0)
		return -1;
	/* The run has no sampled slice, because a trace covers that time. */
	if (number == NO_SLICE)
		return 0;
	if (enter_slice(err, framer, run, &number) < 0 ||
	    map_put(err, &framer->moved, number, 1) < 0)
		return -1;
	canvas_move_to(canvas, run->start, replay->snapshot);
	if (!canvas->held) {
		for (const struct call *call = replay->stack.items + 1; call <= replay->call;
		     call++)
			canvas_open(canvas, (struct open_slice){ .label = call->label });
		canvas->held = canvas->open.count;
	}
	end_park(canvas);
	while ((step = replay_window_next(err, &framer->window)) > 0) {
		if (catch_up(err, framer) < 0)
			return -1;
		if (step == REPLAY_LEAVE && replay->call->number == number)
			break;
		if (copy_step(err, framer, step) < 0)
			return -1;
	}
	framer->flags |= replay->call->flags & (CALL_GAP | CALL_UNFINISHED | CALL_UNWOUND);
	return step < 0 ? -1 : canvas->time <= run->end || !(replay->call->flags & CALL_PARKED);
}

/* ---- A run of a span that is not a call */

static void open_span(struct framer *framer, uint64_t time)
{
	struct canvas *canvas = &framer->canvas;
	const struct track *track = &framer->input->tracks.items[framer->span->track];
	struct label label = {
		LABEL_FUNCTION, time > framer->span->start + EDGE_SLACK ? CALL_INFERRED : 0,
		.name = framer->input->recordings.items[track->recording].span_name
	};

	canvas_move_to(canvas, time,
		       framer->span->stage_count ? framer->span->snapshot
						 : framer->window.replay.snapshot);
	canvas_open(canvas,
		    (struct open_slice){ .label = labels_add(framer->input->labels, label) });
	canvas->held = 1;
}

/* Copies what the thread did during the run. Where the span's stack parks, the slices of that
 * moment are left open. Returns the same as copy_slice. */
static int copy_time(struct error *err, struct framer *framer, const struct run *run)
{
	const struct replay *replay = &framer->window.replay;
	struct canvas *canvas = &framer->canvas;
	uint32_t after = run->after_switch;
	bool is_parking = false;
	int step;

	if (canvas->held) {
		canvas_move_to(canvas, run->start, run->snapshot);
		end_park(canvas);
	}
	if (replay_window_aim(err, &framer->window, &framer->index, run->track, run->start,
			      run->ends_at_switch ? framer->span->end : run->end) < 0)
		return -1;
	while ((step = replay_window_next(err, &framer->window)) > 0) {
		bool switches =
			step == REPLAY_MARK && replay_mark_kind(replay) == LABEL_STACK_SWITCH;

		if (switches && !after)
			return 1;
		if (after || is_parking ||
		    (step == REPLAY_MARK && replay->top == replay->stack.items)) {
			after = switches && replay->mark.values[0] == after ? 0 : after;
			continue;
		}
		if (!canvas->held)
			open_span(framer, replay->time);
		if (catch_up(err, framer) < 0 || copy_step(err, framer, step) < 0)
			return -1;
		is_parking = step == REPLAY_ENTER &&
			     labels_get(framer->input->labels, replay->call->label)->kind ==
				     LABEL_PARKED;
	}
	return step < 0 ? -1 : canvas->held > 0;
}

/* ---- Stages */

/* Closes all slices inside the span and opens the stage's frame, unless that is open already. */
static void enter_stage(struct framer *framer, const struct stage *stage)
{
	struct canvas *canvas = &framer->canvas;
	struct labels *labels = framer->input->labels;

	if (!canvas->held)
		open_span(framer, framer->span->start);
	if (stage == framer->stage)
		return;

	struct label label = { LABEL_FUNCTION, .name = stage_name(labels, stage) };

	framer->stage = stage;
	canvas_close_to(canvas, 1, 0);
	if (label.name)
		canvas_open(canvas, (struct open_slice){ .label = labels_add(labels, label) });
	canvas->held = canvas->open.count;
}

/* Fills the stage up to `until` with [unsampled]. The recorder timed the stage, even where nothing
 * shows what its thread did. */
static void pass_unseen(struct framer *framer, uint64_t until)
{
	struct canvas *canvas = &framer->canvas;
	struct labels *labels = framer->input->labels;
	struct label label = { LABEL_UNSAMPLED, CALL_SAMPLED,
			       .name = labels_add_text(labels, "[unsampled]") };

	if (until <= canvas->time + EDGE_SLACK)
		return;
	framer->flags |= CALL_SAMPLED | CALL_TIMED;
	if (stage_shows_thread(framer->stage) ||
	    (framer->span->is_goroutine && stage_kind_of(framer->stage->kind) != STAGE_UPSTREAM))
		canvas_open(canvas, (struct open_slice){ .label = labels_add(labels, label) });
	canvas_move_to(canvas, until, framer->span->snapshot);
	canvas_close_to(canvas, canvas->held, 0);
}

/* Copies what the stage's thread did during the run. Returns 1 or -1. */
static int copy_stage(struct error *err, struct framer *framer, const struct run *run)
{
	const struct replay *replay = &framer->window.replay;
	int step;

	if (!stage_shows_thread(framer->stage)) {
		framer->flags |= CALL_SAMPLED | CALL_TIMED;
		return 1;
	}
	if (replay_window_aim(err, &framer->window, &framer->index, run->track, run->start,
			      run->end) < 0)
		return -1;
	while ((step = replay_window_next(err, &framer->window)) > 0) {
		if (step == REPLAY_MARK && replay->top == replay->stack.items)
			continue;
		if (step == REPLAY_ENTER && !replay_depth(replay))
			pass_unseen(framer, replay->time);
		if (catch_up(err, framer) < 0 || copy_step(err, framer, step) < 0)
			return -1;
	}
	return step < 0 ? -1 : 1;
}

/* ---- Spans */

static int copy_run(struct error *err, struct framer *framer, const struct run *run)
{
	if (!framer->span->stage_count)
		return (framer->span->function ? copy_slice : copy_time)(err, framer, run);
	canvas_move_to(&framer->canvas, run->start, run->snapshot);
	enter_stage(framer, span_stage_at(&framer->input->spans, framer->span,
					  run->start + (run->end - run->start) / 2));
	if ((run->is_stage ? copy_stage : copy_time)(err, framer, run) < 0)
		return -1;
	pass_unseen(framer, run->end);
	canvas_move_to(&framer->canvas, run->end, run->snapshot);
	return 1;
}

static void draw_park(struct framer *framer, const struct park *park, uint32_t snapshot)
{
	const struct timed_span *span = framer->span;
	struct canvas *canvas = &framer->canvas;

	do {
		const struct stage *stage =
			span->stage_count ? span_stage_at(&framer->input->spans, span, canvas->time)
					  : NULL;

		if (stage)
			enter_stage(framer, stage);
		canvas_draw(canvas, &(struct interval){ .stack = park->stack },
			    label_stacks_get(&framer->input->stacks, span->path).count);
		canvas_move_to(canvas,
			       stage && stage->end > canvas->time ? min_u64(stage->end, park->end)
								  : park->end,
			       snapshot);
		canvas->estimate = 0;
	} while (canvas->time < park->end);
}

static int add_track(struct error *err, struct framer *framer)
{
	struct timeline *copy = framer->copier.copy;
	struct track track = copy->tracks.items[framer->span->track];

	track.span = (uint32_t)(framer->span - framer->input->spans.all.items) + 1;
	track.running_count = 0;
	canvas_free(&framer->canvas);
	canvas_init(&framer->canvas, copy, copy->tracks.count, 0);
	framer->flags = 0;
	framer->stage = NULL;
	return ARRAY_PUSH(err, &copy->tracks, track);
}

static int draw_span(struct error *err, struct framer *framer)
{
	const struct timed_span *span = framer->span;
	const struct spans *spans = &framer->input->spans;
	struct canvas *canvas = &framer->canvas;
	uint32_t park = span->first_park;
	int more = add_track(err, framer) < 0 ? -1 : 1;

	for (uint32_t i = 0; more > 0 && i < span->run_count; i++) {
		const struct run *run = &spans->runs.items[span->first_run + i];
		uint64_t until = i + 1 < span->run_count ? run[1].start : span->end;

		more = copy_run(err, framer, run);
		for (; more > 0 && park < span->first_park + span->park_count &&
		       spans->parks.items[park].end <= until;
		     park++)
			draw_park(framer, &spans->parks.items[park], run->snapshot);
	}
	if (span->is_stuck)
		framer->flags |= CALL_UNFINISHED;
	else if (canvas->time + EDGE_SLACK < span->end)
		framer->flags |= span->function ? CALL_PARKED : CALL_UNFINISHED;
	if (span->stage_count)
		canvas->held = !!canvas->held;
	canvas_close_to(canvas, canvas->held, framer->flags & CALL_UNFINISHED);
	canvas_close_to(canvas, canvas->held - !!canvas->held, framer->flags);
	canvas_close_to(canvas, 0, framer->flags & CALL_UNFINISHED);
	return more < 0 ? -1 : 0;
}

/* Copies the threads' tracks without the moved slices. call.note is 0 in and inside those. */
static void visit(struct copier *copier, enum replay_step step, void *state)
{
	const struct framer *framer = state;
	const struct replay *replay = &copier->replay;
	const struct call *outer = replay->top - (step == REPLAY_ENTER);
	bool is_inside = outer != replay->stack.items && !outer->note;

	if (step == REPLAY_ENTER)
		copier_pass(copier, step,
			    !is_inside && !map_get(&framer->moved, replay->call->number));
	else if (step == REPLAY_LEAVE && !is_inside && !replay->call->note)
		copier_leave_out(copier);
	else
		copier_pass(copier, step,
			    !is_inside || (step == REPLAY_MARK &&
					   replay_mark_kind(replay) == LABEL_TRIGGER));
}

int filter_spans(struct error *err, const struct filter_options *filters,
		 struct timeline **timeline)
{
	AUTO(framer_free)
	struct framer framer = { .input = *timeline, .index = replay_index_init(*timeline) };

	ARRAY_EACH(span, &framer.input->spans.all) {
		if (span->function ? !filters->measures_calls || !span_parks(span)
				   : !filters->frames_spans || !span->run_count)
			continue;
		if (!framer.copier.copy && copier_init(err, &framer.copier, framer.input) < 0)
			return -1;
		framer.span = span;
		/* Calls that are open at a stuck span's end get a flag, so bundles must be
		 * opened. */
		framer.window.passes_bundles = !span->is_stuck;
		if (draw_span(err, &framer) < 0)
			return -1;
	}
	framer.copier.replay.passes_bundles = true;
	return framer.copier.copy ? copier_finish(&framer.copier, timeline, visit, &framer) : 0;
}
