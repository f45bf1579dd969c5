/* Rebuilds call stacks from an event stream, by the rules in docs/stacks.md. */
#pragma once

#include "pt-export/timeline/timeline.h"

enum tail_call_style {
	TAIL_CALLS_NESTED,
	TAIL_CALLS_SIBLING,
};

struct rebuild_options {
	enum tail_call_style tail_calls;
	bool marks_branches;
};

/* Adds the file's streams to the timeline. Returns 1 if the input was damaged, 0, or -1. */
int rebuild_file(struct error *err, const char *path, struct rebuild_options options,
		 struct timeline *timeline);
