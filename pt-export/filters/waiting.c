/* Filters that leave out the time in which a thread did not run. */
#include "pt-export/filters/copier.h"

/* `state` is the number of waiting slices that are open. */
static void visit_on_cpu(struct copier *copier, enum replay_step step, void *state)
{
	size_t *depth = state;
	bool is_wait = (step == REPLAY_ENTER || step == REPLAY_LEAVE) &&
		       label_is_wait(labels_get(copier->copy->labels, copier->replay.call->label));

	*depth += is_wait && step == REPLAY_ENTER;
	/* A trigger may fire while its thread waits. */
	copier_pass(copier, step, step == REPLAY_MARK || !*depth);
	if (is_wait && step == REPLAY_LEAVE && !--*depth)
		copier_leave_out(copier);
}

int filter_on_cpu(struct error *err, const struct filter_options *filters,
		  struct timeline **timeline)
{
	size_t depth = 0;

	if (!filters->on_cpu)
		return 0;
	if (copier_run_bundled(err, timeline, visit_on_cpu, &depth) < 0)
		return -1;
	(*timeline)->leaves_out_waits = true;
	return 0;
}

/* `state` is the time of the previous step, since a thread's steps must not go back in time. */
static void visit_split(struct copier *copier, enum replay_step step, void *state)
{
	struct replay *replay = &copier->replay;
	uint64_t *last_time = state;

	if (step == REPLAY_MARK && replay_mark_kind(replay) == LABEL_LEFT_OUT) {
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
