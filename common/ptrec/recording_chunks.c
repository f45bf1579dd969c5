/* The bytes of each item. One table of fields serves writing and reading. */
#include "common/ptrec/recording_chunks.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/arch/architecture.h"
#include "common/ptrec/facts.h"
#include "common/ptrec/histogram.h"
#include "common/ptrec/hook_record.h"

#define CHUNK_WAKEUPS CHUNK_TYPE('W', 'A', 'K', 'E')
/* Laid out as WAKE is. In a WAKE chunk, an older reader would mistake their entries for
 * wake-ups. */
#define CHUNK_RELEASES CHUNK_TYPE('G', 'R', 'E', 'L')
#define CHUNK_SUMMED_WAITS CHUNK_TYPE('W', 'S', 'U', 'M')
/* Laid out as SMPL is. An older reader would not look for the periods in the records. */
#define CHUNK_WEIGHTED_SAMPLES CHUNK_TYPE('S', 'M', 'P', 'W')

enum field_type {
	FIELD_END,
	FIELD_FIXED,
	FIELD_ADDED, /* fixed, and zero where an older writer left it out */
	FIELD_STRING,
	FIELD_ADDED_TEXT, /* a string in an array, and empty where an older writer left it out */
	FIELD_BLOB,
	FIELD_RECORDS, /* stored as a blob, and given to the reader decompressed */
};

struct field {
	enum field_type type;
	size_t offset, size;
};

#define FIELD(type, member)                                        \
	{                                                          \
		type, offsetof(struct capture_item, member),       \
			sizeof(((struct capture_item *)0)->member) \
	}
#define FIXED(member) FIELD(FIELD_FIXED, member)

struct layout {
	uint32_t chunk_type;
	struct field fields[13];
	bool is_optional; /* a reader that skips the chunk misreads nothing */
};

#define TRIGGER_FIELDS                                                                      \
	{                                                                                   \
		FIXED(trigger.cause), FIXED(trigger.pid), FIXED(trigger.tid),               \
			FIXED(trigger.signal), FIXED(trigger.time), FIXED(trigger.address), \
			FIXED(trigger.arguments), FIXED(trigger.entry_time),                \
			FIELD(FIELD_ADDED_TEXT, trigger.shown.text),                        \
			FIELD(FIELD_ADDED, trigger.unread_arguments)                        \
	}

