/* How a trace was configured, and how its time stamps become nanoseconds. */
#pragma once

#include "common/util/base.h"

/* Bits of perf_event_attr.config for the intel_pt device. */
enum pt_config_bit {
	PT_CONFIG_PT = 1 << 0,
	PT_CONFIG_CYC = 1 << 1,
	PT_CONFIG_FUP_ON_PTW = 1 << 5,
	PT_CONFIG_MTC = 1 << 9,
	PT_CONFIG_TSC = 1 << 10,
	PT_CONFIG_NORETCOMP = 1 << 11,
	PT_CONFIG_PTW = 1 << 12,
	PT_CONFIG_BRANCH = 1 << 13,
};

enum {
	PT_MTC_PERIOD_SHIFT = 14,
	PT_CYC_THRESH_SHIFT = 19
};

/* ns = zero + (tsc * mult >> shift), wrapping. `mult` is 0 if the kernel gave no conversion. */
struct tsc_conversion {
	uint64_t zero, mult, shift;
};

/* Without a conversion, ticks stand for nanoseconds. */
static inline uint64_t tsc_to_ns(const struct tsc_conversion *conversion, uint64_t tsc)
{
	if (!conversion->mult)
		return tsc;
	return conversion->zero +
	       (uint64_t)((unsigned __int128)tsc * conversion->mult >> conversion->shift);
}

/* The first tick at or after `ns`. */
uint64_t ns_to_tsc(const struct tsc_conversion *conversion, uint64_t ns);
