#include "pt-record/engines/sample/sample_engine.h"

#include "common/util/notice.h"
#include "pt-record/monitor/monitor.h"
#include "pt-record/perf/event.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/ledger.h"

#define SAMPLE_WINDOW (3 * NS_PER_SECOND)

/* Sampling goes on meanwhile, so a snapshot leaves no hole. */
static int copy_rings(struct error *err, struct engine *engine, struct snapshot *snapshot)
{
	struct monitor *monitor = monitor_of(engine);

	snapshot->time = monitor_now(monitor);
	return monitor_complete_snapshot(err, monitor, snapshot);
}

static int drain(struct error *err, struct engine *engine, bool tick, bool is_last)
{
	struct monitor *monitor = monitor_of(engine);
	/* A record is dated before it is written, and its CPU may be taken away in between. */
	uint64_t complete_until = monitor->serviced_until - 100 * NS_PER_MS;

	if (monitor_read_samples(err, monitor,
				 is_last ? monitor_now(monitor)
				 : tick	 ? complete_until
					 : 0) < 0)
		return -1;
	if (!tick && !is_last)
		return 0;
	if (monitor_save_code(err, monitor, is_last) < 0)
		return -1;
	return is_last ? 0 : recorder_round(err, monitor->context.recorder, complete_until);
}

static int stop(struct error *err, struct engine *engine)
{
	if (monitor_stop_sampling(err, monitor_of(engine)) < 0)
		return -1;
	return monitor_read_last_sideband(err, monitor_of(engine));
}

static void destroy(struct engine *engine)
{
	monitor_free(monitor_of(engine));
	free(engine);
}

static int check_settings(struct error *err, const struct settings *settings)
{
	const char *option = settings_trace_option(settings);
	struct perf_event_attr kernel = event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

	if (option)
		return error_usage(err,
				   "%s needs Intel PT hardware; the sample engine does not have it",
				   option);
	kernel.exclude_kernel = 0;
	return settings->traces_kernel && !sampler_may_see_kernel() ? event_refused(err, &kernel, 0)
								    : 0;
}

static void describe_sampling(struct monitor *monitor)
{
	const struct settings *settings = monitor->context.settings;
	struct capture_info *info = monitor->context.info;

	monitor->scope.uses_monotonic_clock = true;
	monitor->follows_new_threads = !settings->per_thread;
	monitor->engine.sample_window = SAMPLE_WINDOW;
	info->engine = "sample";
	info->per_cpu = true;
	info->sample_period = NS_PER_SECOND / settings_sample_rate(settings);
	info->anchor_realtime = clock_ns(CLOCK_REALTIME);
	info->anchor_time = info->anchor_monotonic = monitor_now(monitor);
	if (!monitor->context.rings_overwrite)
		return;
	info->ring_size = settings->ring_size ?: 1;
	monitor->engine.sample_ring_size = settings->ring_size * monitor->scope.cpus.count;
}

int sample_engine_create(struct error *err, const struct engine_context *context,
			 struct engine **ret)
{
	static const struct engine_operations operations = {
		.start = monitor_start,
		.service = monitor_service,
		.describe_ending = monitor_describe_ending,
		.copy_rings = copy_rings,
		.drain = drain,
		.save_code = monitor_save_code_now,
		.stop = stop,
		.report_losses = monitor_report_losses,
		.has_survivors = monitor_has_survivors,
		.destroy = destroy,
	};
	static const struct monitor_hooks no_hooks;
	struct sched_formats formats;
	struct error refusal;

	if (check_settings(err, context->settings) < 0)
		return -1;

	struct monitor *monitor = calloc(1, sizeof(*monitor));

	if (!monitor)
		return error_memory(err);
	monitor->engine.operations = &operations;
	*ret = &monitor->engine;
	if (monitor_init(err, monitor, context, &no_hooks) < 0)
		return -1;
	describe_sampling(monitor);
	if (monitor_prepare_target(err, monitor) < 0 || monitor_open_events(err, monitor) < 0)
		return -1;
	context->info->traces_kernel = monitor_samples_kernel(monitor);
	ledger_lose(LOSS_KERNEL_SAMPLES, !monitor_samples_kernel(monitor));
	ledger_lose(LOSS_WAKEUPS_DENIED,
		    !context->info->has_wakeups && !context->settings->no_wakeups);
	if (!monitor_samples_kernel(monitor))
		notice("only user code is sampled; root would add " ROOT_ADDS_TO_SAMPLES
		       ", and tell who woke whom");
	else if (!context->info->has_wakeups && !context->settings->no_wakeups &&
		 scheduler_events_check(&refusal, &formats) < 0)
		notice("who woke whom is not recorded: %s", refusal.message);
	return 0;
}
