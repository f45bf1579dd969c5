/* The tab-separated form of events, the same from pt-decode and pt-symbolize. */
#pragma once

#include "common/ptev/event_reader.h"

/* Each edge's columns are formatted once. Zero it to start, and reset it with the catalog. */
struct event_text {
	ARRAY(uint32_t) edge_columns;
	struct intern columns;
	struct buffer scratch;
};

void event_text_reset(struct event_text *text);
void event_text_header(struct output *out);
/* Appends a column that holds a pid, a tid, a snapshot or a CPU. */
void event_text_put_id(struct buffer *line, uint32_t id);
int event_text_batch(struct error *err, struct event_text *text, const struct catalog *catalog,
		     const struct batch *batch, struct output *out);
