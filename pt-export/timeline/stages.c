#include "pt-export/timeline/stages.h"

#include "common/util/sort.h"
#include "pt-export/timeline/queues.h"

static const char *const names[STAGE_KIND_COUNT] = { [STAGE_SOCKET] = "[in socket]",
						     [STAGE_QUEUE] = "[in queue]",
						     [STAGE_LOOP] = "[event loop]",
						     [STAGE_ASIDE] = ASIDE_FRAME };

bool is_stage_frame(const char *name)
{
	for (size_t i = 0; *name == '[' && i < COUNT_OF(names); i++) {
		if (names[i] && strcmp(name, names[i]) == 0)
			return true;
	}
	return starts_with(name, UPSTREAM_FRAME);
}

uint32_t stage_name(struct labels *labels, const struct stage *stage)
{
	AUTO(buffer_free) struct buffer name = { 0 };

	if (stage_kind_of(stage->kind) != STAGE_UPSTREAM)
		return labels_add_text(labels, names[stage_kind_of(stage->kind)] ?: "");
	buffer_printf(&name, UPSTREAM_FRAME "%s]", labels_text(labels, stage->text));
	return labels_add_text(labels, buffer_text(&name));
}

const struct stage *span_stage_at(const struct spans *spans, const struct timed_span *span,
				  uint64_t time)
{
	const struct stage *own = &spans->stages.items[span->first_stage];

	return &own[(count_up_to(own, span->stage_count, sizeof(*own), time) ?: 1) - 1];
}

/* A goroutine keeps the runs that it has, after the time in the socket. */
static int make_runs(struct error *err, struct spans *spans, struct timed_span *span)
{
	uint32_t old_first = span->first_run, old_count = span->is_goroutine ? span->run_count : 0;

	span->first_run = spans->runs.count;
	for (uint32_t i = 0; i < span->stage_count; i++) {
		const struct stage *stage = &spans->stages.items[span->first_stage + i];
		struct run run = { stage->start,
				   stage->end,
				   stage->track == NO_TRACK ? span->track : stage->track,
				   span->snapshot,
				   (uint32_t)(span - spans->all.items),
				   .is_stage = true };

		if ((!old_count || stage->end <= span->taken_at) &&
		    ARRAY_PUSH(err, &spans->runs, run) < 0)
			return -1;
	}
	for (uint32_t i = old_first; i < old_first + old_count; i++) {
		if (ARRAY_PUSH(err, &spans->runs, spans->runs.items[i]) < 0)
			return -1;
	}
	span->park_count = old_count ? span->park_count : 0;
	span->run_count = spans->runs.count - span->first_run;
	return 0;
}

int stages_settle(struct error *err, struct timeline *timeline)
{
	uint32_t request = labels_add_text(timeline->labels, REQUEST_SPAN);

	if (queues_split_off(err, timeline) < 0)
		return -1;
	ARRAY_EACH(span, &timeline->spans.all) {
		uint32_t recording = timeline->tracks.items[span->track].recording;

		/* Without its stages, a request would get all that its thread did meanwhile. It may
		 * also be a busy span from before the target began to serve. */
		if (!span->stage_count &&
		    timeline->recordings.items[recording].span_name == request)
			span->run_count = 0;
		if (span->stage_count && make_runs(err, &timeline->spans, span) < 0)
			return -1;
	}
	return 0;
}
