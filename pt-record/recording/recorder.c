#include "pt-record/recording/recorder.h"

#define SIDEBAND_PIECE_SIZE (4 * MIB)
#define ATTACHMENT_PIECE_SIZE (16 * MIB)

struct recorder recorder_make(const struct settings *settings)
{
	return (struct recorder){ .settings = settings,
				  .mode = settings->full_execution ? &full_mode : &snapshot_mode,
				  .ordinary_tid = UNKNOWN_ID,
				  .ordinary_cpu = UNKNOWN_ID };
}

int recorder_open(struct error *err, struct recorder *recorder)
{
	recorder->samples.window = recorder->engine->sample_window;
	recorder->samples.size_limit = recorder->engine->sample_ring_size;
	recorder_open_trigger(recorder);
	recorder->images.defers_code = recorder->info.is_cpu_wide;
	recorder->jit_files.deferred =
		recorder->info.is_cpu_wide ? &recorder->images.deferred : NULL;
	history_init(&recorder->history, recorder->engine->cpu_count);
	return writer_start(err, recorder->settings, &recorder->info, &recorder->writer);
}

int recorder_service(struct error *err, struct recorder *recorder, bool tick)
{
	recorder_enable_probes(recorder);
	if (recorder->engine->operations->service(err, recorder->engine, tick) < 0)
		return -1;
	return recorder->mode->service ? recorder->mode->service(err, recorder, tick) : 0;
}

bool recorder_needs_ticks(const struct recorder *recorder)
{
	return recorder->engine->needs_ticks || !recorder->mode->rings_overwrite;
}

bool recorder_is_stalled(const struct recorder *recorder)
{
	return recorder->engine->can_stall_target && !recorder->mode->rings_overwrite &&
	       writer_backlog(recorder->writer) > WRITER_TRACE_BACKLOG;
}

int recorder_stop_engine(struct error *err, struct recorder *recorder)
{
	struct engine *engine = recorder->engine;

	return engine->operations->stop ? engine->operations->stop(err, engine) : 0;
}

int recorder_pack_sideband(struct error *err, const struct recorder *recorder,
			   struct record_list *records, struct write_batch *batch)
{
	AUTO(buffer_free) struct buffer piece = { 0 };
	struct capture_item item = { .type = CAPTURE_SIDEBAND };

	record_list_sort(records);
	ARRAY_EACH(listed, &records->records) {
		if (listed->sequence > recorder->written_sequence)
			buffer_append(&piece, records->bytes.data + listed->offset, listed->size);
		if (piece.size >= SIDEBAND_PIECE_SIZE &&
		    write_batch_add_bytes(err, batch, item, &piece) < 0)
			return -1;
	}
	record_list_clear(records);
	return piece.size ? write_batch_add_bytes(err, batch, item, &piece)
			  : buffer_check(err, &piece);
}

int recorder_write_sideband(struct error *err, struct recorder *recorder)
{
	AUTO(write_batch_free) struct write_batch batch = { 0 };

	if (!recorder->unwritten.records.count)
		return 0;
	if (recorder_pack_sideband(err, recorder, &recorder->unwritten, &batch) < 0)
		return -1;
	return writer_submit(err, recorder->writer, &batch);
}

static int store_code(struct error *err, struct recorder *recorder, uint32_t pid)
{
	return recorder_wants_code(recorder, pid)
		       ? 0
		       : deferred_code_store(err, &recorder->images.deferred, recorder->writer,
					     pid);
}

/* With snapshots, that is known only when one is taken. */
static int note_running(struct error *err, struct recorder *recorder, uint32_t pid)
{
	return recorder->mode->rings_overwrite ? 0 : store_code(err, recorder, pid);
}

int recorder_sideband(struct error *err, struct recorder *recorder,
		      const struct sideband_record *record)
{
	recorder->sequence++;
	if (record->type == PERF_RECORD_LOST)
		recorder->lost_records += record->lost_count;
	if (record->type == PERF_RECORD_EXIT && record->pid == record->tid)
		jit_files_note_exit(&recorder->jit_files, record->pid);
	if (recorder->target && recorder_note_task(err, recorder, record) < 0)
		return -1;
	if (recorder->images.defers_code &&
	    deferred_code_note(err, &recorder->images.deferred, record) < 0)
		return -1;
	if (record->type == PERF_RECORD_SWITCH && note_running(err, recorder, record->pid) < 0)
		return -1;
	if (recorder->info.sample_period && sample_ring_note(err, &recorder->samples, record) < 0)
		return -1;
	/* The stack at a hit needs the mappings too, to tell code from data. */
	if (!recorder->info.sample_period &&
	    processes_apply(err, &recorder->samples.processes, record, 0) < 0)
		return -1;
	return recorder->mode->sideband(err, recorder, record);
}

