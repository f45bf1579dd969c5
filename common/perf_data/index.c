#include "common/perf_data/index.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <zstd.h>

#include "common/perf_data/format.h"
#include "common/perf_data/samples.h"
#include "common/perf_data/wakeups.h"
#include "common/ptrec/recording_chunks.h"
#include "common/util/notice.h"
#include "common/util/units.h"

#define INFLATED_LIMIT (1024 * MIB)

struct scan {
	struct perf_index *index;
	struct span source; /* the file, or the inflated records */
	uint64_t base; /* the position of its first byte */
	ZSTD_DStream *inflater;
};

static void scan_deinit(struct scan *scan)
{
	ZSTD_freeDStream(scan->inflater);
}

static uint64_t position_of(const struct scan *scan, const uint8_t *byte)
{
	return scan->base + (uint64_t)(byte - scan->source.data);
}

struct span perf_index_bytes(const struct perf_index *index, uint64_t position, uint64_t size)
{
	struct cursor bytes = position < index->file.size
				      ? cursor_within(index->file, position, size)
				      : cursor_within(buffer_span(&index->inflated),
						      position - index->file.size, size);

	return cursor_rest(&bytes);
}

void perf_index_release_pages(const struct perf_index *index)
{
	madvise((void *)index->file.data, index->file.size, MADV_DONTNEED);
}

static void report_damage(struct perf_index *index, const char *what, uint64_t position)
{
	if (!index->damaged)
		notice("%s: %s at byte %" PRIu64 "; everything before that is kept", index->name,
		       what, min_u64(position, index->file.size));
	index->damaged = true;
}

static int add_attr(struct error *err, struct perf_index *index, struct span stored,
		    struct cursor ids)
{
	struct perf_event_attr attr = { 0 };
	struct cursor bytes = cursor_over(stored);

	cursor_read(&bytes, &attr, min_u64(stored.size, sizeof(attr)));
	if (ARRAY_PUSH(err, &index->attrs, attr) < 0)
		return -1;
	while (cursor_left(&ids) >= sizeof(uint64_t)) {
		if (map_put(err, &index->attr_of_id, cursor_u64(&ids), index->attrs.count) < 0)
			return -1;
	}
	return 0;
}

