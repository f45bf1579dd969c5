#include "common/util/lines.h"

#include <ctype.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Zero bytes are blanks too: a file that is truncated while it is open fills with them. */
static bool is_blank(uint8_t byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n' || byte == 0;
}

static void skip_blanks(struct cursor *line)
{
	while (cursor_left(line) && is_blank(*line->position))
		line->position++;
}

struct cursor line_trim(struct span bytes)
{
	struct cursor line = cursor_over(bytes);

	cursor_skip_prefix(&line, BYTE_ORDER_MARK);
	skip_blanks(&line);
	while (cursor_left(&line) && is_blank(line.end[-1]))
		line.end--;
	return line;
}

bool lines_next(struct cursor *text, struct cursor *ret)
{
	const uint8_t *newline = memchr(text->position, '\n', cursor_left(text));

	if (!newline)
		return false;
	*ret = line_trim(cursor_span(text, newline + 1 - text->position));
	return true;
}

struct span line_take_field(struct cursor *line)
{
	size_t length = 0;

	while (length < cursor_left(line) && !is_blank(line->position[length]))
		length++;
	struct span field = cursor_span(line, length);

	skip_blanks(line);
	return field;
}

bool line_take_hex(struct cursor *line, uint64_t *ret)
{
	struct cursor digits = cursor_over(line_take_field(line));

	if (!cursor_skip_prefix(&digits, "0x"))
		cursor_skip_prefix(&digits, "0X");
	*ret = 0;
	do {
		uint8_t digit = cursor_u8(&digits);

		if (!isxdigit(digit) || *ret >> 60)
			return false;
		*ret = *ret << 4 | (digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
	} while (cursor_left(&digits));
	return true;
}
