#include "pt-export/timeline/queues.h"

#include "common/framing/causes.h"
#include "pt-export/timeline/goroutines.h"
#include "pt-export/timeline/replay_window.h"
#include "pt-export/timeline/system_code.h"

/* A sampled slice's edge is this many periods from the true one at most. */
#define EDGE_PERIODS 2
#define NO_JOB UINT64_MAX

struct earlier_call {
	uint64_t left_at;
	uint32_t name;
};

struct splitter {
	struct timeline *timeline;
	struct replay_index index;
	struct replay_window window;
	uint64_t slack; /* the error of a sampled slice's edge; 0 for a trace */
	uint64_t came; /* when the span's first thread took it up */
	/* The calls that the worker was in then, outermost first. */
	ARRAY(struct earlier_call) earlier;
};

static void splitter_free(struct splitter *splitter)
{
	replay_window_free(&splitter->window);
	array_free(&splitter->earlier);
	replay_index_free(&splitter->index);
}

static int aim(struct error *err, struct splitter *splitter, const struct stage *stage)
{
	return replay_window_aim(err, &splitter->window, &splitter->index, stage->track,
				 splitter->came - min_u64(splitter->came, splitter->slack),
				 stage->end + splitter->slack);
}

static bool is_sample(const struct replay *replay, int step)
{
	return step == REPLAY_MARK && replay_mark_kind(replay) == LABEL_SAMPLE;
}

static bool is_after_last_span(const struct splitter *splitter, const struct stage *stage)
{
	return splitter->window.replay.time + stage_gap(stage->kind) > splitter->came;
}

/* Whether the step shows for certain which calls were open between the worker's last span and this
 * span's arrival. A wait's stack holds throughout the wait. A wait with no stack says less than the
 * sample before it, unless the span arrived during that wait. */
static bool is_proof(const struct splitter *splitter, const struct stage *stage, int step)
{
	const struct replay *replay = &splitter->window.replay;

	if (step == REPLAY_LEAVE)
		return replay->call->flags & (CALL_BLOCKED | CALL_PREEMPTED) &&
		       replay->call->start <= splitter->came &&
		       (replay->time > splitter->came ||
			(replay_depth(replay) && is_after_last_span(splitter, stage)));
	if (!splitter->slack)
		return step == REPLAY_ENTER && replay->call->flags & CALL_CLIPPED;
	return is_sample(replay, step) && replay->mark.values[0] != SAMPLE_HIT &&
	       replay->time <= splitter->came && is_after_last_span(splitter, stage);
}

static int take_proof(struct error *err, struct splitter *splitter, int step)
{
	const struct replay *replay = &splitter->window.replay;
	/* The end of a preemption does not free the worker. */
	bool is_preemption = step == REPLAY_LEAVE && replay->call->flags & CALL_PREEMPTED;

	splitter->earlier.count = 0;
	for (const struct call *call = replay->stack.items + 1;
	     call <= (step == REPLAY_LEAVE ? replay->call : replay->top); call++) {
		if (is_preemption &&
		    labels_get(splitter->timeline->labels, call->label)->kind != LABEL_FUNCTION)
			break;
		if (ARRAY_PUSH(err, &splitter->earlier,
			       (struct earlier_call){ .name = call->name }) < 0)
			return -1;
	}
	return 0;
}

/* How many of the earlier calls are open, or open again. */
static size_t count_still_open(const struct splitter *splitter)
{
	const struct replay *replay = &splitter->window.replay;
	size_t count = 0;

	while (count < splitter->earlier.count && &replay->stack.items[count + 1] <= replay->top &&
	       replay->stack.items[count + 1].name == splitter->earlier.items[count].name)
		count++;
	return count;
}

/* Whether the present stack was cut short, so that any of the earlier calls may still
 * be open around it. */
static bool hides_earlier_calls(const struct splitter *splitter, size_t still_open)
{
	const struct replay *replay = &splitter->window.replay;

	return !still_open && replay->top != replay->stack.items &&
	       labels_get(splitter->timeline->labels, replay->stack.items[1].label)->kind ==
		       LABEL_TRUNCATED;
}

