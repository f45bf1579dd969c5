#include "pt-export/timeline/busy_spans.h"

#include "pt-export/timeline/replay.h"
#include "pt-export/timeline/time_kinds.h"

/* A path with fewer waits than this is not the thread's idle wait. */
#define FEWEST_IDLE_WAITS 3
/* A runtime's thread may poll at one time and park at another. A park counts as idle if there is
 * more than one for this many polls. */
#define POLLS_PER_PARK 16
/* A thread that runs without a break gets a sample within this many periods. */
#define MOST_PERIODS_RUNNING 2

struct moment {
	uint64_t start, end;
	uint64_t path; /* of a wait: a hash of its functions */
	uint32_t snapshot;
	enum {
		MOMENT_BEGINS, /* the start of an unbroken part of the thread's timeline */
		MOMENT_ENDS,
		MOMENT_HIT,
		MOMENT_POLL,
		MOMENT_SUMMED, /* waits that are known only by their sum */
		MOMENT_SPARE, /* a wait of a Go thread that has no goroutine */
		MOMENT_PARK, /* a wait for another thread */
		MOMENT_WAIT,
	} kind;
};

struct scan {
	struct classifier classifier;
	bundle_search poll_search;
	uint32_t go_scheduler, go_monitor; /* the text ids of those functions */
	/* The current thread's. */
	ARRAY(struct moment) moments;
	struct map wait_counts; /* by path */
	uint64_t polls, seen_at, last_time;
	uint32_t last_snapshot;
	bool has_hit;
	bool takes_beginnings;
};

static void scan_free(struct scan *scan)
{
	classifier_free(&scan->classifier);
	array_free(&scan->poll_search);
	array_free(&scan->moments);
	map_free(&scan->wait_counts);
}

/* What this file keeps in call.note. */
union frame_note {
	uint64_t word;
	struct {
		uint32_t path;
		struct stack_kind kind;
	};
};

/* ---- A thread's spans */

static int add_span(struct error *err, struct timeline *timeline, uint32_t track,
		    const struct moment *after, const struct moment *end, bool has_hit)
{
	struct spans *spans = &timeline->spans;
	struct run run = { after->end, end->start, track, after->snapshot,
			   .span = spans->all.count };
	/* A span with no idle wait before it began at an unknown earlier time. */
	struct timed_span span = { after->kind == MOMENT_BEGINS ? 0 : after->end,
				   end->kind == MOMENT_ENDS ? UINT64_MAX : end->start,
				   .track = track,
				   .snapshot = after->snapshot,
				   .is_busy = has_hit,
				   .first_run = spans->runs.count,
				   .run_count = 1 };

	if (run.start >= run.end)
		return 0;
	return ARRAY_PUSH(err, &spans->runs, run) < 0 ? -1 : ARRAY_PUSH(err, &spans->all, span);
}

/* The path of the thread's most frequent wait, or 0 if none is frequent enough to be idle. */
static uint64_t find_usual_path(const struct scan *scan)
{
	uint64_t usual = 0, most = max_u64(FEWEST_IDLE_WAITS - 1, scan->polls / POLLS_PER_PARK);

	ARRAY_EACH(moment, &scan->moments) {
		uint64_t count = map_get(&scan->wait_counts, moment->path);

		if (count > most && (moment->kind == MOMENT_PARK ||
				     (moment->kind == MOMENT_WAIT && !scan->polls))) {
			usual = moment->path;
			most = count;
		}
	}
	return usual;
}

