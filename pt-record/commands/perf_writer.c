#include "pt-record/commands/perf_writer.h"

#include <inttypes.h>

#include "common/io/files.h"
#include "common/pt/psb.h"
#include "pt-record/commands/perf_samples.h"

enum {
	PT_PMU_TYPE = 8,
	SWITCHES_PER_TASK = 2
};

/* The layout that perf 6.1 knows, whatever headers this is built with. */
#define ATTR_SIZE PERF_ATTR_SIZE_VER6

void perf_writer_deinit(struct perf_writer *writer)
{
	ARRAY_EACH(ring, &writer->rings)
		buffer_free(&ring->unwritten);
	array_free(&writer->rings);
	array_free(&writer->trace_index);
	intern_free(&writer->events);
	intern_free(&writer->stream_numbers);
	buffer_free(&writer->host);
	buffer_free(&writer->kernel);
	buffer_free(&writer->architecture);
	buffer_free(&writer->sample_event);
	buffer_free(&writer->build_ids);
	buffer_free(&writer->records);
}

static uint64_t position(const struct perf_writer *writer)
{
	return writer->out->flushed + writer->out->used;
}

static void write_record(struct perf_writer *writer, uint32_t type, struct span body)
{
	struct perf_event_header header = { .type = type,
					    .size = (uint16_t)(sizeof(header) + body.size) };

	output_write(writer->out, &header, sizeof(header));
	output_write(writer->out, body.data, body.size);
}

static int add_event(struct error *err, struct perf_writer *writer, struct perf_event_attr attr,
		     uint32_t *id)
{
	attr.size = ATTR_SIZE;
	attr.read_format = PERF_FORMAT_ID;
	attr.sample_id_all = 1;
	if (!attr.sample_type) {
		attr.sample_period = 1;
		attr.sample_type = PERF_SAMPLE_IP | SIDEBAND_SAMPLE_TYPE;
		attr.exclude_user = !writer->info.traces_user;
		attr.exclude_kernel = !writer->info.traces_kernel;
	}
	return intern_add(err, &writer->events, &attr, ATTR_SIZE, id) < 0 ? -1 : 0;
}

/* The events come last, since only the samples show which there are. Returns the place of their
 * table. */
static struct perf_section write_events(struct perf_writer *writer)
{
	uint64_t ids_start = position(writer), count = writer->events.keys.count;

	for (uint64_t id = 1; id <= count; id++)
		output_write(writer->out, &id, sizeof(id));
	uint64_t table_start = position(writer);

	for (uint32_t i = 0; i < count; i++) {
		struct perf_section ids = { ids_start + i * sizeof(uint64_t), sizeof(uint64_t) };

		output_write(writer->out, intern_key(&writer->events, i + 1), ATTR_SIZE);
		output_write(writer->out, &ids, sizeof(ids));
	}
	return (struct perf_section){ table_start, position(writer) - table_start };
}

static int write_pt_info(struct error *err, struct perf_writer *writer,
			 const struct capture_info *info)
{
	size_t filter_length = strnlen(info->filter, 32 * KIB);
	const uint64_t kind = PERF_AUXTRACE_INTEL_PT, words[PT_INFO_WORDS] = {
		[PT_INFO_PMU_TYPE] = PT_PMU_TYPE,
		[PT_INFO_TIME_SHIFT] = info->tsc.shift,
		[PT_INFO_TIME_MULT] = info->tsc.mult,
		[PT_INFO_TIME_ZERO] = info->tsc.zero,
		[PT_INFO_HAS_TIME_ZERO] = info->tsc.mult != 0,
		[PT_INFO_TSC_MASK] = PT_CONFIG_TSC,
		[PT_INFO_NORETCOMP_MASK] = PT_CONFIG_NORETCOMP,
		[PT_INFO_SWITCH_KIND] = info->per_cpu ? SWITCHES_PER_TASK : 0,
		[PT_INFO_SNAPSHOT_MODE] = info->ring_size != 0,
		[PT_INFO_PER_CPU] = info->per_cpu,
		[PT_INFO_MTC_MASK] = PT_CONFIG_MTC,
		[PT_INFO_MTC_PERIOD_MASK] = 0xf << PT_MTC_PERIOD_SHIFT,
		[PT_INFO_TSC_CTC_NUMERATOR] = info->tsc_ctc_numerator,
		[PT_INFO_TSC_CTC_DENOMINATOR] = info->tsc_ctc_denominator,
		[PT_INFO_CYC_MASK] = PT_CONFIG_CYC,
		[PT_INFO_NOMINAL_RATIO] = info->nominal_ratio,
		[PT_INFO_FILTER_LENGTH] = filter_length,
	};
	struct buffer *body = &writer->records;

	buffer_append(body, &kind, sizeof(kind));
	buffer_append(body, words, sizeof(words));
	buffer_append(body, info->filter, filter_length);
	buffer_append_zeros(body, filter_length ? 8 - filter_length % 8 : 0);
	buffer_append_zeros(body, sizeof(uint64_t)); /* no event trace */
	write_record(writer, PERF_TOOL_AUXTRACE_INFO, buffer_span(body));
	return buffer_check(err, body);
}

