/* Turns what the Valgrind tool says into trace, sideband and hits. */
#pragma once

#include "pt-record/engines/valgrind/blocked_threads.h"
#include "pt-record/engines/valgrind/handled_faults.h"
#include "pt-record/engines/valgrind/releases.h"
#include "pt-record/engines/valgrind/thread_traces.h"
#include "pt-record/engines/valgrind/tool/protocol.h"

/* What the messages so far add up to. */
struct software_state {
	struct engine_context context;
	struct thread_traces traces;
	struct blocked_threads blocked;
	struct handled_faults faults;
	struct releases releases;
	uint32_t command_pid;
	uint64_t now; /* the latest time on any thread's clock */
	uint64_t present; /* no thread has more to say from before it; see clocks_present */
	struct message ending; /* of the command's process; type 0 until then */
};

/* `payload` is followed by a zero byte. A reply, if one is due, goes to `connection`. */
int message_handle(struct error *err, struct software_state *state, const struct message *message,
		   struct span payload, int connection);
