#include "pt-record/system/anchor.h"

#include <x86intrin.h>

#include "pt-record/system/clock.h"

#define TRIES 8

/* A jitdump is dated by the monotonic clock, so a page fault between two of the readings would
 * shift its code in time. The quickest try is kept. */
struct anchor anchor_take(const struct tsc_conversion *conversion)
{
	struct anchor anchor = { 0 };
	uint64_t quickest = UINT64_MAX;

	for (int i = 0; i < TRIES; i++) {
		uint64_t before = __rdtsc();
		uint64_t realtime = clock_ns(CLOCK_REALTIME), monotonic = clock_ns(CLOCK_MONOTONIC);
		uint64_t after = __rdtsc();

		if (after - before < quickest) {
			quickest = after - before;
			anchor = (struct anchor){ tsc_to_ns(conversion, after), realtime,
						  monotonic };
		}
	}
	return anchor;
}
