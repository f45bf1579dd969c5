#include "pt-export/timeline/whole_calls.h"

#define NONE SIZE_MAX

struct traced_run {
	struct replay_place start; /* no call is open there */
	uint32_t after_switch; /* 0 at the start of a track */
	size_t next; /* the run that resumes this one's stack, or NONE */
	bool resumes_another;
};

struct open_call {
	uint64_t start;
	uint64_t left_out; /* time that its duration does not count */
	uint64_t number; /* of its slice in the current run */
	size_t whole; /* its index in whole_calls, once it has parked; or NONE */
	uint32_t label, name;
	uint32_t flags; /* to add when it is left */
};

struct joiner {
	struct error *err;
	bool failed, on_cpu;
	struct replay replay;
	struct timeline *joined;
	struct whole_calls *found; /* or NULL */
	ARRAY(struct traced_run) runs;

	/* The state of the fiber being followed. */
	uint32_t track;
	uint64_t anchor, start;
	ARRAY(struct open_call) open; /* in the joined timeline */
	size_t parked; /* how many of those have been left as `parked` */
	uint64_t time;
	struct event_counts counts;
	struct event_counts counts_offset; /* from the running thread's totals to the fiber's */
	ARRAY(struct open_call) resumed; /* the slices that the current run begins with */
};

static void joiner_free(struct joiner *joiner)
{
	replay_deinit(&joiner->replay);
	timeline_destroyp(&joiner->joined);
	array_free(&joiner->runs);
	array_free(&joiner->open);
	array_free(&joiner->resumed);
}

void whole_calls_free(struct whole_calls *found)
{
	array_free(&found->calls);
	array_free(&found->slices);
}

/* ---- Finding the runs */

static bool ends_run(const struct replay *replay, int step)
{
	return step == REPLAY_MARK && replay->top == replay->stack.items &&
	       labels_get(replay->timeline->labels, replay->mark.label)->kind == LABEL_STACK_SWITCH;
}

static int find_runs(struct joiner *joiner)
{
	AUTO(array_free) ARRAY(size_t) started_by = { 0 }; /* by switch; 0 if it was filtered out */
	struct replay *replay = &joiner->replay;
	const struct timeline *timeline = replay->timeline;
	int step;

	if (ARRAY_EXTEND(joiner->err, &started_by, timeline->switches.count) < 0)
		return -1;
	while ((step = replay_next(joiner->err, replay)) > 0) {
		if (ends_run(replay, step))
			ARRAY_ITEMS(&started_by)[replay->mark.values[0]] = joiner->runs.count;
		else if (step != REPLAY_TRACK)
			continue;
		if (ARRAY_PUSH(
			    joiner->err, &joiner->runs,
			    (struct traced_run){ replay_tell(replay),
						 step == REPLAY_TRACK ? 0 : replay->mark.values[0],
						 .next = NONE }) < 0)
			return -1;
	}
	for (size_t i = 0; i < joiner->runs.count; i++) {
		struct traced_run *run = &joiner->runs.items[i];
		size_t after_park = ARRAY_ITEMS(
			&started_by)[timeline->switches.items[run->after_switch].resumes];

		if (after_park && joiner->runs.items[after_park - 1].next == NONE) {
			joiner->runs.items[after_park - 1].next = i;
			run->resumes_another = true;
		}
	}
	return step;
}

/* ---- Writing */

/* Makes the next steps carry the snapshot, the thread and the counts of the replay's step. */
static void follow_replay(struct joiner *joiner, const struct traced_run *run)
{
	const struct replay *replay = &joiner->replay;

	joiner->time = replay->time;
	timeline_select_fiber(joiner->joined, joiner->track, replay->snapshot, run->start.track);
	if (!(joiner->joined->source_flags & SOURCE_COUNTS))
		return;
	joiner->counts = (struct event_counts){
		replay->counts.instructions + joiner->counts_offset.instructions,
		replay->counts.cycles + joiner->counts_offset.cycles,
	};
	timeline_counts(joiner->joined, joiner->time, joiner->counts);
}

static void open_call(struct joiner *joiner, struct open_call call)
{
	timeline_enter(joiner->joined, call.start, call.label);
	joiner->failed |= ARRAY_PUSH(joiner->err, &joiner->open, call) < 0;
}

