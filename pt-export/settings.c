#include "pt-export/settings.h"

enum format {
	FORMAT_PERFETTO,
	FORMAT_TREE,
	FORMAT_REPORT,
	FORMAT_FOLDED,
	FORMAT_FLAMEGRAPH,
	FORMAT_TSV,
	FORMAT_JSONL,
	FORMAT_UNSET
};

static const struct {
	view_writer *write;
	const char *suffix;
} formats[FORMAT_UNSET] = {
	[FORMAT_PERFETTO] = { write_perfetto, ".pftrace" },
	[FORMAT_TREE] = { write_tree, NULL },
	[FORMAT_REPORT] = { write_report, NULL },
	[FORMAT_FOLDED] = { write_folded, ".folded" },
	[FORMAT_FLAMEGRAPH] = { write_flamegraph, ".svg" },
	[FORMAT_TSV] = { write_tsv, ".tsv" },
	[FORMAT_JSONL] = { write_jsonl, ".jsonl" },
};

/* What the options say, where that is not yet what the settings hold. */
struct words {
	enum format format;
	const char *explain, *histogram, *time;
	string_list between, slowest;
	ARRAY(char *) arguments;
};

static const char usage[] =
	"usage: pt-export [options] [FILE...]\n"
	"\n"
	"Rebuilds call stacks from event streams, and writes them for a viewer, a person or a\n"
	"script. A FUNCTION is a name, a C++ name without its parameters, or a glob.\n";

static const char examples[] =
	"Examples:\n"
	"  pt-decode trace.ptrec | pt-symbolize > trace.ptev\n"
	"  pt-export trace.ptev -o trace.pftrace           a timeline for ui.perfetto.dev\n"
	"  pt-export trace.ptev --explain handle_request   why was its slowest call slow?\n"
	"  pt-export trace.ptev --format report --sort self\n"
	"  pt-export trace.ptev --format tree --slowest 1 handle_request --min-duration 10us\n"
	"  pt-export trace.ptev -o flames.svg\n";

static void words_free(struct words *words)
{
	array_free(&words->between);
	array_free(&words->slowest);
	array_free(&words->arguments);
}

void settings_free(struct settings *settings)
{
	array_free(&settings->inputs);
	array_free(&settings->filters.threads);
	array_free(&settings->filters.only);
	array_free(&settings->filters.hidden);
	array_free(&settings->filters.hidden_objects);
}

static bool takes_two_values(const char *word)
{
	const char *name = word + strspn(word, "-");

	return name != word && (strcmp(name, "slowest") == 0 || strcmp(name, "between") == 0);
}

/* The parser gives an option one value, so it gets --between A B as --between A --between B. */
static int split_pairs(struct error *err, struct words *words, int argc, char **argv)
{
	for (int i = 0; i < argc; i++) {
		if (i >= 2 && takes_two_values(argv[i - 2]) && argv[i][0] != '-' &&
		    ARRAY_PUSH(err, &words->arguments, argv[i - 2]) < 0)
			return -1;
		if (ARRAY_PUSH(err, &words->arguments, argv[i]) < 0)
			return -1;
	}
	return 0;
}

static int parse_options(struct error *err, struct settings *settings, struct words *words)
{
	struct filter_options *filters = &settings->filters;
	const struct option_spec options[] = {
		{ .type = OPTION_HEADING, .help = "Views:" },
		{ "format", 'f', OPTION_CHOICE, &words->format,
		  "perfetto|tree|report|folded|flamegraph|tsv|jsonl",
		  "default: by the output's suffix, else perfetto; on a terminal, report" },
		{ "explain", 0, OPTION_OPTIONAL_STRING, &words->explain, "[FUNCTION]",
		  "compare its slowest call with its typical ones; default: the trigger's function" },
		{ "histogram", 0, OPTION_STRING, &words->histogram, "FUNCTION",
		  "show how long its calls took" },
		{ "diff", 0, OPTION_STRING, &settings->other_input, "OTHER",
		  "compare the report with that of another event stream" },
		{ "sort", 0, OPTION_CHOICE, &settings->view.order,
		  "total|self|calls|min|p50|p99|max|name", "the order of a report or a diff" },
		{ "weight", 0, OPTION_CHOICE, &settings->view.weight, "time|calls",
		  "what folded and flamegraph count" },
		{ "per-thread", 0, OPTION_FLAG, &settings->view.per_thread, NULL,
		  "begin each path of folded and flamegraph with its thread" },
		{ "tail-calls", 0, OPTION_CHOICE, &settings->rebuild.tail_calls, "nested|sibling",
		  "a tail call nests under its caller, or ends it" },
		{ .type = OPTION_HEADING, .help = "Filters, for every view:" },
		{ "thread", 0, OPTION_LIST, &filters->threads, "TID|NAME",
		  "only this thread; repeatable" },
		{ "snapshot", 0, OPTION_NUMBER, &filters->snapshot, "N",
		  "only this snapshot; 0 is the baseline" },
		{ "time", 0, OPTION_STRING, &words->time, "FROM..TO",
		  "time_ns values, +DURATION from the start or -DURATION from the end" },
		{ "between", 0, OPTION_LIST, &words->between, "START STOP",
		  "from each call of one function to the next call of another" },
		{ "slowest", 0, OPTION_LIST, &words->slowest, "N FUNCTION",
		  "only its N slowest calls, and what they call" },
		{ "only", 0, OPTION_LIST, &filters->only, "FUNCTION",
		  "only its calls, and what they call; repeatable" },
		{ "hide", 0, OPTION_LIST, &filters->hidden, "FUNCTION",
		  "leave out its frames, but not what they call; repeatable" },
		{ "hide-object", 0, OPTION_LIST, &filters->hidden_objects, "OBJECT",
		  "likewise for all functions of a file, such as libc" },
		{ "depth", 0, OPTION_NUMBER, &filters->depth, "N", "only the outermost N levels" },
		{ "min-duration", 0, OPTION_DURATION, &filters->min_duration, "TIME",
		  "only calls that took at least this long" },
		{ "max-slices", 0, OPTION_NUMBER, &filters->max_slices, "N",
		  "only the N longest calls" },
		{ .type = OPTION_HEADING, .help = "Output:" },
		{ "output", 'o', OPTION_STRING, &settings->output, "FILE",
		  "default: standard output. A name that ends in .gz compresses" },
		{ "open", 0, OPTION_FLAG, &settings->opens_viewer, NULL,
		  "show the timeline in a browser, zoomed to the trigger" },
		{ "ui", 0, OPTION_STRING, &settings->viewer_address, "URL",
		  "the Perfetto UI that --open uses; default: https://ui.perfetto.dev" },
	};
	const struct command_spec command = { "pt-export",	 usage, examples, options,
					      COUNT_OF(options), false };

	return options_parse(err, &command, (int)words->arguments.count, words->arguments.items,
			     &settings->inputs);
}

