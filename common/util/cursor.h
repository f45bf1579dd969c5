/* The one way to read bytes that come from outside. Reading past the end yields zeros and sets
 * `overrun`, so a parser may read a whole structure and check once. */
#pragma once

#include "common/util/base.h"

struct cursor {
	const uint8_t *position, *end;
	bool overrun;
};

static inline struct cursor cursor_over(struct span bytes)
{
	static const uint8_t nothing[1];

	if (!bytes.data)
		return (struct cursor){ nothing, nothing, false };
	return (struct cursor){ bytes.data, bytes.data + bytes.size, false };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return (size_t)(cursor->end - cursor->position);
}

/* NULL if fewer bytes are left. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
	if (size > cursor_left(cursor)) {
		cursor->position = cursor->end;
		cursor->overrun = true;
		return NULL;
	}
	cursor->position += size;
	return cursor->position - size;
}

/* Empty if fewer bytes are left. */
static inline struct span cursor_span(struct cursor *cursor, uint64_t size)
{
	const uint8_t *data = cursor_take(cursor, size);

	return (struct span){ data, data ? size : 0 };
}

static inline struct span cursor_rest(struct cursor *cursor)
{
	return cursor_span(cursor, cursor_left(cursor));
}

/* A cursor on `size` bytes at `offset`; already overrun if they are not all there. */
static inline struct cursor cursor_within(struct span bytes, uint64_t offset, uint64_t size)
{
	struct cursor whole = cursor_over(bytes);

	cursor_take(&whole, offset);
	struct cursor part = cursor_over(cursor_span(&whole, size));

	part.overrun = whole.overrun;
	return part;
}

static inline bool cursor_read(struct cursor *cursor, void *out, size_t size)
{
	const uint8_t *data = cursor_take(cursor, size);

	if (data)
		memcpy(out, data, size);
	else
		memset(out, 0, size);
	return data != NULL;
}

/* A little-endian number of up to 8 bytes. */
static inline uint64_t cursor_number(struct cursor *cursor, size_t size)
{
	uint64_t value = 0;

	cursor_read(cursor, &value, size);
	return value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
	return (uint8_t)cursor_number(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
	return (uint16_t)cursor_number(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
	return (uint32_t)cursor_number(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
	return cursor_number(cursor, 8);
}

/* A terminated string; "" if it has no terminator. */
static inline const char *cursor_string(struct cursor *cursor)
{
	size_t length = strnlen((const char *)cursor->position, cursor_left(cursor));
	const uint8_t *text = cursor_take(cursor, length + 1);

	return text ? (const char *)text : "";
}

/* Skips the bytes of `prefix` if they come next. */
static inline bool cursor_skip_prefix(struct cursor *cursor, const char *prefix)
{
	size_t length = strlen(prefix);

	return cursor_left(cursor) >= length && memcmp(cursor->position, prefix, length) == 0 &&
	       cursor_take(cursor, length);
}

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;
	unsigned shift = 0;
	uint8_t byte;

	do {
		byte = cursor_u8(cursor);
		if (shift < 64) {
			value |= (uint64_t)(byte & 0x7f) << shift;
			shift += 7;
		}
	} while (byte & 0x80);
	if (is_signed && shift < 64 && (byte & 0x40))
		value |= UINT64_MAX << shift;
	return value;
}
