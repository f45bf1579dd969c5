/* Passes event streams on with their places added, or writes them as text. */
#pragma once

#include "common/ptev/event_text.h"
#include "pt-symbolize/namer.h"

/* Set `out`, prepare `namer`, and zero the rest. */
struct passage {
	struct output *out;
	struct namer namer;
	struct event_text text;
	bool has_begun;
	bool owes_end_mark; /* the last stream's end mark is not written yet */
	bool is_damaged; /* some input so far was damaged */
};

int passage_add_file(struct error *err, struct passage *passage, const char *path);
/* Writes the last end mark. It waits until every input has been read, so that the next stage does
 * not take a failure between two streams for the end. */
void passage_write_end_mark(struct passage *passage);
void passage_deinit(struct passage *passage);
