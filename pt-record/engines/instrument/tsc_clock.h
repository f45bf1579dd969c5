/* Converts TSC values to the monotonic clock, whose rate NTP keeps changing.
 *
 * The conversion is made of straight segments. Each begins where the last ends, and is steered so
 * that it will meet the monotonic clock. A TSC value that has passed thus always has the same time,
 * in a trigger and in a ring alike. */
#pragma once

#include "common/ptrec/capture.h"
#include "pt-record/trigger/indicator.h"

struct tsc_clock {
	ARRAY(struct hook_clock) segments; /* of the last minutes */
	struct clock_reading reading; /* taken when the last segment began */
	uint64_t interval; /* until the next segment */
	uint64_t ns_per_tick, ticks_per_second; /* as last measured; `ns_per_tick` is times 2^32 */
};

/* Takes a few milliseconds. */
int tsc_clock_init(struct error *err, struct tsc_clock *clock);
/* Starts afresh, with the rate measured since tsc_clock_init. No time may have been converted
 * yet. */
void tsc_clock_restart(struct tsc_clock *clock);
/* Call this often. It adds a segment when one is due. */
int tsc_clock_steer(struct error *err, struct tsc_clock *clock);
/* The first segment serves for the time before it too. */
const struct hook_clock *tsc_clock_segment(const struct tsc_clock *clock, uint64_t tsc);
uint64_t tsc_clock_ticks(const struct tsc_clock *clock, uint64_t ns);

static inline uint64_t tsc_clock_time(const struct tsc_clock *clock, uint64_t tsc)
{
	return hook_clock_time(tsc_clock_segment(clock, tsc), tsc);
}
