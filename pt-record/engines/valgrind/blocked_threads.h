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
	struct map numbers; /* of `all`, from 1, by tid */
};

/* Sees every message of a traced thread, since any other shows that it did not block after all. */
int blocked_threads_note(struct error *err, struct blocked_threads *threads,
			 const struct message *message, struct span payload);
/* Records the switches that are held back. */
int blocked_threads_flush(struct error *err, struct blocked_threads *threads);
void blocked_threads_free(struct blocked_threads *threads);
