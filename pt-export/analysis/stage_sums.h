/* A slow span's stages, summed by kind, each with the time that typical spans spend there. The sums
 * add up to the span's duration. */
#pragma once

#include "pt-export/analysis/census.h"

struct stage_sum {
	struct stage longest;
	uint32_t name; /* of its frame, or 0 for the served one */
	uint64_t time, typical_time;
};

typedef ARRAY(struct stage_sum) stage_sum_list;

/* The longest comes first. `typical` is the census that has the typical spans. */
int stage_sums_find(struct error *err, const struct census *typical,
		    const struct function_call *call, stage_sum_list *ret);
