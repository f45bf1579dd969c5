/* --diff: the call paths that changed, and each function's figures in both streams. */
#include <inttypes.h>

#include "pt-export/formats/diff_wording.h"
#include "pt-export/formats/quoting.h"
#include "pt-export/views/view.h"

#define FUNCTIONS_ON_TERMINAL 20

struct diff_view {
	struct output *out;
	struct stream_diff diff;
	function_stats stats, other;
	function_ranking ranking;
	struct prose prose;
	struct quoter names, frames;
};

static void diff_view_free(struct diff_view *view)
{
	stream_diff_free(&view->diff);
	function_stats_free(&view->stats);
	function_stats_free(&view->other);
	array_free(&view->ranking);
	prose_free(&view->prose);
	quoter_free(&view->names);
	quoter_free(&view->frames);
}

/* ---- Tab-separated */

static void put_pair(struct diff_view *view, uint32_t name, enum figure figure)
{
	const struct function_figures *sides[] = { &view->stats.items[name],
						   &view->other.items[name] };

	for (size_t i = 0; i < COUNT_OF(sides); i++)
		if (figure_is_known(sides[i], figure))
			output_printf(view->out, "\t%" PRIu64, sides[i]->values[figure]);
		else
			output_text(view->out, "\t-");
}

static void put_difference(struct diff_view *view, uint32_t name, enum figure figure)
{
	output_printf(view->out, "\t%" PRId64,
		      (int64_t)(view->stats.items[name].values[figure] -
				view->other.items[name].values[figure]));
}

static void put_percent(struct output *out, uint64_t now, uint64_t before)
{
	if (before || !now)
		output_printf(out, "\t%.2f", now == before ? 0 : growth_percent(now, before));
	else
		output_text(out, "\t-");
}

static void put_figure_percent(struct diff_view *view, uint32_t name, enum figure figure)
{
	put_percent(view->out, view->stats.items[name].values[figure],
		    view->other.items[name].values[figure]);
}

static void put_changed_path(struct diff_view *view, uint32_t name)
{
	ARRAY_EACH(change, &view->diff.changes) {
		if (change->name != name && change->blamed_name != name)
			continue;
		output_char(view->out, '\t');
		quoter_write_path(&view->frames, view->out, change->paths, change->path);
		put_percent(view->out, change->cost, change->other_cost);
		return;
	}
	output_text(view->out, "\t-\t-");
}

static void put_rows(struct diff_view *view)
{
	output_text(view->out,
		    "name\tcalls\tother_calls\ttotal_ns\tother_total_ns\ttotal_change_ns\t"
		    "self_ns\tother_self_ns\tself_change_ns\tp50_ns\tother_p50_ns\t"
		    "total_change_percent\tself_change_percent\tpath\tpath_change_percent");
	output_text(view->out,
		    view->diff.counts_instructions
			    ? "\tinstructions\tother_instructions\tinstructions_change_percent"
			    : "");
	output_text(view->out, "\torigin\n");
	ARRAY_EACH(line, &view->ranking) {
		quoter_write(&view->names, view->out, line->name);
		put_pair(view, line->name, FIGURE_CALLS);
		put_pair(view, line->name, FIGURE_TOTAL);
		put_difference(view, line->name, FIGURE_TOTAL);
		put_pair(view, line->name, FIGURE_SELF);
		put_difference(view, line->name, FIGURE_SELF);
		put_pair(view, line->name, FIGURE_P50);
		put_figure_percent(view, line->name, FIGURE_TOTAL);
		put_figure_percent(view, line->name, FIGURE_SELF);
		put_changed_path(view, line->name);
		if (view->diff.counts_instructions) {
			put_pair(view, line->name, FIGURE_INSTRUCTIONS);
			put_figure_percent(view, line->name, FIGURE_INSTRUCTIONS);
		}
		quoter_write_origin(&view->names, view->out, line->name);
		output_char(view->out, '\n');
	}
}

/* ---- For a terminal */

static void start_line(struct diff_view *view, uint64_t now, uint64_t before)
{
	prose_phrase(&view->prose, "%10s %10s %7s ", format_cost(&view->diff, before).text,
		     format_cost(&view->diff, now).text, format_growth(now, before).text);
}

