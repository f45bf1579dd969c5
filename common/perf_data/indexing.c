#include "common/perf_data/indexing.h"

#include <inttypes.h>
#include <zstd.h>

#include "common/perf_data/architecture.h"
#include "common/perf_data/format.h"
#include "common/perf_data/headers.h"
#include "common/perf_data/periods.h"
#include "common/perf_data/wakeups.h"
#include "common/ptrec/recording_chunks.h"
#include "common/util/notice.h"
#include "common/util/sort.h"
#include "common/util/units.h"

#define INFLATED_LIMIT (1024 * MIB)

/* The pass over one file. */
struct scan {
	struct perf_index *index;
	struct perf_file *file;
	bool is_in_inflated;
	ZSTD_DStream *inflater;
};

static void scan_deinit(struct scan *scan)
{
	ZSTD_freeDStream(scan->inflater);
}

/* `place` is NULL for the file's end. */
static void report_damage(struct scan *scan, const char *what, const uint8_t *place)
{
	struct span bytes = scan->file->bytes;

	if (!scan->index->damaged)
		notice("%s: %s at byte %zu; everything before that is kept", scan->file->name, what,
		       place && !scan->is_in_inflated ? (size_t)(place - bytes.data) : bytes.size);
	scan->index->damaged = true;
}

static int read_attr_record(struct error *err, struct perf_index *index, struct cursor *body)
{
	struct cursor start = *body;
	struct span attr = cursor_span(body, cursor_u64(&start) >> 32);

	return perf_events_add(err, &index->events, attr, *body);
}

static int read_id_index(struct error *err, struct perf_index *index, struct cursor *body)
{
	for (uint64_t left = cursor_u64(body); left && cursor_left(body); left--) {
		struct {
			uint64_t id, ring, cpu, tid;
		} entry;

		cursor_read(body, &entry, sizeof(entry));
		if (map_put(err, &index->cpu_of_id, entry.id, (uint64_t)(uint32_t)entry.cpu + 1) <
		    0)
			return -1;
	}
	return 0;
}

/* An event that a group's leader reads is counted at the leader's samples. */
static int list_counters(struct error *err, struct perf_index *index, const struct sample *sample,
			 struct perf_sample_entry entry)
{
	struct cursor counters = cursor_over(sample->counters);
	uint64_t format = index->events.all.items[entry.taker].attr.read_format;

	while (sample_next_counter(&counters, format, &entry.counter, &entry.period)) {
		struct perf_recorded_event *event = perf_event_of_id(&index->events, entry.counter);

		if (!event)
			continue;
		entry.event = (uint32_t)(event - index->events.all.items);
		if (ARRAY_PUSH(err, &index->samples, entry) < 0)
			return -1;
	}
	return 0;
}

static int list_sample(struct error *err, struct perf_index *index, struct span raw,
		       struct perf_recorded_event *event, const struct sample *sample)
{
	uint16_t mode = sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct perf_sample_entry entry = { sample->time,
					   raw.data,
					   index->record_count,
					   perf_period_of(&event->attr, sample),
					   .event = (uint32_t)(event - index->events.all.items),
					   .taker = (uint32_t)(event - index->events.all.items),
					   .tid = sample->tid,
					   .cpu = sample->cpu,
					   .size = (uint16_t)raw.size };

	/* A guest's addresses mean nothing in the host's mappings. */
	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER) {
		index->omissions.guest_samples++;
		return 0;
	}
	event->takes_samples = true;
	if (kernel_names_note_sample(err, &index->kernel_names, sample) < 0)
		return -1;
	if (sample->counters.size && event->attr.read_format & PERF_FORMAT_ID)
		return list_counters(err, index, sample, entry);
	return ARRAY_PUSH(err, &index->samples, entry);
}

static int read_sample(struct error *err, struct scan *scan, struct span raw, struct cursor body)
{
	struct perf_index *index = scan->index;
	struct perf_recorded_event *event =
		perf_event_of_record(&index->events, PERF_RECORD_SAMPLE, body);
	struct cursor record = cursor_over(raw);
	struct sample sample;

	if (!event)
		return 0;
	struct sample_layout layout = sample_layout_of(&event->attr);

	if (!sample_next(&record, &layout, &sample))
		report_damage(scan, "a malformed sample", body.position);
	else if (!(layout.sample_type & PERF_SAMPLE_AUX))
		return list_sample(err, index, raw, event, &sample);
	if (!sample.aux.size)
		return 0;
	if (sample.cpu == UNKNOWN_ID)
		sample.cpu = (uint32_t)(map_get(&index->cpu_of_id, sample.id) - 1);
	return ARRAY_PUSH(
		err, &index->aux,
		(struct perf_aux_entry){
			.bytes = sample.aux,
			.reference_tsc =
				index->info.tsc.mult ? ns_to_tsc(&index->info.tsc, sample.time) : 0,
			.ring = index->info.per_cpu ? sample.cpu : sample.tid,
			.cpu = sample.cpu,
			.tid = sample.tid,
			.is_sample = true,
		});
}

