/* Rebuilds call stacks from an event stream, by the rules in docs/stacks.md. */
#pragma once

#include "pt-export/timeline/rebuild_options.h"
#include "pt-export/timeline/timeline.h"

/* Adds the file's streams to the timeline. Returns 1 if the input was damaged, 0, or -1. */
int rebuild_file(struct error *err, const char *path, struct rebuild_options options,
		 struct timeline *timeline);
