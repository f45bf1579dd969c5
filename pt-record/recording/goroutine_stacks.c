#include "pt-record/recording/goroutine_stacks.h"

#define STACK_SIZE (32 * KIB)

static const struct sample_layout layout = {
	.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
		       PERF_SAMPLE_STACK_USER,
	.user_registers = 1U << PERF_REG_X86_SP | 1U << PERF_REG_X86_IP | 1U << PERF_REG_X86_R14,
};

int goroutine_record_stack(struct error *err, struct recorder *recorder,
			   struct goroutine_sample wanted, const struct goroutine *before)
{
	uint8_t copy[STACK_SIZE];
	struct goroutine after;
	uint64_t registers[] = { before->saved_stack_pointer, before->saved_instruction_pointer,
				 wanted.address };
	size_t size = memory_read(wanted.pid, registers[0], copy,
				  min_u64(before->stack_high - registers[0], sizeof(copy)));
	struct sample_kind kind = { wanted.cause, wanted.period, .layout = layout };
	struct sample sample = {
		.misc = PERF_RECORD_MISC_USER,
		.pid = wanted.pid,
		.tid = wanted.tid,
		.cpu = UNKNOWN_ID,
		.ip = registers[1],
		.time = wanted.time,
		.register_abi = PERF_SAMPLE_REGS_ABI_64,
		.registers = SPAN_OF(registers),
		.stack = { copy, size },
		.stack_room = sizeof(copy),
	};

	/* The goroutine may have run, or its stack may have moved, while we read. */
	if (!size || !goroutine_read(wanted.pid, wanted.address, &after) ||
	    memcmp(before, &after, sizeof(after)) != 0)
		return 0;
	return recorder_sample(err, recorder, kind, &sample);
}