/* A call that the worker was in before the span arrived is not the span's. So the worker became
 * free when the outermost such call ended, not counting its main loop, which outlasts the stage. A
 * sampled slice also ends at any wait whose stack was not kept, so only a sample without the call
 * proves that the call is over. Returns 1 if the evidence is from the very moment of the span's
 * arrival, 0 if not, or -1. */
static int find_proven_end(struct error *err, struct splitter *splitter, const struct stage *stage,
			   uint64_t *ret)
{
	const struct replay *replay = &splitter->window.replay;
	bool is_exact = false;
	int step;

	splitter->earlier.count = 0;
	if (aim(err, splitter, stage) < 0)
		return -1;
	while ((step = replay_window_next(err, &splitter->window)) > 0) {
		if (is_proof(splitter, stage, step)) {
			if (take_proof(err, splitter, step) < 0)
				return -1;
			/* A preemption may have only the frames that samples around it share. */
			is_exact = step != REPLAY_MARK && !(replay->call->flags & CALL_PREEMPTED) &&
				   (step == REPLAY_ENTER || replay->time > splitter->came);
			*ret = stage->end;
		}

		size_t open = count_still_open(splitter);

		if (open == splitter->earlier.count)
			continue;

		struct earlier_call *left = &splitter->earlier.items[open];

		if (step == REPLAY_LEAVE && replay_depth(replay) == open &&
		    replay->call->name == left->name)
			left->left_at = replay->time;
		if (splitter->slack
			    ? is_sample(replay, step) && !hides_earlier_calls(splitter, open)
			    : step == REPLAY_LEAVE && replay->time < stage->end) {
			*ret = min_u64(max_u64(left->left_at, stage->start), stage->end);
			splitter->earlier.count = open;
		}
	}
	return step < 0 ? -1 : is_exact;
}

/* Adds the step's call to `times`, which is by name. Returns the function's time so far, if it is
 * the program's own and the worker was not in it before. */
static int64_t add_time(struct error *err, const struct splitter *splitter, struct map *times)
{
	const struct labels *labels = splitter->timeline->labels;
	const struct replay *replay = &splitter->window.replay;
	const struct call *call = replay->call;
	uint64_t time = map_get(times, call->name);

	if (time == NO_JOB || call->flags & CALL_CLIPPED ||
	    is_system_code(labels, labels_get(labels, call->label)))
		time = NO_JOB;
	else
		time = max_u64(time + replay->time - call->start, 1);
	return map_put(err, times, call->name, time) < 0 ? -1 : time == NO_JOB ? 0 : (int64_t)time;
}

static int rule_out_open_calls(struct error *err, const struct replay *replay, struct map *times)
{
	for (const struct call *open = replay->top; open > replay->stack.items; open--) {
		if (map_put(err, times, open->name, NO_JOB) < 0)
			return -1;
	}
	return 0;
}

/* Finds the end of a job that began so shortly before the span that no sample saw it first. The job
 * is a function of the program's that takes most of the stage, unless the span ended inside such a
 * function. Samples can rule that out only if one has the stack at the span's end. */
static int find_likely_end(struct error *err, struct splitter *splitter, const struct stage *stage,
			   uint64_t *ret)
{
	const struct replay *replay = &splitter->window.replay;
	AUTO(map_free) struct map times = { 0 };
	uint64_t job_end = *ret, half = (stage->end - stage->start) / 2;
	int step;

	if (aim(err, splitter, stage) < 0)
		return -1;
	while ((step = replay_window_next(err, &splitter->window)) > 0) {
		if (replay->time >= stage->end &&
		    (!splitter->slack ||
		     (is_sample(replay, step) && replay->mark.values[0] == SAMPLE_HIT)))
			break;

		int64_t time = step != REPLAY_MARK ? add_time(err, splitter, &times)
			       : replay->time <= splitter->came
				       ? rule_out_open_calls(err, replay, &times)
				       : 0;

		if (time < 0)
			return -1;
		job_end = step == REPLAY_LEAVE && (uint64_t)time > half ? replay->time : job_end;
	}
	for (const struct call *open = replay->top; step > 0 && open > replay->stack.items;
	     open--) {
		uint64_t time = map_get(&times, open->name);

		step = time == NO_JOB || time + replay->time - open->start <= half;
	}
	*ret = step > 0 ? min_u64(job_end, stage->end) : *ret;
	return step < 0 ? -1 : 0;
}

