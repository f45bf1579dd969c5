#include "pt-record/engines/sample/sample_engine.h"

#include "pt-record/monitor/monitor.h"
#include "pt-record/perf/event.h"

#define SAMPLE_WINDOW (3 * NS_PER_SECOND)

/* Sampling goes on meanwhile, so a snapshot leaves no hole. */
static int copy_rings(struct error *err, struct engine *engine, struct snapshot *snapshot)
{
	struct monitor *monitor = monitor_of(engine);

	snapshot->time = monitor_now(monitor);
	return monitor_complete_snapshot(err, monitor, snapshot);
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

	monitor_use_monotonic_clock(monitor);
	monitor->engine.sample_window = SAMPLE_WINDOW;
	info->engine = "sample";
	info->per_cpu = true;
	info->sample_period = NS_PER_SECOND / settings_sample_rate(settings);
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
		.drain = monitor_drain,
		.save_code = monitor_save_code_now,
		.stop = monitor_stop,
		.report_losses = monitor_report_losses,
		.has_survivors = monitor_has_survivors,
		.destroy = destroy,
	};
	static const struct monitor_hooks no_hooks;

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
	monitor_tell_limits(monitor);
	return 0;
}
