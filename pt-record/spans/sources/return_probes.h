/* Puts uprobes where calls come back to, as the calls show their return addresses.
 *
 * A uretprobe would replace the return address, which breaks exceptions, Go and fibers, and the
 * function's own return instruction has to be single-stepped. So the probe goes on the caller's
 * first emulated instruction. If the caller returns before it has one, the search goes on in its
 * caller. The stack pointer tells whether a hit there ends a call, or has come another way. */
#pragma once

#include "pt-record/spans/sources/uprobes.h"

struct return_probe {
	struct uprobe_group *group;
	int32_t slot_offset;
	uint64_t stray_hits; /* at the last look */
};

/* Zero it, then set the first two. */
struct return_probes {
	struct uprobes *uprobes;
	const struct processes *processes;
	ARRAY(struct return_probe) all;
	uint64_t failed_at; /* when a return address last could not be watched; on the monotonic
			       clock */
};

/* `stack` is from the call's slot up. Sets `since` to when the probe came, or to NEVER_WATCHED. */
int return_probes_watch(struct error *err, struct return_probes *probes, uint32_t pid,
			struct span stack, uint64_t *since);
/* Withdraws the probe that has been hit in vain most often since the last call. */
void return_probes_withdraw_busiest(struct return_probes *probes);
