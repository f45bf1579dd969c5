#include "pt-record/perf/parked_goroutines.h"

#include "pt-record/system/clock.h"
#include "pt-record/trigger/goroutine.h"

/* A read takes some 10 us, so at this pace reading takes 1% of a core. */
#define TIME_PER_READ NS_PER_MS
#define LONGEST_BURST NS_PER_SECOND
#define STACK_SIZE (32 * KIB)

static const struct sample_layout layout = {
	.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
		       PERF_SAMPLE_STACK_USER,
	.user_registers = 1U << PERF_REG_X86_SP | 1U << PERF_REG_X86_IP | 1U << PERF_REG_X86_R14,
};

/* Periods double, because the samples of each period take a chunk of their own. */
uint64_t parked_goroutines_period(const struct parked_goroutines *parked, uint64_t age)
{
	uint64_t period = max_u64(parked->threshold / 16, NS_PER_MS);

	while (period < age / 16)
		period *= 2;
	return period;
}

/* Once half of the burst is spent, the rest is kept for calls that are nearly slow. */
static bool may_read(struct parked_goroutines *parked, uint64_t age, uint64_t now)
{
	uint64_t spent = max_u64(parked->spent_until, now) - now;

	if (spent > (age < parked->threshold / 2 ? LONGEST_BURST / 2 : LONGEST_BURST))
		return false;
	parked->spent_until = now + spent + TIME_PER_READ;
	return true;
}

int parked_goroutines_sample(struct error *err, struct parked_goroutines *parked,
			     const struct open_call *call, uint64_t now)
{
	const struct call_event *entry = &call->entry;
	uint64_t address = entry->registers[GPR_R14], age = now - min_u64(entry->time, now);
	struct goroutine before, after;
	uint8_t copy[STACK_SIZE];

	if (!may_read(parked, age, now) || !goroutine_read(entry->pid, address, &before) ||
	    before.thread)
		return 0;

	uint64_t registers[] = { before.saved_stack_pointer, before.saved_instruction_pointer,
				 address };
	size_t size = memory_read(entry->pid, registers[0], copy,
				  min_u64(before.stack_high - registers[0], sizeof(copy)));
	struct sample_kind kind = { SAMPLE_PARKED, parked_goroutines_period(parked, age),
				    .layout = layout };
	struct sample sample = {
		.misc = PERF_RECORD_MISC_USER,
		.pid = entry->pid,
		.tid = entry->tid,
		.cpu = UNKNOWN_ID,
		.ip = registers[1],
		.time = now,
		.register_abi = PERF_SAMPLE_REGS_ABI_64,
		.registers = SPAN_OF(registers),
		.stack = { copy, size },
		.stack_room = sizeof(copy),
	};

	/* It may have run, or its stack moved, as we read. */
	if (!size || !goroutine_read(entry->pid, address, &after) ||
	    memcmp(&before, &after, sizeof(before)) != 0)
		return 0;
	return recorder_sample(err, parked->recorder, kind, &sample);
}
