/* A source of trace. It feeds a recorder, which decides what is kept. */
#pragma once

#include "pt-record/recording/recorder.h"
#include "pt-record/system/child.h"

/* Creating an engine makes every check that can refuse, and fills in recorder->info. The command,
 * if there is one, is then forked and in recorder->pids, but not yet started. The caller destroys
 * the engine even if creating it failed halfway. */
struct engine {
	const struct engine_operations *operations;
	int poll_fd; /* readable when `service` has work */
	struct capture_trigger crash; /* of one of recorder->pids, where the engine has seen it */
	bool is_quiet; /* for now it has little use for ticks */
	bool waits_for_output; /* `service` must not be called while the writer is behind */
};

struct engine_operations {
	int (*start)(struct error *err, struct engine *engine);
	/* Takes in what has happened. Ten ticks come each second, or one while it is quiet. */
	int (*service)(struct error *err, struct engine *engine, bool tick);
	/* Fills in the time of the ending and, where known, its thread and address. */
	void (*describe_ending)(struct engine *engine, struct capture_trigger *ending);
	/* Adds each ring to the snapshot, and sets its time. */
	int (*copy_rings)(struct error *err, struct engine *engine, struct snapshot *snapshot);
	/* Hands over the rest of a full trace, and reports what was lost. */
	int (*finish)(struct error *err, struct engine *engine);
	/* The target runs on. */
	void (*destroy)(struct engine *engine);
};
