/* Keeps a crash handler from pushing its fault out of the ring. Nothing is copied until a handler
 * has filled half of the ring, so faults that a runtime takes in its normal work cost little. */
#pragma once

#include "pt-record/engines/valgrind/tool/protocol.h"
#include "pt-record/recording/engine.h"

/* A zeroed one with a context is ready. */
struct handled_faults {
	const struct engine_context *context;
	ARRAY(struct handled_fault) open; /* whose handlers are running */
	/* The latest whose handler was long, and returned. Many a crash handler only resets the
	 * signal's action, and lets the fault come again. */
	struct capture_trigger retried;
};

/* Takes every message, before its trace is added to the ring. Also records a crash's stack. */
int handled_faults_note(struct error *err, struct handled_faults *faults,
			const struct message *message, struct span payload);
void handled_faults_free(struct handled_faults *faults);
