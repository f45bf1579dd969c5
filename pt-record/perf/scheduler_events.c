#include "pt-record/perf/scheduler_events.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "common/io/files.h"
#include "common/util/notice.h"
#include "pt-record/perf/event.h"
#include "pt-record/perf/thread_filter.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/proc.h"
#include "pt-record/system/tracefs.h"

#define TRACEPOINT_SAMPLE_TYPE (SIDEBAND_SAMPLE_TYPE | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW)
/* Only the wake-ups of interrupts and the kernel's workers need a stack, which triples their cost.
 */
#define BY_KERNEL "(common_flags&0x58||COMM~\"kworker*\")"
/* Deep enough to reach from a wake-up to the function that sent a packet. */
#define DEEPEST_CHAIN 40
/* Reopening takes some 50 us for each CPU, so at this pace it takes 1% of a core. */
#define TIME_PER_REOPENED_CPU (5 * NS_PER_MS)
#define LONGEST_BURST NS_PER_SECOND

/* ---- Opening */

static struct perf_event_attr tracepoint_attributes(uint32_t id, bool has_chain)
{
	struct perf_event_attr attributes = event_attributes(PERF_TYPE_TRACEPOINT, id);

	attributes.sample_type = TRACEPOINT_SAMPLE_TYPE;
	attributes.exclude_kernel = 0;
	attributes.exclude_callchain_user = 1;
	attributes.exclude_callchain_kernel = !has_chain;
	attributes.sample_max_stack = (uint16_t)min_u64(
		DEEPEST_CHAIN, (uint64_t)kernel_setting("/proc/sys/kernel/perf_event_max_stack", 10,
							DEEPEST_CHAIN));
	return attributes;
}

static int read_format(struct error *err, int tracefs, const char *name,
		       struct sched_formats *formats)
{
	AUTO(buffer_free) struct buffer text = { 0 };
	char path[96];

	snprintf(path, sizeof(path), "/proc/self/fd/%d/events/sched/%s/format", tracefs, name);
	if (file_read_all(err, path, MIB, &text) < 0)
		return error_set(err, "tracefs does not show the tracepoint %s", name);
	sched_formats_add(formats, buffer_span(&text));
	return 0;
}

int scheduler_events_check(struct error *err, struct sched_formats *ret)
{
	AUTO(close_fd) int tracefs = tracefs_open();

	*ret = (struct sched_formats){ 0 };
	if (tracefs < 0)
		return error_errno(err, "the scheduler's tracepoints need root, and tracefs");
	if (!proc_sees_all_processes())
		return error_set(
			err,
			"the scheduler's tracepoints give the host's thread ids; record from the host, not from inside a container");
	if (read_format(err, tracefs, "sched_waking", ret) < 0 ||
	    read_format(err, tracefs, "sched_switch", ret) < 0)
		return -1;
	if (!ret->waking_id || !ret->switch_id)
		return error_set(
			err, "this kernel's scheduler tracepoints have fields that are not known");

	/* It is never enabled. */
	struct perf_event_attr idle = event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	AUTO(close_fd) int fd = event_open(&idle, ANY_THREAD, (uint32_t)sched_getcpu(), -1);

	if (fd < 0 ||
	    !(kernel_setting(PARANOID_SETTING, 10, 2) < 0 || process_has_capability(CAP_PERFMON) ||
	      process_has_capability(CAP_SYS_ADMIN)))
		return error_set(err, "the scheduler's tracepoints need root, or CAP_PERFMON");
	return 0;
}

static uint32_t recorded_pid(void *context, uint32_t tid)
{
	const struct scheduler_events *scheduler = context;

	return (uint32_t)map_get(&scheduler->pids, tid) ?: UNKNOWN_ID;
}

static struct sched_task look_up_stranger(struct scheduler_events *scheduler, uint32_t tid)
{
	uint64_t number = map_get(&scheduler->stranger_numbers, tid);
	struct error ignored;

	if (number)
		return scheduler->strangers.items[number - 1];

	struct sched_task task = { proc_process_of_thread(tid), tid, "" };
	AUTO(buffer_free) struct buffer name = { 0 };

	if (file_read_all(&ignored, proc_path(tid, "comm").text, KIB, &name) == 0 && name.size)
		memcpy(task.name, name.data, min_u64(name.size - 1, sizeof(task.name)));
	if (ARRAY_PUSH(&ignored, &scheduler->strangers, task) == 0)
		map_put(&ignored, &scheduler->stranger_numbers, tid, scheduler->strangers.count);
	return task;
}

