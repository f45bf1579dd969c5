/* A uprobe costs a tenth of what a hardware breakpoint does in a virtual machine, but it puts an
 * int3 into the target's code. So it is used only where that is harmless and pays: at an
 * instruction that the kernel emulates, in an ordinary file mapping, in a process that neither
 * makes code of its own nor is being debugged. The kernel takes it out when our events close.
 *
 * It is defined through tracefs, because an event of the "uprobe" PMU cannot be inherited: the
 * kernel would look for its path in the memory of the process that forks, and fail the fork. */
#pragma once

#include "pt-record/perf/breakpoint_events.h"

/* A uprobe passes over an endbr64, so its hits are this far from the site. */
#define ENDBR_SIZE 4

struct uprobe {
	uint64_t device, inode, offset;
	uint64_t id; /* of its tracepoint */
};

/* A zeroed list is empty. */
struct uprobes {
	ARRAY(struct uprobe) defined;
	bool is_denied; /* tracefs is out of reach */
};

struct replacement uprobes_replacement(struct uprobes *uprobes);
/* Their events must have been closed. */
void uprobes_free(struct uprobes *uprobes);
