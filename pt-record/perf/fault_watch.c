#include "pt-record/perf/fault_watch.h"

#include <sys/ioctl.h>

#include "pt-record/system/clock.h"

#define RING_SIZE (256 * KIB)
/* In the tracepoint's data, after the fields that all tracepoints have. */
#define SIGNAL_OFFSET 8
/* So many faults may come at once, and then one for each FAULT_COST. */
#define FAULT_BURST 16
#define FAULT_COST NS_PER_SECOND

struct capture_trigger signal_trigger(enum trigger_cause cause, const struct sample_layout *layout,
				      const struct sample *sample)
{
	struct cursor signal = cursor_within(sample->raw, SIGNAL_OFFSET, sizeof(uint32_t));
	struct capture_trigger trigger = { cause, sample->pid, sample->tid, cursor_u32(&signal),
					   .time = sample->time };

	sample_register(layout, sample, PERF_REG_X86_IP, &trigger.address);
	return trigger;
}

int fault_watch_add_event(struct error *err, struct fault_watch *watch,
			  const struct event_scope *scope, size_t cpu_index, int fd)
{
	if (ARRAY_EXTEND(err, &watch->rings, scope->cpus.count) < 0) {
		close(fd);
		return -1;
	}
	watch->rings.items[cpu_index].data_size = RING_SIZE;
	watch->rings.items[cpu_index].scope = scope;
	return ring_add_event(err, &watch->rings.items[cpu_index], fd);
}

/* Whether the thread is in the held fault's handler, or back at the fault. The frame of a signal
 * has the stack pointer and the address side by side. */
static bool continues_held(const struct fault_watch *watch, const struct sample *sample)
{
	const uint64_t frame[] = { watch->held_stack_pointer, watch->held.address };
	uint64_t now[] = { 0, 0 };

	if (!watch->held.cause || sample->tid != watch->held.tid)
		return false;
	sample_register(&watch->layout, sample, PERF_REG_X86_SP, &now[0]);
	sample_register(&watch->layout, sample, PERF_REG_X86_IP, &now[1]);
	return memcmp(now, frame, sizeof(frame)) == 0 ||
	       (sample->stack.size &&
		memmem(sample->stack.data, sample->stack.size, frame, sizeof(frame)));
}

void fault_watch_note_crash(struct fault_watch *watch, const struct sample *crash)
{
	watch->was_fatal |= continues_held(watch, crash);
}

static bool is_over_budget(const struct fault_watch *watch)
{
	return watch->paid_until > clock_ns(CLOCK_MONOTONIC) + FAULT_BURST * FAULT_COST;
}

static int take_fault(struct error *err, struct fault_watch *watch, struct recorder *recorder,
		      struct sample *sample)
{
	struct capture_trigger fault = signal_trigger(TRIGGER_FAULT, &watch->layout, sample);

	if (!is_over_budget(watch))
		watch->paid_until =
			max_u64(watch->paid_until, clock_ns(CLOCK_MONOTONIC)) + FAULT_COST;
	/* Crash handlers probe memory and abort, but it is the first fault that matters. */
	if (is_over_budget(watch) || watch->was_fatal ||
	    (fault.address != watch->held.address && continues_held(watch, sample)))
		return 0;
	watch->held = fault;
	sample_register(&watch->layout, sample, PERF_REG_X86_SP, &watch->held_stack_pointer);
	sample->ip = fault.address;
	sample->misc = PERF_RECORD_MISC_USER;
	if (recorder_hit_stack(err, recorder,
			       (struct sample_kind){ SAMPLE_HIT, .layout = watch->layout },
			       sample) < 0)
		return -1;
	return recorder_hold_fault(err, recorder, fault, sample->cpu);
}

static int read_ring(struct error *err, struct fault_watch *watch, struct ring *ring,
		     struct recorder *recorder, uint32_t crashed_pid)
{
	struct ring_reader reader = ring_reader_start(ring);
	int result = 0;

	for (struct span record; result == 0 && ring_reader_peek(&reader, &record);) {
		struct cursor bytes = cursor_over(record);
		struct sample sample;

		/* Once the crash has come, its own snapshot holds as much. */
		if (sample_next(&bytes, &watch->layout, &sample) && sample.pid != crashed_pid &&
		    scope_follows(ring->scope, sample.pid) && scope_now(ring->scope))
			result = take_fault(err, watch, recorder, &sample);
		ring_reader_skip(&reader, record);
	}
	ring_reader_finish(&reader);
	return result;
}

static int mute_if_over_budget(struct error *err, struct fault_watch *watch)
{
	if (is_over_budget(watch) == watch->is_muted)
		return 0;
	watch->is_muted = !watch->is_muted;
	ARRAY_EACH(ring, &watch->rings) {
		if (ring_control(err, ring,
				 watch->is_muted ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE) <
		    0)
			return -1;
	}
	return 0;
}

int fault_watch_service(struct error *err, struct fault_watch *watch, struct recorder *recorder,
			uint32_t crashed_pid)
{
	ARRAY_EACH(ring, &watch->rings) {
		if (ring->page && read_ring(err, watch, ring, recorder, crashed_pid) < 0)
			return -1;
	}
	if (watch->was_fatal && recorder_keep_fault(err, recorder, watch->held) < 0)
		return -1;
	watch->was_fatal = false;
	return mute_if_over_budget(err, watch);
}

void fault_watch_close_events(struct fault_watch *watch)
{
	ARRAY_EACH(ring, &watch->rings)
		ring_close(ring);
	array_free(&watch->rings);
}
