/* What the filters share: a replay of one timeline that writes chosen steps to the next. A call's
 * note says whether it has been copied. */
#pragma once

#include "pt-export/filters/filters.h"
#include "pt-export/timeline/replay.h"

struct copier {
	struct replay replay;
	struct timeline *copy;
	struct error *err;
	bool failed;
};

typedef void copier_visit(struct copier *copier, enum replay_step step, void *state);

/* Shows every step to `visit`, then replaces the timeline by the copy. */
int copier_run(struct error *err, struct timeline **timeline, copier_visit *visit, void *state);

/* Copies the current step if `keep`. The exit of a call is copied if and only if its entry was. */
void copier_pass(struct copier *copier, enum replay_step step, bool keep);
/* Enters the calls up to `last` that have not been copied, at their own starts. */
void copier_catch_up(struct copier *copier, struct call *last);
/* Enters or leaves the open calls up to `last` at a window's edge, and flags them as clipped. */
void copier_clip_open(struct copier *copier, struct call *last, uint64_t time);
void copier_clip_close(struct copier *copier, struct call *last, uint64_t time);

/* The filters, which do nothing unless they are asked for. */

int filter_threads(struct error *err, const struct filter_options *filters,
		   struct timeline **timeline);
int filter_snapshot(struct error *err, const struct filter_options *filters,
		    struct timeline **timeline);
int filter_time(struct error *err, const struct filter_options *filters,
		struct timeline **timeline);
int filter_between(struct error *err, const struct filter_options *filters,
		   struct timeline **timeline);
int filter_slowest(struct error *err, const struct filter_options *filters,
		   struct timeline **timeline);
int filter_only(struct error *err, const struct filter_options *filters,
		struct timeline **timeline);
int filter_hidden(struct error *err, const struct filter_options *filters,
		  struct timeline **timeline);
int filter_short(struct error *err, const struct filter_options *filters,
		 struct timeline **timeline);
int filter_max_slices(struct error *err, const struct filter_options *filters,
		      struct timeline **timeline);
