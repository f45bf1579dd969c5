/* A function's slowest call, compared with its typical ones: what --explain shows. */
#pragma once

#include "pt-export/analysis/census_tally.h"
#include "pt-export/verdicts/verdict.h"

/* Which calls to look at. */
struct question {
	struct timeline *timeline;
	/* The timeline without the filters that choose a thread or a time, or NULL. If those
	 * filters leave too few calls to compare with, the typical calls come from here. */
	struct timeline *everywhere;
	const char *function; /* as the user names it, or "" for the trigger's */
};

/* Zero it to start. */
struct slowest_call {
	struct census census, wider_census;
	struct census *typical; /* whichever of the two has the typical calls */
	struct comparison comparison;
	struct wait_index waits;
	struct verdict_basis basis;

	bool stands_out; /* from the typical calls, or there are none */
	struct verdict verdict;
	uint32_t first_branch; /* a path, or 0 */
};

/* Takes the census, and settles the comparison with the typical calls. */
int slowest_call_prepare(struct error *err, struct slowest_call *slowest, struct question question);
/* The same, and then leaves the slowest call in the comparison, with its paths blamed. Its waits
 * are added to `all_waits`, unless that is NULL. */
int slowest_call_explain(struct error *err, struct slowest_call *slowest, struct question question,
			 struct wait_chain *all_waits);
void slowest_call_free(struct slowest_call *slowest);

/* The shortest duration at which a call in that recording is unusually slow. */
uint64_t slowest_call_threshold(struct slowest_call *slowest, uint32_t recording);
/* The shortest duration that is far enough above a typical one to be worth explaining. */
uint64_t slowest_call_least_standing_out(const struct slowest_call *slowest);
