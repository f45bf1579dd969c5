#include "pt-export/formats/quoting.h"

#include "pt-export/timeline/namesakes.h"

/* Escapes the text, then puts a replacement for each character of `special`. */
static void escape_and_replace(struct buffer *quoted, const char *text, const char *special,
			       const char *const *replacements)
{
	AUTO(buffer_free) struct buffer escaped = { 0 };

	escape_text(&escaped, text);
	for (text = buffer_text(&escaped); *text;) {
		size_t plain = strcspn(text, special);

		buffer_append(quoted, text, plain);
		text += plain;
		if (*text)
			buffer_printf(quoted, "%s",
				      replacements[strchr(special, *text++) - special]);
	}
	quoted->failed |= escaped.failed;
}

void quote_frame(struct buffer *quoted, const char *text)
{
	escape_and_replace(quoted, escape_field_start(quoted, text), ";",
			   (const char *[]){ "\\x3b" });
}

void quote_xml(struct buffer *quoted, const char *text)
{
	escape_and_replace(quoted, text, "<>&\"",
			   (const char *[]){ "&lt;", "&gt;", "&amp;", "&quot;" });
}

void quote_json(struct buffer *quoted, const char *text)
{
	buffer_append(quoted, "\"", 1);
	while (*text) {
		size_t length = printable_length(text);
		uint8_t byte = *text;

		if (byte == '"' || byte == '\\')
			buffer_append(quoted, "\\", 1);
		if (length)
			buffer_append(quoted, text, length);
		else
			buffer_printf(quoted, byte < 0x80 ? "\\u%04x" : "\\\\x%02x", byte);
		text += length ? length : 1;
	}
	buffer_append(quoted, "\"", 1);
}

void quoter_free(struct quoter *quoter)
{
	array_free(&quoter->by_text);
	array_free(&quoter->chain);
	buffer_free(&quoter->bytes);
}

int quoter_check(struct error *err, const struct quoter *quoter)
{
	return buffer_check(err, &quoter->bytes);
}

/* The bytes are valid until another text is quoted. */
static struct span quoter_get(struct quoter *quoter, uint32_t text)
{
	struct error ignored;

	if (ARRAY_EXTEND(&ignored, &quoter->by_text, (size_t)text + 1) < 0) {
		quoter->bytes.failed = true;
		return (struct span){ (const uint8_t *)"", 0 };
	}

	struct quoted_text *quoted = &quoter->by_text.items[text];

	if (!quoted->size) {
		quoted->offset = quoter->bytes.size;
		quoter->rule(&quoter->bytes, labels_text(quoter->labels, text));
		quoted->size = quoter->bytes.size - quoted->offset;
	}
	if (!quoted->size)
		return (struct span){ (const uint8_t *)"", 0 };
	return (struct span){ quoter->bytes.data + quoted->offset, quoted->size };
}

void quoter_write(struct quoter *quoter, struct output *out, uint32_t text)
{
	struct span quoted = quoter_get(quoter, text);

	output_write(out, quoted.data, quoted.size);
}

void quoter_write_origin(struct quoter *quoter, struct output *out, uint32_t name)
{
	uint32_t origin = namesakes_origin(quoter->labels, name);

	output_text(out, origin ? "\t" : "\t-");
	if (origin)
		quoter_write(quoter, out, origin);
}

void quoter_write_path(struct quoter *quoter, struct output *out, const struct path_tree *paths,
		       uint32_t path)
{
	struct error ignored;

	if (path_tree_chain(&ignored, paths, path, &quoter->chain) < 0)
		quoter->bytes.failed = true;
	/* The root of a comparison of two streams has no name. */
	if (quoter->chain.count && !paths->by_id.items[ARRAY_LAST(&quoter->chain)].name)
		quoter->chain.count--;
	for (size_t i = quoter->chain.count; i--;) {
		quoter_write(quoter, out, paths->by_id.items[quoter->chain.items[i]].name);
		if (i)
			output_char(out, ';');
	}
}
