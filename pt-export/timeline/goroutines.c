#include "pt-export/timeline/goroutines.h"

#include "common/util/sort.h"
#include "pt-export/timeline/system_code.h"

/* Between two tries, a goroutine runs for less than the first try's length divided by this. */
#define RETRY_DIVISOR 4
/* A waker's stack is taken this long before the wake-up, at most. */
#define SAME_WAKEUP_NS 20000
/* How many later samples may hide a waker's. */
#define SEARCHED_WAKERS 64
/* A span and its traced call differ by less than the call's length divided by this. */
#define SAME_CALL_DIVISOR 16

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

int goroutines_sort(struct error *err, struct timeline *timeline)
{
	ARRAY_EACH(event, &timeline->goroutines) {
		event->process = process_of(timeline, event->track);
		timeline->tracks.items[event->track].runs_goroutines = true;
	}
	ARRAY_SORT(&timeline->goroutines, compare_events);
	timeline->goroutine_wakers.count = 0;
	ARRAY_EACH(event, &timeline->goroutines) {
		if (event->state == GOROUTINE_RELEASING &&
		    ARRAY_PUSH(err, &timeline->goroutine_wakers,
			       (struct goroutine_waker){ event->time, event }) < 0)
			return -1;
	}
	return ARRAY_SORT_BY_START(err, &timeline->goroutine_wakers);
}

static size_t count_events_up_to(const struct timeline *timeline, struct goroutine_event key)
{
	key.state = UINT32_MAX;
	return BISECT(i, 0, timeline->goroutines.count,
		      compare_events(&timeline->goroutines.items[i], &key) < 0);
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

/* A release may not have been recorded, so the next one may belong to a later wait. That is so if
 * the goroutine ran in between, or was parked with another stack. */
const struct goroutine_event *goroutine_find_release(struct goroutine_history history,
						     uint64_t time, uint64_t limit)
{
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

const struct goroutine_event *goroutine_last_try(struct goroutine_history history,
						 const struct goroutine_event *release,
						 uint64_t start, uint64_t limit)
{
	const struct goroutine_event *last = release;
	uint64_t length = release->time - start, running = 0;
	uint32_t stack = 0;
	bool is_retried = false, has_run = false, is_parked_again = false;

	for (const struct goroutine_event *event = release;
	     event > history.first && event[-1].state == GOROUTINE_PARKED && !stack; event--)
		stack = event[-1].stack;
	for (const struct goroutine_event *event = release + 1;
	     stack && last->cause == WAIT_TIMER && event != history.end && event->time <= limit;
	     event++) {
		if (event->state == GOROUTINE_RUNNING) {
			/* A single sample can hit the shortest run. */
			running += has_run ? event->period : 0;
			has_run = true;
		} else if (event->state == GOROUTINE_PARKED) {
			if (event->stack != stack || running > length / RETRY_DIVISOR)
				break;
			is_retried = is_parked_again = true;
		} else if (event->state == GOROUTINE_RELEASED) {
			/* The recorder skips the stacks of tries that follow each other quickly. */
			if (!is_parked_again && event->cause != WAIT_TIMER)
				break;
			length = event->time - last->time;
			last = event;
			running = has_run = is_parked_again = false;
		}
	}
	return is_retried && last->cause == WAIT_TIMER ? NULL : last;
}

static bool is_exiting(const struct timeline *timeline, const struct goroutine_event *sample)
{
	struct label_stack stack = label_stacks_get(&timeline->stacks, sample->stack);

	return stack.count &&
	       matches_any("runtime.exit runtime.exit.abi0",
			   labels_name(timeline->labels, stack.labels[stack.count - 1]));
}

/* When a goroutine ends the process, whichever thread is the last to go wakes those who waited. */
const struct goroutine_event *goroutine_find_waker(const struct timeline *timeline, uint32_t track,
						   uint64_t time)
{
	size_t end = ARRAY_COUNT_UP_TO(&timeline->goroutine_wakers, time);

	for (size_t i = end; i-- && end - i <= SEARCHED_WAKERS;) {
		const struct goroutine_event *sample = timeline->goroutine_wakers.items[i].sample;

		if ((sample->track == track && time - sample->time <= SAME_WAKEUP_NS) ||
		    (sample->process == process_of(timeline, track) &&
		     is_exiting(timeline, sample)))
			return sample;
	}
	return NULL;
}

uint64_t goroutine_of_call(const struct timeline *timeline, uint32_t track, uint64_t start,
			   uint64_t end)
{
	uint64_t least = (end - start) / SAME_CALL_DIVISOR, address = 0;

	ARRAY_EACH(span, &timeline->spans.all) {
		uint64_t error = distance_u64(span->start, start) + distance_u64(span->end, end);

		if (span->is_goroutine && error < least &&
		    process_of(timeline, span->track) == process_of(timeline, track)) {
			least = error;
			address = span->stack_address;
		}
	}
	return address;
}
