#include "pt-record/engines/valgrind/stack_copies.h"

#define DEFAULT_STACK_SIZE (32 * KIB)
#define REGISTER_RANGE(first, last) ((UINT64_C(2) << (last)) - (UINT64_C(1) << (first)))

static const struct sample_layout layout = {
	.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
		       PERF_SAMPLE_STACK_USER,
	.user_registers = REGISTER_RANGE(PERF_REG_X86_AX, PERF_REG_X86_IP) |
			  REGISTER_RANGE(PERF_REG_X86_R8, PERF_REG_X86_R15),
};

uint64_t stack_copy_size(const struct settings *settings)
{
	return settings->sample_stack_size ?: DEFAULT_STACK_SIZE;
}

int stack_copy_record(struct error *err, const struct engine_context *context,
		      enum sample_cause cause, const struct message *message, struct span payload)
{
	struct cursor copy = cursor_over(payload);
	struct sample_kind kind = { cause, cause == SAMPLE_TIMER ? context->info->sample_period : 0,
				    .layout = layout };
	struct sample sample = {
		.misc = PERF_RECORD_MISC_USER,
		.pid = message->pid,
		.tid = message->tid,
		.cpu = UNKNOWN_ID,
		.time = message->time / MODEL_TICKS_PER_NS,
		.register_abi = PERF_SAMPLE_REGS_ABI_64,
		.registers = cursor_span(&copy, SAMPLE_REGISTER_COUNT * sizeof(uint64_t)),
		.stack_room = stack_copy_size(context->settings),
	};

	if (!sample_register(&layout, &sample, PERF_REG_X86_IP, &sample.ip))
		return 0;
	sample.stack = cursor_rest(&copy);
	return recorder_sample(err, context->recorder, kind, &sample);
}
