#include "pt-record/settings/settings.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/framing/trigger.h"
#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-record/settings/cpu_list.h"

#define SMALLEST_RING (4 * KIB)
#define LARGEST_RING (1024 * MIB)
#define HIGHEST_SAMPLE_RATE 20000 /* which takes half of a virtual CPU */
#define SMALLEST_STACK_COPY 256
#define LARGEST_STACK_COPY (62 * KIB) /* a perf record is under 64 KiB */
#define DEFAULT_OVERHEAD 0.1
#define NOT_GIVEN UINT64_MAX

enum {
	DEFAULT_MAX_SNAPSHOTS = 100,
	DEFAULT_MAX_MARKS = 10000
};

/* Options that are folded into others. */
struct raw_options {
	string_list cpus, pids, shown_arguments, ports;
	const char *key, *overhead;
	bool sampling, multi_thread, multi_snapshot, include_kernel, kernel_only;
};

static const char usage[] =
	"usage: pt-record [run] [options] -- COMMAND...\n"
	"       pt-record attach [-p PID[,PID...]] [options]\n"
	"       pt-record attach --all|--cpu LIST|--cgroup PATH [options]\n"
	"       pt-record info|verify FILE\n"
	"       pt-record check\n"
	"       pt-record pack PERF.DATA -o FILE\n"
	"       pt-record unpack FILE DIR\n"
	"       pt-record prune STORE RECORDING...\n"
	"Records every branch of a program with Intel PT or a software stand-in, every call of one\n"
	"that was built with hooks, or samples of its stacks.\n"
	"By default the last moments are saved at exit, at a crash or at Ctrl-C.";

static const char examples[] =
	"Examples:\n"
	"  pt-record -- ./server | pt-decode | pt-symbolize | pt-export -o server.pftrace\n"
	"  pt-record attach -p 4242 --slower-than 20ms -o spike.ptrec\n"
	"  pt-record attach -p 4242 --trigger handle --slower-than 5ms -o spike.ptrec\n"
	"  pt-record run --engine software --full-execution -o ls.ptrec -- ls";

