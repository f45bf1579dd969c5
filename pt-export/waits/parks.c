#include "pt-export/waits/parks.h"

#include "pt-export/timeline/goroutines.h"

/* A thread that wakes for a timer or for the poller makes its release within this time. */
#define LONGEST_SCHEDULING_NS 200000

void park_find_threads(struct timeline *timeline, uint32_t track, struct call_park *park)
{
	const struct timed_span *span = timeline_span_of(timeline, track);
	const struct run *runs = timeline_unfiltered(timeline)->spans.runs.items;

	park->track = timeline_thread_at(timeline, track, park->from);
	park->next_track = NO_TRACK;
	for (uint32_t i = span ? span->run_count : 0;
	     i-- && runs[span->first_run + i].start >= park->to;)
		park->next_track = runs[span->first_run + i].track;
}

static uint64_t overlap(uint64_t start, uint64_t end, uint64_t from, uint64_t to)
{
	return min_u64(end, to) - min_u64(max_u64(start, from), min_u64(end, to));
}

uint64_t park_stopped_time(const struct wait_index *index, const struct call_park *park)
{
	const struct track *tracks = index->timeline->tracks.items, *own = &tracks[park->track];
	uint64_t most = 0;

	for (uint32_t track = 0; track < index->tracks.count; track++) {
		uint64_t time = 0;

		if (tracks[track].pid != own->pid || tracks[track].recording != own->recording)
			continue;
		for (const struct wait *wait = wait_index_first_after(index, track, park->from);
		     wait && wait->start < park->to; wait = wait_index_next(index, wait)) {
			if (wait->path.kind.own == TIME_STOPPED)
				time += overlap(wait->start, wait->end, park->from, park->to);
		}
		most = max_u64(most, time);
	}
	return most;
}

bool park_is_yield(const struct wait_index *index, const struct call_park *park, const char *caller)
{
	struct goroutine_history history =
		goroutine_history(index->timeline, park->track, park->goroutine, park->from);
	bool has_stack = !park->is_sampled;

	for (const struct goroutine_event *event = history.first;
	     event != history.end && event->time <= park->to; event++) {
		if (event->time < park->from)
			continue;
		if (event->state == GOROUTINE_RELEASED)
			return false;
		has_stack |= event->state == GOROUTINE_PARKED;
	}
	return park->goroutine && has_stack && strchr(caller, '.') &&
	       !starts_with(caller, "runtime.");
}

static void consider(const struct wait_index *index, uint32_t track, uint64_t from, uint64_t to,
		     struct park_delay *longest)
{
	struct park_delay delay = { 0, from, to, track };

	for (const struct wait *wait =
		     track == NO_TRACK ? NULL : wait_index_first_after(index, track, from);
	     wait && wait->start < to; wait = wait_index_next(index, wait))
		delay.time += overlap(wait->woken, wait->end, from, to);
	if (delay.time > longest->time)
		*longest = delay;
}

const struct wait *wait_before_release(const struct wait_index *index,
				       const struct goroutine_event *release)
{
	const struct wait *last = NULL;

	for (const struct wait *wait = wait_index_first_after(
		     index, release->track,
		     release->time - min_u64(release->time, LONGEST_SCHEDULING_NS));
	     wait && wait->end <= release->time; wait = wait_index_next(index, wait))
		last = wait;
	return last;
}

struct park_delay park_find_delay(const struct wait_index *index, const struct call_park *park,
				  enum time_kind kind)
{
	struct goroutine_history history =
		goroutine_history(index->timeline, park->track, park->goroutine, park->from);
	const struct goroutine_event *release = NULL;
	struct park_delay delay = { 0 };

	if (!park->goroutine)
		return delay;
	for (const struct goroutine_event *event = history.first;
	     event != history.end && event->time <= park->to; event++)
		release = event->state == GOROUTINE_RELEASED ? event : release;
	if (!release || release->time < park->from)
		release = goroutine_find_release(history, park->from, park->limit);
	/* A goroutine has no stack at a park while its thread is still putting it down or taking it
	 * up. */
	if (kind == TIME_PARKED || kind == TIME_YIELD)
		consider(index, park->track, park->from, park->to, &delay);
	/* Without a release, nothing tells when a wait for another goroutine was over. */
	if (kind == TIME_PARKED || kind == TIME_YIELD || (!release && kind == TIME_SLEEP))
		consider(index, park->next_track, park->from, park->to, &delay);
	if (!release)
		return delay;
	consider(index, park->next_track, release->time, park->to, &delay);

	const struct wait *before = release->releaser ? NULL : wait_before_release(index, release);

	if (before)
		consider(index, release->track, max_u64(before->start, park->from),
			 min_u64(before->end, park->to), &delay);
	return delay;
}
