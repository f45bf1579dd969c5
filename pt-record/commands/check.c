#include "pt-record/commands/check.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "pt-record/bpf/programs.h"
#include "pt-record/commands/trial.h"
#include "pt-record/engines/instrument/instrument_engine.h"
#include "pt-record/engines/pt/device.h"
#include "pt-record/engines/valgrind/software.h"
#include "pt-record/perf/breakpoint.h"
#include "pt-record/perf/event.h"
#include "pt-record/perf/sampler.h"
#include "pt-record/perf/scheduler_events.h"
#include "pt-record/system/kernel_settings.h"

static void report(struct output *out, const char *subject, const char *finding)
{
	output_printf(out, "%-18s%s\n", subject, finding);
}

/* Returns whether the check passed. */
static bool report_result(struct output *out, const char *subject, int result,
			  const struct error *err, const char *success)
{
	output_printf(out, "%-18s%s%s\n", subject, result < 0 ? "no: " : "",
		      result < 0 ? err->message : success);
	return result >= 0;
}

static int try_event(struct error *err, struct perf_event_attr attributes)
{
	AUTO(close_fd) int fd = event_open(&attributes, 0, ANY_CPU, -1);

	return fd < 0 ? event_refused(err, &attributes, 0) : 0;
}

static void report_features(struct output *out, uint32_t type)
{
	AUTO(buffer_free) struct buffer text = { 0 };

	buffer_printf(&text, "cycle counts: %s, PTWRITE: %s, address filters: %" PRIu64,
		      pt_device_capability("psb_cyc") ? "yes" : "no",
		      pt_device_capability("ptwrite") ? "yes" : "no",
		      pt_device_capability("num_address_ranges"));
	buffer_printf(&text, ", stops at a hit: %s", pt_device_can_pause(type) ? "yes" : "no");
	report(out, "PT features", buffer_text(&text));
	text.size = 0;
	pt_device_list_capabilities(&text);
	report(out, "PT capabilities", buffer_text(&text));
}

/* All that a bug report needs to say of the machine. */
static void report_machine(struct output *out)
{
	AUTO(buffer_free) struct buffer text = { 0 };
	struct short_text clock = kernel_setting_text(
		"/sys/devices/system/clocksource/clocksource0/current_clocksource");
	struct short_text microcode =
		kernel_setting_text("/sys/devices/system/cpu/cpu0/microcode/version");
	struct capture_info cpu = { 0 };
	struct rlimit descriptors = { 0 };
	struct utsname system;

	uname(&system);
	getrlimit(RLIMIT_NOFILE, &descriptors);
	pt_device_describe(&cpu);
	buffer_printf(&text, "pt-record " PT_TOOLS_VERSION " on Linux %s, clock %.*s, %ld CPUs",
		      system.release, (int)strcspn(clock.text, "\n"), clock.text,
		      sysconf(_SC_NPROCESSORS_ONLN));
	if (cpu.cpu_family)
		buffer_printf(&text,
			      " (Intel family %" PRIu64 ", model %#" PRIx64 ", stepping %" PRIu64
			      ")",
			      cpu.cpu_family, cpu.cpu_model, cpu.cpu_stepping);
	if (*microcode.text)
		buffer_printf(&text, ", microcode %.*s", (int)strcspn(microcode.text, "\n"),
			      microcode.text);
	buffer_printf(&text, ", user %u, up to %" PRIu64 " descriptors", geteuid(),
		      (uint64_t)descriptors.rlim_max);
	report(out, "system", buffer_text(&text));
}

static bool report_trial(struct output *out)
{
	AUTO(trial_report_free) struct trial_report trial = { 0 };
	struct error err;
	bool works = report_result(
		out, "test trace", trial_run(&err, &trial), &err,
		"yes: three known calls were traced, through a trigger and a wrapped snapshot ring");

	if (trial.findings.size)
		report(out, "", buffer_text(&trial.findings));
	for (char *rest = (char *)buffer_text(&trial.messages); !works && rest && *rest;)
		report(out, "", strsep(&rest, "\n"));
	return works;
}

