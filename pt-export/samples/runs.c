#include "pt-export/samples/runs.h"

#include "common/util/sort.h"
#include "pt-export/timeline/system_code.h"

/* Two addresses nearer than this are on one stack. */
#define SMALLEST_FIBER_STACK (8 * KIB)
/* At its return a call has popped its return address, and in V8 its arguments. */
#define POPPED_SIZE 256
/* runtime.schedule is among the outermost frames of its stack. */
#define SCHEDULER_DEPTH 6

/* The start or the end of a span, or else an observation. */
struct thread_event {
	uint64_t time;
	const struct observation *observation;
	struct span_state *span;
	uint32_t track;
	bool is_end;
};

struct span_state {
	struct timed_span *span;
	uint32_t last_run; /* runs are numbered from 1 here, so that 0 is none */
	uint64_t parked_until;
};

/* A stack address at which spans begin, and the latest span that began there. */
struct stack_slot {
	uint64_t address;
	uint32_t pid;
	struct span_state *latest;
};

struct thread_state {
	struct span_state *running, *last_ended;
	/* The time until which something other than `running` had the thread. */
	uint64_t taken_until;
	bool waits_in_run;
	bool has_fibers; /* two of its spans overlapped, and neither lay inside the other */
};

struct sweep {
	struct error *err;
	bool failed;
	const struct observations *observations;
	struct timeline *timeline;
	struct span_samples *samples;
	ARRAY(struct thread_event) events;
	ARRAY(struct stack_slot) slots; /* by address */
	ARRAY(struct thread_state) threads;
	ARRAY(struct span_state) spans;
	ARRAY(struct run) runs; /* in the order in which they began */
	bool has_goroutines;
};

static void sweep_free(struct sweep *sweep)
{
	array_free(&sweep->events);
	array_free(&sweep->slots);
	array_free(&sweep->threads);
	array_free(&sweep->spans);
	array_free(&sweep->runs);
}

void span_samples_free(struct span_samples *samples)
{
	array_free(&samples->owned);
	array_free(&samples->doubtful);
}

static struct thread_state *thread_of(const struct sweep *sweep, uint32_t track)
{
	return &sweep->threads.items[track - sweep->observations->first_track];
}

static uint32_t pid_of(const struct sweep *sweep, uint32_t track)
{
	return sweep->timeline->tracks.items[track].pid;
}

static uint32_t index_of(const struct sweep *sweep, const struct span_state *state)
{
	return (uint32_t)(state->span - sweep->timeline->spans.all.items);
}

static struct run *last_run(const struct sweep *sweep, const struct span_state *state)
{
	return &sweep->runs.items[state->last_run - 1];
}

/* The outermost span that is open at `time`, and began between the two addresses; or NULL. */
static struct span_state *find_open(const struct sweep *sweep, uint32_t track, uint64_t low,
				    uint64_t high, uint64_t time)
{
	for (size_t i = ARRAY_COUNT_UP_TO(&sweep->slots, high);
	     low && i-- && sweep->slots.items[i].address >= low;) {
		const struct stack_slot *slot = &sweep->slots.items[i];

		if (slot->pid == pid_of(sweep, track) && slot->latest &&
		    slot->latest->span->end >= time)
			return slot->latest;
	}
	return NULL;
}

/* ---- Runs */

static void end_run(struct sweep *sweep, struct thread_state *thread, uint64_t latest)
{
	if (!thread->running)
		return;

	struct run *run = last_run(sweep, thread->running);

	run->end = min_u64(run->end, min_u64(latest, thread->running->span->end));
	thread->taken_until = run->end;
	thread->running = NULL;
	thread->waits_in_run = false;
}

/* The thread that runs the span, or NULL. */
static struct thread_state *runner_of(const struct sweep *sweep, const struct span_state *state)
{
	struct thread_state *thread =
		state->last_run ? thread_of(sweep, last_run(sweep, state)->track) : NULL;

	return thread && thread->running == state ? thread : NULL;
}

static void end_run_of(struct sweep *sweep, const struct span_state *state, uint64_t latest)
{
	if (runner_of(sweep, state))
		end_run(sweep, runner_of(sweep, state), latest);
}

/* Notes that the span is on the event's thread, and assumes that it is for `reach` before and after
 * the event. */
