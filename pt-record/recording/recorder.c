#include "pt-record/recording/recorder.h"

#include "pt-record/recording/needed_code.h"
#include "pt-record/recording/outcome.h"
#include "pt-record/recording/sideband_output.h"
#include "pt-record/recording/trigger_sites.h"

struct recorder recorder_make(const struct settings *settings, const struct recording_mode *mode)
{
	return (struct recorder){ .settings = settings, .mode = mode };
}

int recorder_open(struct error *err, struct recorder *recorder, struct patience patience)
{
	ledger_set(FACT_RECORDER_PID, (uint64_t)getpid());
	sample_ring_init(&recorder->samples, recorder->engine->sample_window,
			 recorder->engine->sample_ring_size);
	history_init(&recorder->history, recorder->engine->cpu_count);
	if (writer_start(err, recorder->settings, &recorder->info, patience, &recorder->writer) < 0)
		return -1;
	recorder->deferred =
		(struct deferred_code){ &recorder->images, .writer = recorder->writer };
	recorder->jit_files.info = &recorder->info;
	recorder->jit_files.deferred = recorder->info.is_cpu_wide ? &recorder->deferred : NULL;
	return 0;
}

int recorder_service(struct error *err, struct recorder *recorder, bool tick)
{
	recorder_enable_probes(recorder);
	if (recorder->engine->operations->service(err, recorder->engine, tick) < 0)
		return -1;
	if (recorder->mode->service(err, recorder, tick) < 0 ||
	    (tick && recorder_forget_sites(err, recorder) < 0))
		return -1;
	recorder_advise(recorder);
	return tick ? recorder_release_images(err, recorder) : 0;
}

bool recorder_needs_ticks(const struct recorder *recorder)
{
	return recorder->engine->needs_ticks || !recorder->mode->rings_overwrite ||
	       recorder->last_hit_due;
}

bool recorder_is_stalled(const struct recorder *recorder)
{
	return recorder->engine->can_stall_target && !recorder->mode->rings_overwrite &&
	       writer_is_behind(recorder->writer);
}

int recorder_stop_engine(struct error *err, struct recorder *recorder)
{
	struct engine *engine = recorder->engine;

	return engine->operations->stop ? engine->operations->stop(err, engine) : 0;
}

int recorder_sideband(struct error *err, struct recorder *recorder,
		      const struct sideband_record *record)
{
	recorder->sequence++;
	if (record->type == PERF_RECORD_LOST)
		recorder->lost_records += record->lost_count;
	recorder->latest_time = max_u64(recorder->latest_time, record->time);
	if (recorder->trigger.tracker && recorder_note_task(err, recorder, record) < 0)
		return -1;
	if (recorder_follow_code(err, recorder, record) < 0 ||
	    (recorder->info.sample_period && sample_ring_note(err, &recorder->samples, record) < 0))
		return -1;
	return recorder->mode->sideband(err, recorder, record);
}

int recorder_sample(struct error *err, struct recorder *recorder, struct sample_kind kind,
		    const struct sample *sample)
{
	struct buffer *packed = &recorder->newest_sample;
	uint64_t stack_pointer;

	kind.keeps_goroutine = recorder->trigger.is_in_go;
	recorder->latest_time = max_u64(recorder->latest_time, sample->time);
	if (recorder->trigger.tracker &&
	    sample_register(&kind.layout, sample, PERF_REG_X86_SP, &stack_pointer))
		tracker_see_stack(recorder->trigger.tracker, sample->tid, sample->time,
				  stack_pointer, sample->stack);
	packed->size = 0;
	packed_sample_append(packed, kind, sample,
			     processes_find(&recorder->processes, sample->pid), 0);
	if (buffer_check(err, packed) < 0 || recorder_note_sampled_code(err, recorder, packed) < 0)
		return -1;
	return sample_ring_add(err, &recorder->samples, packed_sample_next(packed, NULL));
}

int recorder_hit_stack(struct error *err, struct recorder *recorder, struct sample_kind kind,
		       const struct sample *sample)
{
	if (recorder->info.sample_period)
		return recorder_sample(err, recorder, kind, sample);
	if (!recorder->mode->rings_overwrite)
		return 0; /* the trace has every frame */
	packed_sample_append(&recorder->hit_stack, kind, sample,
			     processes_find(&recorder->processes, sample->pid), UINT64_MAX);
	return buffer_check(err, &recorder->hit_stack);
}

const struct processes *recorder_processes(const struct recorder *recorder)
{
	return &recorder->processes;
}

int recorder_wakeup(struct error *err, struct recorder *recorder,
		    const struct capture_wakeup *wakeup)
{
	return sample_ring_add_wakeup(err, &recorder->samples, wakeup);
}

int recorder_note(struct error *err, struct recorder *recorder, const struct capture_note *note)
{
	return sample_ring_add_note(err, &recorder->samples, note);
}

