/* The tab-separated form of events, the same from pt-decode and pt-symbolize. */
#pragma once

#include "common/event_reader.h"

/* Each edge's columns are formatted once. Zero it to start, and reset it with the catalog. */
struct event_text {
	ARRAY(uint32_t) edge_columns;
	struct intern columns;
	struct buffer scratch;
};

void event_text_reset(struct event_text *text);
void event_text_header(struct output *out);
int event_text_batch(struct error *err, struct event_text *text, const struct catalog *catalog,
		     const struct batch *batch, struct output *out);
