/* Marks the time that only the edges of sampled slices give, so that sums can use the samples.
 *
 * A sample stands for a whole period, but its slice may be much shorter: it must end where a wait
 * or a timed call begins. And most short timed calls are hit by no sample at all. Summed over many
 * slices, the edges would thus mislead, while the samples' periods would not. So a path's estimated
 * time is its self time, less the LABEL_UNMEASURED marks in it, plus its samples' periods. Marks
 * pass to the caller when a later filter drops a slice, just as its time does. */
#include "pt-export/filters/copier.h"
#include "pt-export/timeline/caveats.h"

struct estimator {
	uint32_t mark_label;
	/* By depth: the call's self time when exact trace took over, plus 1; or 0 if it has not. */
	ARRAY(uint64_t) sampled_self;
};

static void estimator_free(struct estimator *estimator)
{
	array_free(&estimator->sampled_self);
}

static void note_trace_begins(struct copier *copier, struct estimator *estimator)
{
	const struct replay *replay = &copier->replay;
	size_t count = (size_t)(replay->top - replay->stack.items);
	uint64_t end = replay->time;

	if (ARRAY_EXTEND(copier->err, &estimator->sampled_self, count) < 0) {
		copier->failed = true;
		return;
	}
	for (size_t depth = count; depth--;) {
		const struct call *call = &replay->stack.items[depth + 1];
		uint64_t not_self = call->left_out + call->child_time;

		estimator->sampled_self.items[depth] =
			end - min_u64(call->start + not_self, end) + 1;
		end = call->start;
	}
}

static uint64_t unmeasured_time(struct estimator *estimator, const struct replay *replay)
{
	const struct call *call = replay->call;
	size_t depth = replay_depth(replay);
	uint64_t time = call_self_time(call);

	if (depth < estimator->sampled_self.count && estimator->sampled_self.items[depth]) {
		time = min_u64(time, estimator->sampled_self.items[depth] - 1);
		estimator->sampled_self.items[depth] = 0;
	}
	/* Its edges are estimates, but its length was summed. */
	if (labels_get(replay->timeline->labels, call->label)->kind == LABEL_SHORT_WAITS)
		return 0;
	/* Where samples were due and none came, no other sample stands for the time, so it stays.
	 */
	if (labels_get(replay->timeline->labels, call->label)->kind == LABEL_UNSAMPLED)
		return time < 2 * replay_recording(replay)->sample_period ? time : 0;
	return call->flags & CALL_SAMPLED ? time : 0;
}

static void visit_estimates(struct copier *copier, enum replay_step step, void *state)
{
	struct estimator *estimator = state;
	const struct replay *replay = &copier->replay;
	uint64_t time = step == REPLAY_LEAVE ? unmeasured_time(estimator, replay) : 0;

	if (time) {
		timeline_select(copier->copy, replay->track_index, replay->snapshot);
		timeline_mark(copier->copy, replay->time, estimator->mark_label, &time, 1);
	}
	if (step == REPLAY_MARK && replay_mark_kind(replay) == LABEL_TRACE_BEGINS)
		note_trace_begins(copier, estimator);
	copier_pass(copier, step, true);
}

int filter_estimates(struct error *err, const struct filter_options *filters,
		     struct timeline **timeline)
{
	AUTO(estimator_free) struct estimator estimator = { 0 };

	if (filters->keeps_true_ends || !sampling_of(*timeline).is_used)
		return 0;
	estimator.mark_label =
		labels_add((*timeline)->labels, (struct label){ .kind = LABEL_UNMEASURED });
	return copier_run(err, timeline, visit_estimates, &estimator);
}