/* The sideband names the recorded threads. */
static void identify(void *context, struct sched_task *task)
{
	struct sched_task known = { recorded_pid(context, task->tid), task->tid, "" };

	if (known.pid == UNKNOWN_ID)
		known = look_up_stranger(context, task->tid);
	sched_task_complete(task, &known);
}

static int take_wakeup(struct error *err, void *context, const struct capture_wakeup *wakeup)
{
	const struct scheduler_events *scheduler = context;

	return recorder_wakeup(err, scheduler->recorder, wakeup);
}

/* The rings belong to idle events of our own, so that they outlive the tracepoints' events. */
int scheduler_events_init(struct error *err, struct scheduler_events *scheduler,
			  struct recorder *recorder, const struct event_scope *scope)
{
	struct error refusal;

	if (scheduler_events_check(&refusal, &scheduler->formats) < 0)
		return 0;
	scheduler->recorder = recorder;
	scheduler->scope = scope;
	scheduler->tracker.listener =
		(struct wakeup_listener){ scheduler, recorded_pid, identify, take_wakeup };
	if (ARRAY_EXTEND(err, &scheduler->rings, scope->cpus.count) < 0)
		return -1;
	for (size_t i = 0; i < scope->cpus.count; i++) {
		struct perf_event_attr idle =
			event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
		idle.watermark = 1;
		idle.wakeup_watermark = 64 * KIB;

		int fd = scope_open_event(scope, &idle, 0, scope->cpus.items[i], -1);

		scheduler->rings.items[i] =
			(struct ring){ scope->memory_is_ample ? 4 * MIB : 128 * KIB,
				       .scope = scope };
		if (fd < 0)
			return event_refused(err, &idle, 0);
		if (ring_add_event(err, &scheduler->rings.items[i], fd) < 0)
			return -1;
	}
	return 1;
}

int scheduler_events_add_thread(struct error *err, struct scheduler_events *scheduler,
				struct thread_id thread)
{
	if (!scheduler->rings.count)
		return 0;
	scheduler->has_new_threads |= !map_get(&scheduler->pids, thread.tid);
	return map_put(err, &scheduler->pids, thread.tid, thread.pid);
}

int scheduler_events_forget_thread(struct error *err, struct scheduler_events *scheduler,
				   uint32_t tid, uint64_t time)
{
	if (scheduler_events_read(err, scheduler, time) < 0)
		return -1;
	map_remove(&scheduler->pids, tid);
	wakeup_tracker_forget_thread(&scheduler->tracker, tid);
	return 0;
}

static int open_tracepoint(struct error *err, struct scheduler_events *scheduler, uint32_t id,
			   bool has_chain, struct buffer *filter)
{
	struct perf_event_attr attributes = tracepoint_attributes(id, has_chain);

	if (buffer_check(err, filter) < 0)
		return -1;

	for (size_t i = 0; i < scheduler->rings.count; i++) {
		AUTO(close_fd)
		int fd = scope_open_event(scheduler->scope, &attributes, ANY_THREAD,
					  scheduler->scope->cpus.items[i], -1);

		if (fd < 0 && errno == ENODEV) /* the CPU has gone offline */
			continue;
		if (fd < 0)
			return event_refused(err, &attributes, 0);
		if (ioctl(fd, PERF_EVENT_IOC_SET_FILTER, buffer_text(filter)) < 0)
			return error_errno(
				err,
				"the kernel refused the filter of a tracepoint; add --no-wakeups");
		if (ring_redirect(err, &scheduler->rings.items[i], fd) < 0 ||
		    ARRAY_PUSH(err, &scheduler->events, fd) < 0)
			return -1;
		ioctl(take_fd(&fd), PERF_EVENT_IOC_ENABLE, 0);
	}
	return 0;
}

static void close_first_events(struct scheduler_events *scheduler, size_t count)
{
	for (size_t i = 0; i < count; i++)
		close(scheduler->events.items[i]);
	ARRAY_REMOVE(&scheduler->events, 0, count);
}

/* The old events are closed last: a record that comes twice does no harm, but a missing one
 * does. */