static const struct layout layouts[] = {
	[CAPTURE_SIDEBAND] = { .chunk_type = CHUNK_TYPE('S', 'I', 'D', 'E'),
			       { FIXED(sideband.sample_type),
				 FIELD(FIELD_RECORDS, sideband.records) } },
	[CAPTURE_IMAGE] = { .chunk_type = CHUNK_TYPE('I', 'M', 'A', 'G'),
			    { FIXED(image.id), FIXED(image.time), FIXED(image.device),
			      FIXED(image.inode), FIXED(image.size), FIXED(image.build_id),
			      FIELD(FIELD_STRING, image.path) } },
	[CAPTURE_REFERENCE] = { .chunk_type = CHUNK_TYPE('I', 'R', 'E', 'F'),
				{ FIXED(reference.image), FIXED(reference.hash),
				  FIELD(FIELD_ADDED, reference.store) } },
	[CAPTURE_MEMORY] = { .chunk_type = CHUNK_TYPE('C', 'O', 'D', 'E'),
			     { FIXED(memory.pid), FIXED(memory.time), FIXED(memory.address),
			       FIELD(FIELD_BLOB, memory.code) } },
	[CAPTURE_ATTACHMENT] = { .chunk_type = CHUNK_TYPE('F', 'I', 'L', 'E'),
				 { FIXED(attachment.kind), FIXED(attachment.pid),
				   FIXED(attachment.time), FIELD(FIELD_BLOB, attachment.data) } },
	[CAPTURE_TRACE] = { .chunk_type = CHUNK_TYPE('A', 'U', 'X', ' '),
			    { FIXED(trace.stream), FIXED(trace.flags), FIXED(trace.cpu),
			      FIXED(trace.pid), FIXED(trace.tid), FIXED(trace.offset),
			      FIXED(trace.reference_tsc), FIXED(trace.first_time),
			      FIXED(trace.last_time), FIELD(FIELD_BLOB, trace.data) } },
	[CAPTURE_REPEAT] = { .chunk_type = CHUNK_TYPE('A', 'U', 'X', 'R'),
			     { FIXED(repeat.rest.stream), FIXED(repeat.rest.flags),
			       FIXED(repeat.rest.cpu), FIXED(repeat.rest.pid),
			       FIXED(repeat.rest.tid), FIXED(repeat.rest.offset),
			       FIXED(repeat.rest.reference_tsc), FIXED(repeat.rest.first_time),
			       FIXED(repeat.rest.last_time), FIXED(repeat.from), FIXED(repeat.size),
			       FIELD(FIELD_BLOB, repeat.rest.data) } },
	[CAPTURE_HOOKS] = { .chunk_type = CHUNK_TYPE('H', 'O', 'O', 'K'),
			    { FIXED(trace.stream), FIXED(trace.flags), FIXED(trace.pid),
			      FIXED(trace.tid), FIXED(trace.offset), FIXED(trace.first_time),
			      FIXED(trace.last_time), FIXED(hooks.clock),
			      FIELD(FIELD_BLOB, trace.data) } },
	[CAPTURE_SWITCH_OFF] = { .chunk_type = CHUNK_TYPE('H', 'O', 'F', 'F'),
				 { FIXED(switch_off.image), FIXED(switch_off.address),
				   FIXED(switch_off.time),
				   FIELD(FIELD_STRING, switch_off.symbol) } },
	[CAPTURE_SNAPSHOT] = { .chunk_type = CHUNK_TYPE('S', 'N', 'A', 'P'),
			       { FIXED(snapshot.number), FIXED(snapshot.time) } },
	[CAPTURE_TRIGGER] = { .chunk_type = CHUNK_TYPE('T', 'R', 'I', 'G'), TRIGGER_FIELDS },
	[CAPTURE_BYSTANDER] = { .chunk_type = CHUNK_TYPE('S', 'L', 'O', 'W'),
				TRIGGER_FIELDS,
				.is_optional = true },
	[CAPTURE_PAUSE] = { .chunk_type = CHUNK_TYPE('P', 'A', 'U', 'S'),
			    { FIXED(pause.from), FIXED(pause.to),
			      FIELD(FIELD_ADDED, pause.is_of_one_ring),
			      FIELD(FIELD_ADDED, pause.cpu), FIELD(FIELD_ADDED, pause.tid) } },
	[CAPTURE_SAMPLES] = { .chunk_type = CHUNK_TYPE('S', 'M', 'P', 'L'),
			      { FIXED(samples.cause), FIXED(samples.period), FIXED(samples.layout),
				FIELD(FIELD_RECORDS, samples.records) } },
	[CAPTURE_CALLS] = { .chunk_type = CHUNK_TYPE('C', 'A', 'L', 'L'),
			    { FIXED(calls.entry_size), FIELD(FIELD_RECORDS, calls.entries) },
			    .is_optional = true },
	[CAPTURE_WAKEUPS] = { .chunk_type = CHUNK_WAKEUPS,
			      { FIXED(wakeups.entry_size), FIELD(FIELD_RECORDS, wakeups.entries) },
			      .is_optional = true },
	[CAPTURE_NOTES] = { .chunk_type = CHUNK_TYPE('N', 'O', 'T', 'E'),
			    { FIXED(notes.entry_size), FIELD(FIELD_RECORDS, notes.entries) },
			    .is_optional = true },
	[CAPTURE_HISTOGRAM] = { .chunk_type = CHUNK_TYPE('H', 'I', 'S', 'T'),
				{ FIXED(histogram.time), FIXED(histogram.shortest),
				  FIXED(histogram.longest), FIXED(histogram.untimed),
				  FIXED(histogram.probe_cost), FIXED(histogram.buckets.entry_size),
				  FIELD(FIELD_RECORDS, histogram.buckets.entries) },
				.is_optional = true },
	[CAPTURE_FACTS] = { .chunk_type = CHUNK_TYPE('F', 'A', 'C', 'T'),
			    { FIXED(facts.entry_size), FIELD(FIELD_RECORDS, facts.entries) },
			    .is_optional = true },
	[CAPTURE_ROUND] = { .chunk_type = CHUNK_TYPE('R', 'O', 'U', 'N'), { FIXED(round_time) } },
};

