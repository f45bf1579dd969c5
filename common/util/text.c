#include "common/util/text.h"

#include <ctype.h>

size_t printable_length(const char *text)
{
	static const uint32_t smallest[] = { 0, 0, 0xa0, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;

	if (bytes[0] < 0x80)
		return bytes[0] >= ' ' && bytes[0] != 0x7f;
	if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
		return 0;
	size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	uint32_t code = bytes[0] & (0x7fu >> length);

	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
	bool steers_layout =
		(code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
	bool is_invalid = code == 0xfffe || code == 0xffff || code > 0x10ffff;

	return code < smallest[length] || is_surrogate || steers_layout || is_invalid ? 0 : length;
}

size_t plain_text_length(const char *text)
{
	size_t plain = 0;

	for (size_t length; text[plain] != '\\' && (length = printable_length(text + plain));)
		plain += length;
	return plain;
}

/* The characters that are written as a backslash and a letter. */
static const char special[] = "\t\n\r\\", letters[] = "tnr\\";

void escape_text(struct buffer *escaped, const char *text)
{
	for (;; text++) {
		size_t plain = plain_text_length(text);

		buffer_append(escaped, text, plain);
		text += plain;
		if (!*text)
			return;
		const char *found = strchr(special, *text);

		if (found)
			buffer_printf(escaped, "\\%c", letters[found - special]);
		else
			buffer_printf(escaped, "\\x%02x", (uint8_t)*text);
	}
}

const char *escape_field_start(struct buffer *escaped, const char *text)
{
	if (!*text || !strchr("\"=+-@", *text))
		return text;
	buffer_printf(escaped, "\\x%02x", (uint8_t)*text);
	return text + 1;
}

void escape_field(struct buffer *escaped, const char *text)
{
	escape_text(escaped, *text ? escape_field_start(escaped, text) : "-");
}

/* Returns the length of the escape at `text`, or 0 if there is none. */
static size_t read_escape(const char *text, char *ret)
{
	if (text[0] != '\\' || !text[1])
		return 0;

	const char *letter = strchr(letters, text[1]);

	if (letter) {
		*ret = special[letter - letters];
		return 2;
	}
	if (text[1] != 'x' || !isxdigit((uint8_t)text[2]) || !isxdigit((uint8_t)text[3]))
		return 0;
	*ret = (char)strtoul((char[]){ text[2], text[3], '\0' }, NULL, 16);
	return *ret ? 4 : 0;
}

void unescape_text(struct buffer *plain, const char *text)
{
	while (*text) {
		char byte;
		size_t length = read_escape(text, &byte);

		buffer_append(plain, length ? &byte : text, 1);
		text += length ? length : 1;
	}
}

enum {
	LONGEST_COMPARED = 199
};

static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	unsigned row[LONGEST_COMPARED + 1];

	for (size_t j = 0; j <= b_length; j++)
		row[j] = (unsigned)j;
	for (size_t i = 0; i < a_length; i++) {
		unsigned diagonal = row[0]++;

		for (size_t j = 0; j < b_length; j++) {
			bool differ = tolower((uint8_t)a[i]) != tolower((uint8_t)b[j]);
			unsigned best = min_u64(diagonal + differ, min_u64(row[j], row[j + 1]) + 1);

			diagonal = row[j + 1];
			row[j + 1] = best;
		}
	}
	return row[b_length];
}

/* A near miss ranks before a longer name that contains the word. UINT32_MAX if neither. */
static unsigned remoteness(const char *wanted, const char *candidate)
{
	size_t wanted_length = strlen(wanted), length = strlen(candidate);
	size_t tolerated = wanted_length < 8 ? 2 : 3;

	if (length > LONGEST_COMPARED || wanted_length > LONGEST_COMPARED)
		return UINT32_MAX;
	if (length <= wanted_length + tolerated && wanted_length <= length + tolerated) {
		unsigned distance = edit_distance(wanted, wanted_length, candidate, length);

		if (distance <= tolerated && distance < wanted_length)
			return distance;
	}
	if (wanted_length >= 3 && strcasestr(candidate, wanted))
		return (unsigned)(tolerated + length);
	return UINT32_MAX;
}

void suggestions_offer(struct suggestions *suggestions, const char *candidate)
{
	unsigned distance = remoteness(suggestions->wanted, candidate);
	size_t at = 0;

	for (; at < suggestions->count && suggestions->best[at].distance <= distance; at++) {
		if (strcmp(suggestions->best[at].text, candidate) == 0)
			return;
	}
	if (distance == UINT32_MAX || at == COUNT_OF(suggestions->best))
		return;
	suggestions->count += suggestions->count < COUNT_OF(suggestions->best);
	for (size_t i = suggestions->count - 1; i > at; i--)
		suggestions->best[i] = suggestions->best[i - 1];
	memcpy(suggestions->best[at].text, candidate, strlen(candidate) + 1);
	suggestions->best[at].distance = distance;
}

int suggestions_append(struct error *err, const struct suggestions *suggestions)
{
	for (size_t i = 0; i < suggestions->count; i++) {
		bool is_last = i + 1 == suggestions->count;
		const char *separator = is_last ? " or " : ", ";

		error_append(err, "%s%s%s", i ? separator : "; did you mean ",
			     suggestions->best[i].text, is_last ? "?" : "");
	}
	return -1;
}
