/* Puts uprobes that run a BPF program into a file's code. The probes vanish when their descriptors
 * close, leave nothing in tracefs, and are not inherited. */
#pragma once

#include "pt-record/system/closer.h"

/* BPF_TRACE_UPROBE_MULTI, which older headers lack. */
#define UPROBE_MULTI_ATTACHMENT 48
#define ALL_PROCESSES 0

struct uprobe_places {
	ARRAY(uint64_t) offsets, cookies;
};

/* Whether one link can hold many uprobes, for all threads of a process. */
bool kernel_has_uprobe_multi(void);
/* Adds the descriptors to `ret`, on failure too. Returns false with errno set. The places take
 * effect in their order. */
bool uprobe_link(int program, bool is_multi, int file, const struct uprobe_places *places,
		 uint32_t pid, descriptor_list *ret);
