/* Growable bytes. Running out of memory is sticky: append freely, then call buffer_check. */
#pragma once

#include "common/util/error.h"

struct buffer {
	uint8_t *data;
	size_t size, capacity;
	bool failed;
};

void buffer_free(struct buffer *buffer);
int buffer_check(struct error *err, const struct buffer *buffer);

/* Room for `size` more bytes, which do not count until the caller raises `size`; or NULL. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_append_zeros(struct buffer *buffer, size_t size);
/* With its terminator. */
void buffer_append_string(struct buffer *buffer, const char *text);
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
/* The contents, terminated; "" after a failure. */
const char *buffer_text(struct buffer *buffer);
void buffer_drop_front(struct buffer *buffer, size_t size);

static inline struct span buffer_span(const struct buffer *buffer)
{
	return (struct span){ buffer->data, buffer->size };
}
