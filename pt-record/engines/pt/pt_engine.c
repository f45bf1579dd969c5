#include "pt-record/engines/pt/pt_engine.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#include "common/util/notice.h"
#include "pt-record/engines/pt/state.h"
#include "pt-record/perf/kernel_code.h"
#include "pt-record/system/hold.h"
#include "pt-record/system/proc.h"

/* At this rate, the 40 us that two traps take in a virtual machine are a tenth of a core. */
#define HOT_CALLS_PER_SECOND 2500
/* Enough that a short burst does not count. */
#define CALLS_PER_RATE_CHECK 5000

static struct pt_engine *pt_engine_of(const struct engine *engine)
{
	return (struct pt_engine *)engine;
}

static uint64_t now(const struct pt_engine *pt)
{
	return scope_now(&pt->scope) ?: pt->last_record_time;
}

/* ---- Sideband */

static int handle_mapping(struct error *err, struct pt_engine *pt,
			  const struct sideband_record *record)
{
	struct mapped_code code;
	int result = recorder_mapping(err, pt->recorder, record, &code);
	AUTO(array_free) offset_list addresses = code.trigger_addresses;

	if (result < 0 || memory_code_note(err, &pt->memory_code, record, code.needs_copy) < 0)
		return -1;
	if (!addresses.count)
		breakpoint_events_disarm(&pt->breakpoints, record->pid, record->mmap.start,
					 record->mmap.size);
	ARRAY_EACH(address, &addresses) {
		if (breakpoint_events_arm(err, &pt->breakpoints, record->pid, *address) < 0)
			return -1;
	}
	return 0;
}

static int handle_new_process(struct error *err, struct pt_engine *pt,
			      const struct sideband_record *record)
{
	breakpoint_events_forget_process(&pt->breakpoints, record->pid);
	if (!pt->recorder->info.per_cpu)
		return 0; /* it is not traced */
	if (breakpoint_events_arm_child(err, &pt->breakpoints, record) < 0)
		return -1;
	return crashes_add_child(err, &pt->crashes, record->pid);
}

static int handle_record(struct error *err, struct pt_engine *pt,
			 const struct sideband_record *record)
{
	bool is_exec =
		record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC);

	pt->last_record_time = max_u64(pt->last_record_time, record->time);
	if (pt->recorder->settings->full_execution &&
	    aux_events_note_record(err, &pt->aux, record) < 0)
		return -1;
	if (record->type == PERF_RECORD_AUX)
		return 0; /* a loss is stored with the trace */
	if (record->type == PERF_RECORD_SAMPLE)
		return crashes_read_sample(err, &pt->crashes, record->raw);
	if (sideband_maps_code(record))
		return handle_mapping(err, pt, record);
	if (is_exec)
		breakpoint_events_forget_process(&pt->breakpoints, record->pid);
	if (record->type == PERF_RECORD_FORK && record->pid == record->tid &&
	    handle_new_process(err, pt, record) < 0)
		return -1;
	if (record->type == PERF_RECORD_EXIT) {
		pt->last_exit_time = record->time;
		pt->has_new_exits = true;
	}
	if (memory_code_note(err, &pt->memory_code, record, false) < 0)
		return -1;
	return recorder_sideband(err, pt->recorder, record);
}

static int handle_records(struct error *err, struct pt_engine *pt,
			  const struct record_list *records)
{
	ARRAY_EACH(listed, &records->records) {
		struct sideband_record record = record_list_get(records, listed);

		if (handle_record(err, pt, &record) < 0)
			return -1;
	}
	return 0;
}

static int read_sideband(struct error *err, struct pt_engine *pt)
{
	if (merger_collect(err, &pt->sideband.merger) < 0)
		return -1;
	return handle_records(err, pt, &pt->sideband.merger.ready);
}

/* The kernel reports a loss only with the next record that fits, and there may be none. */
static int read_last_sideband(struct error *err, struct pt_engine *pt)
{
	uint64_t lost = sideband_events_lost_records(&pt->sideband);

	if (read_sideband(err, pt) < 0)
		return -1;
	if (lost <= pt->recorder->lost_records)
		return 0;

	struct sideband_record record = { .type = PERF_RECORD_LOST,
					  .pid = UNKNOWN_ID,
					  .tid = UNKNOWN_ID,
					  .cpu = UNKNOWN_ID,
					  .time = pt->last_record_time,
					  .lost_count = lost - pt->recorder->lost_records };

	return recorder_sideband(err, pt->recorder, &record);
}

/* ---- Triggers */

