/* Places a profile's paths as a flame graph's boxes: each on top of its caller, by name. */
#pragma once

#include "pt-export/analysis/profile.h"

/* In units of the profile's weights. */
struct flame_place {
	uint64_t total; /* with the paths on top of it */
	uint64_t left;
	uint64_t next_left; /* where its next callee goes */
	uint32_t depth;
};

struct flame_box {
	const char *name;
	uint32_t path, parent;
};

/* Zero it to start. */
struct flame_layout {
	ARRAY(struct flame_place) places; /* by path; 0 is the whole */
	ARRAY(struct flame_box) boxes; /* the paths that are large enough to draw */
	uint32_t depth; /* of the deepest box */
};

int flame_layout_build(struct error *err, struct flame_layout *layout,
		       const struct profile *profile, const struct labels *labels);
void flame_layout_free(struct flame_layout *layout);

/* A weight as a fraction of the whole. */
static inline double flame_share(const struct flame_layout *layout, uint64_t weight)
{
	return (double)weight / (double)max_u64(layout->places.items[0].total, 1);
}
