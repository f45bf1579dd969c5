#include "pt-record/spans/sources/kernel_source.h"

#include "pt-record/system/clock.h"

static const struct span_counts *counts_of(const struct kernel_source *source, uint32_t cpu)
{
	const struct cpu_state *state = &source->programs->cpus[cpu];

	return source->counts_busy_spans ? &state->busy_counts : &state->counts;
}

void kernel_source_add_totals(const struct kernel_source *source, struct span_totals *sum)
{
	for (uint32_t cpu = 0; cpu < source->programs->settings.cpu_count; cpu++)
		span_totals_add(sum, &counts_of(source, cpu)->totals);
}

void kernel_source_count(void *context, struct span_counts *ret)
{
	const struct kernel_source *source = context;

	for (uint32_t cpu = 0; cpu < source->programs->settings.cpu_count; cpu++)
		span_counts_add(ret, counts_of(source, cpu));
}

static uint64_t read_clock(void *context)
{
	(void)context;
	return clock_ns(CLOCK_MONOTONIC);
}

static uint64_t convert_time(void *context, uint64_t time)
{
	return programs_recording_time(((const struct kernel_source *)context)->programs, time);
}

static void raise_threshold(void *context, uint64_t threshold)
{
	struct kernel_state *state = ((struct kernel_source *)context)->programs->state;

	state->threshold = max_u64(state->threshold, threshold);
}

static int look_at_goroutine(struct error *err, void *context, const struct open_span *span,
			     uint64_t now, uint64_t *next)
{
	struct kernel_source *source = context;

	return parked_goroutines_look(err, &source->parked, &source->probes.context, span, now,
				      next);
}

void kernel_source_expect_goroutines(struct kernel_source *source)
{
	if (!source->probes.source.has_goroutines)
		tracker_hasten(source->probes.context.engine->tracker);
	source->probes.source.has_goroutines = source->programs->state->has_goroutines = true;
}

bool kernel_source_window_is_over(const struct kernel_source *source, uint64_t now)
{
	return now >= source->window_start + RATE_WINDOW ||
	       source->window_records > SAMPLED_SPANS_PER_SECOND;
}

uint64_t kernel_source_end_window(struct kernel_source *source, uint64_t started, uint64_t now)
{
	uint64_t rate = started * NS_PER_SECOND / max_u64(now - source->window_start, 1);

	source->programs->state->sampled_below =
		(uint32_t)((uint64_t)UINT32_MAX * SAMPLED_SPANS_PER_SECOND /
			   max_u64(rate, SAMPLED_SPANS_PER_SECOND));
	source->window_start = now;
	source->window_records = 0;
	return rate;
}

void kernel_source_set_alarm(struct kernel_source *source)
{
	uint64_t next = min_u64(tracker_next_look(source->probes.context.engine->tracker),
				source->window_start + RATE_WINDOW);
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	alarm_ring_within(&source->alarm,
			  record_ring_has_more(&source->ring) ? 0 : next - min_u64(next, now));
}

int kernel_source_init(struct error *err, struct kernel_source *source,
		       const struct probes_operations *operations, struct probes_context context,
		       struct programs *programs, record_handler *take_record)
{
	source->probes = (struct probes){ operations, context,
					  .source = { source, programs->table, programs->strings,
						      kernel_source_count, read_clock, convert_time,
						      raise_threshold,
						      .look_at_goroutine = look_at_goroutine } };
	source->programs = programs;
	source->window_start = clock_ns(CLOCK_MONOTONIC);
	programs->state->threshold = settings_threshold(context.engine->settings);
	programs->state->sampled_below = UINT32_MAX;
	tracker_set_source(context.engine->tracker, &source->probes.source);
	if (alarm_open(err, &source->alarm) < 0 ||
	    scope_wait_on(err, context.scope, source->alarm.fd) < 0)
		return -1;
	return record_ring_open(err, &source->ring, context.scope, programs->span_ring, take_record,
				source);
}

void kernel_source_deinit(struct kernel_source *source)
{
	tracker_set_source(source->probes.context.engine->tracker, NULL);
	record_ring_close(&source->ring);
	close_fd(&source->alarm.fd);
}
