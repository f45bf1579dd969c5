#include "pt-export/settings.h"

#include <assert.h>
#include <sys/stat.h>

#include "common/cli/jobs.h"
#include "common/framing/input_kind.h"
#include "common/io/input.h"

#define NO_FORMAT (-1)
#define MOST_VIEWS 32

/* Options as they were typed, before they are turned into settings. */
struct words {
	int format; /* a row of views[], or NO_FORMAT */
	struct {
		const char *operand;
		bool given; /* for an option that has no operand */
	} questions[MOST_VIEWS]; /* by row of views[] */
	const char *time, *limit;
	string_list between, slowest;
	ARRAY(char *) arguments;
	ARRAY(struct option_spec) options;
	struct buffer formats; /* the words for --format */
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
	array_free(&words->options);
	buffer_free(&words->formats);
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

static struct option_spec option_of_view(struct words *words, size_t row)
{
	const struct view *view = &views[row];

	if (!view->operand)
		return (struct option_spec){ view->option, 0,
					     OPTION_FLAG,  &words->questions[row].given,
					     NULL,	   view->help };
	return (struct option_spec){ view->option,
				     0,
				     *view->operand == '[' ? OPTION_OPTIONAL_STRING : OPTION_STRING,
				     &words->questions[row].operand,
				     view->operand,
				     view->help };
}

/* The views that --format alone chooses come first in their table, so a word's index is its row. */
static int add_view_options(struct error *err, struct words *words)
{
	assert(view_count <= MOST_VIEWS);
	for (size_t row = 0; !views[row].option; row++)
		buffer_printf(&words->formats, "%s%s", row ? "|" : "", views[row].format);

	struct option_spec heading = { .type = OPTION_HEADING, .help = "Views:" };
	struct option_spec format = {
		"format",
		'f',
		OPTION_CHOICE,
		&words->format,
		buffer_text(&words->formats),
		"default: by the output's suffix, else perfetto; on a terminal, report"
	};

	if (ARRAY_PUSH(err, &words->options, heading) < 0 ||
	    ARRAY_PUSH(err, &words->options, format) < 0)
		return -1;
	for (size_t row = 0; row < view_count; row++)
		if (views[row].help &&
		    ARRAY_PUSH(err, &words->options, option_of_view(words, row)) < 0)
			return -1;
	return buffer_check(err, &words->formats);
}

static int parse_options(struct error *err, struct settings *settings, struct words *words)
{
	struct filter_options *filters = &settings->filters;
	const struct option_spec options[] = {
		{ "fail-above", 0, OPTION_STRING, &words->limit, "PERCENT",
		  "with --diff: exit with 4 if the selected calls grew by more, as in 5%" },
		{ "sort", 0, OPTION_CHOICE, &settings->request.order,
		  "total|self|calls|min|p50|p99|max|name", "the order of a report or a diff" },
		{ "weight", 0, OPTION_CHOICE, &settings->request.weight, "time|calls",
		  "what folded and flamegraph count" },
		{ "per-thread", 0, OPTION_FLAG, &settings->request.per_thread, NULL,
		  "begin each path of folded and flamegraph with its thread" },
		{ "tail-calls", 0, OPTION_CHOICE, &settings->rebuild.tail_calls, "nested|sibling",
		  "a tail call nests under its caller, or ends it" },
		{ "syscall-names", 0, OPTION_FLAG, &filters->names_syscalls, NULL,
		  "show [futex], [read] and so on in place of [syscall]" },
		{ .type = OPTION_HEADING, .help = "Filters, for every view:" },
		{ "thread", 0, OPTION_LIST, &filters->threads, "TID|NAME",
		  "only this thread; repeatable" },
		{ "snapshot", 0, OPTION_NUMBER, &filters->snapshot, "N",
		  "only this snapshot; 0 is the baseline" },
		{ "time", 0, OPTION_STRING, &words->time, "FROM..TO",
		  "time_ns values, +DURATION from the start or -DURATION from the end" },
		{ "between", 0, OPTION_LIST, &words->between, "START STOP",
		  "from each call of one function to the next call of another" },
		{ "on-cpu", 0, OPTION_FLAG, &filters->on_cpu, NULL,
		  "leave out the time that threads spent blocked or preempted" },
		{ "slowest", 0, OPTION_LIST, &words->slowest, "N FUNCTION",
		  "only its N slowest calls, and what they call" },
		{ "only", 0, OPTION_LIST, &filters->only, "FUNCTION",
		  "only its calls, and what they call; repeatable" },
		{ "hide", 0, OPTION_LIST, &filters->hidden, "FUNCTION",
		  "leave out its frames, but not what they call; repeatable" },
		{ "hide-object", 0, OPTION_LIST, &filters->hidden_objects, "OBJECT",
		  "likewise for all functions of a file, such as libc" },
		{ "only-jit", 0, OPTION_FLAG, &filters->only_jit, NULL,
		  "only the frames of Python, JavaScript, Java and other JIT code" },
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
		{ .type = OPTION_HEADING, .help = "How:" },
		{ "jobs", 'j', OPTION_NUMBER, &settings->rebuild.thread_count, "N",
		  "rebuild stacks on N threads; " JOBS_HELP },
	};

	if (add_view_options(err, words) < 0)
		return -1;
	for (size_t i = 0; i < COUNT_OF(options); i++)
		if (ARRAY_PUSH(err, &words->options, options[i]) < 0)
			return -1;

	const struct command_spec command = {
		"pt-export", usage, examples, words->options.items, words->options.count, false
	};

	return options_parse(err, &command, (int)words->arguments.count, words->arguments.items,
			     &settings->inputs);
}

static int read_filters(struct error *err, struct filter_options *filters,
			const struct words *words)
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

static int read_limit(struct error *err, struct settings *settings, const char *text)
{
	char *end;

	if (!text)
		return 0;
	if (!settings->other_input)
		return error_usage(err, "--fail-above needs --diff and a stream to compare with");
	settings->request.has_limit = true;
	settings->request.limit = strtod(text, &end);
	if (end == text || end != text + strspn(text, "0123456789.") ||
	    (*end && strcmp(end, "%") != 0))
		return error_usage(err, "--fail-above takes a percentage such as 5%%, not '%s'",
				   text);
	return 0;
}

/* Whether the word names an input file. The file's content is checked too, because a function may
 * share its name with a program in the current folder. */
static bool names_input(const char *word)
{
	AUTO(input_closep) struct input *in = NULL;
	enum input_kind kind;
	struct error ignored;
	struct stat status;

	if (ends_with(word, ".ptev") || ends_with(word, ".ptev.gz") || ends_with(word, ".ptev.zst"))
		return true;
	if (stat(word, &status) < 0 || !S_ISREG(status.st_mode))
		return starts_with(word, "/dev/");
	return input_open(&ignored, word, &in) == 0 && input_identify(&ignored, in, &kind) == 0 &&
	       kind != INPUT_OTHER && kind != INPUT_EMPTY;
}

/* Finds the one option that asks for a view, as --explain does, and takes its operand. */
static int read_question(struct error *err, struct settings *settings, const struct words *words,
			 const char **ret)
{
	const char *asked = settings->opens_viewer ? "open" : NULL;

	for (size_t row = 0; row < view_count; row++) {
		const struct view *view = &views[row];
		const char *operand = words->questions[row].operand;

		if (!operand && !words->questions[row].given)
			continue;
		if (asked)
			return error_usage(err, "choose one of --%s and --%s", view->option, asked);
		*ret = asked = view->option;
		/* In `--explain trace.ptev`, the word is the input, and the function is left out.
		 */
		if (operand && *view->operand == '[' && names_input(operand)) {
			if (ARRAY_PUSH(err, &settings->inputs, operand) < 0)
				return -1;
			operand = NULL;
		}
		settings->request.operand = operand ? operand : "";
		if (view->flags & VIEW_COMPARES)
			settings->other_input = operand;
	}
	return 0;
}

static int choose_view(struct error *err, struct settings *settings, const struct words *words)
{
	const char *format = words->format == NO_FORMAT ? NULL : views[words->format].format;
	const char *question = NULL;

	if (read_question(err, settings, words, &question) < 0)
		return -1;
	if (!format && settings->output)
		format = view_format_of(settings->output);
	if (question && !view_find(question, format))
		return error_usage(err, "--%s has no %s format%s; it writes text or --format tsv",
				   question, format,
				   words->format == NO_FORMAT ? ", which the output's name asks for"
							      : "");
	if (settings->opens_viewer && format && strcmp(format, "perfetto") != 0)
		return error_usage(err, "--open shows only the perfetto format");
	if (!question && !format && settings->request.order != SORT_DEFAULT)
		format = "report";
	settings->view = view_find(question, format);
	settings->request.is_tsv = format && strcmp(format, "tsv") == 0;
	settings->rebuild.marks_branches =
		settings->view && settings->view->flags & VIEW_USES_BRANCHES;
	return 0;
}

int settings_parse(struct error *err, struct settings *settings, int argc, char **argv)
{
	AUTO(words_free) struct words words = { .format = NO_FORMAT };
	struct filter_options *filters = &settings->filters;

	filters->snapshot = filters->depth = filters->max_slices = NO_LIMIT;
	settings->request.order = SORT_DEFAULT;
	settings->rebuild.thread_count = jobs_default();
	settings->viewer_address = "https://ui.perfetto.dev";
	if (split_pairs(err, &words, argc, argv) < 0)
		return -1;

	int parsed = parse_options(err, settings, &words);

	if (parsed <= 0)
		return parsed;
	if (jobs_check(err, settings->rebuild.thread_count) < 0 ||
	    read_filters(err, filters, &words) < 0 || choose_view(err, settings, &words) < 0 ||
	    read_limit(err, settings, words.limit) < 0)
		return -1;
	return !settings->inputs.count && ARRAY_PUSH(err, &settings->inputs, "-") < 0 ? -1 : 1;
}
