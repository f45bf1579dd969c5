/* The parts of --explain that look at other threads. Each begins with an empty line, or writes
 * nothing. */
#pragma once

#include "common/io/output.h"
#include "pt-export/waits/wait_chain.h"

/* Who ended the waits that the chain was given, and what those threads were doing. `track` and
 * `name` are the explained call's; a wait that is under a twentieth of `duration` is left out. */
int explain_waits(struct error *err, struct output *out, struct wait_chain *chain, uint32_t track,
		  uint32_t name, uint64_t duration);

/* Where each thread of the track's recording was at `time`. */
int explain_threads(struct error *err, struct output *out, struct wait_index *index, uint32_t track,
		    uint64_t time);
