#include "pt-record/hardware/hardware.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#include "common/util/notice.h"
#include "pt-record/hardware/hold.h"
#include "pt-record/hardware/kernel_code.h"
#include "pt-record/hardware/state.h"
#include "pt-record/system/proc.h"

/* At this rate, the 40 us that two traps take in a virtual machine are a tenth of a core. */
#define HOT_CALLS_PER_SECOND 2500
/* Enough that a short burst does not count. */
#define CALLS_PER_RATE_CHECK 5000

static struct hardware *hardware_of(const struct engine *engine)
{
	return (struct hardware *)engine;
}

static uint64_t now(const struct hardware *hardware)
{
	return scope_now(&hardware->scope) ?: hardware->last_record_time;
}

/* ---- Sideband */

static int handle_mapping(struct error *err, struct hardware *hardware,
			  const struct sideband_record *record)
{
	struct mapped_code code;
	int result = recorder_mapping(err, hardware->recorder, record, &code);
	AUTO(array_free) offset_list addresses = code.trigger_addresses;

	if (result < 0 ||
	    memory_code_note(err, &hardware->memory_code, record, code.needs_copy) < 0)
		return -1;
	if (!addresses.count)
		watcher_disarm(&hardware->watcher, record->pid, record->mmap.start,
			       record->mmap.size);
	ARRAY_EACH(address, &addresses) {
		if (watcher_arm(err, &hardware->watcher, record->pid, *address) < 0)
			return -1;
	}
	return 0;
}

static int handle_new_process(struct error *err, struct hardware *hardware,
			      const struct sideband_record *record)
{
	watcher_forget_process(&hardware->watcher, record->pid);
	if (!hardware->recorder->info.per_cpu)
		return 0; /* it is not traced */
	if (watcher_arm_child(err, &hardware->watcher, record) < 0)
		return -1;
	return crashes_add_child(err, &hardware->crashes, record->pid);
}

static int handle_record(struct error *err, struct hardware *hardware,
			 const struct sideband_record *record)
{
	bool is_exec =
		record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC);

	hardware->last_record_time = max_u64(hardware->last_record_time, record->time);
	if (hardware->recorder->settings->full_execution &&
	    tracer_note_record(err, &hardware->tracer, record) < 0)
		return -1;
	if (record->type == PERF_RECORD_AUX)
		return 0; /* a loss is stored with the trace */
	if (record->type == PERF_RECORD_SAMPLE)
		return crashes_read_sample(err, &hardware->crashes, record->raw);
	if (sideband_maps_code(record))
		return handle_mapping(err, hardware, record);
	if (is_exec)
		watcher_forget_process(&hardware->watcher, record->pid);
	if (record->type == PERF_RECORD_FORK && record->pid == record->tid &&
	    handle_new_process(err, hardware, record) < 0)
		return -1;
	if (record->type == PERF_RECORD_EXIT) {
		hardware->last_exit_time = record->time;
		hardware->has_new_exits = true;
	}
	if (memory_code_note(err, &hardware->memory_code, record, false) < 0)
		return -1;
	return recorder_sideband(err, hardware->recorder, record);
}

static int handle_records(struct error *err, struct hardware *hardware,
			  const struct record_list *records)
{
	ARRAY_EACH(listed, &records->records) {
		struct sideband_record record = record_list_get(records, listed);

		if (handle_record(err, hardware, &record) < 0)
			return -1;
	}
	return 0;
}

static int read_sideband(struct error *err, struct hardware *hardware)
{
	if (merger_collect(err, &hardware->observer.merger) < 0)
		return -1;
	return handle_records(err, hardware, &hardware->observer.merger.ready);
}

/* The kernel reports a loss only with the next record that fits, and there may be none. */
static int read_last_sideband(struct error *err, struct hardware *hardware)
{
	uint64_t lost = observer_lost_records(&hardware->observer);

	if (read_sideband(err, hardware) < 0)
		return -1;
	if (lost <= hardware->recorder->lost_records)
		return 0;

	struct sideband_record record = { .type = PERF_RECORD_LOST,
					  .pid = UNKNOWN_ID,
					  .tid = UNKNOWN_ID,
					  .cpu = UNKNOWN_ID,
					  .time = hardware->last_record_time,
					  .lost_count = lost - hardware->recorder->lost_records };

	return recorder_sideband(err, hardware->recorder, &record);
}

/* ---- Triggers */

