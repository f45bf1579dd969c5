/* Keeps names harmless in each output format. A name is quoted once, however often it is used. */
#pragma once

#include "common/io/output.h"
#include "common/util/text.h"
#include "pt-export/analysis/path_tree.h"

typedef void quoting_rule(struct buffer *quoted, const char *text);

/* As escape_field, and the ; that separates the names of a path is \x3b. */
quoting_rule quote_frame;
/* With the quotation marks around it. Bytes that are not UTF-8 become the text \xNN. */
quoting_rule quote_json;
quoting_rule quote_xml;

struct quoted_text {
	size_t offset, size;
};

/* Errors are sticky; see quoter_check. */
struct quoter {
	const struct labels *labels;
	quoting_rule *rule;
	ARRAY(struct quoted_text) by_text;
	struct buffer bytes;
	path_chain chain;
};

static inline struct quoter quoter_init(const struct labels *labels, quoting_rule *rule)
{
	return (struct quoter){ .labels = labels, .rule = rule };
}

void quoter_free(struct quoter *quoter);
int quoter_check(struct error *err, const struct quoter *quoter);
void quoter_write(struct quoter *quoter, struct output *out, uint32_t text);
/* A tab and the origin column of a function: see namesakes_origin. */
void quoter_write_origin(struct quoter *quoter, struct output *out, uint32_t name);
/* Writes the path as outer;inner. */
void quoter_write_path(struct quoter *quoter, struct output *out, const struct path_tree *paths,
		       uint32_t path);
