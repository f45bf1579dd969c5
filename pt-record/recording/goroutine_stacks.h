/* Records the stack of a goroutine that is not running. */
#pragma once

#include "pt-record/recording/engine.h"
#include "pt-record/spans/goroutine.h"

/* A sample of a goroutine that is not on its own stack, from the registers that it saved. */
struct goroutine_sample {
	uint64_t address, time, period;
	uint32_t pid, tid;
	enum sample_cause cause;
};

/* Records nothing if the goroutine is no longer as it was `before`. */
int goroutine_record_stack(struct error *err, struct recorder *recorder,
			   struct goroutine_sample wanted, const struct goroutine *before);
