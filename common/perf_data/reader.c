#include "common/perf_data/reader.h"

#include <limits.h>
#include <stdio.h>

#include "common/io/files.h"
#include "common/perf_data/indexing.h"
#include "common/perf_data/samples.h"
#include "common/perf_data/selection.h"
#include "common/perf_data/wakeups.h"
#include "common/pt/psb.h"
#include "common/ptrec/trace_split.h"

#define KERNEL_PIECE_SIZE (48 * MIB)
#define SAMPLES_PER_ROUND 4096
#define WAKEUPS_PER_ITEM 65536

struct piece {
	struct capture_trace trace;
	uint32_t snapshot;
	uint64_t order_time;
	size_t sequence;
};

struct ring {
	struct perf_aux_entry *previous;
	uint64_t stream_offset, last_psb_tsc;
	uint32_t snapshot;
};

struct perf_reader {
	struct perf_index index;
	struct elf_file *kcore;
	struct buffer kallsyms, records, wakeups;
	ARRAY(struct capture_item) preamble;
	ARRAY(struct piece) pieces;
	uint32_t snapshot_count;

	struct progress {
		size_t preamble, sideband, wakeup_bytes, samples, pieces;
		size_t samples_at_round;
		uint32_t open_snapshot;
		bool round_is_due;
		uint64_t unreleased;
	} done;
};

static int add_piece(struct error *err, void *context, const struct capture_trace *trace)
{
	struct perf_reader *reader = context;
	bool merges_by_time = reader->index.info.per_cpu && !reader->index.info.ring_size;

	if (reader->pieces.count % 64 == 63)
		perf_files_release_pages(&reader->index.files);
	return ARRAY_PUSH(err, &reader->pieces,
			  (struct piece){ *trace, reader->snapshot_count,
					  merges_by_time ? trace->first_time : 0,
					  reader->pieces.count });
}

static uint32_t continuity_flags(const struct perf_index *index, const struct ring *ring,
				 const struct perf_aux_entry *aux)
{
	const struct perf_aux_entry *previous = ring->previous;

	if (index->info.ring_size)
		return TRACE_RESTARTS;
	if (previous &&
	    (aux->offset != previous->offset + previous->bytes.size ||
	     map_get(&index->losses,
		     perf_loss_key(index->info.per_cpu ? aux->cpu : aux->tid, aux->offset))))
		return TRACE_AFTER_LOSS;
	return 0;
}

static int split_aux(struct error *err, struct perf_reader *reader, struct ring *ring,
		     struct perf_aux_entry *aux)
{
	const struct perf_index *index = &reader->index;
	struct span bytes = aux->bytes;
	bool is_cpu_ring = index->info.per_cpu && aux->cpu != UNKNOWN_ID;
	struct capture_trace whole = {
		.stream = aux->ring,
		.flags = continuity_flags(index, ring, aux),
		.cpu = is_cpu_ring ? aux->cpu : UNKNOWN_ID,
		.pid = UNKNOWN_ID,
		.tid = is_cpu_ring ? UNKNOWN_ID : aux->tid,
		.offset = ring->stream_offset,
		.reference_tsc = aux->reference_tsc,
		.first_time =
			ring->last_psb_tsc ? tsc_to_ns(&index->info.tsc, ring->last_psb_tsc) : 0,
		.last_time = UINT64_MAX,
		.data = blob_plain(bytes),
	};

	ring->last_psb_tsc =
		psb_tsc(bytes, psb_find_last(bytes), aux->reference_tsc) ?: ring->last_psb_tsc;
	ring->stream_offset += bytes.size;
	ring->previous = aux;
	return trace_split(err, &whole, &index->info.tsc, add_piece, reader);
}

