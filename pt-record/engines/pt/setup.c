/* Opens the PT engine's events, with rings as large as the limits allow. */
#include "common/util/notice.h"
#include "pt-record/engines/pt/device.h"
#include "pt-record/engines/pt/ring_size.h"
#include "pt-record/engines/pt/state.h"
#include "pt-record/perf/event.h"
#include "pt-record/system/anchor.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/ledger.h"

#define SMALLEST_CHOSEN_RING (32 * KIB)
#define SAMPLE_RATE 1000
#define SAMPLE_WINDOW NS_PER_SECOND

int pt_engine_add_thread(struct error *err, struct monitor *monitor, struct thread_id thread,
			 bool late)
{
	struct pt_engine *pt = pt_engine_of(&monitor->engine);
	struct aux_events *aux = &pt->aux;
	struct stoppers *stoppers = pt->uses_stoppers ? monitor->probes->stoppers : NULL;
	int leader = -1;

	if (stoppers && stoppers_add(err, stoppers, thread, &leader) < 0)
		return -1;

	int added = aux_events_add_thread(err, aux, thread, late, leader);

	if (added == 0 && leader >= 0) {
		stoppers_drop_last(stoppers);
		added = aux_events_add_thread(err, aux, thread, late, -1);
	}
	if (added == 0 && errno != ESRCH) {
		struct perf_event_attr attributes = aux_events_attributes(aux);

		return event_refused(err, &attributes, thread.pid);
	}
	return added;
}

static int open_events(struct error *err, struct pt_engine *pt, uint32_t type, size_t ring_size)
{
	pt->aux = (struct aux_events){
		.context = &pt->monitor.context,
		.scope = &pt->monitor.scope,
		.type = type,
		.filter = pt->filters.count ? buffer_text(&pt->filters.for_kernel) : NULL,
		.ring_size = ring_size,
		.sideband = &pt->monitor.sideband.merger,
	};
	return monitor_open_events(err, &pt->monitor);
}

static int open_largest_rings(struct error *err, struct pt_engine *pt, uint32_t type)
{
	const struct engine_context *context = &pt->monitor.context;
	const struct settings *settings = context->settings;
	size_t ring_count = context->info->per_cpu ? pt->monitor.scope.cpus.count
						   : threads_count(context->pids);
	size_t wanted = ring_size_wanted(context, ring_count), size = wanted;

	/* The rings of samples come after those of trace, and may be the ones that do not fit. */
	while (open_events(err, pt, type, size) < 0) {
		if (!error_is_memory(err) || settings->ring_size || size == SMALLEST_CHOSEN_RING)
			return -1;
		aux_events_free(&pt->aux);
		monitor_close_events(&pt->monitor);
		size /= 2;
	}
	ring_size_report(context, wanted, size);
	context->info->ring_size = context->rings_overwrite ? size : 0;
	return 0;
}

/* A dummy event on ourselves shows the clock's conversion, and whether we may open events at
 * all. */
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

	struct anchor anchor = anchor_take(&info->tsc);

	info->anchor_time = anchor.time;
	info->anchor_realtime = anchor.realtime;
	info->anchor_monotonic = anchor.monotonic;
	return 0;
}

static int describe_hardware(struct error *err, struct pt_engine *pt)
{
	const struct settings *settings = pt->monitor.context.settings;
	struct capture_info *info = pt->monitor.context.info;

	info->engine = "pt";
	if (pt_device_choose_config(err, settings, &info->pt_config) < 0 ||
	    read_clocks(err, settings->traces_kernel, info) < 0)
		return -1;
	pt->monitor.scope.clock = info->tsc;
	pt_device_describe(info);
	info->per_cpu = !settings->per_thread && info->tsc.mult;
	pt->monitor.follows_new_threads = info->per_cpu;
	if (!info->per_cpu && pt->monitor.scope.records_everyone)
		return error_set(
			err,
			"the kernel's clock does not follow the TSC here, so a CPU's trace could not be given to its threads; use --engine sample");
	pt->monitor.scope.is_cpu_wide &= info->per_cpu;
	/* A ring holds only milliseconds, so samples cover the rest of a longer call. */
	if (info->tsc.mult && ((settings_time_calls(settings) && !settings->full_execution) ||
			       settings->sample_rate)) {
		info->sample_period = NS_PER_SECOND / (settings->sample_rate ?: SAMPLE_RATE);
		pt->monitor.engine.sample_window = SAMPLE_WINDOW;
	}
	if (!info->tsc.mult) {
		ledger_lose(LOSS_UNTRACED, 1);
		notice("the kernel's clock does not follow the TSC here, so times are in ticks, and threads that start later are not traced");
	}
	return 0;
}

/* A paused trace would need another event to start it again, so only the last hit may pause it. A
 * CPU-wide trace is never paused, since the hit might be another process's. */
static void choose_how_to_stop(struct pt_engine *pt, uint32_t type)
{
	const struct engine_context *context = &pt->monitor.context;
	bool first_hit_is_last = context->settings->max_snapshots == 1;

	if (!context->target || settings_time_calls(context->settings) || !context->rings_overwrite)
		return;
	if (context->info->per_cpu)
		pt->uses_pause = first_hit_is_last && !pt->monitor.scope.is_cpu_wide &&
				 pt_device_can_pause(type);
	else
		pt->uses_stoppers = first_hit_is_last || stoppers_can_restart();
	pt->monitor.stops_trace_at_hit = pt->uses_pause || pt->uses_stoppers;
}

int pt_engine_set_up(struct error *err, struct pt_engine *pt)
{
	const struct settings *settings = pt->monitor.context.settings;
	uint32_t type;

	if (pt_device_type(err, settings_hardware_option(settings), &type) < 0 ||
	    describe_hardware(err, pt) < 0 ||
	    address_filters_resolve(err, settings, pt->monitor.context.files, &pt->filters) < 0 ||
	    monitor_prepare_target(err, &pt->monitor) < 0)
		return -1;
	pt->monitor.context.info->filter = buffer_text(&pt->filters.for_recording);
	choose_how_to_stop(pt, type);
	if (open_largest_rings(err, pt, type) < 0)
		return -1;

	int watched = settings->traces_kernel
			      ? sideband_events_watch_kernel(err, &pt->monitor.sideband)
			      : 1;

	if (watched == 0) {
		ledger_lose(LOSS_KERNEL_CODE, 1);
		notice("the kernel's changes to its own code cannot be followed, so some of its trace may not decode; run as root");
	}
	return watched < 0 ? -1 : 0;
}