static void report_locked_memory(struct output *out)
{
	AUTO(buffer_free) struct buffer text = { 0 };
	size_t cpus = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
	uint64_t limit = lockable_memory(cpus);

	buffer_printf(&text, "%s", limit == UINT64_MAX ? "no limit" : format_size(limit).text);
	if (limit / cpus < DEFAULT_RING_SIZE + 512 * KIB)
		buffer_printf(
			&text,
			", too little for a ring of %s on each of %zu CPUs; raise ulimit -l or run as root",
			format_size(DEFAULT_RING_SIZE).text, cpus);
	report(out, "locked memory", buffer_text(&text));
}

static bool report_permissions(struct output *out)
{
	struct perf_event_attr idle = event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	AUTO(buffer_free) struct buffer level = { 0 };
	struct error err;

	buffer_printf(&level, "yes (kernel.perf_event_paranoid is %" PRId64 ")",
		      kernel_setting(PARANOID_SETTING, 10, 2));
	if (!report_result(out, "permission", try_event(&err, idle), &err, buffer_text(&level)))
		return false;
	idle.exclude_kernel = 0;
	report_result(out, "kernel tracing", try_event(&err, idle), &err, "yes");
	report_result(out, "breakpoints", try_event(&err, breakpoint_make(0, false).attributes),
		      &err, "yes");
	return true;
}

/* Only loading the programs shows that the kernel takes them. */
static int try_bpf(struct error *err)
{
	AUTO(programs_destroyp) struct programs *programs = NULL;
	struct event_scope scope = { .uses_monotonic_clock = true };
	struct kernel_settings work = { .stack_size = DEFAULT_STACK_SIZE,
					.watches_waits = true,
					.has_trigger = true };

	return programs_check(err) < 0 ? -1 : programs_load(err, work, 1, &scope, &programs);
}

static bool report_bpf(struct output *out)
{
	struct error err;
	int result = try_bpf(&err);

	if (result < 0)
		error_append(
			&err,
			". Without it a timed call costs several times as much, and some are missed");
	return report_result(out, "BPF", result, &err,
			     "yes: the kernel times the calls, and filters samples and waits");
}

static void report_sampling(struct output *out)
{
	struct sched_formats formats;
	struct error err;
	bool has_bpf = report_bpf(out);
	int result =
		try_event(&err, event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK));

	if (report_result(out, "sample engine", result, &err,
			  sampler_may_see_kernel()
				  ? "yes"
				  : "yes, in user code; root would add " ROOT_ADDS_TO_SAMPLES))
		report_result(out, "wake-ups", has_bpf ? 0 : scheduler_events_check(&err, &formats),
			      &err, "yes");
}

static bool report_everything(struct output *out)
{
	AUTO(free_memory) char *tool = NULL;
	uint32_t type = 0;
	struct error err;
	bool works = report_result(out, "Intel PT", pt_device_type(&err, NULL, &type), &err, "yes");

	if (works)
		report_features(out, type);
	works &= report_permissions(out);
	report_locked_memory(out);
	if (works)
		works = report_trial(out);
	report_sampling(out);
	report_result(out, "instrument", instrument_engine_check(&err), &err,
		      "yes, for a program that is built with hooks");
	report_result(out, "software engine", software_find_tool(&err, &tool), &err, "yes");
	report_machine(out);
	return works;
}

int check_command(struct error *err, int argc, char **argv)
{
	const struct command_spec command = {
		.name = "pt-record check",
		.usage =
			"usage: pt-record check\n"
			"Says which engines can be used here, and if not why. Exits with 0 if Intel PT can.",
		.examples = "Example:\n  pt-record check || echo 'use --engine sample'",
	};
	AUTO(array_free) string_list operands = { 0 };
	AUTO(output_deinit) struct output out = { 0 };
	int parsed = options_parse(err, &command, argc, argv, &operands);

	if (parsed <= 0)
		return parsed;
	if (operands.count)
		return error_usage(
			err, "check takes no file; to check a recording: pt-record verify FILE");
	if (output_open(err, &out, NULL, 0) < 0)
		return -1;

	bool works = report_everything(&out);

	if (output_finish(err, &out) < 0)
		return -1;
	return works ? EXIT_DONE : EXIT_FAILED;
}
