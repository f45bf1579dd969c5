/* Which signals make the end of a child a crash. */
#pragma once

#include <signal.h>

#include "common/util/base.h"

/* Children are often ended on purpose, by SIGPIPE, SIGTERM or SIGKILL. */
static inline bool signal_is_fault(uint32_t signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
	       signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}
