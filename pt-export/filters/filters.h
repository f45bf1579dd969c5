/* Narrows a timeline. Every view shows what is left; the time of a call that is left out counts
 * as its caller's own. */
#pragma once

#include "pt-export/filters/filter_options.h"
#include "pt-export/timeline/timeline.h"

/* Replaces the timeline, as timeline_replace does. */
int filters_apply(struct error *err, const struct filter_options *filters,
		  struct timeline **timeline);
