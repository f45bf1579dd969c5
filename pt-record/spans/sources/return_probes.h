/* Puts uprobes where calls return to, as their return addresses are learned.
 *
 * A uretprobe would replace the return address, which breaks exceptions, Go and fibers. A probe on
 * the function's own return instruction has to be single-stepped, which is slow. So the probe goes
 * on the first instruction after the call that the kernel can emulate. If the caller returns before
 * it has one, the search goes on in its caller. The stack pointer tells whether a hit there ends a
 * call, or has come another way. */
#pragma once

#include "pt-record/spans/sources/uprobes.h"

struct return_probe {
	struct uprobe_group *group;
	int32_t slot_offset;
	uint64_t stray_hits; /* at the last look */
};

/* Zero it, then set `uprobes` and `processes`. */
struct return_probes {
	struct uprobes *uprobes;
	const struct processes *processes;
	ARRAY(struct return_probe) all;
	/* When a return address last could not be watched; on the monotonic clock. */
	uint64_t failed_at;
};

/* `stack` is a copy from the call's return address up. Sets `since` to when the probe was put in
 * place, or to NEVER_WATCHED. */
int return_probes_watch(struct error *err, struct return_probes *probes, uint32_t pid,
			struct span stack, uint64_t *since);
/* Withdraws the probe with the most stray hits since the last call. */
void return_probes_withdraw_busiest(struct return_probes *probes);