struct info_key {
	const char *name;
	size_t offset;
	bool is_string;
};

#define NUMBER_KEY(name, member)                                   \
	{                                                          \
		name, offsetof(struct capture_info, member), false \
	}
#define STRING_KEY(member)                                           \
	{                                                            \
#member, offsetof(struct capture_info, member), true \
	}

static const struct info_key info_keys[] = {
	STRING_KEY(engine),
	NUMBER_KEY("modelled_time", modelled_time),
	NUMBER_KEY("cpu_family", cpu_family),
	NUMBER_KEY("cpu_model", cpu_model),
	NUMBER_KEY("cpu_stepping", cpu_stepping),
	NUMBER_KEY("pt_config", pt_config),
	NUMBER_KEY("traces_user", traces_user),
	NUMBER_KEY("traces_kernel", traces_kernel),
	NUMBER_KEY("per_cpu", per_cpu),
	NUMBER_KEY("ring_size", ring_size),
	NUMBER_KEY("time_zero", tsc.zero),
	NUMBER_KEY("time_mult", tsc.mult),
	NUMBER_KEY("time_shift", tsc.shift),
	NUMBER_KEY("tsc_ctc_numerator", tsc_ctc_numerator),
	NUMBER_KEY("tsc_ctc_denominator", tsc_ctc_denominator),
	NUMBER_KEY("nominal_ratio", nominal_ratio),
	NUMBER_KEY("anchor_time", anchor_time),
	NUMBER_KEY("anchor_realtime", anchor_realtime),
	NUMBER_KEY("anchor_monotonic", anchor_monotonic),
	STRING_KEY(command),
	STRING_KEY(host),
	STRING_KEY(kernel),
	STRING_KEY(writer),
	STRING_KEY(trigger),
	NUMBER_KEY("slower_than", slower_than),
	STRING_KEY(filter),
	NUMBER_KEY("sample_period", sample_period),
	NUMBER_KEY("has_wakeups", has_wakeups),
	NUMBER_KEY("times_spans", times_spans),
	NUMBER_KEY("is_cpu_wide", is_cpu_wide),
	NUMBER_KEY("has_hooks", has_hooks),
	STRING_KEY(architecture),
	STRING_KEY(sample_event),
	NUMBER_KEY("counts_events", counts_events),
	NUMBER_KEY("is_untimed", is_untimed),
	NUMBER_KEY("cycles_per_second", cycles_per_second),
	NUMBER_KEY("stack_source", stack_source),
};

static void put_info(struct buffer *payload, struct capture_info info)
{
	info.architecture = info.architecture ?: OWN_ARCHITECTURE;
	for (size_t i = 0; i < COUNT_OF(info_keys); i++) {
		const void *value = (const uint8_t *)&info + info_keys[i].offset;

		buffer_append_string(payload, info_keys[i].name);
		if (info_keys[i].is_string)
			buffer_append_string(payload, *(const char *const *)value ?: "");
		else
			buffer_printf(payload, "%" PRIu64 "%c", *(const uint64_t *)value, 0);
	}
}

void capture_info_default(struct capture_info *info)
{
	*info = (struct capture_info){ .traces_user = 1 };
	for (size_t i = 0; i < COUNT_OF(info_keys); i++) {
		if (info_keys[i].is_string)
			*(const char **)((uint8_t *)info + info_keys[i].offset) = "";
	}
	info->architecture = OWN_ARCHITECTURE;
}

static bool read_info(struct cursor *payload, struct capture_info *info)
{
	capture_info_default(info);
	while (cursor_left(payload)) {
		const char *name = cursor_string(payload);
		const char *text = cursor_string(payload);

		for (size_t i = 0; i < COUNT_OF(info_keys); i++) {
			void *value = (uint8_t *)info + info_keys[i].offset;

			if (strcmp(name, info_keys[i].name) != 0)
				continue;
			if (info_keys[i].is_string)
				*(const char **)value = text;
			else
				*(uint64_t *)value = strtoull(text, NULL, 10);
		}
	}
	return info->tsc.shift < 64 && info->tsc.mult <= UINT32_MAX;
}