static int read_deferred_chain(struct error *err, struct perf_index *index, struct cursor *body)
{
	uint64_t cookie = cursor_u64(body), length = min_u64(cursor_u64(body), UINT16_MAX);

	if (ARRAY_PUSH(err, &index->deferred_chains, cursor_span(body, length * sizeof(uint64_t))) <
	    0)
		return -1;
	return map_put(err, &index->deferred_numbers, cookie, index->deferred_chains.count);
}

static bool is_wanted(uint32_t type)
{
	const uint64_t wanted = 1 << PERF_RECORD_MMAP | 1 << PERF_RECORD_MMAP2 |
				1 << PERF_RECORD_COMM | 1 << PERF_RECORD_FORK |
				1 << PERF_RECORD_EXIT | 1 << PERF_RECORD_AUX |
				1 << PERF_RECORD_ITRACE_START | 1 << PERF_RECORD_SWITCH |
				1 << PERF_RECORD_SWITCH_CPU_WIDE | 1 << PERF_RECORD_LOST |
				1 << PERF_RECORD_TEXT_POKE | 1 << PERF_RECORD_KSYMBOL;

	return type < 64 && (wanted >> type & 1);
}

static int read_sideband(struct error *err, struct scan *scan, uint32_t type, struct span raw,
			 struct cursor body)
{
	struct perf_index *index = scan->index;
	const struct perf_recorded_event *event = perf_event_of_record(&index->events, type, body);
	uint32_t sample_type =
		event && event->attr.sample_id_all ? (uint32_t)event->attr.sample_type : 0;
	struct cursor bytes = cursor_over(raw);
	struct sideband_record record;

	if (!sideband_next(&bytes, sample_type, &record)) {
		report_damage(scan, "a malformed record", raw.data);
		return 0;
	}
	if ((type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2) &&
	    strcmp(record.mmap.path, "[kernel.kallsyms]_text") == 0)
		index->kernel_names.text_start = record.mmap.offset;
	index->maps_have_build_ids |= type == PERF_RECORD_MMAP2 && record.mmap.build_id.size;
	if (type == PERF_RECORD_LOST)
		index->omissions.lost_records += record.lost_count;
	index->has_switches |= sideband_is_switch(&record);
	index->has_cpu_wide_switches |= type == PERF_RECORD_SWITCH_CPU_WIDE;
	if (type == PERF_RECORD_AUX && (record.aux.flags & PERF_AUX_FLAG_TRUNCATED) &&
	    map_put(err, &index->losses,
		    perf_loss_key(index->info.per_cpu ? record.cpu : record.tid,
				  record.aux.offset + record.aux.size),
		    1) < 0)
		return -1;
	return ARRAY_PUSH(
		err, &index->sideband,
		(struct perf_sideband_entry){ record.time, raw, index->record_count, sample_type });
}

static int read_auxtrace(struct error *err, struct scan *scan, struct cursor *body,
			 struct cursor *records)
{
	struct perf_auxtrace header;

	cursor_read(body, &header, sizeof(header));
	struct span bytes = { records->position, min_u64(header.size, cursor_left(records)) };

	cursor_take(records, header.size);
	/* perf also records every CPU's switches when it traces one process, but then this header
	 * has that process's tid. */
	scan->index->info.is_cpu_wide |=
		scan->index->has_cpu_wide_switches && header.tid == UNKNOWN_ID;
	return ARRAY_PUSH(err, &scan->index->aux,
			  (struct perf_aux_entry){ bytes, header.offset, header.reference_tsc,
						   header.ring, header.cpu, header.tid,
						   scan->index->round, false });
}