static int parse_words(struct error *err, int argc, char **argv, struct settings *settings,
		       struct raw_options *raw)
{
	const struct option_spec options[] = {
		{ .type = OPTION_HEADING, .help = "What to trace:" },
		{ "pid", 'p', OPTION_LIST, &raw->pids, "PID[,PID...]",
		  "the processes to attach to (default on a terminal: pick one with fzf)" },
		{ "all", 'a', OPTION_FLAG, &settings->all_cpus, NULL,
		  "everything on the machine; -p or a command then supplies the trigger and the end" },
		{ "cpu", 'C', OPTION_LIST, &raw->cpus, "LIST",
		  "everything on these CPUs, as in 0-3,8" },
		{ "cgroup", 0, OPTION_STRING, &settings->cgroup, "PATH",
		  "everything in this cgroup and those below it" },
		{ "engine", 0, OPTION_CHOICE, &settings->engine,
		  "auto|pt|software|sample|instrument",
		  "auto takes PT, or else the hooks of a program that has them; otherwise attach samples and run takes the software engine" },
		{ "overhead", 0, OPTION_STRING, &raw->overhead, "PERCENT|none",
		  "the instrument engine switches hot functions off until the slowdown fits (default: 10%)" },
		{ "sampling", 0, OPTION_FLAG, &raw->sampling, NULL, "the same as --engine sample" },
		{ "multi-thread", 0, OPTION_FLAG, &raw->multi_thread, NULL,
		  "all threads and children, in a ring for each CPU (the default)" },
		{ "per-thread", 0, OPTION_FLAG, &settings->per_thread, NULL,
		  "a ring for each thread that exists at the start" },
		{ "single-thread", 0, OPTION_FLAG, &settings->single_thread, NULL,
		  "only the main thread, or the thread whose id is given to -p" },
		{ "trace-include-kernel", 0, OPTION_FLAG, &raw->include_kernel, NULL,
		  "trace the kernel too" },
		{ "trace-kernel-only", 0, OPTION_FLAG, &raw->kernel_only, NULL,
		  "trace nothing but the kernel" },
		{ "address-filter", 0, OPTION_LIST, &settings->filters, "SYMBOL|OBJECT",
		  "trace only this function or file; may be repeated" },
		{ "timer-resolution", 0, OPTION_CHOICE, &settings->resolution, "low|normal|high",
		  "finer time takes more trace (default: normal)" },
		{ "pt-terms", 0, OPTION_STRING, &settings->pt_terms, "TERM[=N],...",
		  "raw PT settings in perf's words, as in mtc_period=0,psb_period=2" },
		{ "ptwrite", 0, OPTION_FLAG, &settings->ptwrite, NULL, "record PTWRITE values" },
		{ "sample-rate", 0, OPTION_NUMBER, &settings->sample_rate, "HZ",
		  "samples for each second that a thread runs (default: 1000; 250 with hooks)" },
		{ "sample-stack", 0, OPTION_SIZE, &settings->sample_stack_size, "SIZE",
		  "how much of a stack each sample may copy (default: 32K)" },
		{ "no-wakeups", 0, OPTION_FLAG, &settings->no_wakeups, NULL,
		  "leave the scheduler's tracepoints alone, which tell who woke whom" },

		{ .type = OPTION_HEADING, .help = "What to keep:" },
		{ "output", 'o', OPTION_STRING, &settings->output, "FILE",
		  "an earlier file is kept as FILE.old (default: standard output, or trace.ptrec if that is a terminal or /dev/null)" },
		{ "full-execution", 0, OPTION_FLAG, &settings->full_execution, NULL,
		  "keep the whole trace, not a snapshot" },
		{ "snapshot-size", 0, OPTION_SIZE, &settings->ring_size, "SIZE",
		  "the size of each ring (default: 4M, or enough for --slower-than)" },
		{ "embed", 0, OPTION_CHOICE, &settings->embed, EMBEDDING_CHOICES,
		  "store code and symbols (the default), debug information too, or only build ids" },
		{ "store", 0, OPTION_STRING, &settings->store, "DIR",
		  "keep the code in this folder, which recordings share (default: $PT_STORE)" },

		{ .type = OPTION_HEADING, .help = "When to take a snapshot:" },
		{ "trigger", 0, OPTION_STRING, &settings->trigger, "WHERE",
		  "@request, @busy, a symbol, a JIT's name, PROVIDER:PROBE, an address, OBJECT+0xOFFSET, FILE:LINE, . for magic_trace_stop_indicator, or ? to pick with fzf" },
		{ "slower-than", 0, OPTION_DURATION, &settings->slower_than, "TIME",
		  "when a call of the trigger took this long; with no trigger, a request, or else a thread's time between idle waits" },
		{ "stuck-after", 0, OPTION_DURATION, &settings->stuck_after, "TIME",
		  "when one has run this long and has not ended" },
		{ "until", 0, OPTION_STRING, &settings->until, "WHERE",
		  "time from the trigger to here, on the same thread, and not to its return" },
		{ "key", 0, OPTION_STRING, &raw->key, "N[,M]",
		  "pair the trigger with the --until whose argument M equals its argument N, on any thread" },
		{ "port", 0, OPTION_LIST, &raw->ports, "N[,N...]",
		  "time only the requests to these ports" },
		{ "show-arg", 0, OPTION_LIST, &raw->shown_arguments, "N[:int|hex|str]",
		  "store the trigger's argument N, from 0 to 5; may be repeated" },
		{ "no-uprobes", 0, OPTION_FLAG, &settings->no_uprobes, NULL,
		  "never put a uprobe into the code; hardware breakpoints cost more" },
		{ "multi-snapshot", 0, OPTION_FLAG, &raw->multi_snapshot, NULL,
		  "at each hit, not only the first" },
		{ "max-snapshots", 0, OPTION_NUMBER, &settings->max_snapshots, "N",
		  "end after N hits (default with --multi-snapshot: 100)" },
		{ "keep-slowest", 0, OPTION_NUMBER, &settings->keep_slowest, "N",
		  "go on until the end, and keep the N slowest calls" },
		{ "duration", 0, OPTION_DURATION, &settings->duration, "TIME",
		  "end after this long" },
		{ "stop-on-stdin-eof", 0, OPTION_FLAG, &settings->stop_on_stdin_eof, NULL,
		  "end when standard input does; for use through ssh" },
		{ "ready-fd", 0, OPTION_NUMBER, &settings->ready_fd, "FD",
		  "write a line to FD and close it once tracing has begun" },
	};
	const struct command_spec command = { "pt-record",	 usage, examples, options,
					      COUNT_OF(options), true };

