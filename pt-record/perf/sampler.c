#include "pt-record/perf/sampler.h"

#include <inttypes.h>
#include <sys/timerfd.h>

#include "common/util/notice.h"
#include "pt-record/perf/event.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/memory_limit.h"

#define LARGEST_RING (16 * MIB)
#define SMALLEST_RING (128 * KIB)
#define RINGS_TOTAL (256 * MIB)
#define SMALLEST_CHOSEN_STACK (8 * KIB)
#define FEWEST_SAMPLES_IN_RING 32
#define LONGEST_KERNEL_TICK (10 * NS_PER_MS)
#define RATE_SETTING "/proc/sys/kernel/perf_event_max_sample_rate"

bool sampler_may_see_kernel(void)
{
	struct perf_event_attr idle = event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

	idle.exclude_kernel = 0;

	AUTO(close_fd) int fd = event_open(&idle, 0, ANY_CPU, -1);

	return fd >= 0;
}

static size_t choose_ring_size(const struct sampler *sampler)
{
	size_t cpus = sampler->scope->cpus.count, size = LARGEST_RING;
	uint64_t total =
		min_u64(lockable_memory(cpus) / (sampler->context->info->pt_config ? 4 : 2),
			min_u64(RINGS_TOTAL, memory_limit() / 8));

	while (size > SMALLEST_RING && size * cpus * (sampler->sees_kernel ? 2 : 1) > total)
		size /= 2;
	return size;
}

static int prepare_events(struct error *err, struct sampler *sampler, struct sample_events *events,
			  enum sample_cause cause, size_t ring_size)
{
	uint64_t period = cause == SAMPLE_TIMER
				  ? event_timer_period(sampler->context->info->sample_period)
				  : 0;
	struct perf_event_attr attributes =
		event_attributes(PERF_TYPE_SOFTWARE, period ? PERF_COUNT_SW_TASK_CLOCK
							    : PERF_COUNT_SW_CONTEXT_SWITCHES);

	if (period && sampler->scope->is_cpu_wide)
		attributes.config = PERF_COUNT_SW_CPU_CLOCK;
	attributes.exclude_idle = period && sampler->scope->is_cpu_wide;
	attributes.sample_period = period ?: 1;
	attributes.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
				  PERF_SAMPLE_STACK_USER;
	attributes.sample_regs_user = SAMPLE_USER_REGISTERS;
	attributes.sample_stack_user = (uint32_t)sampler->blocked.stack_size;
	attributes.exclude_kernel = attributes.exclude_callchain_kernel = !sampler->sees_kernel;
	attributes.inherit = !sampler->only_threads;
	attributes.enable_on_exec = sampler->scope->starts_at_exec;
	attributes.watermark = 1;
	attributes.wakeup_watermark = (uint32_t)(ring_size / 8);
	events->attributes = attributes;
	events->kind =
		(struct sample_kind){ cause, period, .layout = sample_layout_of(&attributes) };
	if (ARRAY_EXTEND(err, &events->rings, sampler->scope->cpus.count) < 0)
		return -1;
	ARRAY_EACH(ring, &events->rings)
		*ring = (struct ring){ ring_size, .scope = sampler->scope };
	return 0;
}

int sampler_check_rate(struct error *err, const struct capture_info *info)
{
	uint64_t limit = (uint64_t)kernel_setting(RATE_SETTING, 10, INT64_MAX);

	if (NS_PER_SECOND / info->sample_period <= limit)
		return 0;
	return error_set(
		err,
		"the kernel allows %" PRIu64
		" samples a second; lower --sample-rate, or raise kernel.perf_event_max_sample_rate",
		limit);
}

int sampler_init(struct error *err, struct sampler *sampler, const struct engine_context *context,
		 const struct event_scope *scope, const thread_list *only_threads)
{
	*sampler = (struct sampler){ context, scope, only_threads, sampler_may_see_kernel(),
				     .look_timer = timerfd_create(CLOCK_MONOTONIC,
								  TFD_CLOEXEC | TFD_NONBLOCK) };
	if (sampler->look_timer < 0)
		return error_errno(err, "cannot create a timer");

	size_t ring_size = choose_ring_size(sampler);
	size_t affordable = max_u64(ring_size / FEWEST_SAMPLES_IN_RING, SMALLEST_CHOSEN_STACK);

	sampler->blocked =
		(struct blocked_stacks){ context->recorder, scope,
					 .stack_size = context->settings->sample_stack_size
							       ?: min_u64(affordable,
									  DEFAULT_STACK_SIZE) };
	if (scope_wait_on(err, scope, sampler->look_timer) < 0 ||
	    prepare_events(err, sampler, &sampler->timer, SAMPLE_TIMER, ring_size) < 0)
		return -1;
	return sampler->sees_kernel
		       ? prepare_events(err, sampler, &sampler->switches, SAMPLE_SWITCH, ring_size)
		       : 0;
}