static int read_attr_record(struct error *err, struct perf_index *index, struct cursor *body)
{
	struct cursor start = *body;
	struct span attr = cursor_span(body, cursor_u64(&start) >> 32);

	return add_attr(err, index, attr, *body);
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

/* Events whose layouts differ all carry an identifier: first in a sample, else last. */
static const struct perf_event_attr *attr_of(const struct perf_index *index, uint32_t type,
					     struct cursor body)
{
	static const struct perf_event_attr none;

	if (!index->attrs.count)
		return &none;
	if (!(index->attrs.items[0].sample_type & PERF_SAMPLE_IDENTIFIER))
		return &index->attrs.items[0];
	if (type != PERF_RECORD_SAMPLE)
		cursor_take(&body, cursor_left(&body) - sizeof(uint64_t));
	uint64_t number = map_get(&index->attr_of_id, cursor_u64(&body));

	return &index->attrs.items[number ? number - 1 : 0];
}

static int list_sample(struct error *err, struct scan *scan, struct span raw,
		       const struct perf_event_attr *attr, const struct sample *sample)
{
	struct perf_index *index = scan->index;
	/* Events of one layout may tell themselves apart by an id that is not the first field. */
	uint64_t number = map_get(&index->attr_of_id, sample->id);

	if (number && index->attrs.items[number - 1].sample_type == attr->sample_type)
		attr = &index->attrs.items[number - 1];
	if (kernel_names_note_sample(err, &index->kernel_names, sample) < 0)
		return -1;
	if (index->samples.count % 2048 == 2047)
		perf_index_release_pages(index);
	return ARRAY_PUSH(err, &index->samples,
			  (struct perf_sample_entry){ sample->time, position_of(scan, raw.data),
						      (uint32_t)(attr - index->attrs.items),
						      sample->tid, (uint16_t)raw.size });
}

static int read_sample(struct error *err, struct scan *scan, struct span raw, struct cursor body)
{
	struct perf_index *index = scan->index;
	const struct perf_event_attr *attr = attr_of(index, PERF_RECORD_SAMPLE, body);
	struct sample_layout layout = sample_layout_of(attr);
	struct sample sample;

	if (!index->attrs.count)
		return 0;
	if (!sample_parse(&layout, body, &sample))
		report_damage(index, "a malformed sample", position_of(scan, body.position));
	else if (!(attr->sample_type & PERF_SAMPLE_AUX))
		return list_sample(err, scan, raw, attr, &sample);
	if (!sample.aux.size)
		return 0;
	if (sample.cpu == UNKNOWN_ID)
		sample.cpu = (uint32_t)(map_get(&index->cpu_of_id, sample.id) - 1);
	return ARRAY_PUSH(
		err, &index->aux,
		(struct perf_aux_entry){
			.position = position_of(scan, sample.aux.data),
			.size = sample.aux.size,
			.reference_tsc =
				index->info.tsc.mult ? ns_to_tsc(&index->info.tsc, sample.time) : 0,
			.ring = index->info.per_cpu ? sample.cpu : sample.tid,
			.cpu = sample.cpu,
			.tid = sample.tid,
			.is_sample = true,
		});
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
	const struct perf_event_attr *attr = attr_of(index, type, body);
	uint32_t sample_type = attr->sample_id_all ? (uint32_t)attr->sample_type : 0;
	struct cursor bytes = cursor_over(raw);
	struct sideband_record record;

	if (!sideband_next(&bytes, sample_type, &record)) {
		report_damage(index, "a malformed record", position_of(scan, raw.data));
		return 0;
	}
	if ((type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2) &&
	    strcmp(record.mmap.path, "[kernel.kallsyms]_text") == 0)
		index->kernel_names.text_start = record.mmap.offset;
	index->has_cpu_wide_switches |= type == PERF_RECORD_SWITCH_CPU_WIDE;
	if (type == PERF_RECORD_AUX && (record.aux.flags & PERF_AUX_FLAG_TRUNCATED) &&
	    map_put(err, &index->losses,
		    perf_loss_key(index->info.per_cpu ? record.cpu : record.tid,
				  record.aux.offset + record.aux.size),
		    1) < 0)
		return -1;
	return ARRAY_PUSH(err, &index->sideband,
			  (struct perf_sideband_entry){ record.time, position_of(scan, raw.data),
							sample_type, (uint16_t)raw.size });
}

static int read_auxtrace(struct error *err, struct scan *scan, struct cursor *body,
			 struct cursor *records)
{
	struct perf_auxtrace header;
	uint64_t position = position_of(scan, records->position);

	cursor_read(body, &header, sizeof(header));
	uint64_t size = min_u64(header.size, cursor_left(records));

	cursor_take(records, header.size);
	/* perf also takes every switch when it traces one process, but then names that here. */
	scan->index->info.is_cpu_wide |=
		scan->index->has_cpu_wide_switches && header.tid == UNKNOWN_ID;
	return ARRAY_PUSH(err, &scan->index->aux,
			  (struct perf_aux_entry){ position, size, header.offset,
						   header.reference_tsc, header.ring, header.cpu,
						   header.tid, scan->index->round, false });
}

/* All compressed records are pieces of one zstd stream, and a record may span two of them. */
static int inflate_records(struct error *err, struct scan *scan, struct span packed)
{
	struct buffer *inflated = &scan->index->inflated;
	ZSTD_inBuffer from = { packed.data, packed.size, 0 };
	ZSTD_outBuffer to = { 0 };

	scan->inflater = scan->inflater ?: ZSTD_createDStream();
	while (from.pos < from.size || to.pos == to.size) {
		to = (ZSTD_outBuffer){ buffer_reserve(inflated, MIB), MIB, 0 };
		if (!scan->inflater || !to.dst)
			return error_memory(err);
		if (ZSTD_isError(ZSTD_decompressStream(scan->inflater, &to, &from))) {
			report_damage(scan->index, "corrupt compressed records",
				      position_of(scan, packed.data));
			return 0;
		}
		inflated->size += to.pos;
		if (inflated->size > INFLATED_LIMIT)
			return error_set(
				err,
				"%s: its compressed records hold more than the limit of %s; undo the compression with `perf inject`",
				scan->index->name, format_size(INFLATED_LIMIT).text);
	}
	return 0;
}

static int read_tool_record(struct error *err, struct scan *scan, uint32_t type, struct span raw,
			    struct cursor *body, struct cursor *records)
{
	struct perf_index *index = scan->index;
	struct cursor whole = cursor_over(raw);

	switch (type) {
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
		return scan->base || !cursor_left(body)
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

		if (records.overrun)
			result = 0;
		else if (header.type == PERF_RECORD_SAMPLE)
			result = read_sample(err, scan, raw, body);
		else if (is_wanted(header.type))
			result = read_sideband(err, scan, header.type, raw, body);
		else
			result = read_tool_record(err, scan, header.type, raw, &body, &records);
		if (result < 0)
			return -1;
		if (records.overrun)
			report_damage(scan->index, "cut short or damaged",
				      position_of(scan, start));
	}
	return 0;
}

static int read_attr_table(struct error *err, struct perf_index *index,
			   const struct perf_file_header *header)
{
	struct cursor table = cursor_within(index->file, header->attrs.offset, header->attrs.size);
	uint64_t id_bytes = 0;

	while (cursor_left(&table) && id_bytes <= index->file.size) {
		struct span attr =
			cursor_span(&table, header->attr_size - sizeof(struct perf_section));
		struct perf_section ids;

		if (!cursor_read(&table, &ids, sizeof(ids)))
			break;
		id_bytes += min_u64(ids.size, index->file.size);
		if (add_attr(err, index, attr, cursor_within(index->file, ids.offset, ids.size)) <
		    0)
			return -1;
	}
	return 0;
}

static int read_features(struct error *err, struct perf_index *index,
			 const struct perf_file_header *header, struct cursor table)
{
	for (unsigned feature = 0; feature < 256; feature++) {
		struct perf_section section;

		if (!(header->features[feature / 64] >> feature % 64 & 1))
			continue;
		cursor_read(&table, &section, sizeof(section));
		struct cursor body = cursor_within(index->file, section.offset, section.size);

		if (table.overrun || body.overrun)
			report_damage(index, "cut short", index->file.size);
		if (perf_read_feature(err, index, feature, &body) < 0)
			return -1;
	}
	return 0;
}

static int read_file_form(struct error *err, struct scan *scan)
{
	struct perf_index *index = scan->index;
	struct cursor rest = cursor_over(index->file), start = rest;
	struct perf_file_header header;

	if (!cursor_read(&start, &header, sizeof(header)))
		return error_damaged(
			err, "%s is a perf.data cut short inside its header; nothing can be read",
			index->name);
	if (read_attr_table(err, index, &header) < 0)
		return -1;
	cursor_take(&rest, header.data.offset);
	if (header.data.size && header.data.size <= cursor_left(&rest)) {
		struct cursor records = cursor_over(cursor_span(&rest, header.data.size));

		return read_records(err, scan, records) < 0
			       ? -1
			       : read_features(err, index, &header, rest);
	}
	/* perf fills in the size last. */
	report_damage(index,
		      header.data.size ? "cut short" : "its writer did not finish, and it ends",
		      index->file.size);
	return read_records(err, scan, rest);
}

static int describe_trace(struct error *err, struct perf_index *index)
{
	struct capture_info *info = &index->info;

	if (perf_samples_select(err, index) < 0)
		return -1;
	bool is_empty = !index->has_pt_info && !index->samples.count;

	if (is_empty && index->damaged)
		return error_damaged(err, "%s: no Intel PT trace or sample comes before the damage",
				     index->name);
	if (is_empty)
		return error_set(
			err,
			"%s is a perf.data with no Intel PT in it, and no timed samples of cycles, a clock or context switches; view it with `perf report`, or record with `pt-record`, `perf record -e intel_pt//u` or `perf record --call-graph dwarf`",
			index->name);
	info->engine = "perf";
	info->command = buffer_text(&index->command);
	ARRAY_EACH(attr, &index->attrs) {
		if (!index->has_pt_info || attr->type != index->pt_type)
			continue;
		/* Without the `pt` bit, the kernel's driver enables branch tracing by itself. */
		info->pt_config =
			attr->config |
			(attr->config & PT_CONFIG_PT ? 0 : PT_CONFIG_PT | PT_CONFIG_BRANCH);
		info->traces_user = !attr->exclude_user;
		info->traces_kernel = !attr->exclude_kernel;
	}
	ARRAY_EACH(aux, &index->aux)
		info->ring_size |= aux->is_sample;
	return 0;
}

int perf_index_build(struct error *err, struct perf_index *index)
{
	AUTO(scan_deinit) struct scan scan = { .index = index, .source = index->file };
	struct cursor rest = cursor_over(index->file);

	capture_info_default(&index->info);
	cursor_take(&rest, strlen(PERF_MAGIC));
	if ((cursor_u64(&rest) == PERF_PIPE_HEADER_SIZE ? read_records(err, &scan, rest)
							: read_file_form(err, &scan)) < 0)
		return -1;
	scan.source = buffer_span(&index->inflated);
	scan.base = index->file.size;
	if (read_records(err, &scan, cursor_over(scan.source)) < 0)
		return -1;
	return describe_trace(err, index);
}

void perf_index_deinit(struct perf_index *index)
{
	buffer_free(&index->inflated);
	buffer_free(&index->command);
	array_free(&index->attrs);
	map_free(&index->attr_of_id);
	map_free(&index->cpu_of_id);
	array_free(&index->images);
	array_free(&index->sideband);
	array_free(&index->samples);
	kernel_names_deinit(&index->kernel_names);
	array_free(&index->tracepoints);
	array_free(&index->aux);
	map_free(&index->losses);
}