static void check_call_rate(struct pt_engine *pt, uint64_t time)
{
	struct call_rate *rate = &pt->rate;

	if (rate->has_warned || rate->calls++ % CALLS_PER_RATE_CHECK)
		return;

	uint64_t per_second = CALLS_PER_RATE_CHECK * NS_PER_SECOND / (time - rate->since + 1);

	rate->has_warned = rate->since && per_second >= HOT_CALLS_PER_SECOND;
	rate->since = time;
	if (rate->has_warned)
		notice("%s is called %" PRIu64
		       " times a second, and timing it costs two traps a call; to spare the program, let it time itself and call magic_trace_stop_indicator (--trigger .)",
		       recorder_trigger_name(pt->recorder), per_second);
}

static int trigger_reached(struct error *err, void *context, const struct call_event *event)
{
	struct pt_engine *pt = context;
	struct recorder *recorder = pt->recorder;

	if (recorder->settings->slower_than) {
		check_call_rate(pt, event->time);
	} else if (event->time < pt->last_snapshot_end) {
		/* It came before we could stop the rings, so the last snapshot has it. */
		recorder->unrecorded_hits += !recorder->done;
		return 0;
	}
	return recorder_trigger_reached(err, recorder, event);
}

static int trigger_returned(struct error *err, void *context, const struct call_event *event)
{
	return recorder_trigger_returned(err, ((struct pt_engine *)context)->recorder, event);
}

struct hit_listener hardware_listener(struct pt_engine *pt)
{
	struct recorder *recorder = pt->recorder;

	return (struct hit_listener){ pt, trigger_reached, trigger_returned,
				      recorder->settings->slower_than ? &recorder->timer : NULL };
}

static int handle_crashes(struct error *err, struct pt_engine *pt)
{
	struct recorder *recorder = pt->recorder;

	for (struct capture_trigger crash; crashes_next(&pt->crashes, &crash);) {
		crash.time = crash.time ?: pt->last_exit_time;
		if (id_list_has(&recorder->pids, crash.pid))
			pt->engine.crash = crash;
		else if (recorder->info.per_cpu && recorder_child_crashed(err, recorder, crash) < 0)
			return -1;
	}
	return 0;
}

/* ---- The engine */

/* A JIT's files are cheap to follow. Its memory is not, so it must rest unless `is_urgent`. */
static int save_code(struct error *err, struct pt_engine *pt, bool is_urgent)
{
	struct recorder *recorder = pt->recorder;

	if ((is_urgent || memory_code_is_rested(&pt->memory_code)) &&
	    memory_code_scan(err, &pt->memory_code, recorder, now(pt)) < 0)
		return -1;
	return jit_files_read(err, &recorder->jit_files, recorder->writer, now(pt));
}

/* `noted_until`: all sideband from before this time has been handled. */
static int write_trace(struct error *err, struct pt_engine *pt, uint64_t noted_until, bool is_last)
{
	struct aux_events *aux = &pt->aux;
	uint64_t complete_until = aux_events_mark_heads(aux, noted_until);

	if (read_sideband(err, pt) < 0 || save_code(err, pt, is_last) < 0 ||
	    aux_events_write(err, aux, is_last) < 0)
		return -1;
	if (complete_until <= aux->round_time || pt->last_record_time < aux->round_time)
		return 0;
	aux->round_time = complete_until;
	return recorder_item(err, pt->recorder,
			     (struct capture_item){ CAPTURE_ROUND, .round_time = complete_until });
}

static int service(struct error *err, struct engine *engine, bool tick)
{
	struct pt_engine *pt = pt_engine_of(engine);
	struct recorder *recorder = pt->recorder;
	uint64_t began = now(pt);

	scope_clear_wakeups(&pt->scope);
	/* Hits come first: the rings are being overwritten. */
	if (breakpoint_events_service(err, &pt->breakpoints) < 0 || read_sideband(err, pt) < 0 ||
	    handle_crashes(err, pt) < 0)
		return -1;
	if (tick && pt->has_new_exits) {
		pt->has_new_exits = false;
		breakpoint_events_collect_garbage(&pt->breakpoints);
	}
	/* Else the rings wake us when there is work. */
	engine->is_quiet = !recorder->settings->full_execution && !pt->memory_code.has_any;
	/* With the output behind, trace stays in the rings, and the kernel tells what is lost. */
	if (recorder->settings->full_execution)
		return writer_backlog(recorder->writer) > WRITER_TRACE_BACKLOG
			       ? 0
			       : write_trace(err, pt, began, false);
	return tick || pt->memory_code.has_new_mappings ? save_code(err, pt, false) : 0;
}

