#include "pt-export/timeline/busy_spans.h"

#include "pt-export/timeline/replay.h"
#include "pt-export/timeline/time_kinds.h"

/* A path with fewer waits is not where the thread usually waits. */
#define FEWEST_IDLE_WAITS 3

/* A wait, a hit, or the start of what the timeline has of the thread without a break. */
struct moment {
	uint64_t start, end;
	uint64_t path; /* of a wait: a hash of its functions */
	uint32_t snapshot;
	bool is_poll, is_hit;
};

struct scan {
	struct classifier classifier;
	ARRAY(struct moment) moments; /* of the thread at hand */
	struct map wait_counts; /* by path */
	bool has_hit;
};

static void scan_free(struct scan *scan)
{
	classifier_free(&scan->classifier);
	array_free(&scan->moments);
	map_free(&scan->wait_counts);
}

static int note_wait(struct error *err, struct scan *scan, const struct replay *replay)
{
	struct moment wait = { replay->call->start, replay->time, 1, .snapshot = replay->snapshot };
	struct stack_kind kind = { 0 };

	for (const struct call *call = replay->stack.items + 1; call <= replay->call; call++) {
		if (stack_kind_extend(err, &scan->classifier, &kind, call->label) < 0)
			return -1;
		if (!kind.is_below_place)
			wait.path = wait.path * 1000003 + call->name;
	}
	wait.is_poll = kind.own == TIME_POLL;
	if (map_put(err, &scan->wait_counts, wait.path,
		    map_get(&scan->wait_counts, wait.path) + 1) < 0)
		return -1;
	return ARRAY_PUSH(err, &scan->moments, wait);
}

static int add_span(struct error *err, struct timeline *timeline, uint32_t track,
		    const struct moment *after, uint64_t end)
{
	struct spans *spans = &timeline->spans;
	struct run run = { after->end, end, track, after->snapshot, .span = spans->all.count };
	/* With no idle wait before it, it began at some time before what is known. */
	struct timed_span span = { after->path ? after->end : 0,
				   end,
				   .track = track,
				   .snapshot = after->snapshot,
				   .is_busy = true,
				   .first_run = spans->runs.count,
				   .run_count = 1 };

	if (run.start >= run.end)
		return 0;
	return ARRAY_PUSH(err, &spans->runs, run) < 0 ? -1 : ARRAY_PUSH(err, &spans->all, span);
}

static int add_spans(struct error *err, const struct scan *scan, struct timeline *timeline,
		     uint32_t track)
{
	uint64_t usual = 0, most = FEWEST_IDLE_WAITS - 1;
	const struct moment *left_idle = NULL;

	MAP_EACH(slot, &scan->wait_counts) {
		usual = slot->value > most ? slot->key : usual;
		most = max_u64(most, slot->value);
	}
	ARRAY_EACH(moment, &scan->moments)
		usual = moment->is_poll ? 0 : usual;
	ARRAY_EACH(moment, &scan->moments) {
		bool is_idle = moment->is_poll || (usual && moment->path == usual);

		if (left_idle && (moment->is_hit || (is_idle && left_idle->path)) &&
		    add_span(err, timeline, track, left_idle, moment->start) < 0)
			return -1;
		if (is_idle || !moment->path)
			left_idle = moment;
	}
	return 0;
}

static int follow_step(struct error *err, struct scan *scan, const struct replay *replay, int step)
{
	const struct labels *labels = replay->timeline->labels;
	struct moment now = { replay->time, replay->time, .snapshot = replay->snapshot };

	if (step == REPLAY_TRACK) {
		scan->moments.count = scan->has_hit = 0;
		map_free(&scan->wait_counts);
		scan->wait_counts = (struct map){ 0 };
	} else if (step == REPLAY_TRACK_END) {
		return scan->has_hit
			       ? add_spans(err, scan, replay->timeline, replay->track_index - 1)
			       : 0;
	} else if (step == REPLAY_LEAVE && replay->call->flags & CALL_BLOCKED) {
		return note_wait(err, scan, replay);
	} else if (step == REPLAY_ENTER && !replay_depth(replay) &&
		   replay->call->flags & CALL_INFERRED) {
		return ARRAY_PUSH(err, &scan->moments, now);
	} else if (step == REPLAY_MARK && replay_mark_kind(replay) == LABEL_TRIGGER &&
		   strcmp(labels_text(labels, labels_get(labels, replay->mark.label)->detail),
			  trigger_cause_name(TRIGGER_HIT)) == 0) {
		scan->has_hit = now.is_hit = true;
		return ARRAY_PUSH(err, &scan->moments, now);
	}
	return 0;
}

int busy_spans_add(struct error *err, struct timeline *timeline)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	AUTO(scan_free) struct scan scan = { .classifier = classifier_init(timeline->labels) };
	uint32_t name = labels_add_text(timeline->labels, BUSY_SPAN);
	bool is_wanted = false;
	int step = 0;

	ARRAY_EACH(recording, &timeline->recordings)
		is_wanted |= recording->span_name == name;
	if (is_wanted && replay_init(err, &replay, timeline) < 0)
		return -1;
	while (is_wanted && (step = replay_next(err, &replay)) > 0) {
		if ((step == REPLAY_TRACK_END || step == REPLAY_TRACK ||
		     replay_recording(&replay)->span_name == name) &&
		    follow_step(err, &scan, &replay, step) < 0)
			return -1;
	}
	return step;
}
