/* Replays some of a census's calls, and visits each with its paths in the tallier. The time that
 * this takes follows the calls that are chosen, and not the whole trace. */
#pragma once

#include "pt-export/analysis/census.h"
#include "pt-export/analysis/tally.h"

typedef int census_visit(struct error *err, const struct function_call *call, void *state);
typedef bool census_test(const struct function_call *call, void *state);

/* Whether the function's calls hold so many others that census_tally_enough leaves some out. */
bool census_is_thinned(const struct census *census);

/* Visits all of the function's slices, or else a fair sample that is the same in every run. */
int census_tally_enough(struct error *err, const struct census *census, struct tallier *tallier,
			census_visit *visit, void *state);
int census_tally_if(struct error *err, const struct census *census, struct tallier *tallier,
		    census_test *test, census_visit *visit, void *state);
int census_tally_slowest(struct error *err, const struct census *census, struct tallier *tallier,
			 census_visit *visit, void *state);