/* perf pads each piece of trace to 8 bytes, which would break a packet that spans two. */
static int strip_padding(struct error *err, struct perf_index *index)
{
	AUTO(map_free) struct map last_of_ring = { 0 };

	for (size_t i = 0; i < index->aux.count && !index->info.ring_size; i++) {
		const struct perf_aux_entry *aux = &index->aux.items[i];
		uint64_t last = map_get(&last_of_ring, aux->ring);
		struct perf_aux_entry *previous = last ? &index->aux.items[last - 1] : NULL;

		if (previous && aux->offset >= previous->offset &&
		    previous->offset + previous->bytes.size - aux->offset < 8)
			previous->bytes.size = aux->offset - previous->offset;
		if (map_put(err, &last_of_ring, aux->ring, i + 1) < 0)
			return -1;
	}
	return 0;
}

static int compare_pieces(const void *a, const void *b)
{
	const struct piece *left = a, *right = b;

	return compare_u64(left->order_time, right->order_time)
		       ?: compare_u64(left->sequence, right->sequence);
}

static int plan_pieces(struct error *err, struct perf_reader *reader)
{
	AUTO(map_free) struct map ring_numbers = { 0 };
	AUTO(array_free) ARRAY(struct ring) rings = { 0 };
	uint32_t round = UINT32_MAX;

	if (strip_padding(err, &reader->index) < 0)
		return -1;
	ARRAY_EACH(aux, &reader->index.aux) {
		uint64_t number = map_get(&ring_numbers, aux->ring) ?: rings.count + 1;

		if (ARRAY_EXTEND(err, &rings, number) < 0 ||
		    map_put(err, &ring_numbers, aux->ring, number) < 0)
			return -1;
		struct ring *ring = &rings.items[number - 1];

		/* perf does not number its snapshots, but writes each in a round of its own. */
		if (reader->index.info.ring_size && (aux->is_sample || aux->round != round ||
						     ring->snapshot == reader->snapshot_count))
			reader->snapshot_count++;
		round = aux->round;
		ring->snapshot = reader->snapshot_count;
		if (split_aux(err, reader, ring, aux) < 0)
			return -1;
	}
	/* A ring's pieces must keep their order, even if its time stamps do not rise. */
	map_free(&ring_numbers);
	ARRAY_EACH(piece, &reader->pieces) {
		piece->order_time =
			max_u64(piece->order_time, map_get(&ring_numbers, piece->trace.stream));
		if (piece->order_time &&
		    map_put(err, &ring_numbers, piece->trace.stream, piece->order_time) < 0)
			return -1;
	}
	ARRAY_SORT(&reader->pieces, compare_pieces);
	return 0;
}

static int plan_kallsyms(struct error *err, struct perf_reader *reader)
{
	struct capture_attachment names = { ATTACHMENT_KALLSYMS, UNKNOWN_ID, 0,
					    blob_plain(buffer_span(&reader->kallsyms)) };

	return ARRAY_PUSH(err, &reader->preamble,
			  (struct capture_item){ .type = CAPTURE_ATTACHMENT, .attachment = names });
}

static int plan_kernel(struct error *err, struct perf_reader *reader, const char *folder)
{
	struct capture_item item = { .type = CAPTURE_MEMORY };
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/kcore_dir/kallsyms", folder);
	if (file_read_all(err, path, CHUNK_SIZE_LIMIT, &reader->kallsyms) < 0)
		return -1;
	snprintf(path, sizeof(path), "%s/kcore_dir/kcore", folder);
	if (plan_kallsyms(err, reader) < 0 || elf_file_open(err, path, &reader->kcore) < 0)
		return -1;
	ARRAY_EACH(segment, &reader->kcore->segments) {
		struct cursor text =
			cursor_within(reader->kcore->bytes, segment->p_offset, segment->p_filesz);

		for (uint64_t address = segment->p_vaddr;
		     segment->p_type == PT_LOAD && cursor_left(&text);
		     address += KERNEL_PIECE_SIZE) {
			struct span code =
				cursor_span(&text, min_u64(cursor_left(&text), KERNEL_PIECE_SIZE));

			item.memory =
				(struct capture_memory){ UNKNOWN_ID, 0, address, blob_plain(code) };
			if (ARRAY_PUSH(err, &reader->preamble, item) < 0)
				return -1;
		}
	}
	return 0;
}

