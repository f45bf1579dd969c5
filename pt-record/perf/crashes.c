#include "pt-record/perf/crashes.h"

#include <stdio.h>
#include <sys/ioctl.h>

#include "pt-record/perf/event.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/faults.h"
#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/tracefs.h"

#define STACK_SIZE (32 * KIB)
#define SCARCE_STACK_SIZE KIB
/* In the tracepoint's data, after the fields that all tracepoints have. */
#define SIGNAL_OFFSET 8
/* So many handled faults may come at once, and then one for each FAULT_COST. */
#define FAULT_BURST 16
#define FAULT_COST NS_PER_SECOND
/* A handler that reports, or tests the memory, is done by then. */
#define LONGEST_HANDLER (60 * NS_PER_SECOND)

/* 0 if tracefs cannot be read. */
static uint64_t tracepoint_id(void)
{
	AUTO(close_fd) int tracefs = tracefs_open();
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/fd/%d/events/signal/signal_deliver/id", tracefs);
	return (uint64_t)kernel_setting(path, 10, 0);
}

static struct perf_event_attr tracepoint_attributes(const struct event_scope *scope)
{
	struct perf_event_attr attributes = event_attributes(PERF_TYPE_TRACEPOINT, tracepoint_id());

	attributes.exclude_kernel = 0;
	attributes.inherit = 1;
	attributes.enable_on_exec = scope->starts_at_exec;
	attributes.wakeup_events = 1;
	attributes.sample_type |=
		PERF_SAMPLE_IP | PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attributes.sample_regs_user = SAMPLE_USER_REGISTERS;
	attributes.sample_stack_user = scope->memory_is_ample ? STACK_SIZE : SCARCE_STACK_SIZE;
	return attributes;
}

/* Without the stack, so that a storm of faults cannot crowd the sideband out of its rings. */
static struct perf_event_attr without_stack(struct perf_event_attr attributes)
{
	attributes.sample_type &= ~(uint64_t)PERF_SAMPLE_STACK_USER;
	attributes.sample_stack_user = 0;
	return attributes;
}

static int write_filter(struct error *err, struct buffer *filter, const char *before)
{
	for (uint32_t signal = 1; signal < NSIG; signal++) {
		if (!signal_is_fault(signal))
			continue;
		buffer_printf(filter, "%ssig == %u", before, signal);
		before = " || ";
	}
	buffer_printf(filter, ")");
	return buffer_check(err, filter);
}

/* Returns the descriptor, or -1. */
static int open_tracepoint(struct crashes *crashes, bool is_handled, uint32_t tid, uint32_t cpu)
{
	struct buffer *filter = is_handled ? &crashes->handled.filter : &crashes->filter;
	AUTO(close_fd)
	int fd = scope_open_event(crashes->scope,
				  is_handled ? &crashes->handled.attributes : &crashes->attributes,
				  tid, cpu, -1);

	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_FILTER, buffer_text(filter)) < 0)
		return -1;
	return take_fd(&fd);
}

int crashes_init(struct error *err, struct crashes *crashes, const struct event_scope *scope,
		 bool takes_snapshots)
{
	crashes->scope = scope;
	crashes->attributes = tracepoint_attributes(scope);
	crashes->handled.attributes = without_stack(crashes->attributes);
	crashes->handled.is_wanted = takes_snapshots;
	/* SIG_DFL is 0, and SIG_IGN is 1. */
	if (write_filter(err, &crashes->filter, "sa_handler == 0 && (") < 0 ||
	    write_filter(err, &crashes->handled.filter, "sa_handler > 1 && (") < 0)
		return -1;
	if (crashes->attributes.config)
		crashes->tracepoint = open_tracepoint(crashes, false, 0, ANY_CPU);
	if (crashes->tracepoint >= 0)
		return 0;
	if (exit_watch_init(err, &crashes->children, false) < 0)
		return -1;
	return scope_wait_on(err, scope, crashes->children.poll_fd);
}

size_t crashes_events_for_each_thread(const struct crashes *crashes)
{
	return crashes->tracepoint >= 0 ? 1 + crashes->handled.is_wanted : 0;
}

static int add_event(struct error *err, struct crashes *crashes, bool is_handled, struct ring *ring,
		     uint32_t tid, uint32_t cpu)
{
	int fd = open_tracepoint(crashes, is_handled, tid, cpu);

	if (fd < 0)
		return errno == ESRCH ? 0 : event_refused(err, &crashes->attributes, tid);
	if (ring_add_event(err, ring, fd) < 0 ||
	    (is_handled && ARRAY_PUSH(err, &crashes->handled.events, fd) < 0))
		return -1;
	return crashes->attributes.enable_on_exec ? 0
						  : event_control(err, fd, PERF_EVENT_IOC_ENABLE);
}

int crashes_add_thread(struct error *err, struct crashes *crashes, struct sideband_events *sideband,
		       uint32_t tid)
{
	for (size_t i = 0; crashes->tracepoint >= 0 && i < crashes->scope->cpus.count; i++) {
		struct ring *ring = &sideband->mapping_rings.items[i];
		uint32_t cpu = crashes->scope->cpus.items[i];

		if (add_event(err, crashes, false, ring, tid, cpu) < 0 ||
		    (crashes->handled.is_wanted &&
		     add_event(err, crashes, true, ring, tid, cpu) < 0))
			return -1;
	}
	return 0;
}

