#include "pt-record/spans/sources/parked_goroutines.h"

#include "pt-record/spans/goroutine.h"
#include "pt-record/system/clock.h"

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
static uint64_t period_at(uint64_t threshold, uint64_t age)
{
	uint64_t period = max_u64(threshold / 16, NS_PER_MS);

	while (period < age / 16)
		period *= 2;
	return period;
}

/* Once half of the burst is spent, the rest is kept for calls that are nearly slow. */
static bool may_read(struct parked_goroutines *parked, bool is_nearly_slow, uint64_t now)
{
	return pace_allows(&parked->reads, now, TIME_PER_READ,
			   is_nearly_slow ? LONGEST_BURST : LONGEST_BURST / 2);
}

int parked_goroutines_look(struct error *err, struct parked_goroutines *parked,
			   const struct probes_context *context, const struct open_span *span,
			   uint64_t now, uint64_t *next)
{
	uint64_t threshold = settings_threshold(context->engine->settings);
	uint64_t address = span->goroutine, age = now - min_u64(span->start, now);
	uint64_t period = period_at(threshold, age), time = scope_now(context->scope);
	struct goroutine before, after;
	uint8_t copy[STACK_SIZE];

	*next = age < period ? span->start + period : now + period;
	if (age < period || !context->engine->info->sample_period ||
	    !may_read(parked, age >= threshold / 2, now) ||
	    !goroutine_read(span->pid, address, &before) || before.thread)
		return 0;
	if (age >= threshold / 2)
		parked->has_slow_until =
			max_u64(parked->has_slow_until, *next + threshold / 4 + period);

	uint64_t registers[] = { before.saved_stack_pointer, before.saved_instruction_pointer,
				 address };
	size_t size = memory_read(span->pid, registers[0], copy,
				  min_u64(before.stack_high - registers[0], sizeof(copy)));
	struct sample_kind kind = { SAMPLE_PARKED, period, .layout = layout };
	struct sample sample = {
		.misc = PERF_RECORD_MISC_USER,
		.pid = span->pid,
		.tid = span->tid,
		.cpu = UNKNOWN_ID,
		.ip = registers[1],
		.time = time,
		.register_abi = PERF_SAMPLE_REGS_ABI_64,
		.registers = SPAN_OF(registers),
		.stack = { copy, size },
		.stack_room = sizeof(copy),
	};

	/* It may have run, or its stack moved, as we read. */
	if (!size || !goroutine_read(span->pid, address, &after) ||
	    memcmp(&before, &after, sizeof(before)) != 0)
		return 0;
	return recorder_sample(err, context->engine->recorder, kind, &sample);
}