int perf_writer_begin(struct error *err, struct perf_writer *writer,
		      const struct capture_info *info)
{
	const struct perf_event_attr pt = { .type = PT_PMU_TYPE, .config = info->pt_config };
	const struct perf_event_attr sideband = { .type = PERF_TYPE_SOFTWARE,
						  .config = PERF_COUNT_SW_DUMMY,
						  .mmap = 1,
						  .mmap2 = 1,
						  .comm = 1,
						  .comm_exec = 1,
						  .task = 1,
						  .context_switch = 1 };

	writer->info = *info;
	buffer_printf(&writer->host, "%s", info->host);
	buffer_printf(&writer->kernel, "%s", info->kernel);
	buffer_printf(&writer->architecture, "%s", info->architecture);
	buffer_printf(&writer->sample_event, "%.1024s", info->sample_event);
	/* The header is filled in last. */
	output_write(writer->out, &(struct perf_file_header){ 0 }, sizeof(struct perf_file_header));
	writer->data_start = position(writer);
	if (capture_has_packets(info) && (add_event(err, writer, pt, &writer->pt_event) < 0 ||
					  write_pt_info(err, writer, info) < 0))
		return -1;
	return add_event(err, writer, sideband, &writer->sideband_event);
}

static void write_event_name(struct perf_writer *writer, uint32_t id)
{
	struct buffer *body = &writer->records;

	body->size = 0;
	buffer_append(body, (uint64_t[]){ PERF_UPDATE_NAME, id }, 2 * sizeof(uint64_t));
	buffer_append_string(body, buffer_text(&writer->sample_event));
	buffer_append_zeros(body, -body->size % 8);
	write_record(writer, PERF_TOOL_EVENT_UPDATE, buffer_span(body));
}

int perf_writer_add_samples(struct error *err, struct perf_writer *writer,
			    const struct capture_samples *samples)
{
	size_t known_events = writer->events.keys.count;
	uint32_t id;

	if (add_event(err, writer, perf_samples_event(samples), &id) < 0)
		return -1;
	if (samples->cause == SAMPLE_COUNT && id > known_events)
		write_event_name(writer, id);
	writer->records.size = 0;
	bool is_whole = perf_samples_encode(&writer->records, samples, id, &writer->cpu_count);

	output_write(writer->out, writer->records.data, writer->records.size);
	if (buffer_check(err, &writer->records) < 0)
		return -1;
	return is_whole ? 0 : error_damaged(err, "a sample is malformed");
}

int perf_writer_add_sideband(struct error *err, struct perf_writer *writer, uint64_t sample_type,
			     struct span records)
{
	struct cursor rest = cursor_over(records);
	struct sideband_record record;

	writer->records.size = 0;
	while (sideband_next(&rest, sample_type, &record)) {
		/* perf would look for the ring that an AUX record names, and only losses matter. */
		if (record.type == PERF_RECORD_AUX)
			continue;
		record.identifier = writer->sideband_event;
		/* perf stops at a switch that has no CPU, and the software engine's have none. */
		if (record.cpu == UNKNOWN_ID)
			record.cpu = 0;
		writer->cpu_count = max_u64(writer->cpu_count, record.cpu + 1);
		sideband_encode(&writer->records, &record);
	}
	output_write(writer->out, writer->records.data, writer->records.size);
	return buffer_check(err, &writer->records);
}

