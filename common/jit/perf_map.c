#include "common/jit/perf_map.h"

#include "common/util/lines.h"

static bool take_range(struct cursor *line, struct perf_map_entry *ret)
{
	return line_take_hex(line, &ret->start) && line_take_hex(line, &ret->size) &&
	       ret->size <= UINT64_MAX - ret->start && cursor_left(line);
}

/* Enough for two numbers and the start of a name. */
#define ENTRY_LOOKAHEAD 64

/* A name may hold a carriage return. So a CR ends a line only if another entry follows it, or if it
 * is the last byte that the JIT wrote. */
static bool ends_line(uint8_t byte, struct cursor rest)
{
	struct perf_map_entry next;

	if (byte != '\r')
		return byte == '\n';
	struct cursor ahead =
		cursor_over(cursor_span(&rest, min_u64(cursor_left(&rest), ENTRY_LOOKAHEAD)));

	return !cursor_left(&ahead) || take_range(&ahead, &next);
}

static bool next_line(struct cursor *text, struct cursor *ret)
{
	for (struct cursor rest = *text; cursor_left(&rest);) {
		uint8_t byte = cursor_u8(&rest);

		if (ends_line(byte, rest)) {
			*ret = line_trim(cursor_span(text, rest.position - text->position));
			return true;
		}
	}
	return false;
}

bool perf_map_next(struct cursor *text, struct perf_map_entry *ret, size_t *bad_lines)
{
	struct cursor line;

	while (next_line(text, &line)) {
		if (!cursor_left(&line))
			continue;
		if (take_range(&line, ret)) {
			ret->name = cursor_rest(&line);
			return true;
		}
		++*bad_lines;
	}
	return false;
}
