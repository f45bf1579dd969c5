/* Samples the goroutine of a timed call while it is parked. It is then on no thread, so no sample
 * of the kernel's can show where it waits. Nothing stops the program. */
#pragma once

#include "pt-record/recording/engine.h"
#include "pt-record/trigger/call_timer.h"

/* Set the first two fields, and zero the rest. */
struct parked_goroutines {
	struct recorder *recorder;
	uint64_t threshold; /* of a slow call */
	uint64_t spent_until; /* each read takes a share of the time, up to here */
};

/* The time from one sample to the next, for a call of that age. */
uint64_t parked_goroutines_period(const struct parked_goroutines *parked, uint64_t age);
/* Does nothing if the goroutine is on a thread. */
int parked_goroutines_sample(struct error *err, struct parked_goroutines *parked,
			     const struct open_call *call, uint64_t now);
