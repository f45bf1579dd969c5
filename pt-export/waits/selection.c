#include "pt-export/waits/selection.h"

#include "pt-export/waits/wait_indexing.h"

static int select_filtered(struct error *err, const struct wait_index *index,
			   struct timeline *timeline, wait_list *list)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	int step;

	if (replay_init_passing(err, &replay, timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		if (step != REPLAY_ENTER ||
		    labels_get(timeline->labels, replay.call->label)->kind != LABEL_OFF_CPU)
			continue;
		const struct wait *wait = wait_index_first_after(index, replay.track_index,
								 replay.time - !!replay.time);

		/* The wait before may end just where this one begins, or be cut in several parts.
		 */
		if (wait && wait->end == replay.time && wait->start < wait->end)
			wait = wait_index_next(index, wait);
		if (wait && wait->start <= replay.time &&
		    (!list->count || ARRAY_LAST(list) != wait) && ARRAY_PUSH(err, list, wait) < 0)
			return -1;
	}
	return step;
}

int waits_select(struct error *err, struct wait_index *index, struct timeline *timeline,
		 wait_list *ret)
{
	*index = wait_index_init(timeline);
	if (wait_index_build(err, index) < 0)
		return -1;
	if (index->timeline != timeline)
		return select_filtered(err, index, timeline, ret);
	ARRAY_EACH(wait, &index->waits) {
		if (ARRAY_PUSH(err, ret, wait) < 0)
			return -1;
	}
	return 0;
}