	return options_parse(err, &command, argc, argv, &settings->command);
}

/* Blanks separate too, as pidof and pgrep print them. */
static int parse_pids(struct error *err, const char *text, id_list *pids)
{
	for (const char *at = text;; at++) {
		char *end;
		unsigned long pid = strtoul(at, &end, 10);

		if (*at < '0' || *at > '9' || !pid || pid > INT_MAX || !strchr(", \n", *end))
			return error_usage(
				err, "--pid takes process ids with commas between, not '%s'", text);
		if (id_list_has(pids, (uint32_t)pid))
			return error_usage(err, "--pid names %lu twice", pid);
		if (ARRAY_PUSH(err, pids, (uint32_t)pid) < 0)
			return -1;
		if (!*end)
			return 0;
		at = end;
	}
}

static int settle_cpus(struct error *err, struct settings *settings, const struct raw_options *raw)
{
	ARRAY_EACH(text, &raw->cpus) {
		int parsed = cpu_list_parse(err, *text, &settings->cpus);

		if (parsed <= 0)
			return parsed
				       ?: error_usage(err,
						      "--cpu takes a list such as 0-3,8, not '%s'",
						      *text);
	}
	if (!settings_record_cpus(settings))
		return 0;
	if (settings->engine == ENGINE_SOFTWARE)
		return error_usage(
			err,
			"the software engine traces only its command; for --all, --cpu or --cgroup, use --engine sample");
	if (settings->engine == ENGINE_INSTRUMENT)
		return error_usage(
			err,
			"the instrument engine traces only its target; for --all, --cpu or --cgroup, use --engine sample");
	if (settings->per_thread || settings->single_thread || settings->filters.count)
		return error_usage(
			err,
			"--per-thread, --single-thread and --address-filter apply to one process, and exclude --all, --cpu and --cgroup");
	return 0;
}

static int settle_target(struct error *err, bool attach, struct settings *settings,
			 const struct raw_options *raw)
{
	ARRAY_EACH(text, &raw->pids) {
		if (parse_pids(err, *text, &settings->pids) < 0)
			return -1;
	}
	if (attach && settings->command.count)
		return error_usage(err, "attach takes no command; name the process with -p PID");
	settings->picks_process =
		attach && !settings->pids.count && !settings_record_cpus(settings);
	if (attach && settings->engine == ENGINE_SOFTWARE)
		return error_usage(
			err,
			"the software engine cannot attach; use --engine sample, or start the program with pt-record run --engine software");
	if (!attach && settings->pids.count)
		return error_usage(err, "--pid belongs to attach: pt-record attach -p PID");
	if (!attach && !settings->command.count)
		return error_usage(err,
				   "name a command: pt-record -- COMMAND (see pt-record --help)");
	if (ARRAY_PUSH(err, &settings->command, NULL) < 0)
		return -1;
	settings->command.count--;
	return 0;
}

static int settle_scope(struct error *err, struct settings *settings, const struct raw_options *raw)
{
	if (raw->multi_thread && settings->single_thread)
		return error_usage(err, "--multi-thread and --single-thread exclude each other");
	if (raw->include_kernel && raw->kernel_only)
		return error_usage(
			err, "--trace-include-kernel and --trace-kernel-only exclude each other");
	if (raw->kernel_only && settings->filters.count)
		return error_usage(
			err,
			"--address-filter names user code, which --trace-kernel-only leaves out");
	settings->per_thread |= settings->single_thread;
	settings->traces_user = !raw->kernel_only;
	settings->traces_kernel = raw->include_kernel || raw->kernel_only;
	return 0;
}