static int put_blob(struct error *err, struct buffer *payload, struct blob blob, int level)
{
	buffer_append(payload, &blob.size, sizeof(blob.size));
	return blob_compress(err, blob, level, payload);
}

static struct blob read_blob(struct cursor *payload)
{
	uint32_t size = cursor_u32(payload);

	payload->overrun |= size > CHUNK_SIZE_LIMIT;
	return (struct blob){ cursor_rest(payload), size, true };
}

static struct span read_records(struct cursor *payload, struct buffer *scratch)
{
	struct blob records = read_blob(payload);
	struct error ignored;

	scratch->size = 0;
	if (!payload->overrun && blob_append(&ignored, records, scratch) < 0)
		payload->overrun = true;
	return buffer_span(scratch);
}

static int put_fields(struct error *err, struct buffer *payload, const struct capture_item *item)
{
	for (const struct field *field = layouts[item->type].fields; field->type; field++) {
		const void *value = (const uint8_t *)item + field->offset;

		if (field->type == FIELD_FIXED || field->type == FIELD_ADDED)
			buffer_append(payload, value, field->size);
		else if (field->type == FIELD_STRING)
			buffer_append_string(payload, *(const char *const *)value);
		else if (field->type == FIELD_ADDED_TEXT)
			buffer_append(payload, value, strlen(value) + 1);
		else if (field->type == FIELD_RECORDS)
			return put_blob(err, payload, blob_plain(*(const struct span *)value),
					TRACE_LEVEL);
		else
			return put_blob(err, payload, *(const struct blob *)value,
					item->type == CAPTURE_MEMORY ||
							item->type == CAPTURE_ATTACHMENT
						? CODE_LEVEL
						: TRACE_LEVEL);
	}
	return 0;
}

static void read_fields(struct cursor *payload, struct buffer *scratch, struct capture_item *item)
{
	for (const struct field *field = layouts[item->type].fields; field->type; field++) {
		void *value = (uint8_t *)item + field->offset;

		if (field->type == FIELD_ADDED && !cursor_left(payload))
			return;
		if (field->type == FIELD_FIXED || field->type == FIELD_ADDED)
			cursor_read(payload, value, field->size);
		else if (field->type == FIELD_STRING)
			*(const char **)value = cursor_string(payload);
		else if (field->type == FIELD_ADDED_TEXT)
			snprintf(value, field->size, "%s",
				 cursor_left(payload) ? cursor_string(payload) : "");
		else if (field->type == FIELD_RECORDS)
			*(struct span *)value = read_records(payload, scratch);
		else
			*(struct blob *)value = read_blob(payload);
	}
}

static uint32_t chunk_for(const struct capture_wakeup *entry)
{
	if (entry->cause & WAIT_OF_GOROUTINE)
		return CHUNK_RELEASES;
	return entry->cause == WAIT_SUMMED ? CHUNK_SUMMED_WAITS : CHUNK_WAKEUPS;
}

/* Writes those entries of the list that belong in a chunk of this type, if there are any. */
static int write_wakeups(struct error *err, struct output *out, struct capture_list rest,
			 uint32_t type)
{
	AUTO(buffer_free) struct buffer entries = { 0 };
	AUTO(buffer_free) struct buffer payload = { 0 };
	struct capture_item item = { CAPTURE_WAKEUPS,
				     .wakeups.entry_size = sizeof(struct capture_wakeup) };

	for (struct capture_wakeup entry; capture_list_next(&rest, &entry, sizeof(entry));) {
		if (chunk_for(&entry) == type)
			buffer_append(&entries, &entry, sizeof(entry));
	}
	item.wakeups.entries = buffer_span(&entries);
	if (buffer_check(err, &entries) < 0 || put_fields(err, &payload, &item) < 0 ||
	    buffer_check(err, &payload) < 0)
		return -1;
	if (entries.size)
		chunk_write_optional(out, type, buffer_span(&payload));
	return output_check(err, out);
}