static void see(struct sweep *sweep, struct span_state *state, const struct thread_event *event,
		uint64_t reach)
{
	struct thread_state *thread = thread_of(sweep, event->track);
	const struct observation *seen = event->observation;

	if (thread->running != state) {
		struct run run = { event->time - min_u64(reach, event->time), .track = event->track,
				   seen ? seen->snapshot : event->span->span->snapshot,
				   index_of(sweep, state) };

		end_run(sweep, thread, event->time);
		end_run_of(sweep, state, event->time);
		run.start = max_u64(run.start, max_u64(thread->taken_until, state->parked_until));
		if (state->last_run)
			run.start = max_u64(run.start, last_run(sweep, state)->end);
		if (ARRAY_PUSH(sweep->err, &sweep->runs, run) < 0) {
			sweep->failed = true;
			return;
		}
		state->last_run = sweep->runs.count;
		state->span->run_count++;
		thread->running = state;
	}
	last_run(sweep, state)->end = event->time + reach;
	thread->waits_in_run = seen && seen->kind == OBSERVED_SWITCH_SAMPLE;
}

/* ---- Starts and ends */

/* The open span that this one lies inside, on the same stack; or NULL. */
static struct span_state *find_outer(struct sweep *sweep, const struct timed_span *span)
{
	struct thread_state *thread = thread_of(sweep, span->track);
	const struct timed_span *running = thread->running ? thread->running->span : NULL;
	struct span_state *near =
		find_open(sweep, span->track, span->stack_address,
			  span->stack_address + (span->is_goroutine ? 0 : SMALLEST_FIBER_STACK),
			  max_u64(span->end, span->taken_at + 1));

	if (near || span->is_goroutine || !running || running->end <= span->start)
		return near;
	/* A deep recursion looks like a second fiber, until the thread has shown that it has any.
	 */
	thread->has_fibers |= span->stack_address > running->stack_address ||
			      (span->end > running->end && !running->is_stuck);
	return thread->has_fibers ? NULL : thread->running;
}

static void take_start(struct sweep *sweep, const struct thread_event *event)
{
	struct span_state *outer = find_outer(sweep, event->span->span);
	uint64_t address = event->span->span->stack_address;

	for (size_t i = ARRAY_COUNT_UP_TO(&sweep->slots, address);
	     !outer && i-- && sweep->slots.items[i].address == address;) {
		if (sweep->slots.items[i].pid == pid_of(sweep, event->track))
			sweep->slots.items[i].latest = event->span;
	}
	see(sweep, outer ?: event->span, event, 0);
}

static void take_end(struct sweep *sweep, const struct thread_event *event)
{
	struct span_state *state = event->span;

	if (state->last_run && !state->span->is_stuck) {
		see(sweep, state, event, 0);
		thread_of(sweep, event->track)->last_ended = state;
	}
	if (runner_of(sweep, state))
		last_run(sweep, state)->end = event->time;
	end_run_of(sweep, state, event->time);
}

/* ---- Samples */

/* The last stack of a stuck span is read just after it is found to be stuck. */
static struct span_state *find_parked(const struct sweep *sweep, const struct thread_event *event)
{
	const struct observation *sample = event->observation;
	struct span_state *state =
		find_open(sweep, event->track, sample->stack_low, sample->stack_high,
			  sample->time - min_u64(sample->time, sample_reach(sample)));

	return state && (state->span->is_stuck || state->span->end >= sample->time) ? state : NULL;
}

/* The span whose stack the sample is of, or NULL. */
static struct span_state *find_owner(const struct sweep *sweep, const struct thread_event *event)
{
	const struct observation *sample = event->observation;
	const struct label_stacks *stacks = &sweep->timeline->stacks;
	struct span_state *running = thread_of(sweep, event->track)->running;
	uint64_t popped = is_of_goroutine(sample) ? 0 : min_u64(POPPED_SIZE, sample->stack_low);

