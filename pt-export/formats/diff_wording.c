#include "pt-export/formats/diff_wording.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "common/util/notice.h"

#define CLOCK_FLAGS (SOURCE_MODELLED_TIME | SOURCE_NO_TIME | SOURCE_TSC_TIME)

double growth_percent(uint64_t now, uint64_t before)
{
	return 100 * ((double)now - (double)before) / (double)before;
}

struct short_text format_growth(uint64_t now, uint64_t before)
{
	struct short_text text = { "new" };

	if (now == before)
		return (struct short_text){ "0%" };
	if (before)
		snprintf(text.text, sizeof(text.text), "%+.*f%%",
			 fabs(growth_percent(now, before)) < 0.1
				 ? 3
				 : fabs(growth_percent(now, before)) < 100,
			 growth_percent(now, before));
	return text;
}

struct short_text format_cost(const struct stream_diff *diff, uint64_t cost)
{
	struct short_text text;

	if (!diff->counts_instructions)
		return format_duration(cost);
	snprintf(text.text, sizeof(text.text), "%" PRIu64, cost);
	return text;
}

void describe_change_path(struct prose *prose, const struct path_change *change, size_t room)
{
	uint32_t first = change->path;

	/* What runs before main is of no interest. */
	while (change->paths->by_id.items[first].parent != ROOT_PATH &&
	       strcmp(labels_text(prose->labels, change->paths->by_id.items[first].name), "main") !=
		       0)
		first = change->paths->by_id.items[first].parent;
	prose_path(prose, change->paths, first, change->path, room);
}

static void tell_of_missing_names(const struct timeline *timeline, const char *which)
{
	ARRAY_EACH(recording, &timeline->recordings)
		if (!recording->has_names) {
			notice("warning: %s has no names, so its functions match none of the other's "
			       "by name; pass it through pt-symbolize",
			       which);
			return;
		}
}

/* A full ring holds the same amount of trace however much the program has grown. */
static int tell_of_lost_start(struct error *err, struct timeline *timeline, const char *which)
{
	int lacks_start = stream_lacks_start(err, timeline);

	if (lacks_start > 0)
		notice("warning: %s is a snapshot of the end of its run, so growth may not show; "
		       "record with --full-execution",
		       which);
	return lacks_start;
}

int diff_tell_mismatches(struct error *err, struct timeline *timeline, struct timeline *other,
			 bool is_gate)
{
	uint32_t differing = timeline->source_flags ^ other->source_flags;

	tell_of_missing_names(timeline, "the input");
	tell_of_missing_names(other, "the stream given to --diff");
	if (differing & CLOCK_FLAGS)
		notice("warning: the two streams keep time in different ways, such as modelled and "
		       "measured, so their times do not compare");
	if (differing & SOURCE_COUNTS)
		notice("only one stream was decoded with --counts, so times are compared");
	if (is_gate && (tell_of_lost_start(err, timeline, "the input") < 0 ||
			tell_of_lost_start(err, other, "the stream given to --diff") < 0))
		return -1;
	return 0;
}

int diff_check_limit(struct error *err, const struct stream_diff *diff, const struct labels *labels,
		     double limit)
{
	AUTO(buffer_free) struct buffer culprit = { 0 };

	if (!diff->cost || !diff->other_cost)
		return error_set(err,
				 "--fail-above has nothing to compare: %s has no selected calls",
				 diff->cost ? "the stream given to --diff" : "the input");

	bool is_passed = growth_percent(diff->cost, diff->other_cost) > limit;

	ARRAY_EACH(change, &diff->changes)
		if (is_passed && !culprit.size && change->cost > change->other_cost)
			buffer_printf(&culprit, "; most in %s", labels_text(labels, change->name));
	notice("%s: %s, %s the limit of %g%%%s",
	       diff->counts_instructions ? "instructions" : "time",
	       format_growth(diff->cost, diff->other_cost).text, is_passed ? "above" : "within",
	       limit, buffer_text(&culprit));
	return is_passed;
}