static int add_events(struct error *err, struct sampler *sampler, struct sample_events *events,
		      uint32_t tid)
{
	const struct event_scope *scope = sampler->scope;

	for (size_t i = 0; i < events->rings.count; i++) {
		if (!scope_traces_cpu(scope, scope->cpus.items[i]))
			continue;

		int fd =
			scope_open_event(scope, &events->attributes, tid, scope->cpus.items[i], -1);

		if (fd < 0)
			return errno == ESRCH ? 0 : event_refused(err, &events->attributes, tid);
		if (ring_add_event(err, &events->rings.items[i], fd) < 0 ||
		    (events == &sampler->switches &&
		     switch_pace_add_event(err, &sampler->pace, fd) < 0))
			return -1;
	}
	return 1;
}

int sampler_add_thread(struct error *err, struct sampler *sampler, uint32_t tid, bool late)
{
	int added = add_events(err, sampler, &sampler->timer, tid);

	sampler->has_late_threads |= late;
	return added <= 0 ? added : add_events(err, sampler, &sampler->switches, tid);
}

static int control_events(struct error *err, const struct sample_events *events,
			  unsigned long request)
{
	ARRAY_EACH(ring, &events->rings) {
		if (ring_control(err, ring, request) < 0)
			return -1;
	}
	return 0;
}

int sampler_control(struct error *err, const struct sampler *sampler, unsigned long request)
{
	return control_events(err, &sampler->timer, request) < 0
		       ? -1
		       : control_events(err, &sampler->switches, request);
}

/* ---- Reading */

static uint64_t event_key(uint32_t tid, uint32_t cpu, uint32_t cause)
{
	return (uint64_t)tid << 32 | cpu << 2 | cause;
}

/* A thread that was born while we attached may have an inherited event as well as its own, and so
 * may its offspring. Returns 1 for a sample of the second event, else 0, or -1. */
static int is_duplicate(struct error *err, struct sampler *sampler, uint32_t cause,
			const struct sample *sample)
{
	if (!sampler->has_late_threads)
		return 0;

	uint64_t key = event_key(sample->tid, sample->cpu, cause);
	uint64_t first = map_get(&sampler->first_events, key);

	return first ? first != sample->id : map_put(err, &sampler->first_events, key, sample->id);
}

static int take_sample(struct error *err, struct sampler *sampler,
		       const struct sample_events *events, const struct sample *sample)
{
	int duplicate = is_duplicate(err, sampler, events->kind.cause, sample);

	if (duplicate)
		return duplicate < 0 ? -1 : 0;
	if (events == &sampler->switches &&
	    blocked_stacks_note_sample(err, &sampler->blocked, sample->tid, sample->time) < 0)
		return -1;
	if (sample->tid == IDLE_TID || sample->tid == UNKNOWN_ID ||
	    !scope_records(sampler->scope, sample->pid))
		return 0;
	return recorder_sample(err, sampler->context->recorder, events->kind, sample);
}

static void note_loss(struct sampler *sampler, const struct sample_events *events,
		      const struct ring *ring, const struct sideband_record *record)
{
	if (record->type == PERF_RECORD_THROTTLE)
		ledger_lose_between(LOSS_SAMPLING_THROTTLED, 1, record->time,
				    record->time + LONGEST_KERNEL_TICK);
	if (record->type != PERF_RECORD_LOST)
		return;
	ledger_lose_between(events == &sampler->timer ? LOSS_SAMPLES : LOSS_WAIT_STACKS,
			    record->lost_count, ring->read_until, record->time);
	if (events == &sampler->switches)
		switch_pace_count(&sampler->pace, record->identifier, record->time,
				  record->lost_count);
}

static int read_ring(struct error *err, struct sampler *sampler, struct sample_events *events,
		     struct ring *ring, uint64_t until)
{
	AUTO(ring_reader_finish) struct ring_reader reader = ring_reader_start(ring);

