#include "pt-export/formats/prose.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/util/text.h"
#include "pt-export/timeline/namesakes.h"
#include "pt-export/timeline/stages.h"
#include "pt-export/timeline/system_code.h"

/* Stands for a space at which no line breaks. Escaped text has no control characters. */
#define GLUE '\x01'

void prose_free(struct prose *prose)
{
	buffer_free(&prose->text);
	array_free(&prose->chain);
	array_free(&prose->names);
}

int prose_check(struct error *err, const struct prose *prose)
{
	return buffer_check(err, &prose->text);
}

static void glue_from(struct buffer *text, size_t start)
{
	for (size_t i = start; i < text->size; i++)
		if (text->data[i] == ' ')
			text->data[i] = GLUE;
}

void prose_phrase(struct prose *prose, const char *format, ...)
{
	char phrase[2 * PROSE_WIDTH];
	size_t start = prose->text.size;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(phrase, sizeof(phrase), format, arguments);
	va_end(arguments);
	prose_printf(prose, "%s", phrase);
	glue_from(&prose->text, start);
}

void prose_name(struct prose *prose, uint32_t text)
{
	size_t start = prose->text.size;

	escape_text(&prose->text, labels_text(prose->labels, text));
	glue_from(&prose->text, start);
}

void prose_function(struct prose *prose, uint32_t name)
{
	uint32_t origin = namesakes_origin(prose->labels, name);

	prose_name(prose, name);
	if (!origin)
		return;
	prose_printf(prose, "@");
	prose_name(prose, origin);
}

void prose_names(struct prose *prose, const uint32_t *names, size_t count, size_t room)
{
	static const char separator[] = " > ", omission[] = " > ...";
	size_t outer = 1 + (count > 1 && is_stage_frame(labels_text(prose->labels, names[1])));
	size_t width = 0, resume = count;

	for (size_t i = 0; i < outer && i < count; i++)
		width += strlen(labels_text(prose->labels, names[i]));
	/* The outermost name, a stage below it and the innermost name always stay, and as many
	 * inner names as fit. */
	for (; resume > outer; resume--) {
		width += strlen(separator) + strlen(labels_text(prose->labels, names[resume - 1]));
		if (resume < count && width + (resume > outer + 1 ? strlen(omission) : 0) > room)
			break;
	}
	for (size_t i = 0; i < count; i = i + 1 == outer ? resume : i + 1) {
		if (i == resume && resume > outer)
			prose_printf(prose, " >%c...", GLUE);
		if (i)
			prose_printf(prose, " >%c", GLUE);
		prose_name(prose, names[i]);
	}
}

void prose_path(struct prose *prose, const struct path_tree *paths, uint32_t first, uint32_t last,
		size_t room)
{
	struct error ignored;
	bool is_starting = true;

	prose->names.count = 0;
	prose->text.failed |= path_tree_chain(&ignored, paths, last, &prose->chain) < 0;
	for (size_t i = prose->chain.count; i--;) {
		uint32_t name = paths->by_id.items[prose->chain.items[i]].name;

		/* A span that is not a call has its thread's whole stack below it, start-up frames
		 * included. */
		bool is_span = i + 1 == prose->chain.count ||
			       is_stage_frame(labels_text(prose->labels, name));

		is_starting &=
			is_span || (i && is_start_up_frame(labels_text(prose->labels, name)));
		if (prose->chain.items[i] >= first && (!is_starting || is_span))
			prose->text.failed |= ARRAY_PUSH(&ignored, &prose->names, name) < 0;
	}
	prose_names(prose, prose->names.items, prose->names.count, room);
}

/* Counts characters, not the bytes of their UTF-8. */
static size_t columns_of(const void *text, size_t size)
{
	size_t columns = 0;

	for (size_t i = 0; i < size; i++)
		columns += (((const uint8_t *)text)[i] & 0xc0) != 0x80;
	return columns;
}

size_t prose_width(const struct prose *prose)
{
	return columns_of(prose->text.data, prose->text.size);
}

static bool is_unit(const char *word)
{
	size_t length = strcspn(word, " ,.;:)'");

	return (length == 1 && word[0] == 's') ||
	       (length == 2 && word[1] == 's' && strchr("num", word[0]));
}

/* The spaces at `text` and the word after them. */
static size_t next_word(const char *text)
{
	size_t length = strspn(text, " ");

	length += strcspn(text + length, " ");
	if (text[length] && is_unit(text + length + 1))
		length += 1 + strcspn(text + length + 1, " ");
	return length;
}

static void write_within(struct prose *prose, size_t width, size_t column, size_t indent)
{
	const char *start = buffer_text(&prose->text);

	for (const char *text = start; *text;) {
		const char *end = text + next_word(text);

		if (text != start && column + columns_of(text, (size_t)(end - text)) > width) {
			output_printf(prose->out, "\n%*s", (int)indent, "");
			text += strspn(text, " ");
			column = indent;
		}
		column += columns_of(text, (size_t)(end - text));
		for (; text != end; text++)
			output_char(prose->out, (char)(*text == GLUE ? ' ' : *text));
	}
	prose->text.size = 0;
}

void prose_write(struct prose *prose, size_t column, size_t indent)
{
	write_within(prose, PROSE_WIDTH, column, indent);
	output_char(prose->out, '\n');
}

void prose_write_unwrapped(struct prose *prose)
{
	write_within(prose, SIZE_MAX, 0, 0);
}
