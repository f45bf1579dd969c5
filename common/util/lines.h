/* Reads lines of blank-separated fields through a cursor. */
#pragma once

#include "common/util/cursor.h"

/* The line without the blanks around it or a byte-order mark. */
struct cursor line_trim(struct span bytes);

/* Takes one line, trimmed. An unfinished line is left in `text`. */
bool lines_next(struct cursor *text, struct cursor *ret);

/* Takes the bytes up to the next blank, and the blanks after them. */
struct span line_take_field(struct cursor *line);

/* Takes a field. False unless it is a hexadecimal number, with or without 0x, that fits. */
bool line_take_hex(struct cursor *line, uint64_t *ret);
