#include "pt-export/timeline/stages.h"

#include "common/util/sort.h"
#include "pt-export/timeline/replay_window.h"

/* A sampled slice's edge is this many periods from the true one at most. */
#define EDGE_PERIODS 2

uint32_t stage_name(struct labels *labels, const struct stage *stage)
{
	static const char *const names[STAGE_KIND_COUNT] = { [STAGE_SOCKET] = "[in socket]",
							     [STAGE_QUEUE] = "[in queue]",
							     [STAGE_LOOP] = "[event loop]",
							     [STAGE_ASIDE] = ASIDE_FRAME };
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

struct settler {
	struct timeline *timeline;
	struct replay_index index;
	struct replay_window window;
};

static void settler_free(struct settler *settler)
{
	replay_window_free(&settler->window);
	replay_index_free(&settler->index);
}

/* A call that the worker was in before the span came is not the span's. So the worker was free when
 * the outermost of those ended, not counting its loop, which outlasts the stage. */
static int find_free_time(struct error *err, struct settler *settler, const struct stage *stage,
			  uint64_t slack, uint64_t *ret)
{
	const struct replay *replay = &settler->window.replay;
	uint64_t from = stage->start - min_u64(stage->start, slack);
	size_t earlier = 0; /* how many of the open calls were open at `from` */
	bool has_ended = false;
	int step;

	*ret = stage->start;
	if (replay_window_aim(err, &settler->window, &settler->index, stage->track, from,
			      stage->end + slack) < 0)
		return -1;
	while ((step = replay_window_next(err, &settler->window)) > 0) {
		if (step == REPLAY_ENTER && replay->call->flags & CALL_CLIPPED)
			earlier++;
		if (step != REPLAY_LEAVE || replay_depth(replay) >= earlier)
			continue;
		earlier = replay_depth(replay);

		bool outlasts =
			replay->time >= stage->end + slack || replay->call->flags & CALL_UNFINISHED;

		if (!outlasts || !has_ended)
			*ret = min_u64(max_u64(replay->time, stage->start), stage->end);
		has_ended = true;
	}
	return step;
}

static int split_queue_off(struct error *err, struct settler *settler, struct timed_span *span)
{
	struct timeline *timeline = settler->timeline;
	struct spans *spans = &timeline->spans;
	uint32_t first = span->first_stage,
		 recording = timeline->tracks.items[span->track].recording;
	uint64_t slack = EDGE_PERIODS * timeline->recordings.items[recording].sample_period;

	span->first_stage = spans->stages.count;
	for (uint32_t i = first; i < first + span->stage_count; i++) {
		struct stage stage = spans->stages.items[i];
		struct stage queue = { stage.start, stage.start, STAGE_QUEUE | STAGE_INFERRED,
				       .track = stage.track };

		if (stage.kind & STAGE_MAY_BEGIN_LATER && stage.track != NO_TRACK &&
		    stage.end - stage.start > slack &&
		    find_free_time(err, settler, &stage, slack, &queue.end) < 0)
			return -1;
		stage.start = queue.end;
		if ((queue.start < queue.end && ARRAY_PUSH(err, &spans->stages, queue) < 0) ||
		    ((stage.start < stage.end || queue.start == queue.end) &&
		     ARRAY_PUSH(err, &spans->stages, stage) < 0))
			return -1;
	}
	span->stage_count = spans->stages.count - span->first_stage;
	return 0;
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
	AUTO(settler_free)
	struct settler settler = { timeline, .index = replay_index_init(timeline) };
	uint32_t request = labels_add_text(timeline->labels, REQUEST_SPAN);

	ARRAY_EACH(span, &timeline->spans.all) {
		uint32_t recording = timeline->tracks.items[span->track].recording;

		/* Without its stages, a request would get all that its thread did meanwhile. It may
		 * also be a busy span from before the target began to serve. */
		if (!span->stage_count &&
		    timeline->recordings.items[recording].span_name == request)
			span->run_count = 0;
		if (span->stage_count && (split_queue_off(err, &settler, span) < 0 ||
					  make_runs(err, &timeline->spans, span) < 0))
			return -1;
	}
	return 0;
}