static int plan_items(struct error *err, struct perf_reader *reader, const char *folder)
{
	struct perf_index *index = &reader->index;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/kcore_dir", folder ?: "");
	bool has_kcore = folder && access(path, F_OK) == 0;

	if (ARRAY_PUSH(err, &reader->preamble,
		       (struct capture_item){ .type = CAPTURE_INFO, .info = index->info }) < 0)
		return -1;
	ARRAY_EACH(image, &index->images) {
		if (ARRAY_PUSH(err, &reader->preamble,
			       (struct capture_item){ .type = CAPTURE_IMAGE, .image = *image }) < 0)
			return -1;
	}
	if (has_kcore && plan_kernel(err, reader, folder) < 0)
		return -1;
	struct span kallsyms = buffer_span(&reader->kallsyms);

	if (!has_kcore) {
		kallsyms = kernel_names_all(&index->kernel_names, index->info.kernel);
		kernel_names_pick(&index->kernel_names, kallsyms, &reader->kallsyms);
		if (reader->kallsyms.size && plan_kallsyms(err, reader) < 0)
			return -1;
	}
	if (perf_wakeups_find(err, index, kallsyms, &reader->wakeups) < 0)
		return -1;
	reader->preamble.items[0].info.has_wakeups =
		reader->wakeups.size && index->sched_formats.waking_id;
	return plan_pieces(err, reader);
}

int perf_reader_create(struct error *err, struct input *in, const char *folder, const char *event,
		       struct perf_reader **ret)
{
	AUTO(perf_reader_destroyp) struct perf_reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return error_memory(err);
	if (perf_files_map(err, &reader->index.files, in, folder) < 0)
		return -1;
	reader->index.name = input_name(in);
	reader->index.damaged = input_compression_damaged(in);
	if (perf_index_build(err, &reader->index) < 0 ||
	    perf_select_samples(err, &reader->index, event) < 0 ||
	    plan_items(err, reader, folder) < 0)
		return -1;
	*ret = TAKE(reader);
	return 0;
}

void perf_reader_destroy(struct perf_reader *reader)
{
	if (!reader)
		return;
	perf_index_deinit(&reader->index);
	elf_file_close(reader->kcore);
	buffer_free(&reader->kallsyms);
	buffer_free(&reader->records);
	buffer_free(&reader->wakeups);
	array_free(&reader->preamble);
	array_free(&reader->pieces);
	free(reader);
}

/* If the order in the file stands for time, the record is encoded again, to give it a time
 * field. */
static void append_sideband(struct perf_reader *reader, const struct perf_sideband_entry *entry)
{
	if (reader->index.info.is_untimed) {
		struct sideband_record record = perf_sideband_at(entry);

		sideband_encode(&reader->records, &record);
	} else {
		buffer_append(&reader->records, entry->record.data, entry->record.size);
	}
}

static int next_sideband(struct error *err, struct perf_reader *reader, struct capture_item *item)
{
	const struct perf_index *index = &reader->index;
	uint32_t sample_type = index->sideband.items[reader->done.sideband].sample_type;

	reader->records.size = 0;
	for (; reader->done.sideband < index->sideband.count && reader->records.size < MIB;
	     reader->done.sideband++) {
		const struct perf_sideband_entry *entry =
			&index->sideband.items[reader->done.sideband];

		if (entry->sample_type != sample_type)
			break;
		append_sideband(reader, entry);
	}
	if (index->info.is_untimed)
		sample_type = SIDEBAND_SAMPLE_TYPE;
	*item = (struct capture_item){ .type = CAPTURE_SIDEBAND,
				       .sideband = { sample_type, buffer_span(&reader->records) } };
	return buffer_check(err, &reader->records) < 0 ? -1 : 1;
}

