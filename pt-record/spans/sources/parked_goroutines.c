#include "pt-record/spans/sources/parked_goroutines.h"

#include "pt-record/recording/goroutine_stacks.h"
#include "pt-record/system/clock.h"

/* A read takes some 10 us, so at this pace reading takes 1% of a core. */
#define TIME_PER_READ NS_PER_MS
#define LONGEST_BURST NS_PER_SECOND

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
	struct goroutine_sample wanted = { address,   time,	 period,
					   span->pid, span->tid, SAMPLE_PARKED };
	struct goroutine before;

	*next = age < period ? span->start + period : now + period;
	if (age < period || !context->engine->info->sample_period ||
	    !may_read(parked, age >= threshold / 2, now) ||
	    !goroutine_read(span->pid, address, &before) || before.thread)
		return 0;
	if (age >= threshold / 2)
		parked->has_slow_until =
			max_u64(parked->has_slow_until, *next + threshold / 4 + period);
	return goroutine_record_stack(err, context->engine->recorder, wanted, &before);
}
