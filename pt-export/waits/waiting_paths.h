/* The call path at which a thread waits or runs, as the programmer would name it, and the kind of
 * wait that the path implies.
 *
 * A path ends at the outermost waiting function, such as pthread_mutex_lock, or else where the
 * thread entered the kernel. What lies below that tells the kind, and is not shown. */
#pragma once

#include "pt-export/analysis/path_tree.h"
#include "pt-export/timeline/replay.h"

enum wait_kind {
	WAIT_KIND_BLOCKED, /* nothing tells what for */
	WAIT_KIND_LOCK,
	WAIT_KIND_CONDITION,
	WAIT_KIND_FUTEX,
	WAIT_KIND_SLEEP,
	WAIT_KIND_IO,
	WAIT_KIND_POLL,
	WAIT_KIND_JOIN,
	WAIT_KIND_FAULT,
	WAIT_KIND_PREEMPTED,
	WAIT_KIND_THROTTLED,
	WAIT_KIND_PARKED,
};

struct waiting_path {
	uint32_t path;
	uint8_t kind; /* enum wait_kind */
	bool has_no_timeout : 1; /* only another thread can end a wait here */
	bool is_complete : 1; /* frames further in add nothing to the path */
	bool is_sampled : 1;
	bool is_known : 1; /* in a call's note: it has been worked out */
};

/* Set `labels` and zero the rest. */
struct waiting_paths {
	const struct labels *labels;
	struct path_tree tree;
	ARRAY(uint8_t) rule_by_text; /* the matching rule's index + 2; 1 for none; 0 if not tried */
};

void waiting_paths_free(struct waiting_paths *paths);
/* The call itself; or for [short waits] its caller, as the thread may have run at any one moment.
 */
static inline struct call *call_at_moment(const struct labels *labels, struct call *call)
{
	return call->label && labels_get(labels, call->label)->kind == LABEL_SHORT_WAITS ? call - 1
											 : call;
}

/* For a call on the replay's stack, or one just left. It uses the calls' notes. */
int waiting_path_of(struct error *err, struct waiting_paths *paths, const struct replay *replay,
		    struct call *call, struct waiting_path *ret);

/* A word for scripts: "lock". */
const char *wait_kind_name(enum wait_kind kind);
/* "waiting for a lock" */
const char *wait_kind_phrase(enum wait_kind kind);
