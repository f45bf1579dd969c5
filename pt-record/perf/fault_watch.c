#include "pt-record/perf/fault_watch.h"

#include <sys/ioctl.h>

#include "pt-record/system/clock.h"

#define RING_SIZE (256 * KIB)
/* In the tracepoint's data, after the fields that all tracepoints have. */
#define SIGNAL_OFFSET 8
/* This many faults may come at once, and then one for each FAULT_COST. */
#define FAULT_BURST 16
#define FAULT_COST NS_PER_SECOND

const struct sample_layout signal_layout = {
	.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
		       PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
	.user_registers = SAMPLE_USER_REGISTERS,
};

/* It comes before its sample in `waiting`. */
struct waiting_fault {
	uint64_t signal, stack_room;
};

uint32_t signal_of_sample(const struct sample *sample)
{
	struct cursor signal = cursor_within(sample->raw, SIGNAL_OFFSET, sizeof(uint32_t));

	return cursor_u32(&signal);
}

struct capture_trigger signal_trigger(enum trigger_cause cause, struct sample *sample,
				      uint32_t signal)
{
	sample_register(&signal_layout, sample, PERF_REG_X86_IP, &sample->ip);
	sample->misc = PERF_RECORD_MISC_USER;
	return (struct capture_trigger){ cause,	 sample->pid,  sample->tid,
					 signal, sample->time, .address = sample->ip };
}

/* A snapshot cannot be taken while its samples are being read, so the fault is queued. */
int fault_watch_add(struct error *err, struct fault_watch *watch, struct sample sample,
		    uint32_t signal)
{
	struct waiting_fault fault = { signal, sample.stack_room };

	buffer_append(&watch->waiting, &fault, sizeof(fault));
	sample_encode(&watch->waiting, signal_layout.sample_type, &sample);
	return buffer_check(err, &watch->waiting);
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

static bool next_waiting(struct cursor *waiting, struct sample *sample, uint32_t *signal)
{
	struct waiting_fault fault;

	if (!cursor_read(waiting, &fault, sizeof(fault)) ||
	    !sample_next(waiting, &signal_layout, sample))
		return false;
	sample->stack_room = fault.stack_room;
	*signal = (uint32_t)fault.signal;
	return true;
}

static struct fault_place place_of(const struct sample *sample)
{
	struct fault_place place = { 0 };

	sample_register(&signal_layout, sample, PERF_REG_X86_SP, &place.stack_pointer);
	sample_register(&signal_layout, sample, PERF_REG_X86_IP, &place.address);
	return place;
}

static bool is_in_handler_of(struct fault_place fault, const struct sample *sample)
{
	return sample->stack.size &&
	       memmem(sample->stack.data, sample->stack.size, &fault, sizeof(fault));
}

/* Whether the thread is in the held fault's handler, or back at the fault. */
static bool continues_held(const struct fault_watch *watch, const struct sample *sample)
{
	struct fault_place now = place_of(sample);

	return watch->held.cause && sample->tid == watch->held.tid &&
	       (memcmp(&now, &watch->held_place, sizeof(now)) == 0 ||
		is_in_handler_of(watch->held_place, sample));
}

static int choose_fault(struct error *err, struct fault_watch *watch, struct recorder *recorder,
			struct sample *sample, uint32_t signal)
{
	watch->held = signal_trigger(TRIGGER_FAULT, sample, signal);
	watch->held_place = place_of(sample);
	watch->held_cpu = sample->cpu;
	watch->needs_snapshot = true;
	return recorder_hit_stack(
		err, recorder, (struct sample_kind){ SAMPLE_HIT, .layout = signal_layout }, sample);
}

static int hold_snapshot(struct error *err, struct fault_watch *watch, struct recorder *recorder)
{
	if (!watch->needs_snapshot)
		return 0;
	watch->needs_snapshot = false;
	return recorder_hold_fault(err, recorder, watch->held, watch->held_cpu);
}

/* Whether the crash came in this fault's handler, on a stack that does not lead back to the fault.
 */
static bool hides_fault(const struct sample *crash, const struct sample *fault)
{
	struct fault_place place = place_of(fault);

	return crash->tid == fault->tid && is_in_handler_of(place, crash) &&
	       place.stack_pointer - place_of(crash).stack_pointer >= crash->stack.size;
}

/* A hidden fault's stack is recorded at once, while the code of its process is still known. */
int fault_watch_note_crash(struct error *err, struct fault_watch *watch, struct recorder *recorder,
			   const struct sample *crash)
{
	struct cursor waiting = cursor_over(buffer_span(&watch->waiting));
	struct sample fault;
	uint32_t signal;

	watch->was_fatal |= continues_held(watch, crash);
	while (!watch->was_fatal && next_waiting(&waiting, &fault, &signal)) {
		watch->was_fatal = hides_fault(crash, &fault);
		if (watch->was_fatal)
			return choose_fault(err, watch, recorder, &fault, signal);
	}
	return 0;
}

static bool is_over_budget(const struct fault_watch *watch)
{
	return watch->paid_until > clock_ns(CLOCK_MONOTONIC) + FAULT_BURST * FAULT_COST;
}

static int take_fault(struct error *err, struct fault_watch *watch, struct recorder *recorder,
		      struct sample *sample, uint32_t signal)
{
	if (!is_over_budget(watch))
		watch->paid_until =
			max_u64(watch->paid_until, clock_ns(CLOCK_MONOTONIC)) + FAULT_COST;
	/* Crash handlers probe memory and abort, but it is the first fault that matters. */
	if (is_over_budget(watch) || watch->was_fatal ||
	    (place_of(sample).address != watch->held.address && continues_held(watch, sample)))
		return 0;
	return choose_fault(err, watch, recorder, sample, signal) < 0
		       ? -1
		       : hold_snapshot(err, watch, recorder);
}

static int read_ring(struct error *err, struct fault_watch *watch, struct ring *ring,
		     const struct sample_layout *layout)
{
	AUTO(ring_reader_finish) struct ring_reader reader = ring_reader_start(ring);

	for (struct span record; ring_reader_peek(&reader, &record);
	     ring_reader_skip(&reader, record)) {
		struct cursor bytes = cursor_over(record);
		struct sample sample;

		if (sample_next(&bytes, layout, &sample) &&
		    scope_follows(ring->scope, sample.pid) && scope_now(ring->scope) &&
		    fault_watch_add(err, watch, sample, signal_of_sample(&sample)) < 0)
			return -1;
	}
	return 0;
}

int fault_watch_read(struct error *err, struct fault_watch *watch,
		     const struct sample_layout *layout)
{
	ARRAY_EACH(ring, &watch->rings) {
		if (read_ring(err, watch, ring, layout) < 0)
			return -1;
	}
	return 0;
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
	AUTO(buffer_free) struct buffer waiting = watch->waiting;
	struct cursor rest = cursor_over(buffer_span(&waiting));
	uint32_t signal;

	watch->waiting = (struct buffer){ 0 };
	if (hold_snapshot(err, watch, recorder) < 0)
		return -1;
	for (struct sample sample; next_waiting(&rest, &sample, &signal);) {
		/* Once the process has crashed, the crash's own snapshot holds as much as the
		 * fault's would. */
		if (sample.pid != crashed_pid &&
		    take_fault(err, watch, recorder, &sample, signal) < 0)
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
	buffer_free(&watch->waiting);
}