/* Records that the call's slice in the current run is one of several. */
static void list_slice(struct joiner *joiner, struct open_call *call)
{
	struct whole_calls *found = joiner->found;

	if (!found)
		return;
	if (call->whole == NONE) {
		if (ARRAY_PUSH(joiner->err, &found->calls, (struct whole_call){ 0, call->number }) <
		    0) {
			joiner->failed = true;
			return;
		}
		call->whole = found->calls.count - 1;
	}
	joiner->failed |= ARRAY_PUSH(joiner->err, &found->slices,
				     (struct call_slice){ call->number, call->whole }) < 0;
}

static void close_call(struct joiner *joiner, uint32_t flags)
{
	const struct open_call *call = &joiner->open.items[--joiner->open.count];

	if (call->whole != NONE)
		joiner->found->calls.items[call->whole].duration =
			joiner->time - call->start - call->left_out;
	timeline_leave(joiner->joined, joiner->time, (call->flags | flags) & ~CALL_RESUMED);
}

static bool is_parked_time(const struct joiner *joiner, uint32_t label)
{
	return labels_get(joiner->joined->labels, label)->kind == LABEL_PARKED;
}

/* A caller that began before the trace shows only in the run that returns into it. */
static void add_late_callers(struct joiner *joiner, size_t count)
{
	size_t open = joiner->open.count;

	if (ARRAY_EXTEND(joiner->err, &joiner->open, open + count) < 0) {
		joiner->failed = true;
		return;
	}
	memmove(&joiner->open.items[count], joiner->open.items, open * sizeof(struct open_call));
	while (count--) {
		struct open_call *call = &joiner->open.items[count];

		*call = joiner->resumed.items[count];
		call->start = joiner->start;
		timeline_insert(joiner->joined, joiner->anchor, STEP_ENTER, call->label);
		list_slice(joiner, call);
	}
}

static bool is_resumed(const struct joiner *joiner, size_t index)
{
	return labels_get(joiner->joined->labels, joiner->resumed.items[index].label)->flags &
	       CALL_RESUMED;
}

/* Matches the slices that a run begins with against the calls that were parked. */
static void resume_calls(struct joiner *joiner, uint32_t flags)
{
	size_t count = joiner->resumed.count, kept = 0;

	while (kept < count && !is_resumed(joiner, kept))
		kept++;
	if (kept)
		add_late_callers(joiner, kept);
	ARRAY_EACH(call, &joiner->open)
		call->flags |= flags;
	for (; kept < count && kept < joiner->open.count &&
	       joiner->open.items[kept].name == joiner->resumed.items[kept].name;
	     kept++) {
		joiner->open.items[kept].number = joiner->resumed.items[kept].number;
		list_slice(joiner, &joiner->open.items[kept]);
	}
	while (joiner->open.count > kept) {
		/* A stack may be resumed below its top, as by an exception. If it is resumed with
		 * other frames, it was taken for another stack earlier. */
		uint32_t ending = kept == count ? CALL_UNWOUND : CALL_PARKED | CALL_UNCERTAIN;

		close_call(joiner,
			   is_parked_time(joiner, ARRAY_LAST(&joiner->open).label) ? 0 : ending);
	}
	for (; kept < count; kept++)
		open_call(joiner, joiner->resumed.items[kept]);
}

/* Closes the calls that parked and are not resumed in this timeline. */
static void leave_parked(struct joiner *joiner)
{
	for (; joiner->parked; joiner->parked--)
		close_call(joiner, CALL_PARKED);
}

static struct open_call call_entered(const struct joiner *joiner)
{
	const struct call *call = joiner->replay.call;

	return (struct open_call){ .start = call->start,
				   .number = call->number,
				   .whole = NONE,
				   .label = call->label,
				   .name = call->name };
}

/* Lists the calls that are open at a park, even those whose slices have no length. Otherwise a
 * filter would take them for short calls. */
static void list_open_calls(struct joiner *joiner)
{
	ARRAY_EACH(call, &joiner->open)
		if (call->whole == NONE)
			list_slice(joiner, call);
}

/* Starts a new fiber wherever no call is open. Between two outermost calls the thread's trace may
 * have ended, and begun again on another stack. */
static void begin_fiber(struct joiner *joiner, const struct traced_run *run)
{
	joiner->track = run->start.track;
	joiner->start = joiner->time = joiner->replay.time;
	timeline_select(joiner->joined, joiner->track, joiner->replay.snapshot);
	if (run->next != NONE)
		joiner->anchor = timeline_anchor(joiner->joined, joiner->start);
	follow_replay(joiner, run);
}

