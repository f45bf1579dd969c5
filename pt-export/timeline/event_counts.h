/* Samples of page faults, cache misses and the like tell how often something happened, and not how
 * long anything took. They go through the timeline as timer samples do, with their counts for
 * periods. So a profile's sums are those counts, and its slices' edges mean nothing. */
#pragma once

#include "pt-export/timeline/timeline.h"

/* Gives the text of an event's name, in characters that no output needs to escape. */
uint32_t event_counts_add_name(struct labels *labels, const char *name);
/* What the timeline's weights count; NULL if they are times. */
const char *event_counts_unit(const struct timeline *timeline);
/* Fails if some of its recordings have counts, and others have times or counts of another event. */
int event_counts_check_units(struct error *err, const struct timeline *timeline);