	for (struct span raw; ring_reader_peek(&reader, &raw); ring_reader_skip(&reader, raw)) {
		struct cursor as_sample = cursor_over(raw), as_other = as_sample;
		struct sideband_record other;
		struct sample sample;

		if (sample_next(&as_sample, &events->kind.layout, &sample)) {
			if (sample.time > until)
				break;
			ring->read_until = sample.time;
			if (events == &sampler->switches)
				switch_pace_count(&sampler->pace, sample.id, sample.time, 1);
			if (take_sample(err, sampler, events, &sample) < 0)
				return -1;
		} else if (sideband_next(&as_other, SIDEBAND_SAMPLE_TYPE, &other)) {
			note_loss(sampler, events, ring, &other);
		}
	}
	return buffer_check(err, &reader.unwrapped);
}

static int read_events(struct error *err, struct sampler *sampler, struct sample_events *events,
		       uint64_t until)
{
	ARRAY_EACH(ring, &events->rings) {
		if (read_ring(err, sampler, events, ring, until) < 0)
			return -1;
	}
	return 0;
}

int sampler_read(struct error *err, struct sampler *sampler, uint64_t until)
{
	return read_events(err, sampler, &sampler->timer, until) < 0
		       ? -1
		       : read_events(err, sampler, &sampler->switches, until);
}

int sampler_forget_thread(struct error *err, struct sampler *sampler, uint32_t tid, uint64_t time)
{
	if (sampler_read(err, sampler, time) < 0)
		return -1;
	blocked_stacks_forget_thread(&sampler->blocked, tid);
	for (size_t i = 0; sampler->first_events.count && i < sampler->scope->cpus.count; i++) {
		map_remove(&sampler->first_events,
			   event_key(tid, sampler->scope->cpus.items[i], SAMPLE_TIMER));
		map_remove(&sampler->first_events,
			   event_key(tid, sampler->scope->cpus.items[i], SAMPLE_SWITCH));
	}
	return 0;
}

/* ---- Waits */

int sampler_look_at_waits(struct error *err, struct sampler *sampler)
{
	static const struct itimerspec once = { .it_value.tv_nsec = BLOCKED_STACKS_INTERVAL };
	uint64_t now = scope_now(sampler->scope);

	if (!now || now < sampler->next_look)
		return 0;
	/* A little early, since the timer's clock need not be that of the events. */
	sampler->next_look = now + BLOCKED_STACKS_INTERVAL * 9 / 10;
	switch_pace_adjust(&sampler->pace, now,
			   recorder_waits(sampler->context->recorder)->switch_count);

	int has_more = blocked_stacks_read(err, &sampler->blocked, sampler->only_threads);
	bool kernel_takes_all = sampler->sees_kernel && !sampler->pace.any_is_off;

	if (has_more > 0 || (!kernel_takes_all && !sampler->blocked.is_denied))
		timerfd_settime(sampler->look_timer, 0, &once, NULL);
	return has_more < 0 ? -1 : 0;
}

void sampler_report_losses(const struct event_scope *scope)
{
	uint64_t lost = ledger_total(LOSS_SAMPLES), count = ledger_total(LOSS_SAMPLING_THROTTLED);

	if (lost)
		notice("%" PRIu64
		       " samples came faster than they could be read, and were lost; lower --sample-rate or --sample-stack%s",
		       lost, scope->memory_is_ample ? "" : ", or raise ulimit -l");
	if (count)
		notice("the kernel throttled sampling %" PRIu64
		       " time%s, each until its next tick, so some samples were not taken; lower --sample-rate, or raise kernel.perf_event_max_sample_rate, which is now %" PRId64,
		       count, count == 1 ? "" : "s", kernel_setting(RATE_SETTING, 10, 0));
}

static void free_events(struct sample_events *events)
{
	ARRAY_EACH(ring, &events->rings)
		ring_close(ring);
	array_free(&events->rings);
}

void sampler_free(struct sampler *sampler)
{
	blocked_stacks_free(&sampler->blocked);
	if (!sampler->scope)
		return;
	free_events(&sampler->timer);
	free_events(&sampler->switches);
	map_free(&sampler->first_events);
	switch_pace_free(&sampler->pace);
	close_fd(&sampler->look_timer);
	*sampler = (struct sampler){ 0 };
}
