/* What probes cost the target. A hit's cost is measured on the recorder's own code. */
#pragma once

#include "pt-record/bpf/programs.h"
#include "pt-record/system/closer.h"

/* The cost of one hit, in nanoseconds. Each is 0 until it has been measured. */
struct probe_costs {
	uint64_t breakpoint, emulated, stepped;
	uint64_t pairing; /* what the BPF program adds to those in the target, outside the span */
};

void probe_cost_of_uprobes(const struct programs *programs, struct closer *closer,
			   struct probe_costs *ret);
/* The cost of a hit that runs `bpf_program`, or that is written to a ring if that is -1. 0 if it is
 * unknown. */
uint64_t probe_cost_of_breakpoint(const struct event_scope *scope, int bpf_program);

/* What the probes did in an interval. */
struct probe_load {
	uint64_t elapsed, calls;
	uint64_t time_taken;
};

/* Whether the load is worth a warning. */
bool probe_load_is_heavy(struct probe_load load);
/* `cheaper` may be NULL. */
void probe_cost_report(const char *trigger, struct probe_load load, const char *cheaper);
