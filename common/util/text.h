/* Text that users or traced programs wrote. */
#pragma once

#include "common/util/buffer.h"

/* The length of the well-formed, printable UTF-8 character at `text`, or 0. */
size_t printable_length(const char *text);

/* How many leading bytes escape_text would leave as they are. */
size_t plain_text_length(const char *text);

/* Appends `text` with \t, \n, \r, \\ and \xNN in place of what is not printable UTF-8. */
void escape_text(struct buffer *escaped, const char *text);

/* Appends \xNN for a first character that a spreadsheet would take for the start of a formula, or
 * an SQL importer for that of a quotation. Returns the rest of the text. */
const char *escape_field_start(struct buffer *escaped, const char *text);
/* Appends one field of a table, with escape_field_start and escape_text. Empty text becomes "-". */
void escape_field(struct buffer *escaped, const char *text);
/* Undoes all these escapes, so that a user can pass a name back as it was printed. Other
 * backslashes stay. */
void unescape_text(struct buffer *plain, const char *text);

/* Keeps the candidates that are closest to a mistyped word. Set `wanted` and zero the rest. */
struct suggestions {
	const char *wanted;
	size_t count;
	struct {
		char text[200];
		unsigned distance;
	} best[5];
};

void suggestions_offer(struct suggestions *suggestions, const char *candidate);
/* Appends "; did you mean a, b or c?" to the error if there are any. Returns -1. */
int suggestions_append(struct error *err, const struct suggestions *suggestions);
