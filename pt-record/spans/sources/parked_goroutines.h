/* Samples the goroutine of a timed call while it is parked. It is then on no thread, so no sample
 * of the kernel's can show where it waits. Nothing stops the program. */
#pragma once

#include "pt-record/spans/sources/probes.h"
#include "pt-record/system/pace.h"

/* A zeroed one is ready. */
struct parked_goroutines {
	struct pace reads;
	uint64_t has_slow_until; /* until then, a span that is nearly slow is taken to be parked */
};

/* Implements span_source.look_at_goroutine. Takes no sample if the goroutine is on a thread. */
int parked_goroutines_look(struct error *err, struct parked_goroutines *parked,
			   const struct probes_context *context, const struct open_span *span,
			   uint64_t now, uint64_t *next);
