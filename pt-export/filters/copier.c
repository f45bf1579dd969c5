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

static void copy_mark(struct copier *copier)
{
	const struct replay *replay = &copier->replay;

	timeline_select(copier->copy, replay->track_index, replay->snapshot);
	timeline_mark(copier->copy, replay->time, replay->mark.label, replay->mark.values,
		      replay->mark.value_count);
	if (labels_get(copier->copy->labels, replay->mark.label)->kind == LABEL_TRIGGER &&
	    timeline_add_trigger(copier->err, copier->copy, replay->time, replay->mark.values) < 0)
		copier->failed = true;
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
		copy_mark(copier);
	}
}

void copier_catch_up(struct copier *copier, struct call *last)
{
	struct call *call = last;

	while (call != copier->replay.stack.items && !call->note)
		call--;
	while (call != last)
		enter(copier, ++call);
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

static void copier_deinit(struct copier *copier)
{
	replay_deinit(&copier->replay);
	timeline_destroyp(&copier->copy);
}

int copier_run(struct error *err, struct timeline **timeline, copier_visit *visit, void *state)
{
	AUTO(copier_deinit) struct copier copier = { .err = err };
	int step;

	if (replay_init(err, &copier.replay, *timeline) < 0 ||
	    timeline_create_like(err, *timeline, &copier.copy) < 0)
		return -1;
	while ((step = replay_next(err, &copier.replay)) > 0 && !copier.failed)
		visit(&copier, step, state);
	if (step < 0 || copier.failed || timeline_flush(err, copier.copy) < 0)
		return -1;
	timeline_destroy(*timeline);
	*timeline = TAKE(copier.copy);
	return 0;
}
