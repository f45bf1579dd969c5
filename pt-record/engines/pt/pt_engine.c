#include "pt-record/engines/pt/pt_engine.h"

#include <inttypes.h>

#include "common/util/notice.h"
#include "pt-record/engines/pt/state.h"
#include "pt-record/perf/kernel_code.h"
#include "pt-record/system/ledger.h"

static int note_record(struct error *err, struct monitor *monitor,
		       const struct sideband_record *record)
{
	struct aux_events *aux = &pt_engine_of(&monitor->engine)->aux;

	aux->was_in_vmx |=
		record->type == PERF_RECORD_AUX && (record->aux.flags & PERF_AUX_FLAG_PARTIAL);
	return monitor->context.rings_overwrite ? 0 : aux_events_note_record(err, aux, record);
}

static int enable(struct error *err, struct monitor *monitor)
{
	return aux_events_control(err, &pt_engine_of(&monitor->engine)->aux, PERF_EVENT_IOC_ENABLE);
}

static int trace_to_pause(void *monitor, uint32_t tid, uint32_t cpu)
{
	const struct pt_engine *pt = monitor;
	const struct aux_ring *ring = pt->uses_pause ? aux_events_ring(&pt->aux, cpu, tid) : NULL;

	return ring ? aux_ring_event_of(ring, tid) : -1;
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
	uint64_t complete_until = is_last ? 0 : monitor->serviced_until;
	uint64_t waits_until = monitor_takes_samples(monitor) ? complete_until : 0;

	(void)tick;
	if (aux_events_mark_heads(err, aux, &complete_until) < 0 ||
	    monitor_read_samples(err, monitor, is_last ? monitor_now(monitor) : waits_until) < 0 ||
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

	snapshot->time = max_u64(monitor_now(monitor), snapshot->hit.trigger.time);
	if (aux_events_copy_rings(err, &pt_engine_of(engine)->aux, snapshot) < 0 ||
	    monitor_complete_snapshot(err, monitor, snapshot) < 0)
		return -1;
	ARRAY_EACH(copy, &snapshot->copies)
		copy->private_until = map_get(&monitor->scope.stranger_times, copy->trace.cpu);
	return 0;
}

static int stop(struct error *err, struct engine *engine)
{
	struct aux_events *aux = &pt_engine_of(engine)->aux;

	aux->end_time = monitor_now(monitor_of(engine));
	if (aux_events_control(err, aux, PERF_EVENT_IOC_DISABLE) < 0)
		return -1;
	return monitor_read_last_sideband(err, monitor_of(engine));
}

static void report_losses(struct engine *engine)
{
	const struct aux_events *aux = &pt_engine_of(engine)->aux;
	bool lacks_branches =
		!aux->has_branches && (aux->context->info->pt_config & PT_CONFIG_BRANCH);

	monitor_report_losses(engine);
	if (aux->losses)
		notice("trace was lost in %" PRIu64
		       " place%s, when a ring ran full; raise --snapshot-size, lower --timer-resolution, or write to a faster disk or reader",
		       aux->losses, aux->losses == 1 ? "" : "s");
	ledger_lose(LOSS_TRACE, aux->was_in_vmx || lacks_branches);
	if (aux->was_in_vmx)
		notice("trace is missing, because this CPU cannot trace while the machine runs a virtual machine; end those, or use --engine sample");
	else if (lacks_branches)
		notice("the recording holds no branches: %s",
		       aux->filter
			       ? "no code ran inside --address-filter, or the kernel did not find its file"
			       : "the target did not run, or PT does not work here; try pt-record check");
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
		.save_code = monitor_save_code_now,
		.stop = stop,
		.report_losses = report_losses,
		.has_survivors = monitor_has_survivors,
		.destroy = destroy,
	};
	static const struct monitor_hooks hooks = { pt_engine_add_thread, note_record, enable,
						    trace_to_pause };
	struct pt_engine *pt = calloc(1, sizeof(*pt));

	if (!pt)
		return error_memory(err);
	pt->monitor.engine.operations = &operations;
	*ret = &pt->monitor.engine;
	return monitor_init(err, &pt->monitor, context, &hooks) < 0 ? -1
								    : pt_engine_set_up(err, pt);
}
