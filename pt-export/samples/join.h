/* Draws a stream's sampled threads again, from their trace and their samples together.
 *
 * Trace is copied as it is, under the outer frames that samples show. Samples fill the time before
 * it and its gaps. A thread with no trace is the simplest case: only its marks are copied. */
#pragma once

#include "pt-export/samples/observations.h"
#include "pt-export/timeline/timeline.h"

/* Call this once the stack rules have closed every frame of the stream. */
int join_samples(struct error *err, struct observations *observations, bool nests_tail_calls,
		 struct recording *recording);
