/* What the recorder knew of how the recordings came out (common/ptrec/facts.h). */
#pragma once

#include "pt-export/timeline/timeline.h"

#define DAMAGE_MAY_HIDE_HIT \
	"the input is damaged or cut short, and the trigger may have fired in the part that is missing"

/* The sum of a recording's facts of one kind that bear on the time between `from` and `to`. */
uint64_t outcome_fact(struct timeline *timeline, const struct recording *recording,
		      enum fact_kind kind, uint64_t from, uint64_t to);
/* The same over all recordings and all time. */
uint64_t outcome_total(struct timeline *timeline, enum fact_kind kind);

/* Whether every recording had a trigger, and none of those fired. Where a recording does not say,
 * that holds if it has no hit, and `longest`, its longest span, is under its --slower-than.
 * Of damaged input it says only that no hit is left, and then DAMAGE_MAY_HIDE_HIT is the answer. */
bool outcome_never_fired(struct timeline *timeline, uint64_t longest);