static int add_spans(struct error *err, const struct scan *scan, struct timeline *timeline,
		     uint32_t track)
{
	uint64_t usual = find_usual_path(scan);
	const struct moment *left_idle = NULL;

	ARRAY_EACH(moment, &scan->moments) {
		bool is_idle = moment->kind == MOMENT_POLL || moment->kind == MOMENT_SUMMED ||
			       moment->kind == MOMENT_SPARE || (usual && moment->path == usual);
		bool is_cut = moment->kind == MOMENT_ENDS && !scan->has_hit;

		if (left_idle &&
		    (moment->kind == MOMENT_HIT ||
		     ((is_idle || is_cut) &&
		      (left_idle->kind != MOMENT_BEGINS || scan->takes_beginnings))) &&
		    add_span(err, timeline, track, left_idle, moment, scan->has_hit) < 0)
			return -1;
		if (is_idle || moment->kind == MOMENT_BEGINS)
			left_idle = moment;
		else if (moment->kind == MOMENT_ENDS)
			left_idle = NULL;
	}
	return 0;
}

/* ---- A thread's moments */

static int enter(struct error *err, struct scan *scan, const struct replay *replay)
{
	struct call *call = replay->call;
	union frame_note note = { call[-1].note };

	if (stack_kind_extend(err, &scan->classifier, &note.kind, call->label) < 0)
		return -1;
	if (!note.kind.is_below_place)
		note.path = note.path * 1000003 + call->name;
	call->note = note.word;
	if (replay_depth(replay) || !(call->flags & CALL_INFERRED || !scan->moments.count))
		return 0;

	struct moment ends = { scan->last_time, .snapshot = scan->last_snapshot, MOMENT_ENDS };

	/* A trace reveals callers one after another, as their callees return. That is no break. */
	if (scan->moments.count && scan->last_time == replay->time)
		return 0;
	scan->seen_at = replay->time;
	return ARRAY_PUSH(err, &scan->moments, ends) < 0
		       ? -1
		       : ARRAY_PUSH(err, &scan->moments,
				    (struct moment){ replay->time, replay->time,
						     .snapshot = replay->snapshot, MOMENT_BEGINS });
}

static bool is_spare_in_go(const struct scan *scan, const struct replay *replay)
{
	for (const struct call *call = replay->call; call > replay->stack.items; call--) {
		if (call->name == scan->go_scheduler || call->name == scan->go_monitor)
			return true;
	}
	return false;
}

/* A poll is an idle wait even if it returns at once. */
static int leave(struct error *err, struct scan *scan, const struct replay *replay)
{
	const struct call *call = replay->call;
	union frame_note note = { call->note }, outer = { call[-1].note };
	struct moment wait = { call->start, replay->time, note.path | 1ULL << 32, replay->snapshot,
			       MOMENT_WAIT };

	scan->last_time = replay->time;
	scan->last_snapshot = replay->snapshot;
	if (note.kind.waiting == TIME_POLL && outer.kind.waiting != TIME_POLL) {
		wait.kind = MOMENT_POLL;
		scan->polls++;
		return ARRAY_PUSH(err, &scan->moments, wait);
	}
	if (!(call->flags & CALL_BLOCKED) || note.kind.waiting == TIME_POLL ||
	    time_kind_is_lock(note.kind.own))
		return 0;
	if (is_spare_in_go(scan, replay)) {
		wait.kind = MOMENT_SPARE;
		return ARRAY_PUSH(err, &scan->moments, wait);
	}
	if (note.kind.own == TIME_CONDITION || note.kind.own == TIME_FUTEX ||
	    replay->track->runs_goroutines)
		wait.kind = MOMENT_PARK;
	return map_put(err, &scan->wait_counts, wait.path,
		       map_get(&scan->wait_counts, wait.path) + 1) < 0
		       ? -1
		       : ARRAY_PUSH(err, &scan->moments, wait);
}

/* Most idle waits of a busy thread are only summed. They show as missing samples. */
static int note_missing_samples(struct error *err, struct scan *scan, const struct replay *replay,
				int step)
{
	bool is_wait = (step == REPLAY_ENTER || step == REPLAY_LEAVE) &&
		       replay->call->flags & (CALL_BLOCKED | CALL_PREEMPTED);
	uint64_t period = replay_recording(replay)->sample_period;
	struct moment summed = { scan->seen_at + period / 2, replay->time - period / 2,
				 .snapshot = replay->snapshot, MOMENT_SUMMED };

	if (!replay->track->has_short_waits ||
	    !(is_wait || (step == REPLAY_MARK && replay_sample_period(replay))))
		return 0;

	bool is_missed = step != REPLAY_LEAVE && period &&
			 replay->time > scan->seen_at + MOST_PERIODS_RUNNING * period;

	scan->seen_at = replay->time;
	return is_missed ? ARRAY_PUSH(err, &scan->moments, summed) : 0;
}

