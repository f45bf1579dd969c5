/* What the filters share: a replay of one timeline that writes chosen steps to the next. A call's
 * note says whether it has been copied. */
#pragma once

#include "pt-export/filters/filter_options.h"
#include "pt-export/timeline/replay.h"

struct held_mark {
	uint64_t time, calls_entered;
	uint32_t snapshot;
	struct replay_mark mark;
};

struct copier {
	struct replay replay;
	struct timeline *copy;
	struct error *err;
	bool failed;
	ARRAY(struct held_mark) held;
	size_t released; /* how many of `held` have been copied */
};

typedef void copier_visit(struct copier *copier, enum replay_step step, void *state);

/* Passes every step to `visit`, then replaces the timeline by the copy. */
int copier_run(struct error *err, struct timeline **timeline, copier_visit *visit, void *state);
/* The same for a visitor that keeps, drops or opens each bundle as one step. */
int copier_run_bundled(struct error *err, struct timeline **timeline, copier_visit *visit,
		       void *state);

/* copier_run in two halves, for a filter that also writes steps of its own to the copy. */
int copier_init(struct error *err, struct copier *copier, struct timeline *timeline);
int copier_finish(struct copier *copier, struct timeline **timeline, copier_visit *visit,
		  void *state);
void copier_deinit(struct copier *copier);
/* Copies the current step if `keep`. The exit of a call is copied if and only if its entry was. */
void copier_pass(struct copier *copier, enum replay_step step, bool keep);
void copier_open_bundle(struct copier *copier);
/* Keeps the current mark for copier_catch_up, since the calls around it may yet be copied. */
void copier_hold_mark(struct copier *copier);
/* Enters the calls up to `last` that have not been copied, at their own starts, and puts the held
 * marks in their places among them. */
void copier_catch_up(struct copier *copier, struct call *last);
/* Subtracts the call just left from the durations of the calls around it. */
void copier_leave_out(struct copier *copier);
/* Enters or leaves the open calls up to `last` at a window's edge, and flags them as clipped. */
void copier_clip_open(struct copier *copier, struct call *last, uint64_t time);
void copier_clip_close(struct copier *copier, struct call *last, uint64_t time);

/* The filters. Each does nothing unless its option is set. */

typedef int filter_stage(struct error *err, const struct filter_options *filters,
			 struct timeline **timeline);

filter_stage filter_spans; /* spans.c */
filter_stage filter_syscall_names, filter_only, filter_hidden; /* functions.c */
filter_stage filter_only_jit; /* jit_frames.c */
filter_stage filter_renames, filter_threads, filter_snapshot, filter_time,
	filter_between; /* windows.c */
filter_stage filter_on_cpu, filter_split_at_waits; /* waiting.c */
filter_stage filter_slowest, filter_short, filter_max_slices; /* durations.c */