/* Writes the first `size` unwritten bytes as one record. */
static int write_trace(struct error *err, struct perf_writer *writer, struct perf_ring *ring,
		       size_t size)
{
	const uint8_t padding[8] = { 0 };
	const struct capture_trace *last = &ring->last;
	struct perf_auxtrace header = { (size + 7) & ~(size_t)7,
					ring->offset,
					last->reference_tsc,
					(uint32_t)(ring - writer->rings.items),
					last->tid,
					last->cpu,
					0 };

	if (!size)
		return 0;
	if (!header.reference_tsc)
		header.reference_tsc = psb_tsc(buffer_span(&ring->unwritten),
					       psb_find(buffer_span(&ring->unwritten), 0), 0);
	if (ARRAY_PUSH(err, &writer->trace_index,
		       (struct perf_section){ position(writer), sizeof(struct perf_event_header) +
									sizeof(header) }) < 0)
		return -1;
	write_record(writer, PERF_TOOL_AUXTRACE, SPAN_OF(header));
	output_write(writer->out, ring->unwritten.data, size);
	output_write(writer->out, padding, header.size - size);
	buffer_drop_front(&ring->unwritten, size);
	ring->offset += size;
	return output_check(err, writer->out);
}

int perf_writer_add_trace(struct error *err, struct perf_writer *writer,
			  const struct capture_trace *piece)
{
	uint32_t number;

	if (intern_add(err, &writer->stream_numbers, &piece->stream, sizeof(piece->stream),
		       &number) < 0 ||
	    ARRAY_EXTEND(err, &writer->rings, number) < 0)
		return -1;
	struct perf_ring *ring = &writer->rings.items[number - 1];

	if (piece->flags && write_trace(err, writer, ring, ring->unwritten.size) < 0)
		return -1;
	if (piece->flags & TRACE_AFTER_LOSS) {
		/* As the kernel reports it: the hole is at the record's offset plus its size. */
		struct sideband_record loss = { .type = PERF_RECORD_AUX,
						.pid = piece->pid,
						.tid = piece->tid,
						.cpu = piece->cpu,
						.time = piece->first_time,
						.identifier = writer->pt_event,
						.aux = { ring->offset, 0,
							 PERF_AUX_FLAG_TRUNCATED } };

		writer->records.size = 0;
		sideband_encode(&writer->records, &loss);
		output_write(writer->out, writer->records.data, writer->records.size);
	}
	ring->last = *piece;
	if (piece->cpu != UNKNOWN_ID)
		writer->cpu_count = max_u64(writer->cpu_count, piece->cpu + 1);
	if (blob_append(err, piece->data, &ring->unwritten) < 0)
		return -1;
	/* perf treats each record of a snapshot as a whole ring, and cannot join a packet that is
	 * split between records. */
	return writer->info.ring_size ? 0
				      : write_trace(err, writer, ring,
						    psb_find_last(buffer_span(&ring->unwritten)) %
							    max_u64(ring->unwritten.size, 1));
}

void perf_writer_add_build_id(struct perf_writer *writer, const struct capture_image *image)
{
	struct perf_build_id entry = { .pid = UINT32_MAX,
				       .size = (uint8_t)min_u64(image->build_id.size,
								sizeof(entry.bytes)) };
	size_t length = strnlen(image->path, 32 * KIB), padding = 8 - (sizeof(entry) + length) % 8;
	struct perf_event_header header = { 0, PERF_RECORD_MISC_USER | PERF_BUILD_ID_HAS_SIZE,
					    (uint16_t)(sizeof(header) + sizeof(entry) + length +
						       padding) };

	if (!entry.size || entry.size < image->build_id.size)
		return;
	memcpy(entry.bytes, image->build_id.bytes, entry.size);
	buffer_append(&writer->build_ids, &header, sizeof(header));
	buffer_append(&writer->build_ids, &entry, sizeof(entry));
	buffer_append(&writer->build_ids, image->path, length);
	buffer_append_zeros(&writer->build_ids, padding);
}