static int next_wakeups(struct perf_reader *reader, struct capture_item *item)
{
	size_t start = reader->done.wakeup_bytes;
	size_t size = min_u64(reader->wakeups.size - start,
			      WAKEUPS_PER_ITEM * sizeof(struct capture_wakeup));

	reader->done.wakeup_bytes += size;
	*item = (struct capture_item){ .type = CAPTURE_WAKEUPS,
				       .wakeups = { sizeof(struct capture_wakeup),
						    { reader->wakeups.data + start, size } } };
	return 1;
}

static int next_samples(struct error *err, struct perf_reader *reader, struct capture_item *item)
{
	const struct perf_index *index = &reader->index;
	struct progress *done = &reader->done;

	/* If the file has trace, the trace decides the rounds. */
	if (!index->has_pt_info && done->samples - done->samples_at_round >= SAMPLES_PER_ROUND) {
		done->samples_at_round = done->samples;
		*item = (struct capture_item){
			.type = CAPTURE_ROUND,
			.round_time = index->samples.items[done->samples - 1].time
		};
		return 1;
	}
	size_t first = done->samples;

	item->type = CAPTURE_SAMPLES;
	if (perf_samples_next(err, index, &done->samples, &reader->records, &item->samples) < 0)
		return -1;
	for (size_t i = first; i < done->samples; i++)
		done->unreleased += index->samples.items[i].size;
	return 1;
}

static int next_trace(struct perf_reader *reader, struct capture_item *item)
{
	struct progress *done = &reader->done;
	const struct piece *piece =
		done->pieces < reader->pieces.count ? &reader->pieces.items[done->pieces] : NULL;

	if (done->open_snapshot && (!piece || piece->snapshot != done->open_snapshot)) {
		done->open_snapshot = 0;
		*item = (struct capture_item){ .type = CAPTURE_ROUND, .round_time = UINT64_MAX };
	} else if (!piece) {
		return 0;
	} else if (piece->snapshot != done->open_snapshot) {
		uint64_t tsc = piece->trace.reference_tsc;

		done->open_snapshot = piece->snapshot;
		*item = (struct capture_item){
			.type = CAPTURE_SNAPSHOT,
			.snapshot = { piece->snapshot,
				      tsc ? tsc_to_ns(&reader->index.info.tsc, tsc) : 0 }
		};
	} else if (done->round_is_due && piece->order_time) {
		done->round_is_due = false;
		*item = (struct capture_item){ .type = CAPTURE_ROUND,
					       .round_time = piece->order_time };
	} else {
		done->pieces++;
		done->round_is_due = true;
		done->unreleased += piece->trace.data.size;
		*item = (struct capture_item){ .type = CAPTURE_TRACE, .trace = piece->trace };
	}
	return 1;
}

int perf_reader_next(struct error *err, struct perf_reader *reader, struct capture_item *ret)
{
	struct progress *done = &reader->done;

	if (done->unreleased > 16 * MIB) {
		perf_files_release_pages(&reader->index.files);
		done->unreleased = 0;
	}
	if (done->preamble < reader->preamble.count) {
		*ret = reader->preamble.items[done->preamble++];
		return 1;
	}
	if (done->sideband < reader->index.sideband.count)
		return next_sideband(err, reader, ret);
	if (done->wakeup_bytes < reader->wakeups.size)
		return next_wakeups(reader, ret);
	if (done->samples < reader->index.samples.count)
		return next_samples(err, reader, ret);
	return next_trace(reader, ret);
}

void perf_reader_rewind(struct perf_reader *reader)
{
	reader->done = (struct progress){ 0 };
}

bool perf_reader_damaged(const struct perf_reader *reader)
{
	return reader->index.damaged;
}