static void check_call_rate(struct hardware *hardware, uint64_t time)
{
	struct call_rate *rate = &hardware->rate;

	if (rate->has_warned || rate->calls++ % CALLS_PER_RATE_CHECK)
		return;

	uint64_t per_second = CALLS_PER_RATE_CHECK * NS_PER_SECOND / (time - rate->since + 1);

	rate->has_warned = rate->since && per_second >= HOT_CALLS_PER_SECOND;
	rate->since = time;
	if (rate->has_warned)
		notice("%s is called %" PRIu64
		       " times a second, and timing it costs two traps a call; to spare the program, let it time itself and call magic_trace_stop_indicator (--trigger .)",
		       recorder_trigger_name(hardware->recorder), per_second);
}

static int trigger_reached(struct error *err, void *context, const struct call_event *event)
{
	struct hardware *hardware = context;
	struct recorder *recorder = hardware->recorder;

	if (recorder->settings->slower_than) {
		check_call_rate(hardware, event->time);
	} else if (event->time < hardware->last_snapshot_end) {
		/* It came before we could stop the rings, so the last snapshot has it. */
		recorder->unrecorded_hits += !recorder->done;
		return 0;
	}
	return recorder_trigger_reached(err, recorder, event);
}

static int trigger_returned(struct error *err, void *context, const struct call_event *event)
{
	return recorder_trigger_returned(err, ((struct hardware *)context)->recorder, event);
}

struct watch_listener hardware_listener(struct hardware *hardware)
{
	struct recorder *recorder = hardware->recorder;

	return (struct watch_listener){ hardware, trigger_reached, trigger_returned,
					recorder->settings->slower_than ? &recorder->timer : NULL };
}

static int handle_crashes(struct error *err, struct hardware *hardware)
{
	struct recorder *recorder = hardware->recorder;

	for (struct capture_trigger crash; crashes_next(&hardware->crashes, &crash);) {
		crash.time = crash.time ?: hardware->last_exit_time;
		if (id_list_has(&recorder->pids, crash.pid))
			hardware->engine.crash = crash;
		else if (recorder->info.per_cpu && recorder_child_crashed(err, recorder, crash) < 0)
			return -1;
	}
	return 0;
}

/* ---- The engine */

/* A JIT's files are cheap to follow. Its memory is not, so it must rest unless `is_urgent`. */
static int save_code(struct error *err, struct hardware *hardware, bool is_urgent)
{
	struct recorder *recorder = hardware->recorder;

	if ((is_urgent || memory_code_is_rested(&hardware->memory_code)) &&
	    memory_code_scan(err, &hardware->memory_code, recorder, now(hardware)) < 0)
		return -1;
	return jit_files_read(err, &recorder->jit_files, recorder->writer, now(hardware));
}

/* `noted_until`: all sideband from before this time has been handled. */
static int write_trace(struct error *err, struct hardware *hardware, uint64_t noted_until,
		       bool is_last)
{
	struct tracer *tracer = &hardware->tracer;
	uint64_t complete_until = tracer_mark_heads(tracer, noted_until);

	if (read_sideband(err, hardware) < 0 || save_code(err, hardware, is_last) < 0 ||
	    tracer_write(err, tracer, is_last) < 0)
		return -1;
	if (complete_until <= tracer->round_time || hardware->last_record_time < tracer->round_time)
		return 0;
	tracer->round_time = complete_until;
	return recorder_item(err, hardware->recorder,
			     (struct capture_item){ CAPTURE_ROUND, .round_time = complete_until });
}

static int service(struct error *err, struct engine *engine, bool tick)
{
	struct hardware *hardware = hardware_of(engine);
	struct recorder *recorder = hardware->recorder;
	uint64_t began = now(hardware);

	scope_clear_wakeups(&hardware->scope);
	/* Hits come first: the rings are being overwritten. */
	if (watcher_service(err, &hardware->watcher) < 0 || read_sideband(err, hardware) < 0 ||
	    handle_crashes(err, hardware) < 0)
		return -1;
	if (tick && hardware->has_new_exits) {
		hardware->has_new_exits = false;
		watcher_collect_garbage(&hardware->watcher);
	}
	/* Else the rings wake us when there is work. */
	engine->is_quiet = !recorder->settings->full_execution && !hardware->memory_code.has_any;
	/* With the output behind, trace stays in the rings, and the kernel tells what is lost. */
	if (recorder->settings->full_execution)
		return writer_backlog(recorder->writer) > WRITER_TRACE_BACKLOG
			       ? 0
			       : write_trace(err, hardware, began, false);
	return tick || hardware->memory_code.has_news ? save_code(err, hardware, false) : 0;
}

