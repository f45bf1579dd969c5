#include "common/perf/sideband.h"

#include <sys/mman.h>

static const uint64_t trailer_fields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
				       PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
				       PERF_SAMPLE_IDENTIFIER;

static void read_ids(struct cursor *cursor, struct sideband_record *record)
{
	record->pid = cursor_u32(cursor);
	record->tid = cursor_u32(cursor);
}

static void read_trailer(struct cursor *trailer, uint64_t sample_type,
			 struct sideband_record *record)
{
	if (sample_type & PERF_SAMPLE_TID)
		read_ids(trailer, record);
	if (sample_type & PERF_SAMPLE_TIME)
		record->time = cursor_u64(trailer);
	if (sample_type & PERF_SAMPLE_ID)
		record->identifier = cursor_u64(trailer);
	if (sample_type & PERF_SAMPLE_STREAM_ID)
		cursor_u64(trailer);
	if (sample_type & PERF_SAMPLE_CPU)
		record->cpu = (uint32_t)cursor_u64(trailer);
	if (sample_type & PERF_SAMPLE_IDENTIFIER)
		record->identifier = cursor_u64(trailer);
}

static void read_mmap(struct cursor *body, struct sideband_record *record)
{
	read_ids(body, record);
	record->mmap.start = cursor_u64(body);
	record->mmap.size = cursor_u64(body);
	record->mmap.offset = cursor_u64(body);
	if (record->type == PERF_RECORD_MMAP) {
		record->mmap.protection = record->misc & PERF_RECORD_MISC_MMAP_DATA
						  ? PROT_READ
						  : PROT_READ | PROT_EXEC;
		record->mmap.path = cursor_string(body);
		return;
	}
	if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		record->mmap.build_id.size = (uint8_t)min_u64(cursor_u32(body) & 0xff, 20);
		cursor_read(body, record->mmap.build_id.bytes, 20);
	} else {
		record->mmap.device = (uint64_t)cursor_u32(body) << 32;
		record->mmap.device |= cursor_u32(body);
		record->mmap.inode = cursor_u64(body);
		cursor_u64(body); /* the inode's generation */
	}
	record->mmap.protection = cursor_u32(body);
	record->mmap.flags = cursor_u32(body);
	record->mmap.path = cursor_string(body);
}

static void read_task(struct cursor *body, struct sideband_record *record)
{
	record->pid = cursor_u32(body);
	record->parent.pid = cursor_u32(body);
	record->tid = cursor_u32(body);
	record->parent.tid = cursor_u32(body);
	cursor_u64(body); /* the time again; the trailer's is the one that perf sorts by */
}

static void read_poke(struct cursor *body, struct sideband_record *record)
{
	record->poke.address = cursor_u64(body);
	uint16_t old_size = cursor_u16(body);
	uint16_t new_size = cursor_u16(body);

	record->poke.old_bytes = cursor_span(body, old_size);
	record->poke.new_bytes = cursor_span(body, new_size);
}

static void read_body(struct cursor *body, struct sideband_record *record)
{
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		read_mmap(body, record);
		break;
	case PERF_RECORD_COMM:
		read_ids(body, record);
		record->comm = cursor_string(body);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		read_task(body, record);
		break;
	case PERF_RECORD_ITRACE_START:
		read_ids(body, record);
		break;
	case PERF_RECORD_SWITCH_CPU_WIDE:
		record->other.pid = cursor_u32(body);
		record->other.tid = cursor_u32(body);
		break;
	case PERF_RECORD_AUX:
		record->aux.offset = cursor_u64(body);
		record->aux.size = cursor_u64(body);
		record->aux.flags = cursor_u64(body);
		break;
	case PERF_RECORD_LOST:
		cursor_u64(body); /* the event's id */
		record->lost_count = cursor_u64(body);
		break;
	case PERF_RECORD_TEXT_POKE:
		read_poke(body, record);
		break;
	case PERF_RECORD_KSYMBOL:
		record->ksymbol.address = cursor_u64(body);
		record->ksymbol.size = cursor_u32(body);
		record->ksymbol.type = cursor_u16(body);
		record->ksymbol.flags = cursor_u16(body);
		record->ksymbol.name = cursor_string(body);
		break;
	default:
		break;
	}
}

bool sideband_next(struct cursor *records, uint64_t sample_type, struct sideband_record *ret)
{
	struct perf_event_header header;
	const uint8_t *start = records->position;

	if (!cursor_left(records) || !cursor_read(records, &header, sizeof(header)))
		return false;
	struct cursor body =
		cursor_over(cursor_span(records, (uint64_t)header.size - sizeof(header)));

	memset(ret, 0, sizeof(*ret));
	ret->raw = (struct span){ start, header.size };
	ret->type = header.type;
	ret->misc = header.misc;
	ret->pid = ret->tid = ret->cpu = UNKNOWN_ID;
	if (header.type == PERF_RECORD_SAMPLE || header.type >= PERF_RECORD_MAX)
		return !records->overrun;
	/* The body is read last, because its ids are the ones that the record is about. */
	size_t trailer_size = 8 * (size_t)__builtin_popcountll(sample_type & trailer_fields);
	struct cursor trailer = body;

	cursor_take(&trailer, cursor_left(&trailer) - trailer_size);
	read_trailer(&trailer, sample_type, ret);
	read_body(&body, ret);
	records->overrun |= body.overrun || trailer.overrun;
	return !records->overrun;
}