/* All compressed records are pieces of one zstd stream, and a record may span two of them. */
static int inflate_records(struct error *err, struct scan *scan, struct span packed)
{
	struct buffer *inflated = &scan->file->inflated;
	ZSTD_inBuffer from = { packed.data, packed.size, 0 };
	ZSTD_outBuffer to = { 0 };

	scan->inflater = scan->inflater ?: ZSTD_createDStream();
	while (from.pos < from.size || to.pos == to.size) {
		to = (ZSTD_outBuffer){ buffer_reserve(inflated, MIB), MIB, 0 };
		if (!scan->inflater || !to.dst)
			return error_memory(err);
		if (ZSTD_isError(ZSTD_decompressStream(scan->inflater, &to, &from))) {
			report_damage(scan, "corrupt compressed records", packed.data);
			return 0;
		}
		inflated->size += to.pos;
		if (inflated->size > INFLATED_LIMIT)
			return error_set(
				err,
				"%s: its compressed records hold more than the limit of %s; undo the compression with `perf inject`",
				scan->file->name, format_size(INFLATED_LIMIT).text);
	}
	return 0;
}

static int read_other_record(struct error *err, struct scan *scan, uint32_t type, struct span raw,
			     struct cursor *body, struct cursor *records)
{
	struct perf_index *index = scan->index;
	struct cursor whole = cursor_over(raw);

	switch (type) {
	case PERF_RECORD_THROTTLE:
		index->omissions.throttlings++;
		return 0;
	case PERF_RECORD_LOST_SAMPLES:
		index->omissions.lost_samples += cursor_u64(body);
		return 0;
	case PERF_RECORD_DEFERRED_CHAIN:
		return read_deferred_chain(err, index, body);
	case PERF_TOOL_EVENT_UPDATE:
		perf_events_read_update(&index->events, body);
		return 0;
	case PERF_TOOL_ATTR:
		return read_attr_record(err, index, body);
	case PERF_TOOL_TRACING_DATA:
		perf_read_tracing_data(index, cursor_over(cursor_span(records, cursor_u32(body))));
		return 0;
	case PERF_TOOL_BUILD_ID:
		return perf_read_build_ids(err, index, &whole);
	case PERF_TOOL_FINISHED_ROUND:
		index->round++;
		return 0;
	case PERF_TOOL_ID_INDEX:
		return read_id_index(err, index, body);
	case PERF_TOOL_AUXTRACE_INFO:
		perf_read_pt_info(index, body);
		return 0;
	case PERF_TOOL_AUXTRACE:
		return read_auxtrace(err, scan, body, records);
	case PERF_TOOL_FEATURE:
		return perf_read_feature(err, index, cursor_u64(body), body);
	case PERF_TOOL_COMPRESSED:
	case PERF_TOOL_COMPRESSED2:
		*body = cursor_over(type == PERF_TOOL_COMPRESSED
					    ? cursor_rest(body)
					    : cursor_span(body, cursor_u64(body)));
		return scan->is_in_inflated || !cursor_left(body)
			       ? 0
			       : inflate_records(err, scan, cursor_rest(body));
	default:
		return 0;
	}
}

static int read_records(struct error *err, struct scan *scan, struct cursor records)
{
	while (cursor_left(&records)) {
		const uint8_t *start = records.position;
		struct perf_event_header header;
		int result = 0;

		cursor_read(&records, &header, sizeof(header));
		struct cursor body =
			cursor_over(cursor_span(&records, (uint64_t)header.size - sizeof(header)));
		struct span raw = { start, header.size };

		if (++scan->index->record_count % 2048 == 0)
			perf_files_release_pages(&scan->index->files);
		if (records.overrun)
			result = 0;
		else if (header.type == PERF_RECORD_SAMPLE)
			result = read_sample(err, scan, raw, body);
		else if (is_wanted(header.type))
			result = read_sideband(err, scan, header.type, raw, body);
		else
			result = read_other_record(err, scan, header.type, raw, &body, &records);
		if (result < 0)
			return -1;
		if (records.overrun)
			report_damage(scan, "cut short or damaged", start);
	}
	return 0;
}

static int read_attr_table(struct error *err, struct scan *scan,
			   const struct perf_file_header *header)
{
	struct span file = scan->file->bytes;
	struct cursor table = cursor_within(file, header->attrs.offset, header->attrs.size);
	uint64_t id_bytes = 0;

	while (cursor_left(&table) && id_bytes <= file.size) {
		struct span attr =
			cursor_span(&table, header->attr_size - sizeof(struct perf_section));
		struct perf_section ids;

		if (!cursor_read(&table, &ids, sizeof(ids)))
			break;
		id_bytes += min_u64(ids.size, file.size);
		if (perf_events_add(err, &scan->index->events, attr,
				    cursor_within(file, ids.offset, ids.size)) < 0)
			return -1;
	}
	return 0;
}

