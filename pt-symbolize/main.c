#include <sys/stat.h>

#include "common/cli/jobs.h"
#include "common/cli/tool.h"
#include "common/framing/destination.h"
#include "common/util/heap.h"
#include "pt-symbolize/passage.h"

struct command_line {
	struct settings settings;
	string_list inputs;
	const char *output;
	bool no_demangle, short_names;
};

static void command_line_free(struct command_line *line)
{
	array_free(&line->settings.debug_folders);
	array_free(&line->inputs);
}

static int parse(struct error *err, int argc, char **argv, struct command_line *line)
{
	struct settings *settings = &line->settings;
	const struct option_spec options[] = {
		{ "output", 'o', OPTION_STRING, &line->output, "FILE",
		  "write to FILE, not to standard output" },
		{ "text", 0, OPTION_FLAG, &settings->text, NULL,
		  "write a tab-separated line for each event (the default on a terminal)" },
		{ "lines", 0, OPTION_FLAG, &settings->lines, NULL,
		  "add source files and lines, from DWARF" },
		{ "inline", 0, OPTION_FLAG, &settings->inlined, NULL,
		  "add inlined functions, from DWARF" },
		{ "short-names", 0, OPTION_FLAG, &line->short_names, NULL,
		  "drop parameters and template arguments" },
		{ "no-demangle", 0, OPTION_FLAG, &line->no_demangle, NULL,
		  "show symbols as the linker sees them" },
		{ "debug-dir", 0, OPTION_LIST, &settings->debug_folders, "DIR",
		  "look for debug files and unstripped programs in DIR; may be repeated" },
		{ "symfs", 0, OPTION_STRING, &settings->symfs, "DIR",
		  "look in DIR, a copy of the traced machine's root" },
	};
	const struct command_spec command = {
		.name = "pt-symbolize",
		.usage = "Usage: pt-symbolize [options] [FILE...]\n\n"
			 "Gives names to the addresses in event streams from pt-decode.",
		.examples =
			"Examples:\n"
			"  pt-decode trace.ptrec | pt-symbolize | pt-export -o trace.pftrace\n"
			"  pt-decode trace.ptrec | pt-symbolize --inline --short-names | pt-export --format tree\n"
			"  pt-decode --branches trace.ptrec | pt-symbolize --lines --text | less\n"
			"  pt-symbolize --debug-dir ~/releases/1.4 trace.ptev -o named.ptev\n\n"
			"With DEBUGINFOD_URLS set, missing debug files are downloaded.",
		.options = options,
		.option_count = COUNT_OF(options),
	};

	return options_parse(err, &command, argc, argv, &line->inputs);
}

static int check_folder(struct error *err, const char *option, const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return error_errno(err, "%s %s", option, path);
	if (!S_ISDIR(status.st_mode))
		return error_usage(
			err, "%s takes a folder, and %s is none; name the folder that holds it",
			option, path);
	return 0;
}

static int settle(struct error *err, struct command_line *line)
{
	struct settings *settings = &line->settings;

	if (line->no_demangle && line->short_names)
		return error_usage(
			err,
			"--short-names works on demangled names; leave out it or --no-demangle");
	settings->style = line->short_names ? DEMANGLE_SHORT : DEMANGLE_FULL;
	if (line->no_demangle)
		settings->style = DEMANGLE_NONE;
	ARRAY_EACH(folder, &settings->debug_folders) {
		if (check_folder(err, "--debug-dir", *folder) < 0)
			return -1;
	}
	if (settings->symfs && check_folder(err, "--symfs", settings->symfs) < 0)
		return -1;
	return line->inputs.count ? 0 : ARRAY_PUSH(err, &line->inputs, "-");
}

static int symbolize(struct error *err, const struct command_line *line, struct output *out)
{
	AUTO(passage_deinit)
	struct passage passage = {
		.out = out,
		.namer = { .settings = &line->settings,
			   .search = { .symfs = line->settings.symfs,
				       .debug_folders = line->settings.debug_folders } },
	};

	ARRAY_EACH(path, &line->inputs) {
		if (passage_add_file(err, &passage, *path) < 0) {
			output_drain(out);
			return -1;
		}
	}
	passage_write_end_mark(&passage);
	if (output_finish(err, out) < 0)
		return -1;
	shortfall_report(&passage.namer.shortfall);
	return passage.is_damaged ? EXIT_DAMAGED : EXIT_DONE;
}

static int run(struct error *err, int argc, char **argv)
{
	AUTO(command_line_free) struct command_line line = { 0 };
	AUTO(output_deinit) struct output out = { 0 };
	int goes_on = parse(err, argc, argv, &line);

	if (goes_on <= 0)
		return goes_on;
	/* The output is private because a stream carries the symbols, and perhaps the DWARF, of the
	 * programs that ran. */
	if (settle(err, &line) < 0 ||
	    destination_open(err, &out, line.output, line.settings.text ? 0 : OUTPUT_PRIVATE) < 0)
		return -1;
	line.settings.text |= out.is_terminal;
	return symbolize(err, &line, &out);
}

int main(int argc, char **argv)
{
	heap_prefer_huge_pages();
	jobs_run_as_batch();
	return tool_main("pt-symbolize", run, argc, argv);
}
