#include "common/framing/chunk.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

#include "common/util/checksum.h"
#include "common/util/cursor.h"
#include "common/util/notice.h"
#include "common/util/units.h"

#define DAMAGE_REPORTED 10

const struct chunk_format recording_format = { RECORDING_MAGIC, 1, INPUT_RECORDING, "a recording" };
const struct chunk_format events_format = { EVENTS_MAGIC, 1, INPUT_EVENTS, "an event stream" };

static bool read_chunk_header(struct span bytes, struct chunk_header *header)
{
	struct cursor cursor = cursor_over(bytes);

	return cursor_read(&cursor, header, sizeof(*header)) && chunk_header_is_sound(header);
}

static bool read_file_header(const struct chunk_reader *reader, struct span bytes,
			     struct file_header *header)
{
	struct cursor cursor = cursor_over(bytes);

	return cursor_read(&cursor, header, sizeof(*header)) &&
	       memcmp(header->magic, reader->format->magic, MAGIC_SIZE) == 0 &&
	       header->checksum == header_checksum(header, sizeof(*header));
}

static int report_damage(struct chunk_reader *reader, const char *what, uint64_t offset,
			 const char *outcome)
{
	reader->damaged = true;
	if (!reader->is_quiet && ++reader->damage_count <= DAMAGE_REPORTED)
		notice("%s: %s at byte %" PRIu64 "; %s%s", input_name(reader->in), what, offset,
		       outcome,
		       reader->damage_count == DAMAGE_REPORTED ? " (further damage is not listed)"
							       : "");
	return CHUNK_DAMAGE;
}

/* Returns 1 at the next sound header, 0 at the end of the input, or -1. */
static int seek_header(struct error *err, struct chunk_reader *reader)
{
	struct chunk_header chunk;
	struct file_header file;
	struct span bytes;

	for (;; input_skip(reader->in, 1), reader->bytes_skipped++) {
		if (input_peek(err, reader->in, sizeof(chunk), &bytes) < 0)
			return -1;
		if (!bytes.size)
			return 0;
		if (read_chunk_header(bytes, &chunk) || read_file_header(reader, bytes, &file))
			return 1;
	}
}

static int skip_damage(struct error *err, struct chunk_reader *reader, bool looks_cut)
{
	uint64_t start = input_offset(reader->in);
	char outcome[64];

	input_skip(reader->in, 1);
	reader->bytes_skipped++;
	int found = seek_header(err, reader);

	if (found < 0)
		return -1;
	if (found) {
		snprintf(outcome, sizeof(outcome), "reading resumes at byte %" PRIu64,
			 input_offset(reader->in));
		return report_damage(reader, "damaged", start, outcome);
	}
	reader->in_file = false;
	if (looks_cut)
		return report_damage(reader, "cut short", input_offset(reader->in),
				     "everything before its last chunk is kept");
	return report_damage(reader, "damaged", start, "everything before that is kept");
}

static int begin_file(struct error *err, struct chunk_reader *reader,
		      const struct file_header *header)
{
	if (reader->in_file) {
		reader->in_file = false;
		return report_damage(reader, "cut short", input_offset(reader->in),
				     "another file is joined on there");
	}
	if (header->version > reader->format->version)
		return error_set(
			err,
			"%s is %s of format version %u, which is too new: this release reads up to version %u; upgrade pt-tools",
			input_name(reader->in), reader->format->description, header->version,
			reader->format->version);
	input_skip(reader->in, sizeof(*header));
	reader->in_file = true;
	return CHUNK_FILE_BEGINS;
}

static void note_end_mark(struct chunk_reader *reader, const struct chunk *chunk)
{
	struct cursor payload = cursor_over(chunk->payload);

	reader->in_file = false;
	if (!(cursor_u32(&payload) & END_INPUT_DAMAGED))
		return;
	if (!reader->damaged && !reader->is_quiet)
		notice("%s was made from damaged input, so parts of the trace are missing",
		       input_name(reader->in));
	reader->damaged = true;
}

static int read_payload(struct error *err, struct chunk_reader *reader, struct chunk *chunk)
{
	size_t size = sizeof(chunk->header) + chunk->header.size;
	struct span bytes;

	chunk->offset = input_offset(reader->in);
	if (chunk->header.size > CHUNK_SIZE_LIMIT)
		return error_set(err,
				 "%s: the chunk at byte %" PRIu64
				 " holds %s, over the limit of %s; pt-tools writes no such chunk",
				 input_name(reader->in), chunk->offset,
				 format_size(chunk->header.size).text,
				 format_size(CHUNK_SIZE_LIMIT).text);
	if (input_peek(err, reader->in, size, &bytes) < 0)
		return -1;
	if (bytes.size < size)
		return skip_damage(err, reader, true);
	chunk->payload = (struct span){ bytes.data + sizeof(chunk->header), chunk->header.size };
	if (checksum_bytes(0, chunk->payload) != chunk->header.payload_checksum)
		return skip_damage(err, reader, false);
	input_skip(reader->in, size);
	if (chunk->header.type == CHUNK_END)
		note_end_mark(reader, chunk);
	return CHUNK_READ;
}

