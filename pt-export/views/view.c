#include "pt-export/views/view.h"

const struct view views[] = {
	{ .format = "perfetto", ".pftrace", write_perfetto, VIEW_BINARY | VIEW_TIME_AXIS },
	{ .format = "tree", NULL, write_tree },
	{ .format = "report",
	  NULL,
	  write_report,
	  VIEW_WHOLE_CALLS | VIEW_BARE | VIEW_SHOWS_COUNTS },
	{ .format = "folded",
	  ".folded",
	  write_folded,
	  VIEW_BARE | VIEW_WEIGHTED | VIEW_SHOWS_COUNTS },
	{ .format = "flamegraph", ".svg", write_flamegraph, VIEW_WEIGHTED | VIEW_SHOWS_COUNTS },
	{ .format = "tsv", ".tsv", write_tsv, VIEW_BARE | VIEW_FLAGS_CLOCK },
	{ .format = "jsonl", ".jsonl", write_jsonl, VIEW_BARE | VIEW_FLAGS_CLOCK },
	{ "explain", .write = write_explanation,
	  VIEW_WHOLE_CALLS | VIEW_EXPLAINS | VIEW_USES_BRANCHES, "[FUNCTION]",
	  "compare its slowest call with its typical ones; default: the trigger's function" },
	{ "explain", "tsv", .write = write_explanation_table,
	  VIEW_WHOLE_CALLS | VIEW_EXPLAINS | VIEW_BARE },
	{ "outliers", .write = write_outliers, VIEW_WHOLE_CALLS | VIEW_EXPLAINS, "[FUNCTION]",
	  "group all of its unusually slow calls by cause" },
	{ "outliers", "tsv", .write = write_outlier_table,
	  VIEW_WHOLE_CALLS | VIEW_EXPLAINS | VIEW_BARE },
	{ "crash", .write = write_crash,
	  .help = "show the signal, the stack, the last calls, and where the other threads were" },
	{ "crash", "tsv", .write = write_crash_table, VIEW_BARE },
	{ "waits", .write = write_waits, VIEW_BARE | VIEW_FLAGS_CLOCK, NULL,
	  "list every time that a thread was off the CPU, and who ended it" },
	{ "histogram", .write = write_histogram, VIEW_WHOLE_CALLS | VIEW_BARE, "FUNCTION",
	  "show how long its calls took" },
	{ "diff", .write = write_diff, VIEW_WHOLE_CALLS | VIEW_BARE | VIEW_COMPARES, "OTHER",
	  "show which call paths and functions changed since that event stream" },
	{ "diff", "flamegraph", .write = write_diff_flamegraph, VIEW_WHOLE_CALLS | VIEW_COMPARES },
};

const size_t view_count = COUNT_OF(views);

static bool same_word(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

static const struct view *find_row(const char *option, const char *format)
{
	for (const struct view *view = views; view < views + view_count; view++)
		if (same_word(view->option, option) && same_word(view->format, format))
			return view;
	return NULL;
}

const struct view *view_find(const char *option, const char *format)
{
	const struct view *view = find_row(option, format);

	if (!view && (same_word(format, "tsv") || same_word(format, "report")))
		return find_row(option, NULL);
	return view;
}

const char *view_format_of(const char *path)
{
	size_t length = strlen(path) - (ends_with(path, ".gz") ? strlen(".gz") : 0);

	for (const struct view *view = views; view < views + view_count; view++)
		if (view->suffix && length >= strlen(view->suffix) &&
		    starts_with(path + length - strlen(view->suffix), view->suffix))
			return view->format;
	return NULL;
}
