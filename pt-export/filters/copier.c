#include "pt-export/filters/copier.h"

static void select_place(struct copier *copier, uint32_t snapshot, uint64_t time,
			 struct event_counts counts)
{
	timeline_select(copier->copy, copier->replay.track_index, snapshot);
	if (copier->copy->source_flags & SOURCE_COUNTS)
		timeline_counts(copier->copy, time, counts);
}

static void enter(struct copier *copier, struct call *call)
{
	select_place(copier, call->snapshot, call->start, call->counts_before);
	timeline_enter(copier->copy, call->start, call->label);
	call->note = true;
}

static void copy_mark(struct copier *copier, const struct held_mark *held)
{
	const struct replay_mark *mark = &held->mark;

	timeline_select(copier->copy, copier->replay.track_index, held->snapshot);
	timeline_mark(copier->copy, held->time, mark->label, mark->values, mark->value_count);
	if (labels_get(copier->copy->labels, mark->label)->kind == LABEL_TRIGGER &&
	    timeline_add_trigger(copier->err, copier->copy, held->time, mark->values) < 0)
		copier->failed = true;
}

static struct held_mark current_mark(const struct replay *replay)
{
	return (struct held_mark){ replay->time, replay->calls_entered, replay->snapshot,
				   replay->mark };
}

void copier_hold_mark(struct copier *copier)
{
	if (ARRAY_PUSH(copier->err, &copier->held, current_mark(&copier->replay)) < 0)
		copier->failed = true;
}

/* Copies the held marks that came before the entry of the call with this number. */
static void release_marks(struct copier *copier, uint64_t call_number)
{
	while (copier->released < copier->held.count &&
	       copier->held.items[copier->released].calls_entered <= call_number)
		copy_mark(copier, &copier->held.items[copier->released++]);
	if (copier->released == copier->held.count)
		copier->released = copier->held.count = 0;
}

void copier_pass(struct copier *copier, enum replay_step step, bool keep)
{
	struct replay *replay = &copier->replay;

	if (step == REPLAY_ENTER && keep) {
		enter(copier, replay->call);
	} else if (step == REPLAY_LEAVE && replay->call->note) {
		select_place(copier, replay->snapshot, replay->time, replay->counts);
		timeline_leave(copier->copy, replay->time, replay->call->flags);
	} else if (step == REPLAY_MARK && keep) {
		struct held_mark mark = current_mark(replay);

		copy_mark(copier, &mark);
	} else if (step == REPLAY_BUNDLE && keep) {
		select_place(copier, replay->snapshot, replay->time, replay->counts);
		timeline_bundle(copier->copy, replay->time, &replay->bundle);
	}
}

void copier_open_bundle(struct copier *copier)
{
	copier->failed |= replay_open_bundle(copier->err, &copier->replay) < 0;
}

void copier_catch_up(struct copier *copier, struct call *last)
{
	struct call *call = last;

	while (call != copier->replay.stack.items && !call->note)
		call--;
	while (call != last) {
		release_marks(copier, (++call)->number);
		enter(copier, call);
	}
	release_marks(copier, UINT64_MAX);
}

void copier_leave_out(struct copier *copier)
{
	const struct replay *replay = &copier->replay;
	uint64_t length = replay->call->duration + replay->call->left_out;

	timeline_select(copier->copy, replay->track_index, replay->snapshot);
	timeline_mark(copier->copy, replay->time,
		      labels_add(copier->copy->labels, (struct label){ .kind = LABEL_LEFT_OUT }),
		      &length, 1);
}

void copier_clip_open(struct copier *copier, struct call *last, uint64_t time)
{
	struct replay *replay = &copier->replay;

	for (struct call *call = replay->stack.items + 1; call <= last; call++) {
		select_place(copier, replay->snapshot, time, replay->counts);
		timeline_enter(copier->copy, time,
			       labels_add_flags(copier->copy->labels, call->label, CALL_CLIPPED));
		call->note = true;
	}
}

void copier_clip_close(struct copier *copier, struct call *last, uint64_t time)
{
	for (struct call *call = last; call != copier->replay.stack.items; call--) {
		if (call->note)
			timeline_leave(copier->copy, time, CALL_CLIPPED);
		call->note = false;
	}
}

void copier_deinit(struct copier *copier)
{
	replay_deinit(&copier->replay);
	timeline_destroyp(&copier->copy);
	array_free(&copier->held);
}

int copier_init(struct error *err, struct copier *copier, struct timeline *timeline)
{
	*copier = (struct copier){ .err = err };
	return replay_init(err, &copier->replay, timeline) < 0
		       ? -1
		       : timeline_create_like(err, timeline, &copier->copy);
}

int copier_finish(struct copier *copier, struct timeline **timeline, copier_visit *visit,
		  void *state)
{
	int step;

	while ((step = replay_next(copier->err, &copier->replay)) > 0 && !copier->failed)
		visit(copier, step, state);
	if (step < 0 || copier->failed || timeline_flush(copier->err, copier->copy) < 0)
		return -1;
	timeline_replace(timeline, TAKE(copier->copy));
	return 0;
}

static int run(struct error *err, struct timeline **timeline, copier_visit *visit, void *state,
	       bool passes_bundles)
{
	AUTO(copier_deinit) struct copier copier = { 0 };

	if (copier_init(err, &copier, *timeline) < 0)
		return -1;
	copier.replay.passes_bundles = passes_bundles;
	return copier_finish(&copier, timeline, visit, state);
}

int copier_run(struct error *err, struct timeline **timeline, copier_visit *visit, void *state)
{
	return run(err, timeline, visit, state, false);
}

int copier_run_bundled(struct error *err, struct timeline **timeline, copier_visit *visit,
		       void *state)
{
	return run(err, timeline, visit, state, true);
}