	if (sample->kind == OBSERVED_PARKED_SAMPLE)
		return is_of_goroutine(sample) ? find_parked(sweep, event) : NULL;
	if (running && !running->span->is_goroutine &&
	    (!running->span->stack_address ||
	     (!sample->stack_low && !thread_of(sweep, event->track)->has_fibers)))
		return running;
	/* A stack that was read from /proc lacks the register that names the goroutine. */
	if (running && running->span->is_goroutine && !is_of_goroutine(sample))
		return running->span->function &&
				       find_frame(stacks->labels,
						  label_stacks_get(stacks, sample->subject), 0,
						  running->span->function) != NOT_IN_STACK
			       ? running
			       : NULL;
	return find_open(sweep, event->track, sample->stack_low - popped, sample->stack_high,
			 event->time + 1);
}

/* Whether the sample identifies its stack. Where goroutines are timed, only a goroutine's address
 * does. Older streams give a thread's system stack such an address too, although the thread does a
 * goroutine's work there. */
static bool tells_its_stack(const struct sweep *sweep, const struct observation *sample)
{
	const struct label_stacks *stacks = &sweep->timeline->stacks;
	struct label_stack stack = label_stacks_get(stacks, sample->subject);

	/* Go's scheduler looks for the next goroutine once the last has left the thread. */
	for (size_t i = 0; sweep->has_goroutines && i < min_u64(stack.count, SCHEDULER_DEPTH);
	     i++) {
		if (strcmp(labels_name(stacks->labels, stack.labels[i]), "runtime.schedule") == 0)
			return true;
	}
	if (!sample->stack_low || is_truncated(stacks->labels, stack) || !stack.count)
		return false;
	return !sweep->has_goroutines ||
	       (is_of_goroutine(sample) &&
		!matches_any(
			"runtime.systemstack* runtime.morestack* runtime.newstack runtime.sigtramp*",
			labels_name(stacks->labels, stack.labels[0])));
}

static int take_sample(struct sweep *sweep, const struct thread_event *event)
{
	const struct observation *sample = event->observation;
	struct thread_state *thread = thread_of(sweep, event->track);
	struct span_state *owner = find_owner(sweep, event);

	if (owner && sample->kind == OBSERVED_PARKED_SAMPLE) {
		end_run_of(sweep, owner, event->time);
		owner->parked_until = event->time;
	} else if (owner) {
		see(sweep, owner, event, sample->length / 2);
	} else if (sample->kind != OBSERVED_PARKED_SAMPLE && tells_its_stack(sweep, sample)) {
		end_run(sweep, thread, event->time);
		thread->taken_until = event->time;
	} else if (sample->kind == OBSERVED_TIMER_SAMPLE) {
		return ARRAY_PUSH(sweep->err, &sweep->samples->doubtful, sample->time);
	}
	/* The stack at a return may be dated a little after it. */
	if (!owner && sample->kind == OBSERVED_HIT_SAMPLE)
		owner = thread->last_ended;
	return owner ? ARRAY_PUSH(sweep->err, &sweep->samples->owned,
				  (struct span_sample){ index_of(sweep, owner), *sample })
		     : 0;
}

static int take_event(struct sweep *sweep, const struct thread_event *event)
{
	struct thread_state *thread = thread_of(sweep, event->track);

	if (event->span) {
		(event->is_end ? take_end : take_start)(sweep, event);
	} else if (is_sample(event->observation)) {
		return take_sample(sweep, event);
	} else if (event->observation->kind == OBSERVED_ON_CPU && thread->waits_in_run) {
		last_run(sweep, thread->running)->end = event->time;
		thread->waits_in_run = false;
	}
	return 0;
}

/* ---- Putting the events in order */

static int list_observations(struct sweep *sweep, const observation_list *list, uint32_t track)
{
	ARRAY_EACH(observation, list) {
		if (ARRAY_PUSH(sweep->err, &sweep->events,
			       (struct thread_event){ observation->time, observation,
						      .track = track }) < 0)
			return -1;
	}
	return 0;
}

static int list_starts(struct sweep *sweep)
{
	AUTO(map_free) struct map listed = { 0 };

	ARRAY_EACH(state, &sweep->spans) {
		const struct timed_span *span = state->span;
		struct stack_slot slot = { span->stack_address, .pid = pid_of(sweep, span->track) };
		uint64_t key = slot.address ^ (uint64_t)slot.pid << 47;

		if (ARRAY_PUSH(sweep->err, &sweep->events,
			       (struct thread_event){ span->taken_at, .span = state,
						      .track = span->track }) < 0 ||
		    (slot.address && !map_get(&listed, key) &&
		     (map_put(sweep->err, &listed, key, 1) < 0 ||
		      ARRAY_PUSH(sweep->err, &sweep->slots, slot) < 0)))
			return -1;
	}
	return ARRAY_SORT_BY_START(sweep->err, &sweep->slots);
}

