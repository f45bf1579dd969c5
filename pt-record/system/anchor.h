/* Relates the clock of a PT trace to the system's clocks, from which it drifts apart. */
#pragma once

#include "common/pt/config.h"

/* One instant on three clocks. */
struct anchor {
	uint64_t time; /* on the trace's clock */
	uint64_t realtime, monotonic;
};

struct anchor anchor_take(const struct tsc_conversion *conversion);