static int take_mapping(struct error *err, struct recorder *recorder, struct target *target,
			const struct sideband_record *record, struct mapped_code *ret)
{
	const id_list *neighbours = &recorder->settings->pids;
	const struct embedded_image *image;
	int is_jitdump = jit_files_note_mapping(err, &recorder->jit_files, record, neighbours);

	*ret = (struct mapped_code){ 0 };
	if (is_jitdump < 0 || recorder_sideband(err, recorder, record) < 0)
		return -1;
	if (is_jitdump)
		return 0;
	if (images_find(err, &recorder->images, recorder->writer, target, record, neighbours,
			&image) < 0)
		return -1;
	ret->needs_copy = !image;
	if (!image && jit_files_expect_map(err, &recorder->jit_files, record->pid) < 0)
		return -1;
	return target ? recorder_find_sites(err, recorder, record, image, &ret->trigger_addresses)
		      : 0;
}

int recorder_mapping(struct error *err, struct recorder *recorder,
		     const struct sideband_record *record, struct mapped_code *ret)
{
	if (take_mapping(err, recorder, recorder->target, record, ret) < 0)
		return -1;
	return store_code(err, recorder, record->pid);
}

int recorder_others_mapping(struct error *err, struct recorder *recorder,
			    const struct sideband_record *record, struct mapped_code *ret)
{
	return take_mapping(err, recorder, NULL, record, ret);
}

bool recorder_wants_code(const struct recorder *recorder, uint32_t pid)
{
	return !recorder->images.defers_code ||
	       deferred_code_is_stored(&recorder->images.deferred, pid);
}

int recorder_memory(struct error *err, struct recorder *recorder, uint32_t pid, uint64_t time,
		    uint64_t address, struct span code)
{
	struct capture_item item = { CAPTURE_MEMORY, .memory = { pid, time, .address = address } };
	struct buffer bytes = { 0 };

	if (recorder_write_sideband(err, recorder) < 0)
		return -1;
	buffer_append(&bytes, code.data, code.size);
	return writer_submit_bytes(err, recorder->writer, item, &bytes);
}

int recorder_kernel_symbols(struct error *err, struct recorder *recorder, struct span kallsyms)
{
	struct capture_item item = { CAPTURE_ATTACHMENT,
				     .attachment = { ATTACHMENT_KALLSYMS, .pid = UNKNOWN_ID } };

	for (size_t at = 0; at < kallsyms.size; at += ATTACHMENT_PIECE_SIZE) {
		struct buffer piece = { 0 };

		buffer_append(&piece, kallsyms.data + at,
			      min_u64(kallsyms.size - at, ATTACHMENT_PIECE_SIZE));
		if (writer_submit_bytes(err, recorder->writer, item, &piece) < 0)
			return -1;
	}
	return 0;
}

int recorder_expect_jit_names(struct error *err, struct recorder *recorder, uint32_t pid)
{
	return jit_files_expect_map(err, &recorder->jit_files, pid);
}

int recorder_read_jit_names(struct error *err, struct recorder *recorder, uint64_t time)
{
	return jit_files_read(err, &recorder->jit_files, recorder->writer, time);
}

int recorder_sample(struct error *err, struct recorder *recorder, struct sample_kind kind,
		    const struct sample *sample)
{
	if (note_running(err, recorder, sample->pid) < 0)
		return -1;
	kind.keeps_goroutine = recorder->trigger.is_in_go;
	return sample_ring_add(err, &recorder->samples, kind, sample);
}

int recorder_hit_stack(struct error *err, struct recorder *recorder, struct sample_kind kind,
		       const struct sample *sample)
{
	if (recorder->info.sample_period)
		return recorder_sample(err, recorder, kind, sample);
	if (!recorder->mode->rings_overwrite)
		return 0; /* the trace has every frame */
	packed_sample_append(&recorder->hit_stack, kind, sample,
			     processes_find(&recorder->samples.processes, sample->pid), UINT64_MAX);
	return buffer_check(err, &recorder->hit_stack);
}

int recorder_wakeup(struct error *err, struct recorder *recorder,
		    const struct capture_wakeup *wakeup)
{
	return sample_ring_add_wakeup(err, &recorder->samples, wakeup);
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

int recorder_pack_samples(struct error *err, struct sample_copy *copy, struct write_batch *batch)
{
	struct capture_item samples = { .type = CAPTURE_SAMPLES };
	struct capture_item wakeups = { CAPTURE_WAKEUPS,
					.wakeups.entry_size = sizeof(struct capture_wakeup) };
	struct buffer entries = { 0 };

	buffer_append(&copy->packed, copy->opening_stacks.data, copy->opening_stacks.size);
	if (copy->packed.size && write_batch_add_bytes(err, batch, samples, &copy->packed) < 0)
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
	    recorder_pack_samples(err, &copy, &batch) < 0)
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
	images_free(&recorder->images);
	jit_files_free(&recorder->jit_files);
	sample_ring_free(&recorder->samples);
	buffer_free(&recorder->hit_stack);
	history_free(&recorder->history);
	record_list_free(&recorder->unwritten);
	recorder_free_trigger(recorder);
	snapshot_free(&recorder->baseline);
	snapshot_free(&recorder->fault);
	ARRAY_EACH(snapshot, &recorder->held)
		snapshot_free(snapshot);
	array_free(&recorder->held);
	array_free(&recorder->pauses);
}