static int settle_ring_size(struct error *err, struct settings *settings)
{
	uint64_t wanted = settings->ring_size, size = SMALLEST_RING;

	if (wanted == NOT_GIVEN) {
		settings->ring_size = 0;
		return 0;
	}
	if (!wanted || wanted > LARGEST_RING)
		return error_usage(err, "--snapshot-size must lie between 4K and 1G");
	while (size < wanted)
		size *= 2;
	if (size != wanted)
		notice("--snapshot-size is rounded up to %s, a power of two",
		       format_size(size).text);
	settings->ring_size = size;
	return 0;
}

/* Refuses 0, and turns an option that was not given into 0. */
static int settle_positive(struct error *err, const char *option, uint64_t *value)
{
	if (!*value)
		return error_usage(err, "%s must be more than 0", option);
	if (*value == NOT_GIVEN)
		*value = 0;
	return 0;
}

static int settle_sampling(struct error *err, struct settings *settings,
			   const struct raw_options *raw)
{
	if (raw->sampling && settings->engine != ENGINE_AUTO && settings->engine != ENGINE_SAMPLE)
		return error_usage(err,
				   "--sampling is --engine sample, and excludes another --engine");
	if (raw->sampling)
		settings->engine = ENGINE_SAMPLE;
	if (settle_positive(err, "--sample-rate", &settings->sample_rate) < 0 ||
	    settle_positive(err, "--sample-stack", &settings->sample_stack_size) < 0)
		return -1;
	if (settings->sample_rate > HIGHEST_SAMPLE_RATE)
		return error_usage(err, "--sample-rate must lie between 1 and %d",
				   HIGHEST_SAMPLE_RATE);
	if (settings->sample_stack_size && (settings->sample_stack_size < SMALLEST_STACK_COPY ||
					    settings->sample_stack_size > LARGEST_STACK_COPY))
		return error_usage(err, "--sample-stack must lie between 256 and 62K");
	settings->sample_stack_size &= ~(uint64_t)7; /* the kernel takes whole words */
	return 0;
}

static int settle_overhead(struct error *err, struct settings *settings, const char *text)
{
	if (text && settings->engine != ENGINE_AUTO && settings->engine != ENGINE_INSTRUMENT)
		return error_usage(err, "--overhead belongs to --engine instrument");
	settings->overhead = text ? 0 : DEFAULT_OVERHEAD;
	if (!text || strcmp(text, "none") == 0)
		return 0;

	char *end;

	/* Without its sign, 0.1 could mean either a tenth or a thousandth. */
	settings->overhead = strtod(text, &end) / 100;
	if (!(settings->overhead > 0 && settings->overhead < 1e6) ||
	    strcmp(end + strspn(end, " "), "%") != 0)
		return error_usage(
			err,
			"--overhead takes a percentage above 0, such as 5%%, or none to keep every call; not '%s'",
			text);
	return 0;
}

static int parse_shown_argument(struct error *err, const char *text, struct settings *settings)
{
	static const char *const formats[] = {
		[ARGUMENT_INTEGER] = ":int", [ARGUMENT_HEX] = ":hex", [ARGUMENT_STRING] = ":str"
	};
	struct shown_argument shown = { .number = (unsigned)(text[0] - '0') };

	while (shown.number < ARGUMENT_LIMIT && text[1] && shown.format < COUNT_OF(formats) &&
	       strcmp(text + 1, formats[shown.format]) != 0)
		shown.format++;
	if (shown.number >= ARGUMENT_LIMIT || shown.format == COUNT_OF(formats))
		return error_usage(
			err,
			"--show-arg takes a number from 0, the first argument, to 5, and then :int, :hex or :str; not '%s'",
			text);
	ARRAY_EACH(earlier, &settings->shown_arguments) {
		if (earlier->number == shown.number)
			return error_usage(err, "--show-arg names argument %u twice", shown.number);
	}
	return ARRAY_PUSH(err, &settings->shown_arguments, shown);
}

static int parse_key(struct error *err, const char *text, struct settings *settings)
{
	const char *second = text[0] && text[1] == ',' ? text + 2 : text;

	if (text[0] < '0' || text[0] >= '0' + ARGUMENT_LIMIT || second[0] < '0' ||
	    second[0] >= '0' + ARGUMENT_LIMIT || second[1])
		return error_usage(
			err,
			"--key takes the number of an argument, from 0 to 5, or two with a comma between; not '%s'",
			text);
	if (!settings->until)
		return error_usage(err,
				   "--key pairs two places: add --trigger WHERE --until WHERE");
	settings->has_key = true;
	settings->key_arguments[0] = (uint8_t)(text[0] - '0');
	settings->key_arguments[1] = (uint8_t)(second[0] - '0');
	return 0;
}

