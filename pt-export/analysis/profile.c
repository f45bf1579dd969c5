#include "pt-export/analysis/profile.h"

#include "pt-export/timeline/namesakes.h"
#include "pt-export/timeline/weights.h"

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

/* For an outermost call. The filters have cut it where its thread was renamed. */
static int note_thread(struct error *err, struct profile *profile, struct replay *replay)
{
	AUTO(buffer_free) struct buffer text = { 0 };
	struct labels *labels = replay->timeline->labels;
	uint32_t name =
		timeline_thread_name(replay->timeline, replay->track_index, replay->time, NULL);

	buffer_printf(&text, "%s-%d", name ? labels_text(labels, name) : "thread",
		      (int)replay->track->tid);
	name = labels_add_text(labels, buffer_text(&text));
	return name ? note_path(err, profile, replay->stack.items, 0, name) : error_memory(err);
}

/* Whether the slice is the rest of a call that began under the thread's name before. */
static bool is_cut_at_rename(const struct replay *replay)
{
	const struct call *call = replay->call;
	uint64_t renamed;

	if (!(labels_get(replay->timeline->labels, call->label)->flags & CALL_CLIPPED))
		return false;
	timeline_thread_name(replay->timeline, replay->track_index, call->start - 1, &renamed);
	return renamed == call->start;
}

static void count_call(struct profile *profile, const struct replay *replay)
{
	const struct call *call = replay->call;

	if (!is_one_call(call->flags) ||
	    labels_get(replay->timeline->labels, call->label)->kind == LABEL_UNSAMPLED)
		profile->has_uncounted_calls = true;
	else
		profile->weights.items[call->note] +=
			!(call->flags & CALL_RESUMED) && !is_cut_at_rename(replay);
}

int profile_build(struct error *err, struct profile *profile, struct timeline *timeline,
		  enum path_weight weight, bool per_thread)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	AUTO(weigher_free) struct weigher weigher = { 0 };
	int step;

	if (replay_init(err, &replay, timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		struct call *call = replay.call;

		if (weigher_follow(err, &weigher, &replay, step) < 0)
			return -1;
		if (step == REPLAY_ENTER && per_thread && !replay_depth(&replay) &&
		    note_thread(err, profile, &replay) < 0)
			return -1;
		if (step == REPLAY_ENTER &&
		    note_path(err, profile, call, call[-1].note,
			      namesakes_first(timeline->labels, call->name)) < 0)
			return -1;
		if (step == REPLAY_LEAVE && weight == WEIGHT_TIME)
			profile->weights.items[call->note] +=
				weight_time(weigher_weight(&weigher, &replay));
		if (step == REPLAY_LEAVE && weight == WEIGHT_CALLS)
			count_call(profile, &replay);
	}
	return step;
}
