/* Turns a sample into its stack: the kernel's frames come from its callchain. The user's come from
 * unwinding its stack copy, or from its callchain where the copy ends or is missing. A Go thread's
 * system stack is joined to the frames of the goroutine that it works for.
 *
 * Unwinding stops at the first step that cannot be trusted, and the stack is then marked as cut
 * short. So a damaged copy or table costs that sample's outer frames, and nothing else. */
#pragma once

#include "pt-decode/samples/frame_sites.h"

struct unwound_frame {
	uint32_t site; /* in `sites.by_id` */
	uint32_t flags; /* enum stack_frame_flags */
};

/* Set up `sites`, and zero the rest. */
struct unwinder {
	struct frame_sites sites;
	ARRAY(struct unwound_frame) frames; /* of the last sample, innermost first */
	/* Identifies that sample's stack: the range of addresses that its user frames span, or its
	 * user goroutine's address twice. Both are 0 if that is not known. */
	uint64_t stack_low, stack_high;
};

void unwinder_deinit(struct unwinder *unwinder);
int unwinder_unwind(struct error *err, struct unwinder *unwinder,
		    const struct sample_layout *layout, const struct sample *sample);
