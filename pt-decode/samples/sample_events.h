/* Turns a capture's samples and timed calls into events, which the event writer then merges with
 * each thread's others. Stacks are unwound as they are read, so their copies are never kept. */
#pragma once

#include "pt-decode/output/definitions.h"
#include "pt-decode/samples/unwinder.h"
#include "pt-decode/sideband/threads.h"

/* Set the first five and `unwinder.sites`, and zero the rest. */
struct sample_events {
	struct threads *threads;
	struct pending_sideband *pending;
	struct definitions *definitions;
	bool names_stacks; /* each sample says which stack it is of, to be matched with timed calls
			    */
	uint32_t perf_event; /* a string: the event that a perf.data's samples are of, or 0 */

	struct unwinder unwinder;
	struct map
		frame_numbers; /* by caller, site and flags: a quicker key than the definitions' */
	uint64_t sample_count, truncated_count;
	uint64_t unmapped_count; /* of a perf.data; these do not count as truncated */
	bool has_32_bit_copies;
};

void sample_events_deinit(struct sample_events *events);

/* Tells the user what the samples' weights are estimated from, and why their stacks end early. */
void sample_events_explain(const struct sample_events *events, const char *name);

int sample_events_take_samples(struct error *err, struct sample_events *events,
			       const struct capture_samples *samples, uint32_t snapshot);
int sample_events_take_calls(struct error *err, struct sample_events *events,
			     struct capture_list calls, uint32_t snapshot);