/* Stages make the chunk required: a reader that skipped them would attribute everything that a
 * thread did in a span's time to the span. */
static bool has_stages(const struct capture_item *item)
{
	struct capture_list rest = item->notes;

	for (struct capture_note note;
	     item->type == CAPTURE_NOTES && capture_list_next(&rest, &note, sizeof(note));) {
		if (note.kind != NOTE_WAIT_OBJECT)
			return true;
	}
	return false;
}

int recording_write(struct error *err, struct output *out, const struct capture_item *item)
{
	AUTO(buffer_free) struct buffer payload = { 0 };
	uint32_t type;

	switch (item->type) {
	case CAPTURE_DAMAGE:
		return 0;
	case CAPTURE_IMAGE_PART:
		return image_part_write(err, out, &item->image_part, CODE_LEVEL);
	case CAPTURE_WAKEUPS:
		if (write_wakeups(err, out, item->wakeups, CHUNK_WAKEUPS) < 0 ||
		    write_wakeups(err, out, item->wakeups, CHUNK_SUMMED_WAITS) < 0)
			return -1;
		return write_wakeups(err, out, item->wakeups, CHUNK_RELEASES);
	case CAPTURE_INFO:
		type = CHUNK_INFO;
		chunk_write_file_header(out, &recording_format);
		put_info(&payload, item->info);
		break;
	default:
		type = layouts[item->type].chunk_type;
		if (item->type == CAPTURE_SAMPLES &&
		    samples_have_own_periods(item->samples.cause, item->samples.period))
			type = CHUNK_WEIGHTED_SAMPLES;
		if (put_fields(err, &payload, item) < 0)
			return -1;
	}
	if (buffer_check(err, &payload) < 0)
		return -1;
	if (layouts[item->type].is_optional && !has_stages(item))
		chunk_write_optional(out, type, buffer_span(&payload));
	else
		chunk_write(out, type, buffer_span(&payload), NO_BYTES);
	return output_check(err, out);
}

static enum capture_item_type type_with_layout(uint32_t chunk_type)
{
	for (size_t type = 0; type < COUNT_OF(layouts); type++) {
		if (layouts[type].chunk_type == chunk_type)
			return type;
	}
	if (chunk_type == CHUNK_WEIGHTED_SAMPLES)
		return CAPTURE_SAMPLES;
	return chunk_type == CHUNK_SUMMED_WAITS || chunk_type == CHUNK_RELEASES ? CAPTURE_WAKEUPS
										: 0;
}

enum recording_parse_result recording_parse(const struct chunk *chunk, struct buffer *scratch,
					    struct capture_item *ret)
{
	struct cursor payload = cursor_over(chunk->payload);
	bool is_sound = true;

	memset(ret, 0, sizeof(*ret));
	if (chunk->header.type == CHUNK_INFO) {
		ret->type = CAPTURE_INFO;
		is_sound = read_info(&payload, &ret->info);
	} else if (chunk->header.type == CHUNK_IMAGE_DATA) {
		ret->type = CAPTURE_IMAGE_PART;
		is_sound = image_part_parse(chunk->payload, &ret->image_part);
	} else {
		ret->type = type_with_layout(chunk->header.type);
		if (!ret->type)
			return RECORDING_UNKNOWN;
		read_fields(&payload, scratch, ret);
	}
	if (ret->type == CAPTURE_IMAGE)
		is_sound = ret->image.build_id.size <= sizeof(ret->image.build_id.bytes);
	if (ret->type == CAPTURE_HISTOGRAM)
		is_sound = capture_histogram_is_sound(&ret->histogram);
	if (ret->type == CAPTURE_FACTS)
		is_sound = facts_are_sound(ret->facts);
	if (ret->type == CAPTURE_HOOKS)
		is_sound =
			(ret->trace.data.size | ret->trace.offset) % sizeof(struct hook_record) ==
			0;
	if (ret->type == CAPTURE_REPEAT)
		is_sound =
			(uint64_t)ret->repeat.size + ret->repeat.rest.data.size <= CHUNK_SIZE_LIMIT;
	return is_sound && !payload.overrun ? RECORDING_ITEM : RECORDING_MALFORMED;
}
