/* Opens the hardware engine's events, with rings as large as the limits allow. */
#include <x86intrin.h>

#include "common/util/notice.h"
#include "pt-record/hardware/device.h"
#include "pt-record/hardware/event.h"
#include "pt-record/hardware/state.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/kernel_settings.h"

#define SMALLEST_CHOSEN_RING (32 * KIB)
#define SMALLEST_FULL_RING (8 * KIB)
#define ANCHOR_TRIES 8

static bool is_selected(const struct hardware *hardware, struct thread_id thread)
{
	const struct settings *settings = hardware->recorder->settings;

	return !settings->single_thread || !settings->pids.count ||
	       id_list_has(&settings->pids, thread.tid);
}

static int trace_thread(struct error *err, struct hardware *hardware, struct thread_id thread,
			bool late)
{
	const struct recorder *recorder = hardware->recorder;
	bool stops_in_kernel = recorder->target && !recorder->info.per_cpu &&
			       !recorder->settings->slower_than &&
			       !recorder->settings->full_execution;
	int leader = -1;

	if (stops_in_kernel && stoppers_add(err, &hardware->watcher.stoppers, thread, &leader) < 0)
		return -1;

	int added = tracer_add_thread(err, &hardware->tracer, thread, late, leader);

	if (added == 0 && leader >= 0) {
		stoppers_drop_last(&hardware->watcher.stoppers);
		added = tracer_add_thread(err, &hardware->tracer, thread, late, -1);
	}
	if (added == 0 && errno != ESRCH) {
		struct perf_event_attr attributes = tracer_attributes(&hardware->tracer);

		return event_refused(err, &attributes, thread.pid);
	}
	return added <= 0 || recorder->info.per_cpu ? added
						    : ARRAY_PUSH(err, &hardware->threads, thread);
}

/* Sideband comes first, so that a thread that inherits PT is sure to inherit that too. */
static int add_thread(struct error *err, void *context, struct thread_id thread, bool late)
{
	struct hardware *hardware = context;

	if (observer_add_thread(err, &hardware->observer, thread.tid) < 0 ||
	    crashes_add_thread(err, &hardware->crashes, &hardware->observer, thread.tid) < 0)
		return -1;
	if (is_selected(hardware, thread) && trace_thread(err, hardware, thread, late) < 0)
		return -1;
	return 0;
}

static int open_events(struct error *err, struct hardware *hardware, uint32_t type,
		       size_t ring_size)
{
	struct recorder *recorder = hardware->recorder;

	hardware->tracer = (struct tracer){
		.recorder = recorder,
		.scope = &hardware->scope,
		.type = type,
		.filter =
			hardware->filters.count ? buffer_text(&hardware->filters.for_kernel) : NULL,
		.ring_size = ring_size,
		.sideband = &hardware->observer.merger,
	};
	hardware->watcher.only_threads = recorder->info.per_cpu ? NULL : &hardware->threads;
	if (observer_init(err, &hardware->observer, &hardware->scope) < 0 ||
	    (recorder->target && watcher_init(err, &hardware->watcher, &hardware->scope,
					      hardware_listener(hardware)) < 0))
		return -1;
	ARRAY_EACH(pid, &recorder->pids) {
		if (threads_visit(err, *pid, add_thread, hardware) < 0)
			return -1;
	}
	if (!hardware->tracer.rings.count)
		return error_set(err, "process %u has ended", recorder->pids.items[0]);
	return 0;
}

void hardware_close_events(struct hardware *hardware)
{
	tracer_free(&hardware->tracer);
	watcher_free(&hardware->watcher);
	observer_free(&hardware->observer);
	array_free(&hardware->threads);
}

