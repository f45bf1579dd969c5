#include "pt-export/analysis/profile.h"

#include "pt-export/timeline/namesakes.h"
#include "pt-export/timeline/replay.h"

void profile_free(struct profile *profile)
{
	path_tree_free(&profile->paths);
	array_free(&profile->weights);
}

/* Keeps the call's path in its note. */
static int note_path(struct error *err, struct profile *profile, struct call *call, uint32_t parent,
		     uint32_t name)
{
	uint32_t path;

	if (path_tree_child(err, &profile->paths, parent, name, &path) < 0)
		return -1;
	call->note = path;
	return ARRAY_EXTEND(err, &profile->weights, profile->paths.by_id.count);
}

static int note_thread(struct error *err, struct profile *profile, struct replay *replay)
{
	AUTO(buffer_free) struct buffer text = { 0 };
	struct labels *labels = replay->timeline->labels;
	const struct track *track = replay->track;

	buffer_printf(&text, "%s-%d", track->name ? labels_text(labels, track->name) : "thread",
		      (int)track->tid);

	uint32_t name = labels_add_text(labels, buffer_text(&text));

	return name ? note_path(err, profile, replay->top, 0, name) : error_memory(err);
}

static void count_call(struct profile *profile, const struct replay *replay)
{
	const struct call *call = replay->call;

	if (!is_one_call(call->flags) ||
	    labels_get(replay->timeline->labels, call->label)->kind == LABEL_UNSAMPLED)
		profile->has_uncounted_calls = true;
	else
		profile->weights.items[call->note] += !(call->flags & CALL_RESUMED);
}

int profile_build(struct error *err, struct profile *profile, struct timeline *timeline,
		  enum path_weight weight, bool per_thread)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	int step;

	if (replay_init(err, &replay, timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		struct call *call = replay.call;

		if (step == REPLAY_ENTER &&
		    note_path(err, profile, call, call[-1].note,
			      namesakes_first(timeline->labels, call->name)) < 0)
			return -1;
		if (step == REPLAY_LEAVE && weight == WEIGHT_TIME)
			profile->weights.items[call->note] += call_self_time(call);
		if (step == REPLAY_LEAVE && weight == WEIGHT_CALLS)
			count_call(profile, &replay);
		if (step == REPLAY_MARK && weight == WEIGHT_TIME &&
		    replay.top != replay.stack.items)
			profile->weights.items[replay.top->note] += replay_mark_correction(&replay);
		if (step == REPLAY_TRACK && per_thread && note_thread(err, profile, &replay) < 0)
			return -1;
	}
	return step;
}
