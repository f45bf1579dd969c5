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

/* The text id of the name of the stage's frame, or 0 if it has no frame. */
uint32_t stage_name(struct labels *labels, const struct stage *stage);
bool is_stage_frame(const char *name);
/* Whether views show what the stage's thread did during it. */
static inline bool stage_shows_thread(const struct stage *stage)
{
	return stage->track != NO_TRACK && stage_kind_of(stage->kind) != STAGE_ASIDE;
}

/* Whether the request has yet to reach the thread that serves it. `stage` may be NULL. */
static inline bool stage_is_on_its_way(const struct stage *stage)
{
	return stage && (stage_kind_of(stage->kind) == STAGE_SOCKET ||
			 stage_kind_of(stage->kind) == STAGE_QUEUE);
}

/* The span's stage at `time`, or else its last. The span must have stages. */
const struct stage *span_stage_at(const struct spans *spans, const struct timed_span *span,
				  uint64_t time);
/* Finds when workers took their spans from their queues, and turns the stages into runs. The
 * timeline must be unfiltered. */
int stages_settle(struct error *err, struct timeline *timeline);
