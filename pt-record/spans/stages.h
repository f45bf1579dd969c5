/* Derives a span's stages (common/framing/stages.h) from its trail (trail.h).
 *
 *   one thread     socket | served
 *   a pool         socket | loop | queue | served
 *   an event loop  socket | loop | aside | loop | aside | loop
 *
 * An event loop's later loop stages are its stalls. Time is known to be the span's own only between
 * two of its own events, on a thread that never had two spans at once. Any other served time is
 * inferred. */
#pragma once

#include "common/framing/stages.h"
#include "common/util/base.h"
#include "pt-record/spans/table.h"

#define STAGE_LIMIT 48
#define STAGE_TEXT_SIZE 112

/* Times are on the clock of the spans. */
struct stage {
	uint64_t from, to;
	uint32_t kind; /* enum stage_kind, with its flags */
	uint32_t tid; /* or UNKNOWN_ID */
	char text[STAGE_TEXT_SIZE];
};

struct stages {
	size_t count;
	struct stage all[STAGE_LIMIT];
};

/* `end_tid` is UNKNOWN_ID for a span that is still open. The caller must then put the current turns
 * of the span's first thread in its trail. */
void stages_find(const struct open_span *span, uint64_t end, uint32_t end_tid, uint64_t threshold,
		 struct stages *ret);
/* Inserts a stage, and cuts its time out of the others. False if there is no room. It always leaves
 * room for one more stage. */
bool stages_overlay(struct stages *stages, const struct stage *stage);
uint64_t stages_time_in(const struct stages *stages, enum stage_kind kind);
