/* Keeps uprobes where Go's runtime makes a parked goroutine runnable, which show who released it,
 * for as long as they cost the target little. A hit takes a few microseconds.
 *
 * The probes stay in while releases come at up to 5,000 a second. In a busier program they are in
 * only while a span that is nearly slow is parked, and then for 50,000 hits at most, which are
 * earned back at that same rate. At over 50,000 a second on one CPU they come out at once. The BPF
 * program does the counting (pt-record/bpf/kernel/releases.h), and this module acts on it. */
#pragma once

#include "pt-record/spans/sources/uprobes.h"

/* Zero it, then set `uprobes`. After either function, the caller calls uprobes_apply. */
struct release_probes {
	struct uprobes *uprobes;
	size_t examined_files; /* how many of the uprobes' files have been searched */
	uint64_t removed_at; /* on the monotonic clock; 0 until the probes first cost too much */
	bool was_awaited; /* `is_awaited` at `removed_at` */
};

/* Adds the probes to each file of the uprobes that has Go's runtime. */
int release_probes_add(struct error *err, struct release_probes *probes);
/* `is_awaited` says that a span that is nearly slow is parked. */
void release_probes_adapt(struct release_probes *probes, bool may_use_uprobes, bool is_awaited,
			  uint64_t now);