int scheduler_events_follow(struct error *err, struct scheduler_events *scheduler)
{
	AUTO(buffer_free)
	struct buffer woken = { 0 }, by_kernel = { 0 }, by_thread = { 0 }, switched = { 0 };
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	size_t old_count = scheduler->events.count;

	if (!scheduler->has_new_threads ||
	    !pace_allows(&scheduler->reopenings, now,
			 scheduler->rings.count * TIME_PER_REOPENED_CPU, LONGEST_BURST))
		return 0;
	scheduler->has_new_threads = false;
	if (thread_filter_append(err, &woken, "pid", &scheduler->pids) < 0 ||
	    thread_filter_append(err, &switched, "prev_pid", &scheduler->pids) < 0)
		return -1;
	buffer_printf(&by_kernel, "(%s)&&" BY_KERNEL, buffer_text(&woken));
	buffer_printf(&by_thread, "(%s)&&!" BY_KERNEL, buffer_text(&woken));
	buffer_printf(&switched, "||");
	if (thread_filter_append(err, &switched, "next_pid", &scheduler->pids) < 0 ||
	    open_tracepoint(err, scheduler, scheduler->formats.waking_id, true, &by_kernel) < 0 ||
	    open_tracepoint(err, scheduler, scheduler->formats.waking_id, false, &by_thread) < 0 ||
	    open_tracepoint(err, scheduler, scheduler->formats.switch_id, false, &switched) < 0)
		return -1;
	if (old_count)
		close_first_events(scheduler, old_count);
	return 0;
}

/* ---- Reading */

/* A ring's oldest record. */
struct front {
	struct ring_reader reader;
	struct span raw;
	struct sample sample; /* its time is UINT64_MAX if the ring is empty */
};

typedef ARRAY(struct front) front_list;

static void fronts_finish(front_list *fronts)
{
	ARRAY_EACH(front, fronts)
		ring_reader_finish(&front->reader);
	array_free(fronts);
}

static void find_sample(struct scheduler_events *scheduler, struct front *front)
{
	static const struct sample_layout layout = { .sample_type = TRACEPOINT_SAMPLE_TYPE };

	for (; ring_reader_peek(&front->reader, &front->raw);
	     ring_reader_skip(&front->reader, front->raw)) {
		struct cursor as_sample = cursor_over(front->raw), as_other = as_sample;
		struct sideband_record other;

		if (sample_next(&as_sample, &layout, &front->sample)) {
			front->reader.ring->read_until = front->sample.time;
			return;
		}
		if (sideband_next(&as_other, SIDEBAND_SAMPLE_TYPE, &other) &&
		    other.type == PERF_RECORD_LOST) {
			scheduler->lost += other.lost_count;
			ledger_lose_between(LOSS_SCHEDULER_EVENTS, other.lost_count,
					    front->reader.ring->read_until, other.time);
			wakeup_tracker_forget(&scheduler->tracker);
		}
	}
	front->sample.time = UINT64_MAX;
}

/* Thread ids are used again, and threads change their names. */
static void forget_old_strangers(struct scheduler_events *scheduler, uint64_t now)
{
	if (now - scheduler->strangers_since < NS_PER_SECOND)
		return;
	scheduler->strangers_since = now;
	scheduler->strangers.count = 0;
	map_free(&scheduler->stranger_numbers);
}

int scheduler_events_read(struct error *err, struct scheduler_events *scheduler, uint64_t until)
{
	AUTO(fronts_finish) front_list fronts = { 0 };

	forget_old_strangers(scheduler, until);
	ARRAY_EACH(ring, &scheduler->rings) {
		if (ARRAY_PUSH(err, &fronts, (struct front){ .reader = ring_reader_start(ring) }) <
		    0)
			return -1;
		find_sample(scheduler, &ARRAY_LAST(&fronts));
	}
	while (fronts.count) {
		struct front *oldest = fronts.items;
		struct sched_event event;

		ARRAY_EACH(front, &fronts)
			oldest = front->sample.time < oldest->sample.time ? front : oldest;
		if (oldest->sample.time > until || oldest->sample.time == UINT64_MAX)
			break;
		if (sched_event_read(&scheduler->formats, &oldest->sample, &event) &&
		    wakeup_tracker_add(err, &scheduler->tracker, &event) < 0)
			return -1;
		ring_reader_skip(&oldest->reader, oldest->raw);
		find_sample(scheduler, oldest);
	}
	return 0;
}

void scheduler_events_report_losses(const struct scheduler_events *scheduler)
{
	if (scheduler->lost)
		notice("%" PRIu64
		       " scheduler events came faster than they could be read, so some waits have no known waker",
		       scheduler->lost);
}

void scheduler_events_free(struct scheduler_events *scheduler)
{
	ARRAY_EACH(fd, &scheduler->events)
		close(*fd);
	ARRAY_EACH(ring, &scheduler->rings)
		ring_close(ring);
	array_free(&scheduler->events);
	array_free(&scheduler->rings);
	array_free(&scheduler->strangers);
	map_free(&scheduler->stranger_numbers);
	map_free(&scheduler->pids);
	wakeup_tracker_free(&scheduler->tracker);
	*scheduler = (struct scheduler_events){ 0 };
}
