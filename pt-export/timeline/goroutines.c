#include "pt-export/timeline/goroutines.h"

static int compare_events(const void *left, const void *right)
{
	const struct goroutine_event *a = left, *b = right;

	if (a->process != b->process)
		return compare_u64(a->process, b->process);
	if (a->address != b->address)
		return compare_u64(a->address, b->address);
	return compare_u64(a->time, b->time) ?: compare_u64(a->state, b->state);
}

static uint64_t process_of(const struct timeline *timeline, uint32_t track)
{
	return (uint64_t)timeline->tracks.items[track].recording << 32 |
	       timeline->tracks.items[track].pid;
}

void goroutines_sort(struct timeline *timeline)
{
	ARRAY_EACH(event, &timeline->goroutines)
		event->process = process_of(timeline, event->track);
	ARRAY_SORT(&timeline->goroutines, compare_events);
}

static size_t count_events_up_to(const struct timeline *timeline, struct goroutine_event key)
{
	size_t low = 0, high = timeline->goroutines.count;

	key.state = UINT32_MAX;
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare_events(&timeline->goroutines.items[middle], &key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct goroutine_history goroutine_history(const struct timeline *timeline, uint32_t track,
					   uint64_t address, uint64_t time)
{
	const struct goroutine_event *all = timeline->goroutines.items;
	struct goroutine_event key = { process_of(timeline, track), address, .time = time };
	size_t first = count_events_up_to(timeline, key);

	if (!all)
		return (struct goroutine_history){ 0 };
	first -=
		first && all[first - 1].process == key.process && all[first - 1].address == address;
	key.time = UINT64_MAX;
	return (struct goroutine_history){ all + first, all + count_events_up_to(timeline, key) };
}

uint32_t goroutine_parked_stack(struct goroutine_history history,
				const struct goroutine_event *release)
{
	return release > history.first && release[-1].state == GOROUTINE_PARKED &&
			       release[-1].time == release->time
		       ? release[-1].stack
		       : 0;
}

/* A wait for the network has no release. So the next release may be of a later wait, which shows
 * where the goroutine ran in between, or was parked with another stack. */
const struct goroutine_event *goroutine_find_release(const struct timeline *timeline,
						     uint32_t track, uint64_t address,
						     uint64_t time, uint64_t limit)
{
	struct goroutine_history history = goroutine_history(timeline, track, address, time);
	uint32_t stack = 0;

	for (const struct goroutine_event *event = history.first;
	     event != history.end && event->time <= limit; event++) {
		if (event->time <= time)
			continue;
		if (event->state == GOROUTINE_RELEASED)
			return event;
		if (event->state != GOROUTINE_PARKED || (stack && stack != event->stack))
			break;
		stack = event->stack;
	}
	return NULL;
}