const struct waits *recorder_waits(const struct recorder *recorder)
{
	return &recorder->samples.waits;
}

static int compare_wakeups(const void *left, const void *right)
{
	const struct capture_wakeup *a = left, *b = right;

	return compare_u64(a->time, b->time) ?: compare_u64(a->tid, b->tid) ?: compare_u64(a->cause, b->cause);
}

static int pack_notes(struct error *err, const note_list *notes, struct write_batch *batch)
{
	struct capture_item item = { CAPTURE_NOTES, .notes = CAPTURE_LIST_OF(notes) };
	struct buffer entries = { 0 };

	if (!notes->count)
		return 0;
	buffer_append(&entries, item.notes.entries.data, item.notes.entries.size);
	return write_batch_add_bytes(err, batch, item, &entries);
}

int recorder_pack_samples(struct error *err, struct recorder *recorder, struct sample_copy *copy,
			  struct write_batch *batch)
{
	struct capture_item samples = { .type = CAPTURE_SAMPLES };
	struct capture_item wakeups = { CAPTURE_WAKEUPS,
					.wakeups.entry_size = sizeof(struct capture_wakeup) };
	struct buffer entries = { 0 };

	buffer_append(&copy->packed, copy->opening_stacks.data, copy->opening_stacks.size);
	if (recorder_store_sampled_code(err, recorder, &copy->packed) < 0)
		return -1;
	if (copy->packed.size && write_batch_add_bytes(err, batch, samples, &copy->packed) < 0)
		return -1;
	if (pack_notes(err, &copy->notes, batch) < 0)
		return -1;
	if (!copy->wakeups.count)
		return 0;
	ARRAY_SORT(&copy->wakeups, compare_wakeups);
	buffer_append(&entries, copy->wakeups.items,
		      copy->wakeups.count * sizeof(*copy->wakeups.items));
	return write_batch_add_bytes(err, batch, wakeups, &entries);
}

static int write_sideband_and_samples(struct error *err, struct recorder *recorder)
{
	AUTO(sample_copy_free) struct sample_copy copy = { 0 };
	AUTO(write_batch_free) struct write_batch batch = { 0 };

	if (recorder_write_sideband(err, recorder) < 0 ||
	    sample_ring_take(err, &recorder->samples, &copy) < 0 ||
	    recorder_pack_samples(err, recorder, &copy, &batch) < 0)
		return -1;
	return batch.items.count ? writer_submit(err, recorder->writer, &batch) : 0;
}

int recorder_trace(struct error *err, struct recorder *recorder, const struct capture_trace *trace,
		   struct buffer *bytes)
{
	if (write_sideband_and_samples(err, recorder) < 0)
		return -1;
	return writer_submit_bytes(err, recorder->writer,
				   (struct capture_item){ CAPTURE_TRACE, .trace = *trace }, bytes);
}

int recorder_batch(struct error *err, struct recorder *recorder, struct write_batch *batch)
{
	return write_sideband_and_samples(err, recorder) < 0
		       ? -1
		       : writer_submit(err, recorder->writer, batch);
}

int recorder_item(struct error *err, struct recorder *recorder, struct capture_item item)
{
	if (write_sideband_and_samples(err, recorder) < 0)
		return -1;
	return writer_submit_item(err, recorder->writer, item);
}

int recorder_round(struct error *err, struct recorder *recorder, uint64_t time)
{
	AUTO(write_batch_free) struct write_batch calls = { 0 };

	if (timed_calls_pack(err, &recorder->trigger.timed, &recorder->trigger.written_calls,
			     &calls) < 0 ||
	    (calls.items.count && (recorder_write_sideband(err, recorder) < 0 ||
				   writer_submit(err, recorder->writer, &calls) < 0)))
		return -1;
	return recorder_item(err, recorder,
			     (struct capture_item){ CAPTURE_ROUND, .round_time = time });
}

void recorder_free(struct recorder *recorder)
{
	writer_destroy(recorder->writer);
	target_destroy(recorder->target);
	array_free(&recorder->pids);
	processes_free(&recorder->processes);
	images_free(&recorder->images);
	deferred_code_free(&recorder->deferred);
	kernel_functions_free(&recorder->kernel_functions);
	buffer_free(&recorder->newest_sample);
	jit_files_free(&recorder->jit_files);
	sample_ring_free(&recorder->samples);
	buffer_free(&recorder->hit_stack);
	history_free(&recorder->history);
	record_list_free(&recorder->unwritten);
	recorder_free_trigger(recorder);
	snapshot_free(&recorder->baseline);
	snapshot_free(&recorder->fault);
	incidents_free(&recorder->incidents);
	held_snapshots_free(&recorder->held);
	array_free(&recorder->pauses);
}