static int read_features(struct error *err, struct scan *scan,
			 const struct perf_file_header *header, struct cursor table)
{
	for (unsigned feature = 0; feature < 256; feature++) {
		struct perf_section section;

		if (!(header->features[feature / 64] >> feature % 64 & 1))
			continue;
		cursor_read(&table, &section, sizeof(section));
		struct cursor body = cursor_within(scan->file->bytes, section.offset, section.size);

		if (table.overrun || body.overrun)
			report_damage(scan, "cut short", NULL);
		if (perf_read_feature(err, scan->index, feature, &body) < 0)
			return -1;
	}
	return 0;
}

static int read_file_form(struct error *err, struct scan *scan)
{
	struct cursor rest = cursor_over(scan->file->bytes), start = rest;
	struct perf_file_header header;

	if (!cursor_read(&start, &header, sizeof(header)))
		return error_damaged(
			err, "%s is a perf.data cut short inside its header; nothing can be read",
			scan->file->name);
	if (read_attr_table(err, scan, &header) < 0)
		return -1;
	cursor_take(&rest, header.data.offset);
	if (header.data.size && header.data.size <= cursor_left(&rest)) {
		struct cursor records = cursor_over(cursor_span(&rest, header.data.size));

		return read_records(err, scan, records) < 0
			       ? -1
			       : read_features(err, scan, &header, rest);
	}
	/* perf fills in the size last. */
	report_damage(scan,
		      header.data.size ? "cut short" : "its writer did not finish, and it ends",
		      NULL);
	return read_records(err, scan, rest);
}

static int read_from_header(struct error *err, struct scan *scan)
{
	struct cursor rest = cursor_over(scan->file->bytes);

	if (perf_check_magic(err, scan->index, cursor_span(&rest, strlen(PERF_MAGIC))) < 0)
		return -1;
	return cursor_u64(&rest) == PERF_PIPE_HEADER_SIZE ? read_records(err, scan, rest)
							  : read_file_form(err, scan);
}

static int read_file(struct error *err, struct perf_index *index, struct perf_file *file)
{
	AUTO(scan_deinit) struct scan scan = { .index = index, .file = file };

	if ((file == index->files.all.items
		     ? read_from_header(err, &scan)
		     : read_records(err, &scan, cursor_over(file->bytes))) < 0)
		return -1;
	scan.is_in_inflated = true;
	return read_records(err, &scan, cursor_over(buffer_span(&file->inflated)));
}

static int check_thread_files(struct error *err, struct perf_index *index)
{
	if (index->has_thread_files && index->files.all.count == 1)
		return error_set(
			err, "%s is only the header of a folder from `perf record --threads`; %s",
			index->name,
			index->files.is_folder ? "the files data.0 and on are missing"
					       : "name the folder");
	if (index->files.lacks_some)
		notice("%s: some of the files data.0 and on are missing from its folder, and their samples with them",
		       index->name);
	index->damaged |= index->files.lacks_some;
	return 0;
}

static void describe_trace(struct perf_index *index)
{
	struct capture_info *info = &index->info;

	info->engine = "perf";
	info->command = buffer_text(&index->command);
	ARRAY_EACH(event, &index->events.all) {
		const struct perf_event_attr *attr = &event->attr;

		if (!index->has_pt_info || attr->type != index->pt_type)
			continue;
		/* Without the `pt` bit, the kernel's driver enables branch tracing by itself. */
		info->pt_config =
			attr->config |
			(attr->config & PT_CONFIG_PT ? 0 : PT_CONFIG_PT | PT_CONFIG_BRANCH);
		info->traces_user = !attr->exclude_user;
		info->traces_kernel = !attr->exclude_kernel;
	}
	if (index->has_other_aux && !index->has_pt_info)
		index->aux.count = 0;
	ARRAY_EACH(aux, &index->aux)
		info->ring_size |= aux->is_sample;
}

int perf_index_build(struct error *err, struct perf_index *index)
{
	capture_info_default(&index->info);
	index->info.architecture = "";
	ARRAY_EACH(file, &index->files.all) {
		if (read_file(err, index, file) < 0)
			return -1;
	}
	if (perf_check_architecture(err, index) < 0 || check_thread_files(err, index) < 0 ||
	    ARRAY_SORT_BY_START(err, &index->sideband) < 0)
		return -1;
	describe_trace(index);
	return ARRAY_SORT_BY_START(err, &index->samples);
}