static int copy_rings(struct error *err, struct engine *engine, struct snapshot *snapshot)
{
	struct pt_engine *pt = pt_engine_of(engine);
	struct capture_pause pause = { .from = now(pt) };

	aux_events_control(&pt->aux, PERF_EVENT_IOC_DISABLE);
	snapshot->time = max_u64(now(pt), snapshot->hit.trigger.time);
	if (aux_events_copy_rings(err, &pt->aux, snapshot) < 0)
		return -1;
	if (!snapshot->is_last)
		aux_events_control(&pt->aux, PERF_EVENT_IOC_ENABLE);
	pause.to = now(pt);
	if (snapshot->hit.trigger.cause == TRIGGER_HIT)
		pt->last_snapshot_end = pause.to;
	if ((snapshot->is_last ? read_last_sideband : read_sideband)(err, pt) < 0 ||
	    save_code(err, pt, true) < 0)
		return -1;
	return recorder_pause(err, pt->recorder, pause);
}

static int finish(struct error *err, struct engine *engine)
{
	struct pt_engine *pt = pt_engine_of(engine);
	/* Hits after the last snapshot are no loss. */
	uint64_t lost_hits = pt->recorder->done ? pt->breakpoints.reported_losses
						: breakpoint_events_lost_hits(&pt->breakpoints);

	aux_events_control(&pt->aux, PERF_EVENT_IOC_DISABLE);
	if (read_last_sideband(err, pt) < 0)
		return -1;
	if (pt->recorder->settings->full_execution && write_trace(err, pt, 0, true) < 0)
		return -1;
	if (lost_hits)
		notice("%" PRIu64
		       " breakpoint hits came faster than they could be read, and were lost",
		       lost_hits);
	if (pt->aux.losses)
		notice("trace was lost in %" PRIu64
		       " place%s, when a ring ran full; raise --snapshot-size, lower --timer-resolution, or write to a faster disk or reader",
		       pt->aux.losses, pt->aux.losses == 1 ? "" : "s");
	return 0;
}

static void describe_ending(struct engine *engine, struct capture_trigger *ending)
{
	const struct pt_engine *pt = pt_engine_of(engine);
	bool has_ended = ending->cause == TRIGGER_EXIT || ending->cause == TRIGGER_CRASH;

	ending->time = has_ended && pt->last_exit_time ? pt->last_exit_time : now(pt);
}

static int is_armed(struct error *err, void *context)
{
	struct pt_engine *pt = context;

	if (read_sideband(err, pt) < 0)
		return -1;
	return pt->breakpoints.any_armed || !pt->recorder->target->found_at_start;
}

static int start_command(struct error *err, struct pt_engine *pt)
{
	struct child *child = pt->child;

	if ((pt->recorder->target ? hold_child(err, child, is_armed, pt)
				  : child_release(err, child)) < 0)
		return -1;
	return child_await_exec(err, child, pt->recorder->settings->command.items[0]);
}

/* The sideband events are on already, so a mapping that is made meanwhile is not missed. */
static int start_attached(struct error *err, struct pt_engine *pt)
{
	AUTO(record_list_free) struct record_list records = { 0 };

	ARRAY_EACH(pid, &pt->recorder->pids) {
		if (proc_describe(err, *pid, &records) < 0)
			return -1;
	}
	if (handle_records(err, pt, &records) < 0 || save_code(err, pt, true) < 0)
		return -1;
	stoppers_enable(&pt->breakpoints.stoppers);
	aux_events_control(&pt->aux, PERF_EVENT_IOC_ENABLE);
	return 0;
}

static int start(struct error *err, struct engine *engine)
{
	struct pt_engine *pt = pt_engine_of(engine);

	/* Only now, because opening perf events makes the kernel patch itself. */
	if (pt->recorder->settings->traces_kernel && kernel_code_save(err, pt->recorder) < 0)
		return -1;
	return pt->scope.starts_at_exec ? start_command(err, pt) : start_attached(err, pt);
}

static void destroy(struct engine *engine)
{
	struct pt_engine *pt = pt_engine_of(engine);

	pt_engine_close_events(pt);
	crashes_free(&pt->crashes);
	memory_code_free(&pt->memory_code);
	address_filters_free(&pt->filters);
	scope_free(&pt->scope);
	free(pt);
}

int pt_engine_create(struct error *err, struct recorder *recorder, struct child *child,
		     const struct program_files *files, struct engine **ret)
{
	static const struct engine_operations operations = {
		.start = start,
		.service = service,
		.describe_ending = describe_ending,
		.copy_rings = copy_rings,
		.finish = finish,
		.destroy = destroy,
	};
	struct pt_engine *pt = calloc(1, sizeof(*pt));

	if (!pt)
		return error_memory(err);
	pt->engine.operations = &operations;
	pt->recorder = recorder;
	pt->child = child;
	pt->crashes = CRASHES_UNOPENED;
	*ret = &pt->engine;
	if (scope_init(err, &pt->scope, recorder->settings->command.count) < 0)
		return -1;
	pt->engine.poll_fd = pt->scope.poll_fd;
	history_init(&recorder->history, pt->scope.cpus.count);
	return pt_engine_set_up(err, pt, files);
}