static void put_path_lines(struct diff_view *view)
{
	if (!view->diff.changes.count) {
		output_text(view->out, "No call path accounts for much of a change.\n");
		return;
	}
	output_printf(view->out, "\n%10s %10s %7s  call path that changed\n", "before", "now",
		      "change");
	ARRAY_EACH(change, &view->diff.changes) {
		start_line(view, change->cost, change->other_cost);
		prose_phrase(&view->prose, " ");

		size_t indent = prose_width(&view->prose);

		describe_change_path(&view->prose, change, 3 * (PROSE_WIDTH - indent));
		prose_write(&view->prose, 0, indent);
	}
}

static void put_function_lines(struct diff_view *view, size_t most)
{
	enum figure cost = view->diff.counts_instructions ? FIGURE_INSTRUCTIONS : FIGURE_TOTAL;
	size_t count = min_u64(view->ranking.count, most);

	output_printf(view->out, "\n%10s %10s %7s %7s %7s  function, with its callees\n", "before",
		      "now", "change", "self", "calls");
	for (const struct ranked_function *line = view->ranking.items; count--; line++) {
		const struct function_figures *now = &view->stats.items[line->name];
		const struct function_figures *before = &view->other.items[line->name];
		bool has_calls =
			figure_is_known(now, FIGURE_CALLS) && figure_is_known(before, FIGURE_CALLS);

		start_line(view, now->values[cost], before->values[cost]);
		prose_phrase(
			&view->prose, "%7s %7s  ",
			format_growth(now->values[FIGURE_SELF], before->values[FIGURE_SELF]).text,
			has_calls ? format_growth(now->values[FIGURE_CALLS],
						  before->values[FIGURE_CALLS])
					    .text
				  : "-");
		prose_function(&view->prose, line->name);
		prose_write(&view->prose, 0, 0);
	}
	if (view->ranking.count > most)
		output_printf(view->out, "and %zu more, which --sort or --format tsv lists.\n",
			      view->ranking.count - most);
}

static void put_text(struct diff_view *view, const struct view_request *request)
{
	const struct stream_diff *diff = &view->diff;

	output_printf(view->out, "%s: %s before, %s now, %s.\n",
		      diff->counts_instructions ? "Instructions" : "Time",
		      format_cost(diff, diff->other_cost).text, format_cost(diff, diff->cost).text,
		      format_growth(diff->cost, diff->other_cost).text);
	put_path_lines(view);
	put_function_lines(view, request->order == SORT_DEFAULT ? FUNCTIONS_ON_TERMINAL : SIZE_MAX);
}

int write_diff(struct error *err, const struct view_request *request)
{
	const struct labels *labels = request->timeline->labels;
	AUTO(diff_view_free)
	struct diff_view view = { .out = request->out,
				  .prose = prose_init(request->out, labels),
				  .names = quoter_init(labels, escape_field),
				  .frames = quoter_init(labels, quote_frame) };
	enum latency_basis basis, other_basis;

	if (stream_diff_build(err, &view.diff, request->timeline, request->other) < 0 ||
	    function_stats_build(err, &view.stats, request->timeline, &basis) < 0 ||
	    function_stats_build(err, &view.other, request->other, &other_basis) < 0 ||
	    function_stats_rank(err, &view.stats, &view.other, labels, request->order,
				&view.ranking) < 0)
		return -1;
	if (request->order == SORT_DEFAULT)
		stream_diff_promote(&view.diff, &view.stats, &view.other, &view.ranking);
	if (diff_tell_mismatches(err, request->timeline, request->other, request->has_limit) < 0)
		return -1;
	if (request->out->is_terminal && !request->is_tsv)
		put_text(&view, request);
	else
		put_rows(&view);
	tell_trigger_figures(basis);
	if (other_basis != basis)
		tell_trigger_figures(other_basis);
	if (prose_check(err, &view.prose) < 0 || quoter_check(err, &view.names) < 0 ||
	    quoter_check(err, &view.frames) < 0)
		return -1;
	return request->has_limit ? diff_check_limit(err, &view.diff, labels, request->limit) : 0;
}
