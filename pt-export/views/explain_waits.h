/* The parts of --explain that look at other threads. Each begins with an empty line, or writes
 * nothing. */
#pragma once

#include "common/io/output.h"
#include "pt-export/analysis/census.h"
#include "pt-export/waits/wait_chain.h"

/* Who ended the call's waits, and what those threads were doing meanwhile. A wait that is under a
 * twentieth of the call is left out. */
int explain_waits(struct error *err, struct output *out, struct wait_chain *chain,
		  const struct function_call *slow);

/* Where each thread of the recording was when a call was found stuck. */
int explain_stuck_threads(struct error *err, struct output *out, struct wait_index *index,
			  const struct trigger_hit *stuck, bool is_parked);
