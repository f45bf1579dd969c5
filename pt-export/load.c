#include "pt-export/load.h"

#include "pt-export/timeline/busy_spans.h"
#include "pt-export/timeline/event_counts.h"
#include "pt-export/timeline/stages.h"
#include "pt-export/timeline/traced_runs.h"
#include "pt-export/timeline/whole_calls.h"

/* The first so many events are not bundled. A view that replays every call gains only parallelism
 * from bundles, and a snapshot of a few megabytes is done sooner without them. */
#define FEW_EVENTS (1 << 21)

void loaded_free(struct loaded *loaded)
{
	timeline_replace(&loaded->shown, NULL);
	timeline_replace(&loaded->everywhere, NULL);
	timeline_destroyp(&loaded->unfiltered);
}

static int narrow(struct error *err, const struct filter_options *filters,
		  struct timeline *unfiltered, struct timeline **ret)
{
	struct timeline *joined = NULL;

	*ret = unfiltered;
	if (filters_apply(err, filters, ret) < 0 ||
	    (filters->measures_calls && whole_calls_join(err, *ret, filters->on_cpu, &joined) < 0))
		return -1;
	if (joined)
		timeline_replace(ret, joined);
	return 0;
}

/* Whether a FUNCTION on the command line is a span's name, such as [span], or defaults to the
 * trigger's. */
static bool asks_for_spans(const struct settings *settings, const struct timeline *timeline)
{
	const struct filter_options *filters = &settings->filters;
	const char *operand = settings->request.operand;

	if (settings->view->flags & VIEW_EXPLAINS && !*operand)
		return true;
	ARRAY_EACH(recording, &timeline->recordings) {
		const char *name = labels_text(timeline->labels, recording->span_name);
		bool is_named = strcmp(name, operand ?: "") == 0 ||
				strcmp(name, filters->slowest_function ?: "") == 0;

		ARRAY_EACH(only, &filters->only)
			is_named |= strcmp(name, *only) == 0;
		if (is_named && *name == '[')
			return true;
	}
	return false;
}

static int check_event_counts(struct error *err, const struct settings *settings,
			      const struct timeline *timeline)
{
	const struct filter_options *filters = &settings->filters;
	const char *unit = event_counts_unit(timeline);

	if (!unit)
		return 0;
	if (event_counts_check_units(err, timeline) < 0)
		return -1;
	if (settings->view->flags & VIEW_SHOWS_COUNTS && !filters->min_duration &&
	    !filters->slowest_function && filters->max_slices == NO_LIMIT)
		return 0;
	error_set(err, "the input ");
	if (timeline->source_flags & SOURCE_NO_TIME)
		error_append(err,
			     "has samples of %s with no time stamps (perf record -T adds them)",
			     unit);
	else
		error_append(err, "has counts of %s", unit);
	return error_append(
		err,
		", and does not tell how long anything took; use --format report, folded or flamegraph, with no filter by duration");
}

int load(struct error *err, const struct settings *settings, const char *const *paths, size_t count,
	 struct labels *labels, struct loaded *loaded)
{
	struct filter_options filters = settings->filters;
	struct rebuild_options options = settings->rebuild;
	unsigned view = settings->view->flags;
	bool damaged = false;

	filters.keeps_true_ends = view & VIEW_TIME_AXIS;
	filters.measures_calls = view & VIEW_WHOLE_CALLS;
	filters.cuts_at_renames = settings->request.per_thread;
	options.marks_switches =
		filters.measures_calls || filters.slowest_function || filters.min_duration;
	options.unbundled_events = view & VIEW_EXPLAINS ? 0 : FEW_EVENTS;
	options.subject = view & VIEW_EXPLAINS ? settings->request.operand : NULL;
	options.marks_parked_time = filters.measures_calls && !filters.on_cpu;
	if (timeline_create(err, labels, &loaded->unfiltered) < 0)
		return -1;
	for (size_t i = 0; i < count; i++) {
		int result = rebuild_file(err, paths[i], options, loaded->unfiltered);

		if (result < 0)
			return -1;
		damaged |= result;
	}
	loaded->unfiltered->is_damaged = damaged;
	if (check_event_counts(err, settings, loaded->unfiltered) < 0)
		return -1;
	filters.frames_spans = asks_for_spans(settings, loaded->unfiltered);
	if ((filters.frames_spans && (busy_spans_add(err, loaded->unfiltered) < 0 ||
				      traced_runs_find(err, loaded->unfiltered) < 0)) ||
	    ((filters.frames_spans || view & VIEW_TIME_AXIS) &&
	     stages_settle(err, loaded->unfiltered) < 0) ||
	    narrow(err, &filters, loaded->unfiltered, &loaded->shown) < 0)
		return -1;
	if (!(view & VIEW_EXPLAINS) ||
	    (!filters.threads.count && !filters.has_time && filters.snapshot == NO_LIMIT))
		return damaged;
	filters.threads.count = filters.has_time = 0;
	filters.snapshot = NO_LIMIT;
	return narrow(err, &filters, loaded->unfiltered, &loaded->everywhere) < 0 ? -1 : damaged;
}