static void copy_bundle(struct joiner *joiner)
{
	leave_parked(joiner);
	if (joiner->open.count)
		timeline_bundle(joiner->joined, joiner->time, &joiner->replay.bundle);
	else
		joiner->failed |= replay_open_bundle(joiner->err, &joiner->replay) < 0;
}

static void copy_step(struct joiner *joiner, const struct traced_run *run, int step)
{
	const struct replay *replay = &joiner->replay;
	const struct call *call = replay->call;

	if (step == REPLAY_BUNDLE) {
		copy_bundle(joiner);
	} else if (step == REPLAY_MARK) {
		timeline_mark(joiner->joined, joiner->time, replay->mark.label, replay->mark.values,
			      replay->mark.value_count);
	} else if (run->next == NONE && is_parked_time(joiner, call->label) &&
		   !replay->track->span) {
		/* Drop the slice: nothing shows how long the fiber stayed parked, or whether it had
		 * ended. */
	} else if (step == REPLAY_LEAVE && call->flags & CALL_PARKED) {
		struct open_call *open = &joiner->open.items[joiner->open.count - ++joiner->parked];

		open->flags |= call->flags & ~CALL_PARKED;
		open->left_out += call->left_out;
	} else {
		leave_parked(joiner);
		if (step == REPLAY_ENTER) {
			if (!joiner->open.count)
				begin_fiber(joiner, run);
			open_call(joiner, call_entered(joiner));
		} else {
			ARRAY_LAST(&joiner->open).left_out += call->left_out;
			close_call(joiner, call->flags);
		}
	}
}

/* The next step of a run, or REPLAY_TRACK_END after its last. */
static int next_step(struct joiner *joiner)
{
	int step;

	do
		step = replay_next(joiner->err, &joiner->replay);
	while (step == REPLAY_SNAPSHOT);
	return ends_run(&joiner->replay, step) ? REPLAY_TRACK_END : step;
}

/* Reads the slices that the run begins with, and returns the first step after them. */
static int read_resumed(struct joiner *joiner, const struct traced_run *run)
{
	const struct replay *replay = &joiner->replay;
	int step;

	joiner->resumed.count = 0;
	while ((step = next_step(joiner)) == REPLAY_MARK ||
	       (step == REPLAY_ENTER && replay->time == run->start.clock &&
		replay->call->flags & (CALL_RESUMED | CALL_INFERRED))) {
		if (step == REPLAY_MARK)
			copy_step(joiner, run, step);
		else if (ARRAY_PUSH(joiner->err, &joiner->resumed, call_entered(joiner)) < 0)
			return -1;
	}
	return step;
}

static void leave_out_parked_time(struct joiner *joiner, uint64_t length)
{
	uint32_t label =
		labels_add(joiner->joined->labels, (struct label){ .kind = LABEL_LEFT_OUT });

	timeline_mark(joiner->joined, joiner->time, label, &length, 1);
	ARRAY_EACH(call, &joiner->open)
		call->left_out += length;
}

/* Returns the first step of the run that is left to copy. */
static int resume_fiber(struct joiner *joiner, const struct traced_run *run)
{
	const struct stack_switch *link = &joiner->joined->switches.items[run->after_switch];
	uint64_t parked_at = joiner->time;

	list_open_calls(joiner);
	joiner->parked = 0;
	joiner->replay.time = run->start.clock;
	follow_replay(joiner, run);
	if (joiner->on_cpu)
		leave_out_parked_time(joiner, joiner->time - parked_at);

	int step = read_resumed(joiner, run);

	resume_calls(joiner, link->is_uncertain ? CALL_UNCERTAIN : 0);
	return step;
}

static int copy_run(struct joiner *joiner, const struct traced_run *run)
{
	if (replay_seek(joiner->err, &joiner->replay, &run->start) < 0)
		return -1;
	joiner->counts_offset = (struct event_counts){
		joiner->counts.instructions - run->start.counts.instructions,
		joiner->counts.cycles - run->start.counts.cycles,
	};

	int step = run->resumes_another ? resume_fiber(joiner, run) : next_step(joiner);

	if (!run->resumes_another)
		begin_fiber(joiner, run);
	for (; step > 0 && step != REPLAY_TRACK_END && !joiner->failed; step = next_step(joiner)) {
		follow_replay(joiner, run);
		copy_step(joiner, run, step);
	}
	return step < 0 || joiner->failed ? -1 : 0;
}

static int copy_fiber(struct joiner *joiner, const struct traced_run *run)
{
	for (;; run = &joiner->runs.items[run->next]) {
		if (copy_run(joiner, run) < 0)
			return -1;
		if (run->next == NONE)
			break;
	}
	leave_parked(joiner);
	return 0;
}