static int copy_rings(struct error *err, struct engine *engine, struct snapshot *snapshot)
{
	struct hardware *hardware = hardware_of(engine);
	struct capture_pause pause = { .from = now(hardware) };

	tracer_control(&hardware->tracer, PERF_EVENT_IOC_DISABLE);
	snapshot->time = max_u64(now(hardware), snapshot->hit.trigger.time);
	if (tracer_copy_rings(err, &hardware->tracer, snapshot) < 0)
		return -1;
	if (!snapshot->is_last)
		tracer_control(&hardware->tracer, PERF_EVENT_IOC_ENABLE);
	pause.to = now(hardware);
	if (snapshot->hit.trigger.cause == TRIGGER_HIT)
		hardware->last_snapshot_end = pause.to;
	if ((snapshot->is_last ? read_last_sideband : read_sideband)(err, hardware) < 0 ||
	    save_code(err, hardware, true) < 0)
		return -1;
	return recorder_pause(err, hardware->recorder, pause);
}

static int finish(struct error *err, struct engine *engine)
{
	struct hardware *hardware = hardware_of(engine);
	/* Hits after the last snapshot are no loss. */
	uint64_t lost_hits = hardware->recorder->done ? hardware->watcher.reported_losses
						      : watcher_lost_hits(&hardware->watcher);

	tracer_control(&hardware->tracer, PERF_EVENT_IOC_DISABLE);
	if (read_last_sideband(err, hardware) < 0)
		return -1;
	if (hardware->recorder->settings->full_execution && write_trace(err, hardware, 0, true) < 0)
		return -1;
	if (lost_hits)
		notice("%" PRIu64
		       " breakpoint hits came faster than they could be read, and were lost",
		       lost_hits);
	if (hardware->tracer.losses)
		notice("trace was lost in %" PRIu64
		       " place%s, when a ring ran full; raise --snapshot-size, lower --timer-resolution, or write to a faster disk or reader",
		       hardware->tracer.losses, hardware->tracer.losses == 1 ? "" : "s");
	return 0;
}

static void describe_ending(struct engine *engine, struct capture_trigger *ending)
{
	const struct hardware *hardware = hardware_of(engine);
	bool has_ended = ending->cause == TRIGGER_EXIT || ending->cause == TRIGGER_CRASH;

	ending->time =
		has_ended && hardware->last_exit_time ? hardware->last_exit_time : now(hardware);
}

static int is_armed(struct error *err, void *context)
{
	struct hardware *hardware = context;

	if (read_sideband(err, hardware) < 0)
		return -1;
	return hardware->watcher.any_armed || !hardware->recorder->target->found_at_start;
}

static int start_command(struct error *err, struct hardware *hardware)
{
	struct child *child = hardware->child;

	if ((hardware->recorder->target ? hold_child(err, child, is_armed, hardware)
					: child_release(err, child)) < 0)
		return -1;
	return child_await_exec(err, child, hardware->recorder->settings->command.items[0]);
}

/* The sideband events are on already, so a mapping that is made meanwhile is not missed. */
static int start_attached(struct error *err, struct hardware *hardware)
{
	AUTO(record_list_free) struct record_list records = { 0 };

	ARRAY_EACH(pid, &hardware->recorder->pids) {
		if (proc_describe(err, *pid, &records) < 0)
			return -1;
	}
	if (handle_records(err, hardware, &records) < 0 || save_code(err, hardware, true) < 0)
		return -1;
	stoppers_enable(&hardware->watcher.stoppers);
	tracer_control(&hardware->tracer, PERF_EVENT_IOC_ENABLE);
	return 0;
}

static int start(struct error *err, struct engine *engine)
{
	struct hardware *hardware = hardware_of(engine);

	/* Only now, because opening perf events makes the kernel patch itself. */
	if (hardware->recorder->settings->traces_kernel &&
	    kernel_code_save(err, hardware->recorder) < 0)
		return -1;
	return hardware->scope.starts_at_exec ? start_command(err, hardware)
					      : start_attached(err, hardware);
}

static void destroy(struct engine *engine)
{
	struct hardware *hardware = hardware_of(engine);

	hardware_close_events(hardware);
	crashes_free(&hardware->crashes);
	memory_code_free(&hardware->memory_code);
	filters_free(&hardware->filters);
	scope_free(&hardware->scope);
	free(hardware);
}

int hardware_engine_create(struct error *err, struct recorder *recorder, struct child *child,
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
	struct hardware *hardware = calloc(1, sizeof(*hardware));

	if (!hardware)
		return error_memory(err);
	hardware->engine.operations = &operations;
	hardware->recorder = recorder;
	hardware->child = child;
	hardware->crashes = CRASHES_UNOPENED;
	*ret = &hardware->engine;
	if (scope_init(err, &hardware->scope, recorder->settings->command.count) < 0)
		return -1;
	hardware->engine.poll_fd = hardware->scope.poll_fd;
	history_init(&recorder->history, hardware->scope.cpus.count);
	return hardware_set_up(err, hardware, files);
}
