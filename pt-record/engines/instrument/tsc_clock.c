#include "pt-record/engines/instrument/tsc_clock.h"

#include "common/util/sort.h"
#include "pt-record/system/clock.h"

#define FIRST_INTERVAL (4 * NS_PER_MS)
#define SEGMENT_LIMIT 1024

static struct clock_reading measure_rate(struct tsc_clock *clock)
{
	struct clock_reading now = indicator_read_clocks();
	uint64_t ns = now.monotonic - clock->reading.monotonic;
	uint64_t ticks = max_u64(now.tsc - clock->reading.tsc, 1);
	uint64_t rate = max_u64((uint64_t)(((unsigned __int128)ns << 32) / ticks), 1);

	/* While a machine is suspended, the TSC may go on without the monotonic clock. */
	if (!clock->ns_per_tick || rate - clock->ns_per_tick / 8 * 7 < clock->ns_per_tick / 4)
		clock->ns_per_tick = rate;
	clock->ticks_per_second = tsc_clock_ticks(clock, NS_PER_SECOND);
	clock->interval = min_u64(2 * ns, NS_PER_SECOND);
	return clock->reading = now;
}

int tsc_clock_init(struct error *err, struct tsc_clock *clock)
{
	clock->reading = indicator_read_clocks();
	while (clock_ns(CLOCK_MONOTONIC) < clock->reading.monotonic + FIRST_INTERVAL)
		usleep(FIRST_INTERVAL / 1000);

	if (ARRAY_EXTEND(err, &clock->segments, 1) < 0)
		return -1;
	tsc_clock_restart(clock);
	return 0;
}

void tsc_clock_restart(struct tsc_clock *clock)
{
	struct clock_reading now = measure_rate(clock);

	ARRAY_LAST(&clock->segments) =
		(struct hook_clock){ now.tsc, now.monotonic, clock->ns_per_tick };
}

int tsc_clock_steer(struct error *err, struct tsc_clock *clock)
{
	if (clock_ns(CLOCK_MONOTONIC) < clock->reading.monotonic + clock->interval)
		return 0;

	struct clock_reading now = measure_rate(clock);
	uint64_t time = tsc_clock_time(clock, now.tsc), goal = now.monotonic + clock->interval;

	if (time + clock->interval / 2 > goal || time + 2 * clock->interval < goal)
		time = now.monotonic;
	if (clock->segments.count == SEGMENT_LIMIT)
		ARRAY_REMOVE(&clock->segments, 0, SEGMENT_LIMIT / 4);
	return ARRAY_PUSH(err, &clock->segments,
			  (struct hook_clock){ now.tsc, time,
					       (uint64_t)((unsigned __int128)clock->ns_per_tick *
							  (goal - time) / clock->interval) });
}

const struct hook_clock *tsc_clock_segment(const struct tsc_clock *clock, uint64_t tsc)
{
	return &clock->segments.items[max_u64(ARRAY_COUNT_UP_TO(&clock->segments, tsc), 1) - 1];
}

uint64_t tsc_clock_ticks(const struct tsc_clock *clock, uint64_t ns)
{
	unsigned __int128 ticks =
		(((unsigned __int128)ns << 32) + clock->ns_per_tick - 1) / clock->ns_per_tick;

	return ticks > INT64_MAX ? INT64_MAX : (uint64_t)ticks;
}
