#include "pt-record/engines/pt/pt_engine.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#include "common/util/notice.h"
#include "pt-record/engines/pt/state.h"
#include "pt-record/perf/kernel_code.h"

static int note_record(struct error *err, struct monitor *monitor,
		       const struct sideband_record *record)
{
	if (monitor->context.rings_overwrite)
		return 0;
	return aux_events_note_record(err, &pt_engine_of(&monitor->engine)->aux, record);
}

static int enable(struct error *err, struct monitor *monitor)
{
	(void)err;
	aux_events_control(&pt_engine_of(&monitor->engine)->aux, PERF_EVENT_IOC_ENABLE);
	return 0;
}

static int start(struct error *err, struct engine *engine)
{
	const struct engine_context *context = &monitor_of(engine)->context;

	/* Only now, because opening perf events makes the kernel patch itself. */
	if (context->settings->traces_kernel && kernel_code_save(err, context->recorder) < 0)
		return -1;
	return monitor_start(err, engine);
}

static int drain(struct error *err, struct engine *engine, bool tick, bool is_last)
{
	struct monitor *monitor = monitor_of(engine);
	struct aux_events *aux = &pt_engine_of(engine)->aux;
	uint64_t complete_until = aux_events_mark_heads(aux, is_last ? 0 : monitor->serviced_until);

	(void)tick;
	if (monitor_read_sideband(err, monitor) < 0 ||
	    monitor_save_code(err, monitor, is_last) < 0 || aux_events_write(err, aux, is_last) < 0)
		return -1;
	if (complete_until <= aux->round_time || monitor->last_record_time < aux->round_time)
		return 0;
	aux->round_time = complete_until;
	return recorder_round(err, monitor->context.recorder, complete_until);
}

static int copy_rings(struct error *err, struct engine *engine, struct snapshot *snapshot)
{
	struct monitor *monitor = monitor_of(engine);
	const struct aux_events *aux = &pt_engine_of(engine)->aux;
	struct capture_pause pause = { .from = monitor_now(monitor) };

	aux_events_control(aux, PERF_EVENT_IOC_DISABLE);
	snapshot->time = max_u64(monitor_now(monitor), snapshot->hit.trigger.time);
	if (aux_events_copy_rings(err, aux, snapshot) < 0)
		return -1;
	if (!snapshot->is_last)
		aux_events_control(aux, PERF_EVENT_IOC_ENABLE);
	pause.to = monitor_now(monitor);
	if (monitor_complete_snapshot(err, monitor, snapshot) < 0)
		return -1;
	return recorder_pause(err, monitor->context.recorder, pause);
}

static int stop(struct error *err, struct engine *engine)
{
	aux_events_control(&pt_engine_of(engine)->aux, PERF_EVENT_IOC_DISABLE);
	return monitor_read_last_sideband(err, monitor_of(engine));
}

static void report_losses(struct engine *engine)
{
	uint64_t losses = pt_engine_of(engine)->aux.losses;

	monitor_report_losses(engine);
	if (losses)
		notice("trace was lost in %" PRIu64
		       " place%s, when a ring ran full; raise --snapshot-size, lower --timer-resolution, or write to a faster disk or reader",
		       losses, losses == 1 ? "" : "s");
}

static void destroy(struct engine *engine)
{
	struct pt_engine *pt = pt_engine_of(engine);

	aux_events_free(&pt->aux);
	monitor_free(&pt->monitor);
	address_filters_free(&pt->filters);
	free(pt);
}

int pt_engine_create(struct error *err, const struct engine_context *context, struct engine **ret)
{
	static const struct engine_operations operations = {
		.start = start,
		.service = monitor_service,
		.describe_ending = monitor_describe_ending,
		.copy_rings = copy_rings,
		.drain = drain,
		.stop = stop,
		.report_losses = report_losses,
		.destroy = destroy,
	};
	static const struct monitor_hooks hooks = { pt_engine_add_thread, note_record, enable };
	struct pt_engine *pt = calloc(1, sizeof(*pt));

	if (!pt)
		return error_memory(err);
	pt->monitor.engine.operations = &operations;
	*ret = &pt->monitor.engine;
	return monitor_init(err, &pt->monitor, context, &hooks) < 0 ? -1
								    : pt_engine_set_up(err, pt);
}
