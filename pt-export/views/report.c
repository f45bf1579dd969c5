/* --format report: a row of figures for each function. */
#include "pt-export/formats/table.h"
#include "pt-export/formats/wording.h"
#include "pt-export/timeline/caveats.h"
#include "pt-export/views/view.h"

static bool has_column(const struct timeline *timeline, enum figure figure)
{
	if (timeline->source_flags & SOURCE_EVENT_COUNTS)
		return figure == FIGURE_TOTAL || figure == FIGURE_SELF || figure == FIGURE_SAMPLES;
	if (figure == FIGURE_SAMPLES)
		return sampling_of(timeline).is_used;
	return figure < FIGURE_INSTRUCTIONS || timeline->source_flags & SOURCE_COUNTS;
}

static const char *title_of(const struct timeline *timeline, enum figure figure)
{
	static const char *const titles[FIGURE_COUNT] = {
		"calls",  "total_ns", "self_ns",      "min_ns", "p50_ns",
		"p99_ns", "max_ns",   "instructions", "cycles", "samples",
	};

	if (timeline->source_flags & SOURCE_EVENT_COUNTS && figure != FIGURE_SAMPLES)
		return figure == FIGURE_TOTAL ? "total_count" : "self_count";
	return titles[figure];
}

int write_report(struct error *err, const struct view_request *request)
{
	AUTO(function_stats_free) function_stats stats = { 0 };
	AUTO(array_free) function_ranking lines = { 0 };
	AUTO(quoter_free)
	struct quoter names = quoter_init(request->timeline->labels, escape_field);
	struct table table = { request->out, &names, .is_aligned = request->out->is_terminal };
	enum figure shown[FIGURE_COUNT];
	enum latency_basis basis;

	if (function_stats_build(err, &stats, request->timeline, &basis) < 0 ||
	    function_stats_rank(err, &stats, NULL, names.labels, request->order, &lines) < 0)
		return -1;
	for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
		if (!has_column(request->timeline, figure))
			continue;
		shown[table.column_count] = figure;
		table.titles[table.column_count++] = title_of(request->timeline, figure);
	}
	table_header(&table);
	ARRAY_EACH(line, &lines) {
		const struct function_figures *function = &stats.items[line->name];
		uint64_t values[FIGURE_COUNT];

		for (size_t i = 0; i < table.column_count; i++)
			values[i] = figure_is_known(function, shown[i]) ? function->values[shown[i]]
									: UNKNOWN_FIGURE;
		table_row(&table, line->name, values);
	}
	tell_trigger_figures(basis);
	return quoter_check(err, &names);
}
