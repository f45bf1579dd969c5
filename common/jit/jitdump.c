#include "common/jit/jitdump.h"

#define JITDUMP_MAGIC 0x4a695444
#define FLAG_ARCHITECTURE_TIMESTAMP 1
/* A larger size is damage, and waiting for such a record would hold back the whole file. */
#define LARGEST_RECORD (256 * MIB)

enum record_type {
	RECORD_CODE_LOAD = 0,
	RECORD_CODE_MOVE = 1,
};

struct file_header {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

struct record_header {
	uint32_t type, size;
	uint64_t time;
};

/* Takes `size` bytes if they have all arrived. */
static bool take_record(struct jitdump *dump, struct cursor *bytes, size_t header_size, size_t size,
			struct cursor *body)
{
	if (size < header_size || size > LARGEST_RECORD)
		dump->malformed = true;
	if (dump->malformed || size > cursor_left(bytes))
		return false;
	*body = cursor_over(cursor_span(bytes, size));
	cursor_take(body, header_size);
	return true;
}

static bool read_file_header(struct jitdump *dump, struct cursor *bytes)
{
	struct cursor ahead = *bytes;
	struct file_header header;

	if (!cursor_read(&ahead, &header, sizeof(header)))
		return false;
	/* Revision 2 of the format only added a record type. */
	if (header.magic != JITDUMP_MAGIC || header.version > 2)
		dump->malformed = true;
	dump->uses_tsc = header.flags & FLAG_ARCHITECTURE_TIMESTAMP;
	dump->header_read = take_record(dump, bytes, sizeof(header), header.size, &ahead);
	return dump->header_read;
}

size_t jitdump_header_size(struct span start)
{
	struct cursor bytes = cursor_over(start);

	return read_file_header(&(struct jitdump){ 0 }, &bytes) ? start.size - cursor_left(&bytes)
								: 0;
}

static bool read_code(enum record_type type, struct cursor *body, struct jitdump_code *ret)
{
	cursor_take(body, 16); /* pid, tid, and the address once more */
	if (type == RECORD_CODE_MOVE)
		ret->moved_from = cursor_u64(body);
	ret->address = cursor_u64(body);
	ret->size = cursor_u64(body);
	cursor_take(body, 8); /* a serial number */
	if (type == RECORD_CODE_LOAD) {
		ret->name = cursor_string(body);
		/* The code ends the record, as perf reads it; some writers pad the name. */
		cursor_take(body, cursor_left(body) - min_u64(ret->size, cursor_left(body)));
		ret->code = cursor_span(body, ret->size);
	}
	return !body->overrun && ret->size <= UINT64_MAX - ret->address &&
	       (type == RECORD_CODE_LOAD || ret->moved_from);
}

bool jitdump_next(struct jitdump *dump, struct cursor *bytes, struct jitdump_code *ret)
{
	if (!dump->header_read && !read_file_header(dump, bytes))
		return false;
	for (;;) {
		struct cursor ahead = *bytes, body;
		struct record_header header;

		if (!cursor_read(&ahead, &header, sizeof(header)) ||
		    !take_record(dump, bytes, sizeof(header), header.size, &body))
			return false;
		if (header.type != RECORD_CODE_LOAD && header.type != RECORD_CODE_MOVE)
			continue;
		*ret = (struct jitdump_code){ .time = header.time, .name = "" };
		dump->malformed = !read_code(header.type, &body, ret);
		return !dump->malformed;
	}
}