static int open_largest_rings(struct error *err, struct hardware *hardware, uint32_t type)
{
	const struct settings *settings = hardware->recorder->settings;
	size_t size = settings->ring_size ?: DEFAULT_RING_SIZE;

	if (settings->full_execution)
		size = max_u64(size, SMALLEST_FULL_RING);
	while (open_events(err, hardware, type, size) < 0) {
		if (!hardware->tracer.rings_too_large || settings->ring_size ||
		    size == SMALLEST_CHOSEN_RING)
			return -1;
		hardware_close_events(hardware);
		size /= 2;
	}
	if (!settings->ring_size && size < DEFAULT_RING_SIZE)
		notice("the locked-memory limit allows rings of only %s; for more, raise ulimit -l or run as root",
		       format_size(size).text);
	hardware->recorder->info.ring_size = settings->full_execution ? 0 : size;
	return 0;
}

/* A jitdump is dated by the monotonic clock, so a page fault between two of the readings would
 * shift all of its code in time. The quickest try is kept. */
static void take_anchor(struct capture_info *info)
{
	uint64_t quickest = UINT64_MAX;

	for (int i = 0; i < ANCHOR_TRIES; i++) {
		uint64_t before = __rdtsc();
		uint64_t realtime = clock_ns(CLOCK_REALTIME), monotonic = clock_ns(CLOCK_MONOTONIC);
		uint64_t after = __rdtsc();

		if (after - before >= quickest)
			continue;
		quickest = after - before;
		info->anchor_time = tsc_to_ns(&info->tsc, after);
		info->anchor_realtime = realtime;
		info->anchor_monotonic = monotonic;
	}
}

/* An idle event on ourselves shows the clock, and whether we may open events at all. */
static int read_clocks(struct error *err, bool traces_kernel, struct capture_info *info)
{
	struct perf_event_attr idle = event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	AUTO(ring_close) struct ring ring = { 0 };

	idle.disabled = 0;
	idle.exclude_kernel = !traces_kernel;

	int fd = event_open(&idle, 0, ANY_CPU, -1);

	if (fd < 0)
		return event_refused(err, &idle, 0);
	if (ring_add_event(err, &ring, fd) < 0)
		return -1;
	info->tsc = ring_tsc_conversion(&ring);
	take_anchor(info);
	return 0;
}

static int describe_hardware(struct error *err, struct hardware *hardware)
{
	const struct settings *settings = hardware->recorder->settings;
	struct capture_info *info = &hardware->recorder->info;

	info->engine = "pt";
	if (pt_device_choose_config(err, settings, &info->pt_config) < 0 ||
	    read_clocks(err, settings->traces_kernel, info) < 0)
		return -1;
	hardware->scope.clock = info->tsc;
	pt_device_describe(info);
	info->per_cpu = !settings->per_thread && info->tsc.mult;
	if (!info->tsc.mult)
		notice("the kernel's clock does not follow the TSC here, so times are in ticks, and threads that start later are not traced");
	return 0;
}

static int fork_command(struct error *err, struct hardware *hardware)
{
	struct recorder *recorder = hardware->recorder;
	const string_list *command = &recorder->settings->command;

	if (!command->count)
		return 0;
	if (child_fork(err, hardware->child, recorder->settings, command->items, NULL, -1) < 0)
		return -1;
	return ARRAY_PUSH(err, &recorder->pids, (uint32_t)hardware->child->pid);
}

int hardware_set_up(struct error *err, struct hardware *hardware, const struct program_files *files)
{
	const struct settings *settings = hardware->recorder->settings;
	uint32_t type;

	if (pt_device_type(err, settings_hardware_option(settings), &type) < 0 ||
	    describe_hardware(err, hardware) < 0 ||
	    filters_resolve(err, &settings->filters, files, &hardware->filters) < 0 ||
	    fork_command(err, hardware) < 0 ||
	    crashes_init(err, &hardware->crashes, &hardware->scope) < 0)
		return -1;
	hardware->recorder->info.filter = buffer_text(&hardware->filters.for_recording);
	raise_descriptor_limit(); /* after the fork, so that the command does not get it */
	if (open_largest_rings(err, hardware, type) < 0)
		return -1;

	int watched = settings->traces_kernel ? observer_watch_kernel(err, &hardware->observer) : 1;

	if (watched == 0)
		notice("the kernel's changes to its own code cannot be followed, so some of its trace may not decode; run as root");
	return watched < 0 ? -1 : 0;
}
