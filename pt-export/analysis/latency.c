#include "pt-export/analysis/latency.h"

void latency_free(struct latency *latency)
{
	distribution_free(&latency->all);
}

/* A trigger that names no frame stands for the function that it fired in, unless it timed spans
 * that only begin there. */
static int add_timed_names(struct error *err, name_set *names, const struct labels *labels,
			   const struct recording *recording)
{
	int found =
		name_set_add_functions(err, names, labels, labels_text(labels, recording->trigger));

	if (!found && !(recording->flags & SOURCE_SPANS) && recording->trigger_function &&
	    recording->trigger_function < names->count)
		names->items[recording->trigger_function] = true;
	return found < 0 ? -1 : 0;
}

/* How the functions that a recording timed compare with those that are asked about. */
struct likeness {
	bool overlaps, differs;
};

static int compare_names(struct error *err, const struct labels *labels,
			 const struct recording *recording, const name_set *names,
			 struct likeness *ret)
{
	AUTO(array_free) name_set timed = { 0 };

	*ret = (struct likeness){ 0 };
	if (recording->trigger && add_timed_names(err, &timed, labels, recording) < 0)
		return -1;
	for (uint32_t name = 1; name < labels_text_limit(labels); name++) {
		ret->overlaps |= name_set_has(names, name) && name_set_has(&timed, name);
		ret->differs |= name_set_has(names, name) != name_set_has(&timed, name);
	}
	return 0;
}

static int add_histogram(struct error *err, struct distribution *all,
			 const struct timeline *timeline, const struct span_histogram *spans)
{
	for (size_t i = 0; i < spans->bucket_count; i++) {
		struct span_bucket bucket = timeline->buckets.items[spans->first_bucket + i];

		if (distribution_add_many(err, all, bucket.duration, bucket.count) < 0)
			return -1;
		all->min = min_u64(all->min, spans->shortest);
		all->max = max_u64(all->max, spans->longest);
	}
	return 0;
}

int latency_find(struct error *err, struct latency *latency, const struct timeline *timeline,
		 const name_set *names)
{
	bool has_all = !timeline->has_chosen_calls;
	struct likeness likeness = { 0 };

	ARRAY_EACH(recording, &timeline->recordings) {
		bool is_as_before = recording != timeline->recordings.items &&
				    recording->trigger == recording[-1].trigger &&
				    recording->trigger_function == recording[-1].trigger_function;

		if (!is_as_before &&
		    compare_names(err, timeline->labels, recording, names, &likeness) < 0)
			return -1;
		has_all &= likeness.overlaps && !likeness.differs && recording->spans.is_whole;
		if (!likeness.overlaps)
			continue;
		latency->untimed += recording->spans.untimed;
		if (recording->slower_than || recording->spans.is_recorded)
			latency->basis = LATENCY_BIASED;
	}
	ARRAY_EACH(recording, &timeline->recordings) {
		if (has_all && add_histogram(err, &latency->all, timeline, &recording->spans) < 0)
			return -1;
	}
	if (latency->all.count)
		latency->basis = LATENCY_OF_HISTOGRAM;
	return 0;
}

int latency_find_for_trigger(struct error *err, struct latency *latency,
			     const struct timeline *timeline, uint32_t *name)
{
	AUTO(array_free) name_set names = { 0 };
	uint32_t count = 0, previous = 0;

	*name = 0;
	ARRAY_EACH(recording, &timeline->recordings) {
		if (recording->trigger && recording->trigger != previous &&
		    add_timed_names(err, &names, timeline->labels, recording) < 0)
			return -1;
		previous = recording->trigger;
	}
	for (uint32_t id = 1; id < names.count; id++) {
		if (names.items[id])
			*name = count++ ? 0 : id;
	}
	if (count && latency_find(err, latency, timeline, &names) < 0)
		return -1;
	/* The histogram does not tell the functions apart. */
	if (!*name && latency->basis == LATENCY_OF_HISTOGRAM)
		latency->basis = LATENCY_BIASED;
	return 0;
}

uint64_t latency_count_from(const struct timeline *timeline, const struct recording *recording,
			    uint64_t duration)
{
	uint64_t count = 0;

	for (size_t i = 0; i < recording->spans.bucket_count; i++) {
		struct span_bucket bucket =
			timeline->buckets.items[recording->spans.first_bucket + i];

		count += bucket.duration >= duration ? bucket.count : 0;
	}
	return count;
}
