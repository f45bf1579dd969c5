/* A queue of batches that wait to be followed, in order, while other threads bundle them. Zero it
 * to start. */
#pragma once

#include "pt-export/stacks/batches.h"

struct batch_line {
	ARRAY(struct held_batch) ring;
	size_t added, followed;
};

void batch_line_free(struct batch_line *line);
/* Adds a batch, and follows the batches at the front that are ready. */
int batch_line_add(struct batch_line *line, struct rebuild *rebuild, struct span payload,
		   struct batch_context context);
int batch_line_follow_all(struct batch_line *line, struct rebuild *rebuild);
