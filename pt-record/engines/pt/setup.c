/* Opens the hardware engine's events, with rings as large as the limits allow. */
#include <x86intrin.h>

#include "common/util/notice.h"
#include "pt-record/engines/pt/device.h"
#include "pt-record/engines/pt/state.h"
#include "pt-record/perf/event.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/kernel_settings.h"

#define SMALLEST_CHOSEN_RING (32 * KIB)
#define SMALLEST_FULL_RING (8 * KIB)
#define ANCHOR_TRIES 8

static bool is_selected(const struct pt_engine *pt, struct thread_id thread)
{
	const struct settings *settings = pt->recorder->settings;

	return !settings->single_thread || !settings->pids.count ||
	       id_list_has(&settings->pids, thread.tid);
}

static int trace_thread(struct error *err, struct pt_engine *pt, struct thread_id thread, bool late)
{
	const struct recorder *recorder = pt->recorder;
	bool stops_in_kernel = recorder->target && !recorder->info.per_cpu &&
			       !recorder->settings->slower_than &&
			       !recorder->settings->full_execution;
	int leader = -1;

	if (stops_in_kernel && stoppers_add(err, &pt->breakpoints.stoppers, thread, &leader) < 0)
		return -1;

	int added = aux_events_add_thread(err, &pt->aux, thread, late, leader);

	if (added == 0 && leader >= 0) {
		stoppers_drop_last(&pt->breakpoints.stoppers);
		added = aux_events_add_thread(err, &pt->aux, thread, late, -1);
	}
	if (added == 0 && errno != ESRCH) {
		struct perf_event_attr attributes = aux_events_attributes(&pt->aux);

		return event_refused(err, &attributes, thread.pid);
	}
	return added <= 0 || recorder->info.per_cpu ? added : ARRAY_PUSH(err, &pt->threads, thread);
}

/* Sideband comes first, so that a thread that inherits PT is sure to inherit that too. */
static int add_thread(struct error *err, void *context, struct thread_id thread, bool late)
{
	struct pt_engine *pt = context;

	if (sideband_events_add_thread(err, &pt->sideband, thread.tid) < 0 ||
	    crashes_add_thread(err, &pt->crashes, &pt->sideband, thread.tid) < 0)
		return -1;
	if (is_selected(pt, thread) && trace_thread(err, pt, thread, late) < 0)
		return -1;
	return 0;
}

static int open_events(struct error *err, struct pt_engine *pt, uint32_t type, size_t ring_size)
{
	struct recorder *recorder = pt->recorder;

	pt->aux = (struct aux_events){
		.recorder = recorder,
		.scope = &pt->scope,
		.type = type,
		.filter = pt->filters.count ? buffer_text(&pt->filters.for_kernel) : NULL,
		.ring_size = ring_size,
		.sideband = &pt->sideband.merger,
	};
	pt->breakpoints.only_threads = recorder->info.per_cpu ? NULL : &pt->threads;
	if (sideband_events_init(err, &pt->sideband, &pt->scope) < 0 ||
	    (recorder->target &&
	     breakpoint_events_init(err, &pt->breakpoints, &pt->scope, hardware_listener(pt)) < 0))
		return -1;
	ARRAY_EACH(pid, &recorder->pids) {
		if (threads_visit(err, *pid, add_thread, pt) < 0)
			return -1;
	}
	if (!pt->aux.rings.count)
		return error_set(err, "process %u has ended", recorder->pids.items[0]);
	return 0;
}

void pt_engine_close_events(struct pt_engine *pt)
{
	aux_events_free(&pt->aux);
	breakpoint_events_free(&pt->breakpoints);
	sideband_events_free(&pt->sideband);
	array_free(&pt->threads);
}

static int open_largest_rings(struct error *err, struct pt_engine *pt, uint32_t type)
{
	const struct settings *settings = pt->recorder->settings;
	size_t size = settings->ring_size ?: DEFAULT_RING_SIZE;

	if (settings->full_execution)
		size = max_u64(size, SMALLEST_FULL_RING);
	while (open_events(err, pt, type, size) < 0) {
		if (!pt->aux.rings_too_large || settings->ring_size || size == SMALLEST_CHOSEN_RING)
			return -1;
		pt_engine_close_events(pt);
		size /= 2;
	}
	if (!settings->ring_size && size < DEFAULT_RING_SIZE)
		notice("the locked-memory limit allows rings of only %s; for more, raise ulimit -l or run as root",
		       format_size(size).text);
	pt->recorder->info.ring_size = settings->full_execution ? 0 : size;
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

static int describe_hardware(struct error *err, struct pt_engine *pt)
{
	const struct settings *settings = pt->recorder->settings;
	struct capture_info *info = &pt->recorder->info;

	info->engine = "pt";
	if (pt_device_choose_config(err, settings, &info->pt_config) < 0 ||
	    read_clocks(err, settings->traces_kernel, info) < 0)
		return -1;
	pt->scope.clock = info->tsc;
	pt_device_describe(info);
	info->per_cpu = !settings->per_thread && info->tsc.mult;
	if (!info->tsc.mult)
		notice("the kernel's clock does not follow the TSC here, so times are in ticks, and threads that start later are not traced");
	return 0;
}

static int fork_command(struct error *err, struct pt_engine *pt)
{
	struct recorder *recorder = pt->recorder;
	const string_list *command = &recorder->settings->command;

	if (!command->count)
		return 0;
	if (child_fork(err, pt->child, recorder->settings, command->items, NULL, -1) < 0)
		return -1;
	return ARRAY_PUSH(err, &recorder->pids, (uint32_t)pt->child->pid);
}

int pt_engine_set_up(struct error *err, struct pt_engine *pt, const struct program_files *files)
{
	const struct settings *settings = pt->recorder->settings;
	uint32_t type;

	if (pt_device_type(err, settings_hardware_option(settings), &type) < 0 ||
	    describe_hardware(err, pt) < 0 ||
	    address_filters_resolve(err, &settings->filters, files, &pt->filters) < 0 ||
	    fork_command(err, pt) < 0 || crashes_init(err, &pt->crashes, &pt->scope) < 0)
		return -1;
	pt->recorder->info.filter = buffer_text(&pt->filters.for_recording);
	raise_descriptor_limit(); /* after the fork, so that the command does not get it */
	if (open_largest_rings(err, pt, type) < 0)
		return -1;

	int watched =
		settings->traces_kernel ? sideband_events_watch_kernel(err, &pt->sideband) : 1;

	if (watched == 0)
		notice("the kernel's changes to its own code cannot be followed, so some of its trace may not decode; run as root");
	return watched < 0 ? -1 : 0;
}