static int join(struct error *err, struct timeline *timeline, bool on_cpu,
		struct whole_calls *found, struct timeline **ret)
{
	AUTO(joiner_free) struct joiner joiner = { .err = err, .found = found, .on_cpu = on_cpu };

	*ret = NULL;
	if (!timeline->switches.count)
		return 0;
	if (replay_init_passing(err, &joiner.replay, timeline) < 0 || find_runs(&joiner) < 0 ||
	    timeline_create_like(err, timeline, &joiner.joined) < 0)
		return -1;
	ARRAY_EACH(hit, &timeline->triggers)
		if (ARRAY_PUSH(err, &joiner.joined->triggers, *hit) < 0)
			return -1;
	ARRAY_EACH(run, &joiner.runs)
		if (!run->resumes_another && copy_fiber(&joiner, run) < 0)
			return -1;
	if (timeline_flush(err, joiner.joined) < 0)
		return -1;
	*ret = TAKE(joiner.joined);
	return 0;
}

int whole_calls_join(struct error *err, struct timeline *timeline, bool on_cpu,
		     struct timeline **ret)
{
	return join(err, timeline, on_cpu, NULL, ret);
}

static int compare_slices(const void *a, const void *b)
{
	return compare_u64(((const struct call_slice *)a)->number,
			   ((const struct call_slice *)b)->number);
}

/* The slices of a sampled call are the runs of its span, with the callers that are drawn there. */
static int list_sampled_runs(struct error *err, struct timeline *timeline, bool on_cpu,
			     struct whole_calls *found)
{
	const struct spans *spans = &timeline_unfiltered(timeline)->spans;
	AUTO(replay_deinit) struct replay replay = { 0 };
	AUTO(intern_free) struct intern starts = { 0 }, calls = { 0 };
	AUTO(array_free) ARRAY(uint32_t) span_by_start = { 0 };
	size_t first_call = found->calls.count;
	uint32_t id;
	int step = 0;

	ARRAY_EACH(run, &spans->runs) {
		if (!spans->all.items[run->span].function ||
		    !span_parks(&spans->all.items[run->span]))
			continue;
		if (intern_add(err, &starts, (uint64_t[]){ run->track, run->start }, 16, &id) < 0 ||
		    ARRAY_EXTEND(err, &span_by_start, (size_t)id + 1) < 0)
			return -1;
		span_by_start.items[id] = run->span;
	}
	if (span_by_start.count && replay_init_passing(err, &replay, timeline) < 0)
		return -1;
	while (span_by_start.count && (step = replay_next(err, &replay)) > 0) {
		const struct call *call = replay.call;

		if (step != REPLAY_LEAVE || !(call->flags & (CALL_PARKED | CALL_RESUMED)) ||
		    !(id = intern_find(&starts, (uint64_t[]){ replay.track_index, call->start },
				       16)))
			continue;

		const struct timed_span *span = &spans->all.items[span_by_start.items[id]];

		if (intern_add(err, &calls,
			       (uint64_t[]){ span_by_start.items[id], replay_depth(&replay) }, 16,
			       &id) < 0 ||
		    ARRAY_EXTEND(err, &found->calls, first_call + id) < 0 ||
		    ARRAY_PUSH(err, &found->slices,
			       (struct call_slice){ call->number, first_call + id - 1 }) < 0)
			return -1;

		struct whole_call *whole = &found->calls.items[first_call + id - 1];

		whole->duration =
			on_cpu ? whole->duration + call->duration : span->end - span->start;
		whole->number =
			call->flags & CALL_RESUMED && whole->number ? whole->number : call->number;
	}
	return step;
}

int whole_calls_find(struct error *err, struct timeline *timeline, bool on_cpu,
		     struct whole_calls *found)
{
	AUTO(timeline_destroyp) struct timeline *joined = NULL;

	if (join(err, timeline, on_cpu, found, &joined) < 0 ||
	    list_sampled_runs(err, timeline, on_cpu, found) < 0)
		return -1;
	ARRAY_SORT(&found->slices, compare_slices);
	return 0;
}

const struct whole_call *whole_call_of(const struct whole_calls *found, uint64_t slice_number)
{
	const struct call_slice *slice =
		found->slices.count ? bsearch(&(struct call_slice){ .number = slice_number },
					      found->slices.items, found->slices.count,
					      sizeof(*slice), compare_slices)
				    : NULL;

	return slice ? &found->calls.items[slice->whole] : NULL;
}
