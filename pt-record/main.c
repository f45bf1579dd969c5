#include "common/cli/tool.h"
#include "common/io/truncation.h"
#include "common/util/text.h"
#include "pt-record/commands/check.h"
#include "pt-record/commands/commands.h"
#include "pt-record/commands/inspect.h"
#include "pt-record/session/process_picker.h"
#include "pt-record/session/session.h"

static int record_command(struct error *err, bool attach, int argc, char **argv)
{
	AUTO(settings_free) struct settings settings = { 0 };
	int parsed = settings_parse(err, attach, argc, argv, &settings);

	if (parsed <= 0)
		return parsed;
	if (settings.picks_process && process_pick(err, &settings.pids) < 0)
		return -1;
	/* A library that the program truncates costs its own code, and not the recording. */
	truncation_gives_zeros();
	return session_run(err, &settings);
}

static int run_command(struct error *err, int argc, char **argv)
{
	return record_command(err, false, argc, argv);
}

static int attach_command(struct error *err, int argc, char **argv)
{
	return record_command(err, true, argc, argv);
}

static const struct {
	const char *name;
	int (*run)(struct error *err, int argc, char **argv);
} subcommands[] = {
	{ "run", run_command },	      { "attach", attach_command }, { "info", info_command },
	{ "verify", verify_command }, { "check", check_command },   { "pack", pack_command },
	{ "unpack", unpack_command }, { "prune", prune_command },
};

static int dispatch(struct error *err, int argc, char **argv)
{
	if (argc < 2 || argv[1][0] == '-')
		return run_command(err, argc, argv);

	struct suggestions close = { .wanted = argv[1] };

	for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
		if (strcmp(argv[1], subcommands[i].name) == 0)
			return subcommands[i].run(err, argc - 1, argv + 1);
		suggestions_offer(&close, subcommands[i].name);
	}
	error_usage(err, "unknown subcommand %s (to trace a program: pt-record -- %s)", argv[1],
		    argv[1]);
	return suggestions_append(err, &close);
}

int main(int argc, char **argv)
{
	return tool_main("pt-record", dispatch, argc, argv);
}
