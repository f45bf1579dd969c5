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

/* ---- Runs */

struct run_maker {
	struct error *err;
	struct spans *spans;
	const struct timed_span *span;
	ARRAY(struct timed_span) on_goroutines; /* copies of the goroutines' spans, sorted by end */
};

static void run_maker_free(struct run_maker *maker)
{
	array_free(&maker->on_goroutines);
}

static int add_stage_run(const struct run_maker *maker, const struct stage *stage, uint64_t from,
			 uint64_t to)
{
	const struct timed_span *span = maker->span;

	return ARRAY_PUSH(maker->err, &maker->spans->runs,
			  (struct run){ from, to,
					stage->track == NO_TRACK ? span->track : stage->track,
					span->snapshot, (uint32_t)(span - maker->spans->all.items),
					.is_stage = true });
}

/* Adds the runs and parks of `owner`, a span of the same goroutine, from the time `from` on. */
static int add_goroutine_runs(const struct run_maker *maker, const struct timed_span *owner,
			      uint64_t from)
{
	struct spans *spans = maker->spans;

	for (uint32_t i = 0; i < owner->run_count; i++) {
		struct run run = spans->runs.items[owner->first_run + i];

		run.start = max_u64(run.start, from);
		run.span = (uint32_t)(maker->span - spans->all.items);
		if (run.start <= run.end && ARRAY_PUSH(maker->err, &spans->runs, run) < 0)
			return -1;
	}
	for (uint32_t i = 0; i < owner->park_count; i++) {
		struct park park = spans->parks.items[owner->first_park + i];

		if (park.end > from && ARRAY_PUSH(maker->err, &spans->parks, park) < 0)
			return -1;
	}
	return 0;
}

/* While a span was in a goroutine's queue, the goroutine ran the spans ahead of it. So their runs
 * show what it did. */
static int add_goroutine_queue(const struct run_maker *maker, const struct stage *stage)
{
	const struct timed_span *ahead = maker->on_goroutines.items;
	const struct timed_span *end = ahead + maker->on_goroutines.count;
	uint64_t time = stage->start;

	for (ahead += count_up_to(&ahead->end, maker->on_goroutines.count, sizeof(*ahead), time);
	     ahead < end && ahead->end <= stage->end; ahead++) {
		uint64_t from = max_u64(time, ahead->taken_at);

		if (ahead->stack_address != maker->span->stack_address || from >= ahead->end)
			continue;
		if (add_stage_run(maker, stage, time, from) < 0 ||
		    add_goroutine_runs(maker, ahead, from) < 0)
			return -1;
		time = ahead->end;
	}
	return add_stage_run(maker, stage, time, stage->end);
}

/* Turns the span's stages into runs. A goroutine's span keeps its own runs from `taken_at` on. */
static int make_runs(struct run_maker *maker, struct timed_span *span)
{
	struct spans *spans = maker->spans;
	struct timed_span old = *span;
	bool keeps_runs = span->is_goroutine && span->run_count;

	maker->span = span;
	span->first_run = spans->runs.count;
	span->first_park = spans->parks.count;
	for (uint32_t i = 0; i < span->stage_count; i++) {
		const struct stage *stage = &spans->stages.items[span->first_stage + i];

		if (keeps_runs && stage->end > span->taken_at)
			break;
		if (keeps_runs && stage_kind_of(stage->kind) == STAGE_QUEUE
			    ? add_goroutine_queue(maker, stage) < 0
			    : add_stage_run(maker, stage, stage->start, stage->end) < 0)
			return -1;
	}
	if (keeps_runs && add_goroutine_runs(maker, &old, old.taken_at) < 0)
		return -1;
	span->park_count = spans->parks.count - span->first_park;
	span->run_count = spans->runs.count - span->first_run;
	return 0;
}

static int by_end(const void *left, const void *right)
{
	const struct timed_span *a = left, *b = right;

	return compare_u64(a->end, b->end) ?: compare_u64(a->start, b->start);
}

int stages_settle(struct error *err, struct timeline *timeline)
{
	AUTO(run_maker_free) struct run_maker maker = { err, .spans = &timeline->spans };
	uint32_t request = labels_add_text(timeline->labels, REQUEST_SPAN);

	if (queues_split_off(err, timeline) < 0)
		return -1;
	ARRAY_EACH(span, &timeline->spans.all) {
		if (span->is_goroutine && span->stage_count &&
		    ARRAY_PUSH(err, &maker.on_goroutines, *span) < 0)
			return -1;
	}
	ARRAY_SORT(&maker.on_goroutines, by_end);
	ARRAY_EACH(span, &timeline->spans.all) {
		uint32_t recording = timeline->tracks.items[span->track].recording;

		/* A request without stages is not shown: it would be charged with all that its
		 * thread did meanwhile. It may also be a busy span from before the target began to
		 * serve. */
		if (!span->stage_count &&
		    timeline->recordings.items[recording].span_name == request)
			span->run_count = 0;
		if (span->stage_count && make_runs(&maker, span) < 0)
			return -1;
	}
	return 0;
}
