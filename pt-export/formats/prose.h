/* Text for a person, wrapped to fit a terminal. A paragraph is gathered and then written. */
#pragma once

#include "common/io/output.h"
#include "pt-export/analysis/path_tree.h"

#define PROSE_WIDTH 80

/* Errors are sticky; see prose_check. */
struct prose {
	struct output *out;
	const struct labels *labels;
	struct buffer text;
	path_chain chain, names;
};

static inline struct prose prose_init(struct output *out, const struct labels *labels)
{
	return (struct prose){ .out = out, .labels = labels };
}

void prose_free(struct prose *prose);
int prose_check(struct error *err, const struct prose *prose);

/* Lines may break at any space in this text, except before a unit of time. */
#define prose_printf(prose, ...) buffer_printf(&(prose)->text, __VA_ARGS__)
/* Words that stay on one line. */
PRINTF_LIKE(2) void prose_phrase(struct prose *prose, const char *format, ...);
/* Appends a name from the trace, escaped. It stays on one line however long it is, so that it can
 * be pasted back as an argument. */
void prose_name(struct prose *prose, uint32_t text);
/* Likewise for a function, as NAME@ORIGIN if others have its name. */
void prose_function(struct prose *prose, uint32_t name);
/* "outer > inner". Past `room` columns, the middle is left out. */
void prose_names(struct prose *prose, const uint32_t *names, size_t count, size_t room);
/* Likewise for the paths from `first`, or from the outermost if that is 0, down to `last`. */
void prose_path(struct prose *prose, const struct path_tree *paths, uint32_t first, uint32_t last,
		size_t room);

/* The columns that the paragraph would take on one line. */
size_t prose_width(const struct prose *prose);
/* Writes the paragraph and ends its line. The line has `column` characters on it already, and
 * further lines start with `indent` spaces. */
void prose_write(struct prose *prose, size_t column, size_t indent);
/* Writes the paragraph on one line, with no newline. */
void prose_write_unwrapped(struct prose *prose);
