/* Figures for each function: of one trace, or of two side by side. */
#include "pt-export/analysis/distribution.h"
#include "pt-export/formats/table.h"
#include "pt-export/timeline/replay.h"
#include "pt-export/views/view.h"

enum figure {
	CALLS,
	TOTAL,
	SELF,
	MIN,
	P50,
	P99,
	MAX,
	INSTRUCTIONS,
	CYCLES,
	FIGURE_COUNT
};

struct function_figures {
	uint64_t values[FIGURE_COUNT];
	uint64_t open_calls;
	struct distribution durations;
};

struct report_line {
	const char *name;
	uint32_t name_id;
	uint64_t sort_key;
};

typedef ARRAY(struct function_figures) figures_by_name;
typedef ARRAY(struct report_line) report_lines;

static void figures_free(figures_by_name *figures)
{
	ARRAY_EACH(function, figures)
		distribution_free(&function->durations);
	array_free(figures);
}

static int count_call(struct error *err, struct function_figures *function,
		      const struct replay *replay)
{
	const struct call *call = replay->call;

	function->values[CALLS] += !(call->flags & CALL_RESUMED);
	function->values[SELF] += call_self_time(call);
	/* An inner call of a recursion is part of the outer one. */
	if (!--function->open_calls) {
		function->values[TOTAL] += call->duration;
		function->values[INSTRUCTIONS] += replay_call_counts(replay).instructions;
		function->values[CYCLES] += replay_call_counts(replay).cycles;
	}
	return distribution_add(err, &function->durations, call->duration);
}

static int gather(struct error *err, struct timeline *timeline, figures_by_name *figures)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	int step;

	if (replay_init(err, &replay, timeline) < 0)
		return -1;
	figures->items = calloc(labels_text_limit(timeline->labels), sizeof(*figures->items));
	if (!figures->items)
		return error_memory(err);
	figures->count = labels_text_limit(timeline->labels);
	while ((step = replay_next(err, &replay)) > 0) {
		if (step == REPLAY_ENTER)
			figures->items[replay.call->name].open_calls++;
		else if (step == REPLAY_LEAVE &&
			 count_call(err, &figures->items[replay.call->name], &replay) < 0)
			return -1;
	}
	ARRAY_EACH(function, figures) {
		function->values[MIN] = function->durations.min;
		function->values[P50] = distribution_percentile(&function->durations, 50);
		function->values[P99] = distribution_percentile(&function->durations, 99);
		function->values[MAX] = function->durations.max;
	}
	return step;
}

static int compare_lines(const void *left, const void *right)
{
	const struct report_line *a = left, *b = right;

	return a->sort_key != b->sort_key ? compare_u64(b->sort_key, a->sort_key)
					  : strcmp(a->name, b->name);
}

/* With `other`, lines go by how far the two differ. */
static int sort_lines(struct error *err, const struct view_request *request, const figures_by_name *figures,
		      const figures_by_name *other, report_lines *lines)
{
	static const enum figure sorted_by[] = {
		[SORT_TOTAL] = TOTAL, [SORT_SELF] = SELF, [SORT_CALLS] = CALLS, [SORT_MIN] = MIN,
		[SORT_P50] = P50,     [SORT_P99] = P99,	  [SORT_MAX] = MAX,	[SORT_NAME] = CALLS,
	};
	enum figure figure = request->order != SORT_DEFAULT ? sorted_by[request->order]
			     : other			 ? SELF
							 : TOTAL;

	for (uint32_t name = 0; name < figures->count; name++) {
		uint64_t value = figures->items[name].values[figure];
		uint64_t other_value = other ? other->items[name].values[figure] : 0;
		struct report_line line = { labels_text(request->timeline->labels, name), name,
					    max_u64(value, other_value) -
						    min_u64(value, other_value) };

		if (request->order == SORT_NAME)
			line.sort_key = 0;
		if ((figures->items[name].durations.count ||
		     (other && other->items[name].durations.count)) &&
		    ARRAY_PUSH(err, lines, line) < 0)
			return -1;
	}
	ARRAY_SORT(lines, compare_lines);
	return 0;
}

int write_report(struct error *err, const struct view_request *request)
{
	static const char *const titles[FIGURE_COUNT] = { "calls",  "total_ns",	    "self_ns",
							  "min_ns", "p50_ns",	    "p99_ns",
							  "max_ns", "instructions", "cycles" };
	AUTO(figures_free) figures_by_name figures = { 0 };
	AUTO(array_free) report_lines lines = { 0 };
	AUTO(quoter_free) struct quoter names = { request->timeline->labels, .rule = quote_field };
	bool has_counts = request->timeline->source_flags & SOURCE_COUNTS;
	struct table table = { request->out, titles, has_counts ? FIGURE_COUNT : INSTRUCTIONS,
			       &names };

	if (gather(err, request->timeline, &figures) < 0 ||
	    sort_lines(err, request, &figures, NULL, &lines) < 0)
		return -1;
	table_header(&table);
	ARRAY_EACH(line, &lines)
		table_row(&table, line->name_id,
			  (const int64_t *)figures.items[line->name_id].values);
	return quoter_check(err, &names);
}

int write_diff(struct error *err, const struct view_request *request)
{
	static const char *const titles[] = {
		"calls",   "other_calls",   "total_ns",	      "other_total_ns", "total_change_ns",
		"self_ns", "other_self_ns", "self_change_ns", "p50_ns",		"other_p50_ns",
	};
	AUTO(figures_free) figures_by_name figures = { 0 };
	AUTO(figures_free) figures_by_name other = { 0 };
	AUTO(array_free) report_lines lines = { 0 };
	AUTO(quoter_free) struct quoter names = { request->timeline->labels, .rule = quote_field };
	struct table table = { request->out, titles, COUNT_OF(titles), &names };

	if (gather(err, request->timeline, &figures) < 0 || gather(err, request->other, &other) < 0 ||
	    sort_lines(err, request, &figures, &other, &lines) < 0)
		return -1;
	table_header(&table);
	ARRAY_EACH(line, &lines) {
		const uint64_t *a = figures.items[line->name_id].values;
		const uint64_t *b = other.items[line->name_id].values;
		uint64_t values[] = {
			a[CALLS], b[CALLS], a[TOTAL],	       b[TOTAL], a[TOTAL] - b[TOTAL],
			a[SELF],  b[SELF],  a[SELF] - b[SELF], a[P50],	 b[P50]
		};

		table_row(&table, line->name_id, (const int64_t *)values);
	}
	return quoter_check(err, &names);
}
