#include "pt-record/perf/switch_pace.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>

/* A sample costs the recorder some 5 us, so this pace takes 1% of a core. */
#define TIME_PER_SAMPLE (NS_PER_SECOND / 2000)
#define LONGEST_BURST NS_PER_SECOND

int switch_pace_add_event(struct error *err, struct switch_pace *pace, int fd)
{
	uint64_t id;

	if (ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0)
		return error_errno(err, "cannot identify a perf event");
	if (ARRAY_PUSH(err, &pace->events, (struct paced_event){ .fd = fd }) < 0)
		return -1;
	return map_put(err, &pace->numbers, id, pace->events.count);
}

void switch_pace_count(struct switch_pace *pace, uint64_t id, uint64_t time, uint64_t samples)
{
	uint64_t number = map_get(&pace->numbers, id);

	if (!number || pace->events.items[number - 1].is_off)
		return;
	pace->events.items[number - 1].samples += samples;
	pace_spend(&pace->samples, time, samples * TIME_PER_SAMPLE);
}

static void turn_off_busiest(struct switch_pace *pace, uint64_t now)
{
	uint64_t most = 0;

	ARRAY_EACH(event, &pace->events)
		most = max_u64(most, event->samples);
	ARRAY_EACH(event, &pace->events) {
		if (event->samples > most / 2) {
			ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0);
			event->is_off = pace->any_is_off = true;
		}
		event->samples = 0;
	}
	pace->samples = (struct pace){ now + LONGEST_BURST / 2 };
}

static void turn_all_on(struct switch_pace *pace)
{
	ARRAY_EACH(event, &pace->events) {
		if (event->is_off)
			ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0);
		event->is_off = false;
	}
	pace->any_is_off = false;
}

/* Events come back on once a second has passed in which all switches kept to half of the pace. */
void switch_pace_adjust(struct switch_pace *pace, uint64_t now, uint64_t switch_count)
{
	uint64_t elapsed = now - pace->counted_at;

	if (pace_backlog(pace->samples, now) > LONGEST_BURST) {
		turn_off_busiest(pace, now);
	} else if (elapsed < NS_PER_SECOND) {
		return;
	} else {
		if (2 * (switch_count - pace->switch_count) * TIME_PER_SAMPLE < elapsed)
			turn_all_on(pace);
		ARRAY_EACH(event, &pace->events)
			event->samples /= 2;
	}
	pace->counted_at = now;
	pace->switch_count = switch_count;
}

void switch_pace_free(struct switch_pace *pace)
{
	array_free(&pace->events);
	map_free(&pace->numbers);
}
