/* Keeps a uprobe in Go's runtime.ready, which shows who releases each parked goroutine, for as long
 * as that costs the target little. A hit takes about a microsecond.
 *
 * The probe stays in while releases come at up to 10,000 a second. In a busier program it is in
 * only while a span that is nearly slow is parked, and then for 100,000 hits at most, which are
 * earned back at that same rate. At over 100,000 a second on one CPU it comes out at once. The BPF
 * program does the counting (pt-record/bpf/kernel/releases.h), and this module acts on it. */
#pragma once

#include "pt-record/spans/sources/uprobes.h"

/* Zero it, then set `uprobes`. Both functions leave it to the caller to apply those. */
struct release_probes {
	struct uprobes *uprobes;
	size_t examined_files; /* how many of the uprobes' files */
	uint64_t removed_at; /* on the monotonic clock; 0 until the probe first costs too much */
	bool was_awaited; /* at that time */
};

/* Adds the probe to each file of the uprobes that has Go's runtime. */
int release_probes_add(struct error *err, struct release_probes *probes);
/* `is_awaited` says that a span that is nearly slow is parked. */
void release_probes_adapt(struct release_probes *probes, bool may_use_uprobes, bool is_awaited,
			  uint64_t now);