static int find_queue(struct error *err, struct splitter *splitter, const struct stage *stage,
		      struct stage *ret)
{
	*ret = (struct stage){ stage->start, stage->start, STAGE_QUEUE | STAGE_INFERRED,
			       .track = stage->track };
	if (stage_kind_of(stage->kind) != STAGE_SERVED || stage->track == NO_TRACK ||
	    stage->end - stage->start <= splitter->slack)
		return 0;

	int is_exact =
		stage_gap(stage->kind) ? find_proven_end(err, splitter, stage, &ret->end) : 0;

	if (is_exact < 0)
		return -1;
	/* A job that the worker was woken for begins after the wait that it was woken from. */
	if (2 * (ret->end - ret->start) > stage->end - stage->start ||
	    !(stage->kind & STAGE_FOLLOWS_JOB || (stage->kind & STAGE_MAY_FOLLOW_JOB && !is_exact)))
		return 0;
	ret->kind |= stage->kind & STAGE_MAY_FOLLOW_JOB;
	return find_likely_end(err, splitter, stage, &ret->end);
}

/* Whether the span's goroutine was released early in the stage, as an idle one is when a span is
 * queued for it. If not, another job may have come first. */
static bool was_released_for(const struct timeline *timeline, const struct timed_span *span,
			     const struct stage *stage)
{
	struct goroutine_history history =
		goroutine_history(timeline, span->track, span->stack_address, stage->start);

	for (const struct goroutine_event *event = history.first;
	     event < history.end && event->time < stage->start + (stage->end - stage->start) / 8;
	     event++) {
		if (event->time >= stage->start && event->state == GOROUTINE_RELEASED)
			return true;
	}
	return false;
}

static int split_span(struct error *err, struct splitter *splitter, struct timed_span *span)
{
	struct spans *spans = &splitter->timeline->spans;
	uint32_t first = span->first_stage;

	splitter->came = span->taken_at;
	span->first_stage = spans->stages.count;
	for (uint32_t i = first; i < first + span->stage_count; i++) {
		struct stage stage = spans->stages.items[i], queue;

		if (find_queue(err, splitter, &stage, &queue) < 0)
			return -1;
		stage.start = queue.end;
		if (stage_kind_of(stage.kind) == STAGE_SERVED &&
		    (!span->is_goroutine || was_released_for(splitter->timeline, span, &stage)))
			stage.kind &= ~STAGE_MAY_FOLLOW_JOB;
		if ((queue.start < queue.end && ARRAY_PUSH(err, &spans->stages, queue) < 0) ||
		    ((stage.start < stage.end || queue.start == queue.end) &&
		     ARRAY_PUSH(err, &spans->stages, stage) < 0))
			return -1;
	}
	span->stage_count = spans->stages.count - span->first_stage;
	return 0;
}

int queues_split_off(struct error *err, struct timeline *timeline)
{
	AUTO(splitter_free)
	struct splitter splitter = { timeline, .index = replay_index_init(timeline) };

	if (timeline->spans.stages.count && goroutines_sort(err, timeline) < 0)
		return -1;
	ARRAY_EACH(span, &timeline->spans.all) {
		const struct recording *recording = timeline_recording_of(timeline, span->track);

		splitter.slack = recording->flags & SOURCE_HOOKS
					 ? 0
					 : EDGE_PERIODS * recording->sample_period;
		if (split_span(err, &splitter, span) < 0)
			return -1;
	}
	return 0;
}
