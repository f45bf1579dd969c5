#include "common/util/command_line.h"

#define EMPTY_WORD " ''"
#define SEPARATOR " & "

static void append_quoted(struct buffer *line, const char *word, size_t length)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789_-+=.,/:@%";
	bool needs_quotes = length == 0;

	for (size_t i = 0; i < length; i++)
		needs_quotes |= !strchr(plain, word[i]);
	buffer_append(line, "'", needs_quotes);
	for (size_t i = 0; i < length; i++)
		buffer_append(line, word[i] == '\'' ? "'\"'\"'" : word + i,
			      word[i] == '\'' ? 5 : 1);
	buffer_append(line, "'", needs_quotes);
}

static const char *skip_word(const char *text)
{
	for (char quote = 0; *text && (quote || *text != ' '); text++) {
		if (*text == quote)
			quote = 0;
		else if (!quote && (*text == '\'' || *text == '"'))
			quote = *text;
	}
	return text;
}

/* Sets `end` to where the first process's command line ends. Returns its length without the
 * padding. */
static size_t unpadded_length(const char *text, const char **end)
{
	const char *first_end = skip_word(text), *real_end = first_end, *at = first_end;

	while (*at && !starts_with(at, SEPARATOR)) {
		const char *next = skip_word(at + 1);

		if (!starts_with(at, EMPTY_WORD) || next != at + strlen(EMPTY_WORD))
			real_end = next;
		at = next;
	}
	*end = at;

	bool is_title = real_end == first_end && memchr(text, ' ', (size_t)(first_end - text));
	bool is_padded = is_title || (size_t)(at - real_end) > strlen(EMPTY_WORD);

	return (size_t)((is_padded ? real_end : at) - text);
}

void command_line_unpad(struct buffer *line, const char *stored)
{
	for (const char *end;; stored = end + strlen(SEPARATOR)) {
		buffer_append(line, stored, unpadded_length(stored, &end));
		if (!*end)
			return;
		buffer_printf(line, SEPARATOR);
	}
}

void command_line_from_words(struct buffer *line, const char *const *words, size_t count)
{
	size_t start = line->size;
	const char *end;

	for (size_t i = 0; i < count; i++) {
		buffer_append(line, " ", i > 0);
		append_quoted(line, words[i], strlen(words[i]));
	}

	const char *text = buffer_text(line);

	/* If the last argument would be mistaken for padding, write it as "" instead of ''. A shell
	 * reads both alike, and padding was never written that way. */
	if (!line->failed && unpadded_length(text + start, &end) < line->size - start)
		memset(line->data + line->size - 2, '"', 2);
}

void command_line_from_proc(struct buffer *line, struct span arguments)
{
	AUTO(buffer_free) struct buffer padded = { 0 };

	for (size_t at = 0, length; at < arguments.size; at += length + 1) {
		const char *word = (const char *)arguments.data + at;

		length = strnlen(word, arguments.size - at);
		buffer_append(&padded, " ", at > 0);
		append_quoted(&padded, word, length);
	}
	command_line_unpad(line, buffer_text(&padded));
	line->failed |= padded.failed;
}
