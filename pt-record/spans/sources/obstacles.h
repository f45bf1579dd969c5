/* Why a process must not have uprobes, whose int3 kills it if anything copies that or puts it back.
 */
#pragma once

#include "pt-record/recording/engine.h"

enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_YOUTH, /* it may be about to move its code, as some do when they start */
	OBSTACLE_DEBUGGER,
	OBSTACLE_GENERATED_CODE,
	OBSTACLE_SITE,
	OBSTACLE_REFUSAL,
	OBSTACLE_OPTION,
	OBSTACLE_TRACE, /* the CPU would run other code than the decoder reads */
};

/* `sites` are the process's. Youth is not held against it if another has shown that the program
 * stays where it is. */
enum obstacle obstacle_in(const struct engine_context *context, uint32_t pid,
			  const site_list *sites, bool is_proven);
/* Completes "uprobes would cost less, but". */
const char *obstacle_describe(enum obstacle obstacle);