static int list_ends(struct sweep *sweep, bool of_empty_spans)
{
	AUTO(map_free) struct map tracks = { 0 }; /* by tid, from 1 */
	const struct track *all = sweep->timeline->tracks.items;

	for (uint32_t track = sweep->observations->first_track;
	     track < sweep->timeline->tracks.count; track++) {
		if (map_put(sweep->err, &tracks, all[track].tid, track + 1) < 0)
			return -1;
	}
	ARRAY_EACH(state, &sweep->spans) {
		const struct timed_span *span = state->span;
		uint32_t moved_to = span->stack_address && span->end_tid != all[span->track].tid
					    ? (uint32_t)map_get(&tracks, span->end_tid)
					    : 0;

		if ((span->taken_at == span->end) == of_empty_spans &&
		    ARRAY_PUSH(sweep->err, &sweep->events,
			       (struct thread_event){ span->end, NULL, state,
						      moved_to ? moved_to - 1 : span->track,
						      true }) < 0)
			return -1;
	}
	return 0;
}

/* Among events with the same time, ends come first, then starts, and then observations. */
static int list_events(struct sweep *sweep)
{
	uint32_t track = sweep->observations->first_track;

	if (list_ends(sweep, false) < 0 || list_starts(sweep) < 0 || list_ends(sweep, true) < 0)
		return -1;
	ARRAY_EACH(thread, &sweep->observations->threads) {
		if (list_observations(sweep, &thread->all, track) < 0 ||
		    list_observations(sweep, &thread->parked, track++) < 0)
			return -1;
	}
	return ARRAY_SORT_BY_START(sweep->err, &sweep->events);
}

/* A span that is not a call stays on its thread, unless samples can follow its goroutine. */
static int list_spans(struct sweep *sweep)
{
	struct spans *spans = &sweep->timeline->spans;

	for (uint32_t index = sweep->observations->first_span; index < spans->all.count; index++) {
		struct timed_span *span = &spans->all.items[index];
		bool stays =
			!span->function && (!span->is_goroutine || sweep->observations->has_trace);

		sweep->has_goroutines |= span->is_goroutine;
		span->run_count = stays;
		if (stays ? ARRAY_PUSH(sweep->err, &sweep->runs,
				       (struct run){ span->taken_at, span->end, span->track,
						     span->snapshot, .span = index }) < 0
			  : ARRAY_PUSH(sweep->err, &sweep->spans,
				       (struct span_state){ .span = span }) < 0)
			return -1;
	}
	return 0;
}

static int store_runs(struct sweep *sweep)
{
	struct spans *spans = &sweep->timeline->spans;
	size_t next = spans->runs.count;

	if (ARRAY_EXTEND(sweep->err, &spans->runs, next + sweep->runs.count) < 0)
		return -1;
	for (size_t index = sweep->observations->first_span; index < spans->all.count; index++) {
		spans->all.items[index].first_run = next;
		next += spans->all.items[index].run_count;
		spans->all.items[index].run_count = 0;
	}
	ARRAY_EACH(run, &sweep->runs) {
		struct timed_span *span = &spans->all.items[run->span];

		spans->runs.items[span->first_run + span->run_count++] = *run;
	}
	return 0;
}

int runs_find(struct error *err, const struct observations *observations, struct span_samples *ret)
{
	struct timeline *timeline = observations->timeline;
	AUTO(sweep_free)
	struct sweep sweep = { err, false, observations, timeline, .samples = ret };

	if (ARRAY_EXTEND(err, &sweep.threads, timeline->tracks.count - observations->first_track) <
		    0 ||
	    list_spans(&sweep) < 0 || (sweep.spans.count && list_events(&sweep) < 0))
		return -1;
	ARRAY_EACH(event, &sweep.events) {
		if (take_event(&sweep, event) < 0 || sweep.failed)
			return -1;
	}
	return store_runs(&sweep) < 0 ? -1 : ARRAY_SORT_BY_START(err, &ret->owned);
}
