/* Decides which paths of a comparison account for the slow call's extra time. comparison.h has a
 * worked example. */
#pragma once

#include "pt-export/analysis/comparison.h"

/* A claim that rests on fewer samples is called uncertain. */
#define FEWEST_SURE_SAMPLES 5

/* A path is slow because it was called more often if that explains this fraction of its extra
 * time. */
#define EXPLAINED_SHARE 0.75

/* Blames each path in which a tenth of `whole` gathers. Returns the blamed path reached by
 * following the heaviest callees from the root; or 0 if there is none, or the samples cannot
 * tell. */
uint32_t blame_paths(struct comparison *comparison, int64_t whole);
/* Lists the blamed paths, the most blame first. */
int blame_rank(struct error *err, const struct comparison *comparison, path_ranking *ranking);

/* Finds the path, between the root and `blamed`, that a person would act on. `way` is scratch. */
int blame_find_cause(struct error *err, const struct comparison *comparison, uint32_t blamed,
		     path_chain *way, uint32_t *ret);
/* How long typical calls may have waited at any one path unseen, because those waits have no
 * stack. */
int64_t blame_waiting_doubt(const struct comparison *comparison);
bool blame_is_beneath_program(const struct comparison *comparison, uint32_t path);
/* The outermost path on the way to the cause that typical calls do not take, or else the cause. */
uint32_t blame_find_departure(const struct comparison *comparison, uint32_t cause);
/* The path of the branch outcome that led away from the typical path and towards `blamed`, or 0. */
uint32_t blame_first_branch(const struct comparison *comparison, uint32_t blamed);
