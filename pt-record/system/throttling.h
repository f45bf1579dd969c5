/* How long the CPU quota of a process's cgroup has held it back. */
#pragma once

#include "common/util/base.h"

struct throttling {
	int statistics; /* the cgroup's cpu.stat, or -1 */
	uint64_t at_start; /* in nanoseconds */
};

struct throttling throttling_watch(uint32_t pid);
/* Since throttling_watch, in nanoseconds summed over the CPUs; 0 if it cannot be told. */
uint64_t throttling_since(const struct throttling *throttling);
void throttling_close(struct throttling *throttling);
