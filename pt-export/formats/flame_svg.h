/* Draws a flame graph as one SVG file, with zoom and search built in. */
#pragma once

#include "common/io/output.h"
#include "pt-export/analysis/profile.h"
#include "pt-export/timeline/caveats.h"

struct flame_picture {
	const struct profile *profile;
	const struct labels *labels;
	const char *unit; /* of the weights, such as "calls"; NULL for time */
	struct caveats caveats;
	/* For a differential graph, by path: what it weighed before, with its callees. Else NULL.
	 */
	const uint64_t *other_totals;
};

int flame_svg_write(struct error *err, struct output *out, const struct flame_picture *picture);