int perf_writer_end_snapshot(struct error *err, struct perf_writer *writer)
{
	ARRAY_EACH(ring, &writer->rings) {
		if (write_trace(err, writer, ring, ring->unwritten.size) < 0)
			return -1;
		buffer_free(&ring->unwritten);
	}
	return 0;
}

static void put_string(struct buffer *section, const char *text)
{
	uint32_t length = (uint32_t)strlen(text), size = (length + 8) & ~7u;

	buffer_append(section, &size, sizeof(size));
	buffer_append(section, text, length);
	buffer_append_zeros(section, size - length);
}

static void put_feature(struct perf_writer *writer, unsigned feature, struct buffer *section)
{
	const struct capture_info *info = &writer->info;
	AUTO(buffer_free) struct buffer cpu = { 0 };

	switch (feature) {
	case PERF_FEATURE_BUILD_ID:
		buffer_append(section, writer->build_ids.data, writer->build_ids.size);
		break;
	case PERF_FEATURE_HOSTNAME:
	case PERF_FEATURE_OS_RELEASE:
		put_string(section,
			   buffer_text(feature == PERF_FEATURE_HOSTNAME ? &writer->host
									: &writer->kernel));
		break;
	case PERF_FEATURE_ARCHITECTURE:
		put_string(section, buffer_text(&writer->architecture));
		break;
	case PERF_FEATURE_CPU_COUNT:
		buffer_append(section,
			      (uint32_t[]){ writer->cpu_count ?: 1, writer->cpu_count ?: 1 },
			      2 * sizeof(uint32_t));
		break;
	case PERF_FEATURE_CPUID:
		buffer_printf(&cpu, "GenuineIntel,%" PRIu64 ",%" PRIu64 ",%" PRIu64,
			      info->cpu_family, info->cpu_model, info->cpu_stepping);
		put_string(section, buffer_text(&cpu));
		break;
	default:
		buffer_append(section, &(uint64_t){ writer->trace_index.count }, sizeof(uint64_t));
		buffer_append(section, writer->trace_index.items,
			      writer->trace_index.count * sizeof(struct perf_section));
	}
}

int perf_writer_finish(struct error *err, struct perf_writer *writer)
{
	static const unsigned features[] = { PERF_FEATURE_BUILD_ID,   PERF_FEATURE_HOSTNAME,
					     PERF_FEATURE_OS_RELEASE, PERF_FEATURE_ARCHITECTURE,
					     PERF_FEATURE_CPU_COUNT,  PERF_FEATURE_CPUID,
					     PERF_FEATURE_AUXTRACE };
	struct perf_file_header header = { PERF_MAGIC, sizeof(header),
					   ATTR_SIZE + sizeof(struct perf_section),
					   .features = { 0 } };
	AUTO(buffer_free) struct buffer sections = { 0 };
	/* The last feature is the index of the trace. */
	size_t feature_count = COUNT_OF(features) - !writer->pt_event;

	if (perf_writer_end_snapshot(err, writer) < 0)
		return -1;
	header.data =
		(struct perf_section){ writer->data_start, position(writer) - writer->data_start };
	uint64_t sections_start = position(writer) + feature_count * sizeof(struct perf_section);

	for (size_t i = 0; i < feature_count; i++) {
		size_t start = sections.size;

		header.features[0] |= UINT64_C(1) << features[i];
		put_feature(writer, features[i], &sections);
		output_write(
			writer->out,
			&(struct perf_section){ sections_start + start, sections.size - start },
			sizeof(struct perf_section));
	}
	output_write(writer->out, sections.data, sections.size);
	header.attrs = write_events(writer);
	if (buffer_check(err, &sections) < 0 || buffer_check(err, &writer->build_ids) < 0 ||
	    output_flush(err, writer->out) < 0)
		return -1;
	if (!file_write_at(writer->out->fd, &header, sizeof(header), 0))
		return error_errno(err, "cannot write %s", writer->out->name);
	return 0;
}