int crashes_add_child(struct error *err, struct crashes *crashes, uint32_t pid)
{
	if (pid == crashes->last_pid)
		crashes->last_pid = 0;
	return crashes->tracepoint >= 0 ? 0 : exit_watch_add(err, &crashes->children, pid);
}

static struct capture_trigger trigger_of(enum trigger_cause cause,
					 const struct sample_layout *layout,
					 const struct sample *sample)
{
	struct cursor signal = cursor_within(sample->raw, SIGNAL_OFFSET, sizeof(uint32_t));
	struct capture_trigger trigger = { cause, sample->pid, sample->tid, cursor_u32(&signal),
					   .time = sample->time };

	sample_register(layout, sample, PERF_REG_X86_IP, &trigger.address);
	return trigger;
}

static void read_handled_fault(struct crashes *crashes, struct span record)
{
	struct sample_layout layout = sample_layout_of(&crashes->handled.attributes);
	struct cursor bytes = cursor_over(record);
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	struct sample sample;

	if (!sample_next(&bytes, &layout, &sample) || !scope_follows(crashes->scope, sample.pid))
		return;
	crashes->handled.paid_until =
		min_u64(max_u64(crashes->handled.paid_until, now) + FAULT_COST,
			now + (FAULT_BURST + 1) * FAULT_COST);
	crashes->handled.latest = trigger_of(TRIGGER_FAULT, &layout, &sample);
	crashes->handled.latest_cpu = sample.cpu;
}

int crashes_read_sample(struct error *err, struct crashes *crashes, struct recorder *recorder,
			struct span record)
{
	struct sample_kind kind = { SAMPLE_HIT, .layout = sample_layout_of(&crashes->attributes) };
	struct cursor bytes = cursor_over(record);
	struct sample sample;

	if (!sample_next(&bytes, &kind.layout, &sample)) {
		read_handled_fault(crashes, record); /* it is too short to have a stack */
		return 0;
	}
	/* Several threads may fault at once. */
	if (sample.pid == crashes->last_pid)
		return 0;
	crashes->last_pid = sample.pid;

	struct capture_trigger crash = trigger_of(TRIGGER_CRASH, &kind.layout, &sample);

	sample.ip = crash.address;
	sample.misc = PERF_RECORD_MISC_USER;
	if (scope_now(crashes->scope) && scope_follows(crashes->scope, sample.pid) &&
	    recorder_hit_stack(err, recorder, kind, &sample) < 0)
		return -1;
	return ARRAY_PUSH(err, &crashes->found, crash);
}

static int mute_if_frequent(struct error *err, struct crashes *crashes)
{
	bool is_frequent =
		crashes->handled.paid_until > clock_ns(CLOCK_MONOTONIC) + FAULT_BURST * FAULT_COST;

	if (is_frequent == crashes->handled.is_muted)
		return 0;
	crashes->handled.is_muted = is_frequent;
	ARRAY_EACH(fd, &crashes->handled.events) {
		if (event_control(err, *fd,
				  is_frequent ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE) < 0)
			return -1;
	}
	return 0;
}

int crashes_hold_fault(struct error *err, struct crashes *crashes, struct recorder *recorder)
{
	struct capture_trigger fault = crashes->handled.latest;

	crashes->handled.latest.cause = 0;
	if (mute_if_frequent(err, crashes) < 0)
		return -1;
	/* If the crash has come already, its own snapshot is the same. */
	if (!fault.cause || fault.pid == crashes->last_pid)
		return 0;
	/* A later fault may go unseen now, so this one cannot be taken for the last. */
	if (crashes->handled.is_muted) {
		crashes->handled.held.cause = 0;
		return 0;
	}
	crashes->handled.held = fault;
	return recorder_hold_fault(err, recorder, fault, crashes->handled.latest_cpu);
}

int crashes_keep_fault(struct error *err, const struct crashes *crashes, struct recorder *recorder,
		       const struct capture_trigger *crash)
{
	const struct capture_trigger *held = &crashes->handled.held;

	return held->cause && held->tid == crash->tid && crash->time - held->time < LONGEST_HANDLER
		       ? recorder_keep_fault(err, recorder, *held)
		       : 0;
}

void crashes_forget_events(struct crashes *crashes)
{
	array_free(&crashes->handled.events);
}

bool crashes_next(struct crashes *crashes, struct capture_trigger *ret)
{
	if (crashes->found.count) {
		*ret = crashes->found.items[0];
		ARRAY_REMOVE(&crashes->found, 0, 1);
		return true;
	}
	for (uint32_t pid, signal; exit_watch_next(&crashes->children, &pid, &signal);) {
		*ret = (struct capture_trigger){ TRIGGER_CRASH, pid, pid, .signal = signal };
		if (signal_is_fault(signal))
			return true;
	}
	return false;
}

void crashes_free(struct crashes *crashes)
{
	close_fd(&crashes->tracepoint);
	buffer_free(&crashes->filter);
	buffer_free(&crashes->handled.filter);
	crashes_forget_events(crashes);
	array_free(&crashes->found);
	exit_watch_free(&crashes->children);
}
