/* Filters that leave out the time in which a thread did not run. */
#include "pt-export/filters/copier.h"

struct wait_removal {
	uint32_t mark_label;
	size_t depth; /* of waiting slices that are open */
};

static void visit_on_cpu(struct copier *copier, enum replay_step step, void *state)
{
	struct wait_removal *removal = state;
	const struct replay *replay = &copier->replay;
	const struct call *call = replay->call;
	bool is_wait = (step == REPLAY_ENTER || step == REPLAY_LEAVE) &&
		       label_is_wait(labels_get(copier->copy->labels, call->label));

	removal->depth += is_wait && step == REPLAY_ENTER;
	/* A trigger may fire while its thread waits. */
	copier_pass(copier, step, step == REPLAY_MARK || !removal->depth);
	if (!is_wait || step != REPLAY_LEAVE || --removal->depth)
		return;

	uint64_t length = call->duration + call->left_out;

	timeline_select(copier->copy, replay->track_index, replay->snapshot);
	timeline_mark(copier->copy, replay->time, removal->mark_label, &length, 1);
}

int filter_on_cpu(struct error *err, const struct filter_options *filters,
		  struct timeline **timeline)
{
	struct labels *labels = (*timeline)->labels;
	struct wait_removal removal = { 0 };

	if (!filters->on_cpu)
		return 0;
	removal.mark_label = labels_add(labels, (struct label){ .kind = LABEL_WAIT_LEFT_OUT });
	(*timeline)->leaves_out_waits = true;
	return copier_run(err, timeline, visit_on_cpu, &removal);
}

/* `state` is the time of the step before, since a thread's steps must not go back in time. */
static void visit_split(struct copier *copier, enum replay_step step, void *state)
{
	struct replay *replay = &copier->replay;
	uint64_t *last_time = state;

	if (step == REPLAY_MARK && replay_mark_kind(replay) == LABEL_WAIT_LEFT_OUT) {
		copier_clip_close(copier, replay->top,
				  max_u64(replay->time - replay->mark.values[0], *last_time));
		copier_clip_open(copier, replay->top, replay->time);
	} else {
		copier_pass(copier, step, true);
	}
	if (step != REPLAY_MARK)
		*last_time = replay->time;
}

int filter_split_at_waits(struct error *err, const struct filter_options *filters,
			  struct timeline **timeline)
{
	uint64_t last_time = 0;

	if (!filters->on_cpu || !filters->keeps_true_ends)
		return 0;
	return copier_run(err, timeline, visit_split, &last_time);
}
