#include "pt-export/samples/span_stages.h"

static bool continues(const struct observed_stage *before, const struct observed_stage *stage)
{
	return stage->span_track == before->span_track && stage->span_start == before->span_start &&
	       stage->start == before->end && stage_kind_of(stage->kind) != STAGE_CLIENT;
}

/* A stuck span is reported again when it ends. Only the report that reaches its end counts, so that
 * the stages always add up. */
static int take_account(struct error *err, struct observations *observations,
			const struct map *tracks, const struct observed_stage *first,
			const struct observed_stage *last)
{
	struct spans *spans = &observations->timeline->spans;
	struct timed_span *span =
		observations_find_span(observations, first->span_track, first->span_start);

	if (!span || span->function || last->end != span->end)
		return 0;
	if (stage_kind_of(first->kind) == STAGE_CLIENT) {
		span->socket = first->text;
		span->is_like_control_frame = first->kind & STAGE_LIKE_CONTROL_FRAME;
		span->first_part = first->start < span->start ? first->start : 0;
		first++;
	}
	if (first > last || first->start != span->start)
		return 0;
	span->first_stage = spans->stages.count;
	span->stage_count = (uint32_t)(last - first) + 1;
	span->taken_at = stage_kind_of(first->kind) == STAGE_SOCKET ? first->end : span->start;
	for (; first <= last; first++) {
		/* Until the queue stage ends, the goroutine works for another span. */
		if (span->is_goroutine && stage_kind_of(first->kind) == STAGE_QUEUE)
			span->taken_at = first->end;

		struct stage stage = { first->start, first->end, first->kind,
				       (uint32_t)map_get(tracks, first->tid) - 1, first->text };

		if (ARRAY_PUSH(err, &spans->stages, stage) < 0)
			return -1;
	}
	return 0;
}

int span_stages_take(struct error *err, struct observations *observations)
{
	AUTO(map_free) struct map tracks = { 0 }; /* by tid, from 1 */
	const struct timeline *timeline = observations->timeline;
	const struct observed_stage *first = observations->stages.items;

	for (size_t i = observations->first_span; i < timeline->spans.all.count; i++)
		timeline->spans.all.items[i].taken_at = timeline->spans.all.items[i].start;
	for (uint32_t track = observations->first_track; first && track < timeline->tracks.count;
	     track++) {
		uint32_t tid = timeline->tracks.items[track].tid;

		if (tid != UNKNOWN_ID && map_put(err, &tracks, tid, track + 1) < 0)
			return -1;
	}
	/* Such spans overlap on their threads, so only a thread's own sums of waits can be placed.
	 */
	for (size_t i = 0; first && i < observations->threads.count; i++)
		observations->threads.items[i].call_sums.count = 0;
	ARRAY_EACH(stage, &observations->stages) {
		if (stage != &ARRAY_LAST(&observations->stages) && continues(stage, stage + 1))
			continue;
		if (take_account(err, observations, &tracks, first, stage) < 0)
			return -1;
		first = stage + 1;
	}
	return 0;
}
