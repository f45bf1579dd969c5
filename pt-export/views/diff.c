/* --diff: each function's figures in two streams, side by side. */
#include "pt-export/formats/table.h"
#include "pt-export/views/view.h"

int write_diff(struct error *err, const struct view_request *request)
{
	static const char *const titles[] = {
		"calls",   "other_calls",   "total_ns",	      "other_total_ns", "total_change_ns",
		"self_ns", "other_self_ns", "self_change_ns", "p50_ns",		"other_p50_ns",
	};
	AUTO(function_stats_free) function_stats stats = { 0 };
	AUTO(function_stats_free) function_stats other = { 0 };
	AUTO(array_free) function_ranking lines = { 0 };
	AUTO(quoter_free) struct quoter names = { request->timeline->labels, .rule = escape_field };
	struct table table = { request->out, titles, COUNT_OF(titles), &names };

	if (function_stats_build(err, &stats, request->timeline) < 0 ||
	    function_stats_build(err, &other, request->other) < 0 ||
	    function_stats_rank(err, &stats, &other, request->timeline->labels, request->order,
				&lines) < 0)
		return -1;
	table_header(&table);
	ARRAY_EACH(line, &lines) {
		const uint64_t *a = stats.items[line->name].values;
		const uint64_t *b = other.items[line->name].values;
		uint64_t values[] = { a[FIGURE_CALLS],
				      b[FIGURE_CALLS],
				      a[FIGURE_TOTAL],
				      b[FIGURE_TOTAL],
				      a[FIGURE_TOTAL] - b[FIGURE_TOTAL],
				      a[FIGURE_SELF],
				      b[FIGURE_SELF],
				      a[FIGURE_SELF] - b[FIGURE_SELF],
				      a[FIGURE_P50],
				      b[FIGURE_P50] };

		table_row(&table, line->name, (const int64_t *)values);
	}
	return quoter_check(err, &names);
}
