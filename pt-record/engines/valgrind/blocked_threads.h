/* Turns the waits of traced threads into context switches, wake-ups and samples. A thread says that
 * it is blocking before it knows whether it will, since it may never wake. So its switch is held
 * back until the wait has ended, or until a snapshot needs it. */
#pragma once

#include "pt-record/engines/valgrind/tool/protocol.h"
#include "pt-record/recording/engine.h"

/* Set `context` and zero the rest. */
struct blocked_threads {
	const struct engine_context *context;
	ARRAY(struct blocked_thread) all;
	struct map numbers; /* by tid: the index in `all`, plus 1 */
};

/* Takes every message of a traced thread. If MESSAGE_BLOCKING is followed by any other than
 * MESSAGE_RESUMED, the thread did not block after all. */
int blocked_threads_note(struct error *err, struct blocked_threads *threads,
			 const struct message *message, struct span payload);
/* Records the switches that are held back. */
int blocked_threads_flush(struct error *err, struct blocked_threads *threads);
void blocked_threads_free(struct blocked_threads *threads);