static int check_kind(struct error *err, struct chunk_reader *reader)
{
	enum input_kind kind;
	struct span start;

	if (input_identify(err, reader->in, &kind) < 0 ||
	    input_peek(err, reader->in, 1, &start) < 0)
		return -1;
	/* The two magic numbers begin alike, so a very short file may be either. */
	bool could_be = start.size && memcmp(start.data, reader->format->magic,
					     min_u64(start.size, MAGIC_SIZE)) == 0;

	if (kind != reader->format->kind && !could_be)
		return input_refuse(err, reader->in, reader->format->description);
	reader->started = true;
	return 0;
}

int chunk_next(struct error *err, struct chunk_reader *reader, struct chunk *ret)
{
	struct file_header file;
	struct span bytes;

	if ((!reader->started && check_kind(err, reader) < 0) ||
	    input_peek(err, reader->in, sizeof(ret->header), &bytes) < 0)
		return -1;
	if (read_chunk_header(bytes, &ret->header)) {
		if (reader->in_file)
			return read_payload(err, reader, ret);
		/* The file header was lost to damage. */
		reader->in_file = true;
		return CHUNK_FILE_BEGINS;
	}
	if (read_file_header(reader, bytes, &file))
		return begin_file(err, reader, &file);
	if (bytes.size)
		return skip_damage(err, reader, bytes.size < sizeof(ret->header));
	reader->damaged |= input_compression_damaged(reader->in);
	if (!reader->in_file)
		return CHUNK_INPUT_ENDED;
	reader->in_file = false;
	return report_damage(
		reader, "cut short", input_offset(reader->in),
		"it has no end mark, so its writer did not finish; what came before is kept");
}

static struct short_text type_name(uint32_t type)
{
	struct short_text name = { "" };

	for (int i = 0; i < 4; i++, type >>= 8)
		name.text[i] = isprint(type & 0xff) ? (char)type : '?';
	return name;
}

int chunk_unknown(struct error *err, const struct chunk_reader *reader, const struct chunk *chunk)
{
	if (!(chunk->header.flags & CHUNK_REQUIRED))
		return 0;
	return error_set(err,
			 "%s needs chunk type '%s' (at byte %" PRIu64
			 "), which this release does not know; upgrade pt-tools",
			 input_name(reader->in), type_name(chunk->header.type).text, chunk->offset);
}

void chunk_malformed(struct chunk_reader *reader, const struct chunk *chunk)
{
	char what[64];

	reader->bytes_skipped += sizeof(chunk->header) + chunk->payload.size;
	snprintf(what, sizeof(what), "unusable '%s' chunk", type_name(chunk->header.type).text);
	report_damage(reader, what, chunk->offset, "it is left out");
}

void chunk_write_file_header(struct output *out, const struct chunk_format *format)
{
	struct file_header header = { .version = format->version };

	memcpy(header.magic, format->magic, MAGIC_SIZE);
	header.checksum = header_checksum(&header, sizeof(header));
	output_write(out, &header, sizeof(header));
}

static void write_chunk(struct output *out, uint32_t type, uint32_t flags, const struct span *parts,
			size_t part_count, const uint32_t *second_checksum)
{
	struct chunk_header header = { .sync = CHUNK_SYNC, .type = type, .flags = flags };
	uint32_t checksum = 0;

	for (size_t i = 0; i < part_count; i++) {
		header.size += (uint32_t)parts[i].size;
		if (i == 1 && second_checksum)
			checksum =
				crc32_combine(checksum, *second_checksum, (z_off_t)parts[i].size);
		else
			checksum = checksum_bytes(checksum, parts[i]);
	}
	header.payload_checksum = checksum;
	header.header_checksum = header_checksum(&header, sizeof(header));
	output_write(out, &header, sizeof(header));
	for (size_t i = 0; i < part_count; i++)
		output_write(out, parts[i].data, parts[i].size);
}

void chunk_write_parts(struct output *out, uint32_t type, const struct span *parts,
		       size_t part_count, const uint32_t *second_checksum)
{
	write_chunk(out, type, CHUNK_REQUIRED, parts, part_count, second_checksum);
}

void chunk_write_optional(struct output *out, uint32_t type, struct span payload)
{
	write_chunk(out, type, 0, &payload, 1, NULL);
}

void chunk_write(struct output *out, uint32_t type, struct span head, struct span body)
{
	chunk_write_parts(out, type, (struct span[]){ head, body }, 2, NULL);
}

void chunk_pass_on(struct output *out, const struct chunk *chunk)
{
	output_write(out, &chunk->header, sizeof(chunk->header));
	output_write(out, chunk->payload.data, chunk->payload.size);
}

void chunk_write_end(struct output *out, bool input_damaged)
{
	uint32_t flags = input_damaged ? END_INPUT_DAMAGED : 0;

	chunk_write(out, CHUNK_END, SPAN_OF(flags), NO_BYTES);
}
