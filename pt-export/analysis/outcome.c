#include "pt-export/analysis/outcome.h"

uint64_t outcome_fact(struct timeline *timeline, const struct recording *recording,
		      enum fact_kind kind, uint64_t from, uint64_t to)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < recording->fact_count; i++) {
		const struct capture_fact *fact =
			&timeline_unfiltered(timeline)->facts.items[recording->first_fact + i];

		if (fact->kind == kind &&
		    (!fact_is_loss(kind) || (fact->from <= to && fact->to >= from)))
			sum += fact->value;
	}
	return sum;
}

uint64_t outcome_total(struct timeline *timeline, enum fact_kind kind)
{
	uint64_t sum = 0;

	ARRAY_EACH(recording, &timeline->recordings)
		sum += outcome_fact(timeline, recording, kind, 0, UINT64_MAX);
	return sum;
}

bool outcome_never_fired(struct timeline *timeline, uint64_t longest)
{
	struct timeline *whole = timeline_unfiltered(timeline);

	if (outcome_total(whole, FACT_HITS) || timeline_find_trigger(whole, TRIGGER_HIT) ||
	    timeline_find_trigger(whole, TRIGGER_SLOW_CALL) ||
	    timeline_find_trigger(whole, TRIGGER_STUCK))
		return false;
	ARRAY_EACH(recording, &whole->recordings) {
		if (!recording->trigger ||
		    (!recording->fact_count &&
		     max_u64(longest, recording->spans.longest) >= recording->slower_than))
			return false;
	}
	return whole->recordings.count;
}
