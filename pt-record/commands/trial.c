#include "pt-record/commands/trial.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/capture/capture_reader.h"
#include "common/io/files.h"
#include "common/pt/psb.h"
#include "common/util/units.h"
#include "pt-record/engines/pt/packets.h"
#include "pt-record/settings/pt_terms.h"
#include "pt-record/system/clock.h"

#define RING_SIZE (64 * KIB)
/* Many times what it takes to fill the ring. */
#define FILL_TIME (100 * NS_PER_MS)
#define CLOCK_ROUNDING_NS 1000

/* ---- The traced process */

/* Different bodies, so that the compiler cannot merge them. */
static int filler(void)
{
	return 0;
}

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

static int trial_trigger(void)
{
	return 4;
}

/* Each indirect call writes a TIP packet, whose payload begins with the target's low 16 bits. */
static int (*const volatile probes[])(void) = { first_probe, second_probe, third_probe };
static int (*const volatile fill)(void) = filler;
static int (*const volatile trigger)(void) = trial_trigger;

_Noreturn static void be_traced(int ready)
{
	cpu_set_t one_cpu;
	char line;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (read(ready, &line, 1) != 1)
		_exit(0);
	CPU_ZERO(&one_cpu);
	CPU_SET((size_t)sched_getcpu(), &one_cpu);
	sched_setaffinity(0, sizeof(one_cpu), &one_cpu);
	for (uint64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + FILL_TIME;
	     clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;) {
		for (int i = 0; i < 1000; i++)
			fill();
	}
	for (size_t i = 0; i < COUNT_OF(probes); i++)
		probes[i]();
	trigger();
	for (;;)
		pause();
}

/* ---- Recording it */

_Noreturn static void be_recorder(pid_t traced, int ready, int recording, int messages)
{
	struct short_text pid, address, size, ready_fd;

	snprintf(pid.text, sizeof(pid.text), "%d", traced);
	snprintf(address.text, sizeof(address.text), "%#" PRIxPTR, (uintptr_t)trigger);
	snprintf(size.text, sizeof(size.text), "%" PRIu64, (uint64_t)RING_SIZE);
	snprintf(ready_fd.text, sizeof(ready_fd.text), "%d", dup(ready));
	dup2(recording, STDOUT_FILENO);
	dup2(messages, STDERR_FILENO);
	execl("/proc/self/exe", "pt-record", "attach", "--engine", "pt", "-p", pid.text,
	      "--trigger", address.text, "--snapshot-size", size.text, "--embed", "none",
	      "--duration", "30s", "--ready-fd", ready_fd.text, "-o", "-", NULL);
	_exit(EXIT_FAILED);
}

static struct short_text path_of(int fd)
{
	struct short_text path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

static int record(struct error *err, int recording, struct buffer *messages)
{
	AUTO(close_fd) int printed = memfd_create("messages", MFD_CLOEXEC);
	int ready[2], status = -1;

	if (printed < 0 || pipe2(ready, O_CLOEXEC) < 0)
		return error_errno(err, "cannot start the test");

	pid_t traced = fork();

	if (traced == 0)
		be_traced(ready[0]);

	pid_t recorder = traced < 0 ? -1 : fork();

	if (recorder == 0)
		be_recorder(traced, ready[1], recording, printed);
	close(ready[0]);
	close(ready[1]);
	if (recorder > 0)
		waitpid(recorder, &status, 0);
	if (traced > 0 && kill(traced, SIGKILL) == 0)
		waitpid(traced, NULL, 0);
	if (file_read_all(err, path_of(printed).text, MIB, messages) < 0)
		return -1;
	return status == 0 ? 0 : error_set(err, "the recorder failed");
}

/* ---- Examining the recording */

struct evidence {
	struct tsc_conversion clock;
	struct capture_trigger hit;
	uint64_t reference_tsc;
	struct buffer trace; /* of the fullest ring */
};

static void evidence_free(struct evidence *evidence)
{
	buffer_free(&evidence->trace);
}

static int note_item(struct error *err, const struct capture_item *item, struct evidence *evidence,
		     struct buffer *findings)
{
	if (item->type == CAPTURE_INFO) {
		evidence->clock = item->info.tsc;
		pt_terms_format(findings, item->info.pt_config);
		buffer_printf(findings, "; rings by %s", item->info.per_cpu ? "CPU" : "thread");
	}
	if (item->type == CAPTURE_TRIGGER)
		evidence->hit = item->trigger;
	if (item->type != CAPTURE_TRACE || item->trace.data.size <= evidence->trace.size)
		return 0;
	evidence->reference_tsc = item->trace.reference_tsc;
	evidence->trace.size = 0;
	return blob_append(err, item->trace.data, &evidence->trace);
}

static int read_evidence(struct error *err, int recording, struct evidence *evidence,
			 struct buffer *findings)
{
	AUTO(capture_closep) struct capture_reader *reader = NULL;
	struct capture_item item;
	int result;

