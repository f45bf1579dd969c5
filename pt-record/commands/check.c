#include "pt-record/commands/check.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#include "common/pt/psb.h"
#include "pt-record/engines/pt/device.h"
#include "pt-record/engines/valgrind/software.h"
#include "pt-record/perf/breakpoint.h"
#include "pt-record/perf/event.h"
#include "pt-record/perf/sampler.h"
#include "pt-record/perf/scheduler_events.h"
#include "pt-record/system/kernel_settings.h"

#define PROBE_RING_SIZE (64 * KIB)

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

/* Different bodies, so that the compiler cannot merge them. */
static int first_probe(void)
{
	return 1;
}

static int second_probe(void)
{
	return 2;
}

static int third_probe(void)
{
	return 3;
}

static int (*const volatile probes[])(void) = { first_probe, second_probe, third_probe };

/* An indirect call writes a TIP packet, whose payload begins with the target's low 16 bits. */
static bool holds_probe_calls(struct span trace)
{
	size_t found = 0;

	for (size_t at = psb_find(trace, 0); at + 3 <= trace.size && found < COUNT_OF(probes);
	     at++) {
		uint16_t low_bits = (uint16_t)(trace.data[at + 1] | trace.data[at + 2] << 8);

		found += (trace.data[at] & 0x1f) == 0x0d &&
			 low_bits == (uint16_t)(uintptr_t)probes[found];
	}
	return found == COUNT_OF(probes);
}

static int trace_known_calls(struct error *err, uint32_t type)
{
	struct settings defaults = { .resolution = RESOLUTION_LOW };
	AUTO(ring_close)
	struct ring ring = { .data_size = PAGE_BYTES, .aux_size = PROBE_RING_SIZE };
	AUTO(buffer_free) struct buffer trace = { 0 };
	uint64_t config;

	if (pt_device_choose_config(err, &defaults, &config) < 0)
		return -1;

	struct perf_event_attr attributes = event_attributes(type, config);
	int fd = event_open(&attributes, 0, ANY_CPU, -1);

	if (fd < 0)
		return event_refused(err, &attributes, 0);
	if (ring_add_event(err, &ring, fd) < 0)
		return -1;
	ring_control(&ring, PERF_EVENT_IOC_ENABLE);
	for (size_t i = 0; i < COUNT_OF(probes); i++)
		probes[i]();
	ring_control(&ring, PERF_EVENT_IOC_DISABLE);
	ring_aux_take(&ring, ring_aux_head(&ring), &trace);
	if (holds_probe_calls(buffer_span(&trace)))
		return 0;
	return error_set(
		err,
		"the %zu bytes of trace do not hold the calls that were made; some CPUs cannot trace while they run a virtual machine",
		trace.size);
}

static int try_event(struct error *err, struct perf_event_attr attributes)
{
	AUTO(close_fd) int fd = event_open(&attributes, 0, ANY_CPU, -1);

	return fd < 0 ? event_refused(err, &attributes, 0) : 0;
}

static void report_features(struct output *out)
{
	AUTO(buffer_free) struct buffer text = { 0 };

	buffer_printf(&text, "cycle counts: %s, PTWRITE: %s, address filters: %" PRIu64,
		      pt_device_capability("psb_cyc") ? "yes" : "no",
		      pt_device_capability("ptwrite") ? "yes" : "no",
		      pt_device_capability("num_address_ranges"));
	report(out, "PT features", buffer_text(&text));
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
	report_result(out, "breakpoints", try_event(&err, breakpoint_make(true, false).attributes),
		      &err, "yes");
	return true;
}

static void report_sampling(struct output *out)
{
	struct sched_formats formats;
	struct error err;
	int result =
		try_event(&err, event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK));

	if (report_result(out, "sample engine", result, &err,
			  sampler_may_see_kernel()
				  ? "yes"
				  : "yes, in user code; root would add " ROOT_ADDS_TO_SAMPLES))
		report_result(out, "wake-ups", scheduler_events_check(&err, &formats), &err, "yes");
}

static bool report_everything(struct output *out)
{
	AUTO(free_memory) char *tool = NULL;
	uint32_t type = 0;
	struct error err;
	bool works = report_result(out, "Intel PT", pt_device_type(&err, NULL, &type), &err, "yes");

	if (works)
		report_features(out);
	works &= report_permissions(out);
	report_locked_memory(out);
	if (works)
		works = report_result(out, "test trace", trace_known_calls(&err, type), &err,
				      "yes: three known calls were traced");
	report_sampling(out);
	report_result(out, "software engine", software_find_tool(&err, &tool), &err, "yes");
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
