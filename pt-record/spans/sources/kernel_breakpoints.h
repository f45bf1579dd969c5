/* Hardware breakpoints whose hits run the BPF program. */
#pragma once

#include "pt-record/bpf/programs.h"
#include "pt-record/spans/sources/probes.h"

/* It must not move. */
struct kernel_breakpoints {
	struct probes *probes;
	const struct programs *programs;
};

/* Sets up the sets of `probes`. */
void kernel_breakpoints_init(struct kernel_breakpoints *breakpoints, struct probes *probes,
			     const struct programs *programs);
/* As breakpoint_sets_watch_return, and also updates the BPF program's map. */
uint64_t kernel_breakpoints_watch_return(const struct kernel_breakpoints *breakpoints,
					 uint64_t site, uint64_t return_address);
