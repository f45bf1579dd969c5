#include "pt-record/trigger/indicator.h"

#include <x86intrin.h>

#include "pt-record/system/clock.h"
#include "pt-record/system/process_memory.h"

/* An interrupt may come between two reads, so this takes the tightest of several tries. */
struct clock_reading indicator_read_clocks(void)
{
	struct clock_reading best = { .realtime = clock_ns(CLOCK_REALTIME) };
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < 4; i++) {
		uint64_t before = __rdtsc(), time = clock_ns(CLOCK_MONOTONIC);
		uint64_t ticks = __rdtsc() - before;

		if (ticks >= least)
			continue;
		least = ticks;
		best.tsc = before + ticks / 2;
		best.monotonic = time;
	}
	return best;
}

/* Returns 0 if the recording's clock cannot be derived from the TSC, as with modelled time. */
static uint64_t recording_time(const struct capture_info *info, struct clock_reading first,
			       struct clock_reading now, uint64_t tsc)
{
	if (info->modelled_time)
		return 0;
	if (capture_has_packets(info))
		return info->tsc.mult ? tsc_to_ns(&info->tsc, tsc) : 0;
	if (now.tsc <= first.tsc)
		return 0;

	unsigned __int128 age = (unsigned __int128)(now.tsc - tsc) *
				(now.monotonic - first.monotonic) / (now.tsc - first.tsc);

	return age < now.monotonic ? now.monotonic - (uint64_t)age : 0;
}

/* Whether the value looks like the wall clock. At some point of a machine's uptime, the TSC passes
 * the wall clock in ms, and later in us. */
static bool is_wall_time(uint64_t value, uint64_t realtime)
{
	for (uint64_t unit = 1000; unit <= NS_PER_MS; unit *= 1000) {
		if (value <= realtime / unit &&
		    realtime / unit - value <= 2 * LONGEST_INDICATED_SPAN / unit)
			return true;
	}
	return false;
}

uint64_t indicator_span_start(const struct capture_info *info, struct clock_reading first,
			      struct clock_reading now, const struct capture_trigger *hit)
{
	uint64_t value = hit->arguments[0];

	/* Soon after boot, any count or a monotonic time would pass for a recent TSC value. So only
	 * the last quarter of the TSC's range counts. */
	if (value > now.tsc || value < now.tsc - now.tsc / 4 || is_wall_time(value, now.realtime))
		return 0;

	uint64_t start = recording_time(info, first, now, value);

	if (!start || start >= hit->time || hit->time - start > LONGEST_INDICATED_SPAN)
		return 0;
	/* The TSC also passes through the addresses of heaps and stacks. */
	return memory_is_readable(hit->pid, value) ? 0 : start;
}
