/* --format report: a row of figures for each function. */
#include "pt-export/formats/table.h"
#include "pt-export/views/view.h"

int write_report(struct error *err, const struct view_request *request)
{
	static const char *const titles[FIGURE_COUNT] = { "calls",  "total_ns",	    "self_ns",
							  "min_ns", "p50_ns",	    "p99_ns",
							  "max_ns", "instructions", "cycles" };
	AUTO(function_stats_free) function_stats stats = { 0 };
	AUTO(array_free) function_ranking lines = { 0 };
	AUTO(quoter_free) struct quoter names = { request->timeline->labels, .rule = escape_field };
	bool has_counts = request->timeline->source_flags & SOURCE_COUNTS;
	struct table table = { request->out, titles,
			       has_counts ? FIGURE_COUNT : FIGURE_INSTRUCTIONS, &names };

	if (function_stats_build(err, &stats, request->timeline) < 0 ||
	    function_stats_rank(err, &stats, NULL, request->timeline->labels, request->order,
				&lines) < 0)
		return -1;
	table_header(&table);
	ARRAY_EACH(line, &lines)
		table_row(&table, line->name, (const int64_t *)stats.items[line->name].values);
	return quoter_check(err, &names);
}
