/* A function's slowest call, compared with its typical ones: what --explain shows. */
#pragma once

#include "pt-export/analysis/blame.h"
#include "pt-export/analysis/census.h"

/* Zero it to start. */
struct slowest_call {
	struct census census;
	struct comparison comparison;
	bool stands_out; /* from the typical calls, or there are none */
	/* Paths, or 0 where there is none. */
	uint32_t cause, first_branch;
};

/* `function` is as the user names it, and "" for the trigger's. */
int slowest_call_explain(struct error *err, struct slowest_call *slowest, struct timeline *timeline,
			 const char *function);
void slowest_call_free(struct slowest_call *slowest);

/* Its first half: takes the census, and settles the comparison with the slowest call in it. */
int slowest_call_compare(struct error *err, struct slowest_call *slowest, struct timeline *timeline,
			 const char *function);

/* Whether a duration is far enough above a typical one to be worth explaining. */
bool duration_stands_out(uint64_t duration, uint64_t typical);
/* The shortest duration that does. */
uint64_t least_standing_out(uint64_t typical);
