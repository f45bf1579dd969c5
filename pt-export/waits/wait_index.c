#include "pt-export/waits/wait_index.h"

#include "common/util/sort.h"

void wait_index_free(struct wait_index *index)
{
	replay_index_free(&index->replay_index);
	waiting_paths_free(&index->paths);
	array_free(&index->waits);
	array_free(&index->preemptions);
	array_free(&index->tracks);
	array_free(&index->waking_calls);
	map_free(&index->track_by_tid);
	array_free(&index->sums);
	array_free(&index->sum_ranges);
}

const struct wait *wait_index_first_after(const struct wait_index *index, uint32_t track,
					  uint64_t time)
{
	const struct track_waits *own = &index->tracks.items[track];
	size_t low =
		BISECT(i, own->first, own->first + own->count, index->waits.items[i].end <= time);

	return low < own->first + own->count ? &index->waits.items[low] : NULL;
}

const struct wait *wait_index_next(const struct wait_index *index, const struct wait *wait)
{
	return wait != &ARRAY_LAST(&index->waits) && wait[1].track == wait->track ? wait + 1 : NULL;
}

const struct wait *wait_last_try(const struct wait *wait, uint64_t limit)
{
	for (const struct wait *next = wait + 1; wait->is_retried && next->start < limit; next++)
		wait = next->is_between_tries ? wait : next;
	return wait;
}

struct waker waker_of_track(const struct timeline *timeline, uint32_t track, uint64_t time)
{
	const struct track *thread = &timeline->tracks.items[track];

	return (struct waker){ WAIT_THREAD, thread->pid, thread->tid,
			       timeline_thread_name(timeline, track, time, NULL), .track = track };
}

uint64_t wait_preemption_end(const struct wait_index *index, const struct wait *wait, size_t n)
{
	return n + 1 < wait->preemption_count
		       ? index->preemptions.items[wait->first_preemption + n + 1].time
		       : wait->end;
}