static int parse_ports(struct error *err, const char *text, id_list *ports)
{
	for (const char *at = text;; at++) {
		char *end;
		unsigned long port = strtoul(at, &end, 10);

		if (*at < '0' || *at > '9' || !port || port > UINT16_MAX || (*end && *end != ','))
			return error_usage(
				err,
				"--port takes numbers from 1 to 65535 with commas between, not '%s'",
				text);
		if (ports->count == PORT_LIMIT)
			return error_usage(err, "--port takes %d ports at most", PORT_LIMIT);
		if (ARRAY_PUSH(err, ports, (uint32_t)port) < 0)
			return -1;
		if (!*end)
			return 0;
		at = end;
	}
}

static int settle_subject(struct error *err, struct settings *settings,
			  const struct raw_options *raw)
{
	const char *trigger = settings->trigger ?: raw->ports.count ? REQUEST_TRIGGER : "";

	ARRAY_EACH(text, &raw->ports) {
		if (parse_ports(err, *text, &settings->ports) < 0)
			return -1;
	}
	if (strcmp(trigger, REQUEST_TRIGGER) == 0)
		settings->subject = SUBJECT_REQUESTS;
	else if (strcmp(trigger, BUSY_TRIGGER) == 0)
		settings->subject = SUBJECT_BUSY;
	else if (*trigger == '@')
		return error_usage(err,
				   "--trigger knows " REQUEST_TRIGGER " and " BUSY_TRIGGER
				   ", but not '%s'; for a symbol of that name, write symbol:%s",
				   trigger, trigger);
	else if (settings->trigger)
		settings->subject = SUBJECT_CODE;
	else if (settings_time_calls(settings))
		settings->subject = SUBJECT_UNDECIDED;
	if (settings->ports.count && settings->subject != SUBJECT_REQUESTS)
		return error_usage(err, "--port narrows " REQUEST_TRIGGER
					", and excludes any other --trigger");
	if (settings->subject && !settings->pids.count && !settings->command.count &&
	    !settings->picks_process)
		return error_usage(err, "%s needs the process that it is in: add -p PID",
				   settings->trigger ? "--trigger" : "what is timed");
	if (settings->subject <= SUBJECT_CODE)
		return 0;
	settings->trigger = NULL;
	if (!settings_time_calls(settings))
		return error_usage(err, "%s needs --slower-than TIME or --stuck-after TIME",
				   trigger);
	if (settings->engine == ENGINE_SOFTWARE)
		return error_usage(
			err,
			"the software engine times only code; name a function with --trigger, or use --engine sample");
	return 0;
}

static int settle_calls(struct error *err, struct settings *settings, const struct raw_options *raw)
{
	if (settle_positive(err, "--stuck-after", &settings->stuck_after) < 0 ||
	    settle_subject(err, settings, raw) < 0)
		return -1;
	if (settings->until && (!settings->trigger || !settings_time_calls(settings)))
		return error_usage(
			err, "--until needs --trigger WHERE, and --slower-than or --stuck-after");
	if (raw->shown_arguments.count && !settings->trigger)
		return error_usage(err, "--show-arg needs the function: --trigger FUNCTION");
	if (raw->key && parse_key(err, raw->key, settings) < 0)
		return -1;
	ARRAY_EACH(text, &raw->shown_arguments) {
		if (parse_shown_argument(err, *text, settings) < 0)
			return -1;
	}
	return 0;
}