static void put_u64(struct buffer *records, uint64_t value)
{
	buffer_append(records, &value, sizeof(value));
}

static void put_pair(struct buffer *records, uint32_t first, uint32_t second)
{
	put_u64(records, (uint64_t)second << 32 | first);
}

/* A long string is truncated, because a record's size has only 16 bits. */
static void put_string(struct buffer *records, const char *text)
{
	buffer_append(records, text, strnlen(text, 32 * KIB));
	buffer_append_zeros(records, 1);
}

static void put_mmap(struct buffer *records, const struct sideband_record *record)
{
	put_pair(records, record->pid, record->tid);
	put_u64(records, record->mmap.start);
	put_u64(records, record->mmap.size);
	put_u64(records, record->mmap.offset);
	if (record->type == PERF_RECORD_MMAP2) {
		if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
			buffer_append(records, &(uint32_t){ record->mmap.build_id.size }, 4);
			buffer_append(records, record->mmap.build_id.bytes, 20);
		} else {
			put_pair(records, record->mmap.device >> 32, (uint32_t)record->mmap.device);
			put_u64(records, record->mmap.inode);
			put_u64(records, 0);
		}
		put_pair(records, record->mmap.protection, record->mmap.flags);
	}
	put_string(records, record->mmap.path);
}

static bool put_body(struct buffer *records, const struct sideband_record *record)
{
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		put_mmap(records, record);
		return true;
	case PERF_RECORD_COMM:
		put_pair(records, record->pid, record->tid);
		put_string(records, record->comm);
		return true;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		put_pair(records, record->pid, record->parent.pid);
		put_pair(records, record->tid, record->parent.tid);
		put_u64(records, record->time);
		return true;
	case PERF_RECORD_ITRACE_START:
		put_pair(records, record->pid, record->tid);
		return true;
	case PERF_RECORD_SWITCH_CPU_WIDE:
		put_pair(records, record->other.pid, record->other.tid);
		return true;
	case PERF_RECORD_AUX:
		put_u64(records, record->aux.offset);
		put_u64(records, record->aux.size);
		put_u64(records, record->aux.flags);
		return true;
	case PERF_RECORD_LOST:
		put_u64(records, record->identifier);
		put_u64(records, record->lost_count);
		return true;
	case PERF_RECORD_TEXT_POKE:
		put_u64(records, record->poke.address);
		buffer_append(
			records,
			(uint16_t[]){ record->poke.old_bytes.size, record->poke.new_bytes.size },
			4);
		buffer_append(records, record->poke.old_bytes.data, record->poke.old_bytes.size);
		buffer_append(records, record->poke.new_bytes.data, record->poke.new_bytes.size);
		return record->poke.old_bytes.size + record->poke.new_bytes.size < 32 * KIB;
	case PERF_RECORD_KSYMBOL:
		put_u64(records, record->ksymbol.address);
		put_pair(records, record->ksymbol.size,
			 (uint32_t)record->ksymbol.flags << 16 | record->ksymbol.type);
		put_string(records, record->ksymbol.name);
		return true;
	default:
		return record->type == PERF_RECORD_SWITCH;
	}
}

bool sideband_encode(struct buffer *records, const struct sideband_record *record)
{
	struct perf_event_header header = { .type = record->type, .misc = record->misc };
	size_t start = records->size;

	buffer_append_zeros(records, sizeof(header));
	if (!put_body(records, record)) {
		records->size = start;
		return false;
	}
	buffer_append_zeros(records, (start - records->size) & 7);
	put_pair(records, record->pid, record->tid);
	put_u64(records, record->time);
	put_pair(records, record->cpu, 0);
	put_u64(records, record->identifier);
	header.size = (uint16_t)(records->size - start);
	if (!records->failed)
		memcpy(records->data + start, &header, sizeof(header));
	return true;
}

bool sideband_is_exec(const struct sideband_record *record)
{
	return record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC);
}

bool sideband_is_switch(const struct sideband_record *record)
{
	return record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE;
}

bool sideband_maps_code(const struct sideband_record *record)
{
	return (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) &&
	       (record->mmap.protection & PROT_EXEC) && record->mmap.size;
}

bool mapping_path_is_image(const char *path)
{
	static const char *const not_files[] = { "//", "/memfd:", "/dev/zero", "/anon_hugepage",
						 "/SYSV" };

	for (size_t i = 0; i < COUNT_OF(not_files); i++) {
		if (starts_with(path, not_files[i]))
			return false;
	}
	return path[0] == '/' || strcmp(path, "[vdso]") == 0;
}

bool mapping_path_is_data(const char *path)
{
	return starts_with(path, "[stack") || strcmp(path, "[heap]") == 0 ||
	       starts_with(path, "[uprobes");
}
