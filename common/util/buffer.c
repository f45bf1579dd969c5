#include "common/util/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

int buffer_check(struct error *err, const struct buffer *buffer)
{
	return buffer->failed ? error_memory(err) : 0;
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t size)
{
	if (buffer->data && size <= buffer->capacity - buffer->size)
		return buffer->data + buffer->size;
	size_t capacity = max_u64(buffer->size + size, max_u64(buffer->capacity * 2, 64));
	uint8_t *data = size < SIZE_MAX / 4 ? realloc(buffer->data, capacity) : NULL;

	if (!data) {
		buffer->failed = true;
		return NULL;
	}
	buffer->data = data;
	buffer->capacity = capacity;
	return data + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
	uint8_t *room = buffer_reserve(buffer, size);

	if (room && size) {
		memcpy(room, data, size);
		buffer->size += size;
	}
}

void buffer_append_zeros(struct buffer *buffer, size_t size)
{
	uint8_t *room = buffer_reserve(buffer, size);

	if (room) {
		memset(room, 0, size);
		buffer->size += size;
	}
}

void buffer_append_string(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text) + 1);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	for (size_t wanted = 64; buffer_reserve(buffer, wanted);) {
		size_t room = buffer->capacity - buffer->size;
		va_list arguments;

		va_start(arguments, format);
		int length =
			vsnprintf((char *)buffer->data + buffer->size, room, format, arguments);

		va_end(arguments);
		if (length < 0)
			break;
		if ((size_t)length < room) {
			buffer->size += (size_t)length;
			return;
		}
		wanted = (size_t)length + 1;
	}
	buffer->failed = true;
}

const char *buffer_text(struct buffer *buffer)
{
	uint8_t *end = buffer_reserve(buffer, 1);

	if (!end || buffer->failed)
		return "";
	*end = '\0';
	return (const char *)buffer->data;
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
	buffer->size -= size;
	if (size && buffer->size)
		memmove(buffer->data, buffer->data + size, buffer->size);
}
