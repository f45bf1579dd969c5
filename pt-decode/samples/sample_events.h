/* Turns a capture's samples and timed calls into events, which the event writer then merges with
 * each thread's others. Stacks are unwound as they are read, so their copies are never kept. */
#pragma once

#include "pt-decode/output/definitions.h"
#include "pt-decode/samples/unwinder.h"
#include "pt-decode/sideband/threads.h"

/* Set the fields from `threads` to `perf_event`, and `unwinder.sites`. Zero the rest. */
struct sample_events {
	struct threads *threads;
	struct pending_sideband *pending;
	struct definitions *definitions;
	/* Each sample names its stack, so that it can be matched with timed calls. */
	bool names_stacks;
	uint32_t perf_event; /* a text id: the event that a perf.data's samples are of, or 0 */

	struct unwinder unwinder;
	struct map
		frame_numbers; /* by caller, site and flags: a quicker key than the definitions' */
	uint64_t sample_count, truncated_count;
	/* In a perf.data: samples at unmapped addresses, which do not count as truncated. */
	uint64_t unmapped_count;
	bool has_32_bit_copies;
};

void sample_events_deinit(struct sample_events *events);

/* Tells the user what the samples' weights are estimated from, and why their stacks end early. */
void sample_events_explain(const struct sample_events *events, const char *name);

int sample_events_take_samples(struct error *err, struct sample_events *events,
			       const struct capture_samples *samples, uint32_t snapshot);
int sample_events_take_calls(struct error *err, struct sample_events *events,
			     struct capture_list calls, uint32_t snapshot);
