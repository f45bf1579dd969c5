/* What is taken for a TSC value, at uptimes that a test cannot wait for, and on the PT engine. */
#include "pt-record/trigger/indicator.h"

#include "tests/unit_check.h"

#define TICKS_PER_NS 2
#define WALL_TIME (UINT64_C(1800000000) * NS_PER_SECOND)
#define PERF_CLOCK_LEAD 5000

static const struct capture_info sampled = { .sample_period = 1 };
static const struct capture_info traced = { .pt_config = 1, .tsc = { PERF_CLOCK_LEAD, 1, 1 } };

static struct clock_reading reading_at(uint64_t uptime)
{
	return (struct clock_reading){ uptime * TICKS_PER_NS, uptime, WALL_TIME };
}

/* Of a hit at that uptime; 0 if it has no span. */
static uint64_t duration(const struct capture_info *info, uint64_t uptime, uint64_t value)
{
	struct capture_trigger hit = { TRIGGER_HIT, (uint32_t)getpid(),
				       .time = uptime + info->tsc.zero, .arguments = { value } };
	uint64_t start = indicator_span_start(info, reading_at(uptime - 1000),
					      reading_at(uptime + 1000), &hit);

	return start ? hit.time - start : 0;
}

int main(void)
{
	/* After a day, the TSC is past all addresses, those of a sanitizer's shadow too. */
	const uint64_t day = 86400 * NS_PER_SECOND, tsc = day * TICKS_PER_NS;
	const uint64_t wall_ms = WALL_TIME / 1000000, wall_us = WALL_TIME / 1000;

	CHECK_EQUAL(duration(&sampled, day, tsc - 160000000), 80000000);
	CHECK_EQUAL(duration(&traced, day, tsc - 160000000), 80000000);
	CHECK_EQUAL(duration(&(struct capture_info){ .pt_config = 1 }, day, tsc - 2000), 0);
	CHECK_EQUAL(duration(&sampled, day, tsc + 2), 0);
	CHECK_EQUAL(duration(&sampled, day, tsc - 31 * NS_PER_SECOND * TICKS_PER_NS), 0);
	/* A duration, and the monotonic clock, five seconds after boot. */
	CHECK_EQUAL(duration(&sampled, 5 * NS_PER_SECOND, 80000000), 0);
	CHECK_EQUAL(duration(&sampled, 5 * NS_PER_SECOND, 5 * NS_PER_SECOND), 0);
	/* The wall clock, a second after the TSC has passed it. */
	CHECK_EQUAL(duration(&sampled, wall_ms / TICKS_PER_NS + NS_PER_SECOND, wall_ms), 0);
	CHECK_EQUAL(duration(&sampled, wall_us / TICKS_PER_NS + NS_PER_SECOND, wall_us), 0);
	/* Likewise a pointer. */
	CHECK_EQUAL(
		duration(&sampled, (uintptr_t)&day / TICKS_PER_NS + NS_PER_SECOND, (uintptr_t)&day),
		0);
	return 0;
}