static int read_filters(struct error *err, struct filter_options *filters, const struct words *words)
{
	if (words->between.count && words->between.count != 2)
		return error_usage(err,
				   "--between takes two functions, once: --between START STOP");
	if (words->slowest.count && words->slowest.count != 2)
		return error_usage(err, "--slowest takes a number and a function, once");
	if (words->between.count) {
		filters->between_start = words->between.items[0];
		filters->between_stop = words->between.items[1];
	}
	if (words->slowest.count) {
		filters->slowest_function = words->slowest.items[1];
		if (parse_number(err, "--slowest", words->slowest.items[0],
				 &filters->slowest_count) < 0)
			return -1;
	}
	if (!filters->depth || !filters->max_slices ||
	    (words->slowest.count && !filters->slowest_count))
		return error_usage(err, "--depth, --slowest and --max-slices take a number from 1");
	filters->has_time = words->time != NULL;
	return parse_time_range(err, words->time, &filters->time);
}

static enum format format_by_suffix(const char *path)
{
	size_t length = strlen(path) - (ends_with(path, ".gz") ? 3 : 0);

	for (enum format format = 0; format < FORMAT_UNSET; format++) {
		const char *suffix = formats[format].suffix;

		if (suffix && length >= strlen(suffix) &&
		    starts_with(path + length - strlen(suffix), suffix))
			return format;
	}
	return FORMAT_UNSET;
}

static int choose_view(struct error *err, struct settings *settings, const struct words *words)
{
	enum format format = words->format;
	int questions = !!words->explain + !!words->histogram + !!settings->other_input;

	if (questions + settings->opens_viewer > 1)
		return error_usage(err, "choose one of --explain, --histogram, --diff and --open");
	if (questions && format != FORMAT_UNSET && format != FORMAT_TSV && format != FORMAT_REPORT)
		return error_usage(err,
				   "--explain, --histogram and --diff write text or --format tsv");
	if (format == FORMAT_UNSET && settings->output)
		format = format_by_suffix(settings->output);
	if (settings->opens_viewer && format != FORMAT_UNSET && format != FORMAT_PERFETTO)
		return error_usage(err, "--open shows only the perfetto format");

	settings->view.function = words->explain ? words->explain : words->histogram;
	settings->rebuild.marks_branches = words->explain && format != FORMAT_TSV;
	if (words->explain)
		settings->write =
			format == FORMAT_TSV ? write_explanation_table : write_explanation;
	else if (questions)
		settings->write = words->histogram ? write_histogram : write_diff;
	else if (format != FORMAT_UNSET)
		settings->write = formats[format].write;
	else if (settings->view.order != SORT_DEFAULT)
		settings->write = write_report;
	return 0;
}

int settings_parse(struct error *err, struct settings *settings, int argc, char **argv)
{
	AUTO(words_free) struct words words = { .format = FORMAT_UNSET };
	struct filter_options *filters = &settings->filters;

	filters->snapshot = filters->depth = filters->max_slices = NO_LIMIT;
	settings->view.order = SORT_DEFAULT;
	settings->viewer_address = "https://ui.perfetto.dev";
	if (split_pairs(err, &words, argc, argv) < 0)
		return -1;

	int parsed = parse_options(err, settings, &words);

	if (parsed <= 0)
		return parsed;
	/* In `--explain trace.ptev`, the word is the input, and the function is left out. */
	if (words.explain && ends_with(words.explain, ".ptev")) {
		if (ARRAY_PUSH(err, &settings->inputs, words.explain) < 0)
			return -1;
		words.explain = "";
	}
	if (read_filters(err, filters, &words) < 0 || choose_view(err, settings, &words) < 0)
		return -1;
	return !settings->inputs.count && ARRAY_PUSH(err, &settings->inputs, "-") < 0 ? -1 : 1;
}
