/* The call path at which a thread waits or runs, as the programmer would name it. It ends at the
 * place that gives it its kind (timeline/time_kinds.h), or else where the thread left user code. */
#pragma once

#include "pt-export/analysis/path_tree.h"
#include "pt-export/timeline/replay.h"
#include "pt-export/timeline/time_kinds.h"

struct waiting_path {
	uint32_t path;
	struct stack_kind kind;
	bool is_sampled : 1;
	bool is_known : 1; /* set so that a path cached in call.note is never 0 */
};

struct waiting_paths {
	struct classifier classifier;
	struct path_tree tree;
	ARRAY(uint32_t) labels; /* by path */
};

static inline struct waiting_paths waiting_paths_init(const struct labels *labels)
{
	return (struct waiting_paths){ .classifier = classifier_init(labels) };
}

void waiting_paths_free(struct waiting_paths *paths);

/* The call itself; or for [short waits] its caller, as the thread may have run at any one moment.
 */
static inline struct call *call_at_moment(const struct labels *labels, struct call *call)
{
	return call->label && labels_get(labels, call->label)->kind == LABEL_SHORT_WAITS ? call - 1
											 : call;
}

/* Adds a frame. */
int waiting_path_extend(struct error *err, struct waiting_paths *paths, struct waiting_path *path,
			uint32_t label);
/* For a call on the replay's stack, or one just left. It uses the calls' notes. */
int waiting_path_of(struct error *err, struct waiting_paths *paths, const struct replay *replay,
		    struct call *call, struct waiting_path *ret);
/* A hash of the frames that waiting_path_of has just left out of that call's path. */
uint32_t waiting_path_inner_frames(const struct replay *replay, const struct call *call);
/* For a sampled stack, with [parked] below it if `is_parked`. */
int waiting_path_of_stack(struct error *err, struct waiting_paths *paths,
			  const struct label_stacks *stacks, uint32_t stack, bool is_parked,
			  struct waiting_path *ret);
/* Whether the path's innermost frame is system code (timeline/system_code.h). */
bool waiting_path_is_system(const struct waiting_paths *paths, uint32_t path);
/* Whether two paths end in the same function, called through that many of the program's own that
 * are the same too. Those that queue for one lock may come to it from different callers. */
bool waiting_paths_end_alike(const struct waiting_paths *paths, uint32_t a, uint32_t b,
			     int own_frames);
/* Ends the path at the first frame of the system's code below the last of the program's. */
uint32_t waiting_path_trim(const struct waiting_paths *paths, uint32_t path);
