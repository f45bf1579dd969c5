/* Why a process must not have uprobes. A uprobe's int3 kills the process if anything copies it, or
 * puts it back later. */
#pragma once

#include "pt-record/recording/engine.h"

enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_YOUTH, /* it has just started, and may be about to move its code */
	OBSTACLE_DEBUGGER,
	OBSTACLE_GENERATED_CODE,
	OBSTACLE_SITE,
	OBSTACLE_REFUSAL,
	OBSTACLE_OPTION,
	OBSTACLE_TRACE, /* the CPU would run other code than the decoder reads */
};

/* `sites` are the process's. `is_proven` waives OBSTACLE_YOUTH: another process has shown that the
 * program leaves its code in place. */
enum obstacle obstacle_in(const struct engine_context *context, uint32_t pid,
			  const site_list *sites, bool is_proven);
/* Completes "uprobes would cost less, but". */
const char *obstacle_describe(enum obstacle obstacle);
