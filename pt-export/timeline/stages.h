/* A span with stages (common/framing/stages.h) is shown along its own path. Each stage but the
 * served one is a frame directly below the span, so what a thread did for others is never the
 * span's own:
 *
 *     |-------------------------- [request] --------------------------|
 *     |- [in socket] -|- parse -|- [upstream 10.0.0.5:80] -|- reply --|
 *     |- serverCron --|
 */
#pragma once

#include "pt-export/timeline/timeline.h"

#define UPSTREAM_FRAME "[upstream "
#define ASIDE_FRAME "[set aside]"

/* The name of its frame, as a text; 0 for one that has none. */
uint32_t stage_name(struct labels *labels, const struct stage *stage);
bool is_stage_frame(const char *name);
/* Whether what its thread did in it is shown. */
static inline bool stage_shows_thread(const struct stage *stage)
{
	return stage->track != NO_TRACK && stage_kind_of(stage->kind) != STAGE_ASIDE;
}

/* The stage that holds at that time, or else the last. The span must have some. */
const struct stage *span_stage_at(const struct spans *spans, const struct timed_span *span,
				  uint64_t time);
/* For an unfiltered timeline. Finds where workers took their spans up, and makes runs of the
 * stages.
 */
int stages_settle(struct error *err, struct timeline *timeline);
