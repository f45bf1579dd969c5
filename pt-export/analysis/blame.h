/* Decides which paths of a comparison account for the slow call's extra time. comparison.h has a
 * worked example. */
#pragma once

#include "pt-export/analysis/comparison.h"

/* A claim that rests on fewer samples is called uncertain. */
#define FEWEST_SURE_SAMPLES 5

/* A path is slow because it was called more if that explains this part of its extra time. */
#define MOST_OF_IT 0.75

/* Blames each path in which a tenth of `whole` gathers. Returns the blamed path at the end of the
 * heaviest way from the root, or 0 if there is none, or if the samples cannot tell. */
uint32_t blame_paths(struct comparison *comparison, int64_t whole);
/* The blamed paths, by their own blame. */
int blame_rank(struct error *err, const struct comparison *comparison, path_ranking *ranking);

/* The path on the way to a blamed one that a person would act on. `way` is scratch. */
int blame_find_cause(struct error *err, const struct comparison *comparison, uint32_t blamed,
		     path_chain *way, uint32_t *ret);
/* How long typical calls may have waited at any one path, since their stacks there were not seen.
 */
int64_t blame_waiting_doubt(const struct comparison *comparison);
bool blame_is_beneath_program(const struct comparison *comparison, uint32_t path);
/* The outermost path on the way to the cause that typical calls do not take, or else the cause. */
uint32_t blame_find_departure(const struct comparison *comparison, uint32_t cause);
/* The outcome of a branch that led away from the usual path and to the blamed one, or 0. */
uint32_t blame_first_branch(const struct comparison *comparison, uint32_t blamed);