static int follow_step(struct error *err, struct scan *scan, struct replay *replay, int step)
{
	if (step == REPLAY_BUNDLE)
		return replay_search_bundle(err, replay, &scan->poll_search, 1);
	if (note_missing_samples(err, scan, replay, step) < 0)
		return -1;
	if (step == REPLAY_ENTER)
		return enter(err, scan, replay);
	if (step == REPLAY_LEAVE)
		return leave(err, scan, replay);
	if (step != REPLAY_MARK ||
	    !label_is_trigger(replay->timeline->labels, replay->mark.label, TRIGGER_HIT))
		return 0;
	scan->has_hit = true;
	return ARRAY_PUSH(err, &scan->moments,
			  (struct moment){ replay->time, replay->time, .snapshot = replay->snapshot,
					   MOMENT_HIT });
}

static int end_track(struct error *err, struct scan *scan, const struct replay *replay,
		     const struct recording *recording)
{
	struct moment ends = { scan->last_time, .snapshot = scan->last_snapshot, MOMENT_ENDS };

	if ((scan->has_hit || !recording->trigger) &&
	    (ARRAY_PUSH(err, &scan->moments, ends) < 0 ||
	     add_spans(err, scan, replay->timeline, replay->track_index - 1) < 0))
		return -1;
	scan->moments.count = scan->polls = scan->has_hit = 0;
	map_free(&scan->wait_counts);
	scan->wait_counts = (struct map){ 0 };
	return 0;
}

static int search_for_polls(struct error *err, struct scan *scan, struct timeline *timeline)
{
	for (uint32_t label = 1; label < labels_limit(timeline->labels); label++) {
		struct stack_kind kind = { 0 };

		if (stack_kind_extend(err, &scan->classifier, &kind, label) < 0 ||
		    (kind.waiting == TIME_POLL &&
		     bundle_search_add(err, &scan->poll_search, &timeline->bundle_stores, label) <
			     0))
			return -1;
	}
	return 0;
}

static int scan_timeline(struct error *err, struct timeline *timeline, bool takes_beginnings)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	AUTO(scan_free)
	struct scan scan = { classifier_init(timeline->labels),
			     .go_scheduler = labels_add_text(timeline->labels, "runtime.schedule"),
			     .go_monitor = labels_add_text(timeline->labels, "runtime.sysmon"),
			     .takes_beginnings = takes_beginnings };
	const struct recording *recording = NULL;
	int step;

	if (replay_init_passing(err, &replay, timeline) < 0 ||
	    search_for_polls(err, &scan, timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		if (step == REPLAY_TRACK)
			recording = replay_recording(&replay);
		else if (recording && recording->lacks_spans &&
			 (step == REPLAY_TRACK_END ? end_track(err, &scan, &replay, recording)
						   : follow_step(err, &scan, &replay, step)) < 0)
			return -1;
	}
	return step;
}

int busy_spans_add(struct error *err, struct timeline *timeline)
{
	size_t known = timeline->spans.all.count;
	bool is_wanted = false, has_trigger = false;

	ARRAY_EACH(recording, &timeline->recordings) {
		if (recording->lacks_spans && recording->hides_waits)
			return error_set(
				err,
				"the perf.data has no context switches, so it does not tell when a thread was busy; record with --switch-events, or use --format report");
		is_wanted |= recording->lacks_spans;
		has_trigger |= recording->trigger != 0;
	}
	if (is_wanted && scan_timeline(err, timeline, false) < 0)
		return -1;
	return is_wanted && !has_trigger && timeline->spans.all.count == known
		       ? scan_timeline(err, timeline, true)
		       : 0;
}