	if (capture_open(err, path_of(recording).text, &reader) < 0)
		return -1;
	while ((result = capture_next(err, reader, &item)) > 0) {
		if (note_item(err, &item, evidence, findings) < 0)
			return -1;
	}
	return result;
}

/* Sets `end` to the offset that follows the last probe's packet. */
static int find_probes(struct error *err, struct span trace, size_t *end)
{
	struct cursor rest = cursor_over(trace);
	size_t found = 0;

	for (struct raw_packet packet; found < COUNT_OF(probes) && raw_packet_next(&rest, &packet);)
		found += packet.kind == RAW_PACKET_TIP &&
			 (uint16_t)packet.payload == (uint16_t)(uintptr_t)probes[found];
	*end = trace.size - cursor_left(&rest);
	if (found == COUNT_OF(probes))
		return 0;
	if (!rest.overrun)
		return error_set(err, "the trace has an unknown packet before offset %zu of %zu",
				 *end, trace.size);
	return error_set(err, "the %zu bytes of trace do not hold the calls that were made",
			 trace.size);
}

/* Compares the kernel's time for the trigger hit with the CPU's time for the last PSB. */
static int compare_clocks(struct error *err, const struct evidence *evidence, size_t end,
			  struct buffer *findings)
{
	struct span trace = { evidence->trace.data, end };
	uint64_t tsc = psb_tsc(trace, psb_find_last(trace), evidence->reference_tsc);
	uint64_t time = tsc_to_ns(&evidence->clock, tsc), hit_time = evidence->hit.time;

	if (!evidence->clock.mult) {
		buffer_printf(findings, "; the kernel's clock does not follow the TSC");
		return 0;
	}
	if (time > hit_time + CLOCK_ROUNDING_NS ||
	    hit_time - min_u64(time, hit_time) > NS_PER_SECOND)
		return error_set(err,
				 "the last PSB has TSC %" PRIu64 ", or %" PRIu64
				 " ns, but the kernel dates the hit at %" PRIu64 " ns",
				 tsc, time, hit_time);
	buffer_printf(findings, "; the last PSB is %s before the hit",
		      format_duration(hit_time - min_u64(time, hit_time)).text);
	return 0;
}

int trial_run(struct error *err, struct trial_report *report)
{
	AUTO(close_fd) int recording = memfd_create("recording", MFD_CLOEXEC);
	AUTO(evidence_free) struct evidence evidence = { 0 };
	size_t end;

	if (recording < 0)
		return error_errno(err, "cannot start the test");
	if (record(err, recording, &report->messages) < 0 ||
	    read_evidence(err, recording, &evidence, &report->findings) < 0)
		return -1;
	buffer_printf(&report->findings, "; %zu bytes kept", evidence.trace.size);
	if (evidence.hit.cause != TRIGGER_HIT)
		return error_set(err, "the trigger's breakpoint did not fire");
	if (find_probes(err, buffer_span(&evidence.trace), &end) < 0)
		return -1;
	if (evidence.trace.size < RING_SIZE / 2)
		return error_set(err, "the ring has not been filled");
	return compare_clocks(err, &evidence, end, &report->findings);
}

void trial_report_free(struct trial_report *report)
{
	buffer_free(&report->findings);
	buffer_free(&report->messages);
}
