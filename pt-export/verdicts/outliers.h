/* Groups a function's unusually slow calls by their causes.
 *
 * Each call gets a verdict, as --explain's does, and outlier_groups.h then sorts the calls.
 * Samples need two more steps. How deep a sampled call's cause lies is partly chance, so calls that
 * share a path vote on the depth. And the calls with too few samples to tell are pooled, and
 * compared as one. */
#pragma once

#include "pt-export/verdicts/outlier_groups.h"

int outliers_find(struct error *err, struct outliers *outliers, struct question question);
void outliers_free(struct outliers *outliers);
