#include "pt-record/perf/crashes.h"

#include <stdio.h>
#include <sys/ioctl.h>

#include "pt-record/perf/event.h"
#include "pt-record/system/faults.h"
#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/tracefs.h"

#define STACK_SIZE (32 * KIB)
#define SCARCE_STACK_SIZE KIB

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
	attributes.exclude_callchain_kernel = 1;
	attributes.inherit = 1;
	attributes.enable_on_exec = scope->starts_at_exec;
	attributes.wakeup_events = 1;
	attributes.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW |
				  PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attributes.sample_regs_user = SAMPLE_USER_REGISTERS;
	attributes.sample_stack_user = scope->memory_is_ample ? STACK_SIZE : SCARCE_STACK_SIZE;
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
static int open_tracepoint(struct crashes *crashes, struct buffer *filter, uint32_t tid,
			   uint32_t cpu)
{
	AUTO(close_fd)
	int fd = scope_open_event(crashes->scope, &crashes->attributes, tid, cpu, -1);

	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_FILTER, buffer_text(filter)) < 0)
		return -1;
	return take_fd(&fd);
}

int crashes_init(struct error *err, struct crashes *crashes, const struct event_scope *scope,
		 bool takes_snapshots, bool has_bpf)
{
	crashes->scope = scope;
	if (has_bpf)
		return 0;
	crashes->attributes = tracepoint_attributes(scope);
	crashes->watches_handlers = takes_snapshots && scope->memory_is_ample;
	/* SIG_DFL is 0, and SIG_IGN is 1. */
	if (write_filter(err, &crashes->fatal_filter, "sa_handler == 0 && (") < 0 ||
	    write_filter(err, &crashes->handled_filter, "sa_handler > 1 && (") < 0)
		return -1;
	if (crashes->attributes.config)
		crashes->tracepoint = open_tracepoint(crashes, &crashes->fatal_filter, 0, ANY_CPU);
	if (crashes->tracepoint >= 0)
		return 0;
	if (exit_watch_init(err, &crashes->children, false) < 0)
		return -1;
	return scope_wait_on(err, scope, crashes->children.poll_fd);
}

size_t crashes_events_for_each_thread(const struct crashes *crashes)
{
	return crashes->tracepoint >= 0 ? 1 + crashes->watches_handlers : 0;
}

/* `ring` is for fatal signals, or NULL for those that go to a handler. */
static int add_event(struct error *err, struct crashes *crashes, struct ring *ring, uint32_t tid,
		     size_t cpu_index)
{
	int fd = open_tracepoint(crashes, ring ? &crashes->fatal_filter : &crashes->handled_filter,
				 tid, crashes->scope->cpus.items[cpu_index]);

	if (fd < 0)
		return errno == ESRCH ? 0 : event_refused(err, &crashes->attributes, tid);
	if ((ring ? ring_add_event(err, ring, fd)
		  : fault_watch_add_event(err, &crashes->faults, crashes->scope, cpu_index, fd)) <
	    0)
		return -1;
	return crashes->attributes.enable_on_exec ? 0
						  : event_control(err, fd, PERF_EVENT_IOC_ENABLE);
}

int crashes_add_thread(struct error *err, struct crashes *crashes, struct sideband_events *sideband,
		       uint32_t tid)
{
	for (size_t i = 0; crashes->tracepoint >= 0 && i < crashes->scope->cpus.count; i++) {
		if (add_event(err, crashes, &sideband->mapping_rings.items[i], tid, i) < 0 ||
		    (crashes->watches_handlers && add_event(err, crashes, NULL, tid, i) < 0))
			return -1;
	}
	return 0;
}

int crashes_add_child(struct error *err, struct crashes *crashes, uint32_t pid)
{
	if (pid == crashes->last_pid)
		crashes->last_pid = 0;
	return crashes->children.poll_fd < 0 ? 0 : exit_watch_add(err, &crashes->children, pid);
}

int crashes_take_fatal(struct error *err, struct crashes *crashes, struct recorder *recorder,
		       struct sample sample, uint32_t signal)
{
	/* Several threads may fault at once. */
	if (sample.pid == crashes->last_pid)
		return 0;
	if (fault_watch_note_crash(err, &crashes->faults, recorder, &sample) < 0)
		return -1;
	crashes->last_pid = sample.pid;

	struct capture_trigger crash = signal_trigger(TRIGGER_CRASH, &sample, signal);

	if (scope_now(crashes->scope) && scope_follows(crashes->scope, sample.pid) &&
	    recorder_hit_stack(err, recorder,
			       (struct sample_kind){ SAMPLE_HIT, .layout = signal_layout },
			       &sample) < 0)
		return -1;
	return ARRAY_PUSH(err, &crashes->found, crash);
}

int crashes_read_sample(struct error *err, struct crashes *crashes, struct recorder *recorder,
			struct span record)
{
	struct sample_layout layout = sample_layout_of(&crashes->attributes);
	struct cursor bytes = cursor_over(record);
	struct sample sample;

	if (!sample_next(&bytes, &layout, &sample))
		return 0;
	/* A fault that led to this crash is in the fault watch's rings, so read those first. */
	if (fault_watch_read(err, &crashes->faults, &layout) < 0)
		return -1;
	return crashes_take_fatal(err, crashes, recorder, sample, signal_of_sample(&sample));
}

int crashes_service(struct error *err, struct crashes *crashes, struct recorder *recorder)
{
	struct sample_layout layout = sample_layout_of(&crashes->attributes);

	return fault_watch_read(err, &crashes->faults, &layout) < 0
		       ? -1
		       : fault_watch_service(err, &crashes->faults, recorder, crashes->last_pid);
}

void crashes_forget_events(struct crashes *crashes)
{
	fault_watch_close_events(&crashes->faults);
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
	buffer_free(&crashes->fatal_filter);
	buffer_free(&crashes->handled_filter);
	crashes_forget_events(crashes);
	array_free(&crashes->found);
	exit_watch_free(&crashes->children);
}