static int settle_triggers(struct error *err, struct settings *settings,
			   const struct raw_options *raw)
{
	if (settle_positive(err, "--slower-than", &settings->slower_than) < 0 ||
	    settle_positive(err, "--duration", &settings->duration) < 0 ||
	    settle_positive(err, "--max-snapshots", &settings->max_snapshots) < 0 ||
	    settle_positive(err, "--keep-slowest", &settings->keep_slowest) < 0)
		return -1;
	if (settle_calls(err, settings, raw) < 0)
		return -1;
	if (settings->keep_slowest && !settings->slower_than)
		return error_usage(err, "--keep-slowest needs --slower-than TIME");
	if (settings->keep_slowest && settings->full_execution)
		return error_usage(
			err,
			"--keep-slowest chooses among snapshots, and --full-execution takes none");
	if (settings->max_snapshots)
		return 0;
	if (settings->keep_slowest)
		settings->max_snapshots = UINT64_MAX;
	else if (settings->full_execution)
		settings->max_snapshots = DEFAULT_MAX_MARKS;
	else
		settings->max_snapshots = raw->multi_snapshot ? DEFAULT_MAX_SNAPSHOTS : 1;
	return 0;
}

static int settle_streams(struct error *err, struct settings *settings)
{
	struct stat status;
	bool is_null = fstat(STDOUT_FILENO, &status) == 0 && S_ISCHR(status.st_mode) &&
		       status.st_rdev == makedev(1, 3);

	if (!settings->output && (is_null || isatty(STDOUT_FILENO)))
		settings->output = "trace.ptrec";
	else if (settings->output && strcmp(settings->output, "-") == 0)
		settings->output = NULL;
	if (settings->ready_fd == NO_FD)
		return 0;

	int flags = settings->ready_fd <= INT_MAX ? fcntl((int)settings->ready_fd, F_GETFL) : -1;

	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
		return error_usage(err, "--ready-fd %" PRIu64 " is not open for writing",
				   settings->ready_fd);
	if (settings->ready_fd == STDOUT_FILENO && !settings->output)
		return error_usage(err, "--ready-fd 1 would write into the recording; add -o FILE");
	if (settings->ready_fd > STDERR_FILENO)
		fcntl((int)settings->ready_fd, F_SETFD, FD_CLOEXEC);
	return 0;
}

int settings_parse(struct error *err, bool attach, int argc, char **argv, struct settings *ret)
{
	struct raw_options raw = { 0 };

	*ret = (struct settings){ .ring_size = NOT_GIVEN,
				  .resolution = RESOLUTION_NORMAL,
				  .sample_rate = NOT_GIVEN,
				  .sample_stack_size = NOT_GIVEN,
				  .slower_than = NOT_GIVEN,
				  .stuck_after = NOT_GIVEN,
				  .duration = NOT_GIVEN,
				  .max_snapshots = NOT_GIVEN,
				  .keep_slowest = NOT_GIVEN,
				  .ready_fd = NO_FD };
	int result = parse_words(err, argc, argv, ret, &raw);

	if (result > 0 &&
	    (settle_cpus(err, ret, &raw) < 0 || settle_target(err, attach, ret, &raw) < 0 ||
	     settle_scope(err, ret, &raw) < 0 || settle_ring_size(err, ret) < 0 ||
	     settle_sampling(err, ret, &raw) < 0 || settle_overhead(err, ret, raw.overhead) < 0 ||
	     settle_triggers(err, ret, &raw) < 0 || settle_streams(err, ret) < 0))
		result = -1;
	array_free(&raw.pids);
	array_free(&raw.cpus);
	array_free(&raw.shown_arguments);
	array_free(&raw.ports);
	return result;
}

void settings_free(struct settings *settings)
{
	array_free(&settings->command);
	array_free(&settings->pids);
	array_free(&settings->cpus);
	array_free(&settings->filters);
	array_free(&settings->shown_arguments);
	array_free(&settings->ports);
}

const char *settings_trace_option(const struct settings *settings)
{
	if (!settings->traces_user)
		return "--trace-kernel-only";
	if (settings->filters.count)
		return "--address-filter";
	if (settings->pt_terms)
		return "--pt-terms";
	return settings->ptwrite ? "--ptwrite" : NULL;
}

const char *settings_hardware_option(const struct settings *settings)
{
	return settings->traces_kernel && settings->traces_user ? "--trace-include-kernel"
								: settings_trace_option(settings);
}

uint64_t settings_sample_rate(const struct settings *settings)
{
	static const uint64_t rates[] = {
		[RESOLUTION_LOW] = 250, [RESOLUTION_NORMAL] = 1000, [RESOLUTION_HIGH] = 10000
	};

	return settings->sample_rate ?: rates[settings->resolution];
}
