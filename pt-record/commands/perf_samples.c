#include "pt-record/commands/perf_samples.h"

#include <linux/hw_breakpoint.h>

#define USER_STATE (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

/* perf unwinds only the samples of an event that has callchains. */
static uint64_t sample_type_of(const struct capture_samples *samples)
{
	uint64_t stacks = samples->layout.sample_type & (PERF_SAMPLE_CALLCHAIN | USER_STATE);

	return SIDEBAND_SAMPLE_TYPE | PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD | stacks |
	       (stacks ? PERF_SAMPLE_CALLCHAIN : 0);
}

struct perf_event_attr perf_samples_event(const struct capture_samples *samples)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.sample_period = samples->period ?: 1,
					.sample_type = sample_type_of(samples),
					.sample_regs_user = samples->layout.user_registers };

	if (samples->cause == SAMPLE_TIMER) {
		attr.config = PERF_COUNT_SW_TASK_CLOCK;
	} else if (samples->cause == SAMPLE_SWITCH) {
		attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
	} else if (samples->cause == SAMPLE_PARKED || samples->cause == SAMPLE_RELEASE) {
		attr.config = PERF_COUNT_SW_DUMMY;
	} else if (samples->cause == SAMPLE_COUNT) {
		/* Only its name is known, and perf takes any name for a raw event. */
		attr.type = PERF_TYPE_RAW;
	} else {
		attr.type = PERF_TYPE_BREAKPOINT;
		attr.bp_type = HW_BREAKPOINT_X;
	}
	return attr;
}

/* Keeps only the kernel's part. Otherwise perf would list the user's frames twice: from the
 * callchain, and from the stack copy. */
static struct span kernel_part(struct span callchain)
{
	struct cursor rest = cursor_over(callchain);
	size_t size = 0;

	while (cursor_left(&rest) && cursor_u64(&rest) != PERF_CONTEXT_USER)
		size += sizeof(uint64_t);
	return (struct span){ callchain.data, size };
}

bool perf_samples_encode(struct buffer *records, const struct capture_samples *samples, uint64_t id,
			 uint32_t *cpu_count)
{
	struct cursor rest = cursor_over(samples->records);
	struct sample sample;

	while (sample_next(&rest, &samples->layout, &sample)) {
		sample.id = id;
		sample.period = capture_sample_period(samples, &sample) ?: 1;
		sample.cpu = sample.cpu == UNKNOWN_ID ? 0 : sample.cpu;
		if (sample.stack.size)
			sample.callchain = kernel_part(sample.callchain);
		*cpu_count = max_u64(*cpu_count, sample.cpu + 1);
		sample_encode(records, sample_type_of(samples), &sample);
	}
	return !rest.overrun;
}
