#include "common/framing/input_kind.h"

#include <ctype.h>

#include "common/framing/chunk_header.h"
#include "common/pt/psb.h"
#include "common/util/cursor.h"

static bool begins_like(struct span start, const char *magic)
{
	return memcmp(start.data, magic, min_u64(start.size, strlen(magic))) == 0;
}

/* Also accepts the magic of a big-endian machine and of the first version, so that the perf.data
 * reader can refuse those with a precise message. */
static bool is_perf_magic(struct span start)
{
	return begins_like(start, "PERFILE2") || begins_like(start, "2ELIFREP") ||
	       begins_like(start, "PERFFILE");
}

/* If the file header is damaged, the first chunk still shows the kind. */
static enum input_kind kind_of_first_chunk(struct span start)
{
	struct cursor cursor =
		cursor_within(start, sizeof(struct file_header), sizeof(struct chunk_header));
	struct chunk_header header;

	if (!cursor_read(&cursor, &header, sizeof(header)) || !chunk_header_is_sound(&header))
		return INPUT_OTHER;
	return header.type == CHUNK_INFO ? INPUT_RECORDING : INPUT_EVENTS;
}

int input_identify(struct error *err, struct input *in, enum input_kind *ret)
{
	struct span start;

	if (input_peek(err, in, sizeof(struct file_header) + sizeof(struct chunk_header), &start) <
	    0)
		return -1;
	if (!start.size)
		*ret = INPUT_EMPTY;
	else if (begins_like(start, RECORDING_MAGIC))
		*ret = INPUT_RECORDING;
	else if (begins_like(start, EVENTS_MAGIC))
		*ret = INPUT_EVENTS;
	else if (start.size >= MAGIC_SIZE && is_perf_magic(start))
		*ret = INPUT_PERF_DATA;
	else
		*ret = kind_of_first_chunk(start);
	return 0;
}

static bool is_text(struct span start)
{
	for (size_t i = 0; i < min_u64(start.size, 256); i++) {
		if (start.data[i] < ' ' && !isspace(start.data[i]))
			return false;
	}
	return true;
}

static const char *describe_other(struct span start)
{
	if (start.size >= 4 && begins_like(start, "\177ELF"))
		return "it is a program; trace it with `pt-record -- PROGRAM`";
	if (start.size >= 8 && begins_like(start, "time_ns\t"))
		return "it is the text form of events; leave --text out of the stage before";
	if (psb_find(start, 0) < start.size)
		return "it looks like raw Intel PT; run `pt-decode --raw FILE --elf PROGRAM`";
	if (is_text(start))
		return "it is text; make a recording with `pt-record -o FILE -- PROGRAM`";
	if (start.data[0] == '\n')
		return "it looks like a Perfetto trace; open it at ui.perfetto.dev";
	return "its first bytes are of no known format; make a recording with `pt-record -o FILE -- PROGRAM`";
}

int input_refuse(struct error *err, struct input *in, const char *wanted)
{
	static const char *const descriptions[] = {
		[INPUT_EMPTY] = "it is empty; check that the command that wrote it succeeded",
		[INPUT_RECORDING] = "it is a recording; run it through pt-decode first",
		[INPUT_EVENTS] =
			"it is an event stream, decoded already; give it to pt-symbolize or pt-export",
		[INPUT_PERF_DATA] =
			"it is a perf.data; run it through pt-decode or `pt-record pack` first",
	};
	enum input_kind kind;
	struct span start;

	if (input_identify(err, in, &kind) < 0 || input_peek(err, in, 64 * KIB, &start) < 0)
		return -1;
	return error_set(err, "%s is not %s: %s", input_name(in), wanted,
			 kind == INPUT_OTHER ? describe_other(start) : descriptions[kind]);
}
