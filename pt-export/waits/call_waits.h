/* Finds the waits of one call, which may have parked and moved between threads. */
#pragma once

#include "pt-export/waits/wait_chain.h"

/* `number` is the call's in `timeline`, where it is on `track` from `start` to `end`. */
int call_waits_add(struct error *err, struct wait_chain *chain, struct timeline *timeline,
		   uint32_t track, uint64_t number, uint64_t start, uint64_t end);
