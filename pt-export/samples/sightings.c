#include "pt-export/samples/sightings.h"

#include "common/util/sort.h"

/* Two addresses nearer than this are on one stack. */
#define SMALLEST_FIBER_STACK (8 * KIB)
/* At its return a call has popped its return address, and in V8 its arguments. */
#define POPPED_SIZE 256

struct thread_event {
	uint64_t time;
	const struct observation *observation;
	uint32_t thread;
	bool is_return;
};

/* A place where timed calls begin, and the number of the latest there. */
struct stack_slot {
	uint64_t address;
	uint32_t pid, call;
};

/* Calls and runs are numbered from 1 here, so that 0 is none. */
struct thread_state {
	uint32_t run;
	uint32_t last_returned;
	uint64_t taken_until; /* by something other than `run` */
	bool waits_in_run;
};

struct call_state {
	uint32_t last_run;
	uint64_t parked_until;
};

struct sweep {
	struct error *err;
	bool failed;
	const struct observations *observations;
	const struct track *tracks; /* by thread */
	struct sightings *found;
	ARRAY(struct thread_event) events;
	ARRAY(struct stack_slot) slots; /* by address */
	ARRAY(struct thread_state) threads;
	ARRAY(struct call_state) calls;
	struct map numbers; /* of the calls, by the address of their observations */
	uint32_t stack_growth; /* a text */
};

static void sweep_free(struct sweep *sweep)
{
	array_free(&sweep->events);
	array_free(&sweep->slots);
	array_free(&sweep->threads);
	array_free(&sweep->calls);
	map_free(&sweep->numbers);
}

void sightings_free(struct sightings *sightings)
{
	array_free(&sightings->calls);
	array_free(&sightings->runs);
	array_free(&sightings->samples);
}

static const struct observation *call_of(const struct sweep *sweep, uint32_t number)
{
	return &sweep->found->calls.items[number - 1];
}

static struct call_run *run_of(const struct sweep *sweep, uint32_t number)
{
	return &sweep->found->runs.items[number - 1];
}

static uint32_t running_on(const struct sweep *sweep, uint32_t thread)
{
	uint32_t run = sweep->threads.items[thread].run;

	return run ? (uint32_t)run_of(sweep, run)->call + 1 : 0;
}

/* The outermost call that is open at `time`, and began between the two addresses; or 0. */
static uint32_t find_open_call(const struct sweep *sweep, uint32_t pid, uint64_t low, uint64_t high,
			       uint64_t time)
{
	for (size_t i = ARRAY_COUNT_UP_TO(&sweep->slots, high);
	     low && i-- && sweep->slots.items[i].address >= low;) {
		const struct stack_slot *slot = &sweep->slots.items[i];

		if (slot->pid == pid && slot->call && call_end(call_of(sweep, slot->call)) >= time)
			return slot->call;
	}
	return 0;
}

/* ---- Runs */

static void end_run(struct sweep *sweep, uint32_t thread, uint64_t latest)
{
	struct thread_state *state = &sweep->threads.items[thread];

	if (!state->run)
		return;
	struct call_run *run = run_of(sweep, state->run);

	run->end =
		min_u64(run->end, min_u64(latest, call_end(&sweep->found->calls.items[run->call])));
	state->taken_until = run->end;
	state->run = 0;
	state->waits_in_run = false;
}

static void end_run_of_call(struct sweep *sweep, uint32_t call, uint64_t latest)
{
	uint32_t run = sweep->calls.items[call - 1].last_run;

	if (run && sweep->threads.items[run_of(sweep, run)->thread].run == run)
		end_run(sweep, run_of(sweep, run)->thread, latest);
}

/* The call is on the event's thread, and is taken to be for `reach` on either side. */
static void sight(struct sweep *sweep, uint32_t call, const struct thread_event *event,
		  uint64_t reach)
{
	struct thread_state *thread = &sweep->threads.items[event->thread];
	struct call_state *state = &sweep->calls.items[call - 1];

	if (running_on(sweep, event->thread) != call) {
		struct call_run run = { call - 1, event->time - min_u64(reach, event->time),
					.thread = event->thread,
					.snapshot = event->observation->snapshot };

		end_run(sweep, event->thread, event->time);
		end_run_of_call(sweep, call, event->time);
		run.start = max_u64(run.start, max_u64(thread->taken_until, state->parked_until));
		if (state->last_run)
			run.start = max_u64(run.start, run_of(sweep, state->last_run)->end);
		if (ARRAY_PUSH(sweep->err, &sweep->found->runs, run) < 0) {
			sweep->failed = true;
			return;
		}
		thread->run = state->last_run = sweep->found->runs.count;
	}
	run_of(sweep, thread->run)->end = event->time + reach;
	thread->waits_in_run = event->observation->kind == OBSERVED_SWITCH_SAMPLE;
}

/* ---- Entries and returns */

/* The open call that this one lies inside, on the same stack; or 0. */
static uint32_t find_outer_call(const struct sweep *sweep, const struct thread_event *entry)
{
	const struct observation *call = entry->observation;
	uint64_t highest = call->stack_low + (call->is_goroutine ? 0 : SMALLEST_FIBER_STACK);

	return find_open_call(sweep, sweep->tracks[entry->thread].pid, call->stack_low, highest,
			      max_u64(call_end(call), call->time + 1));
}

/* Whether the call could be one that `outer` made, however far down the stack it is. */
static bool may_be_inside(const struct observation *call, const struct observation *outer)
{
	return call->stack_low <= outer->stack_low &&
	       (call_end(call) <= call_end(outer) || outer->kind == OBSERVED_STUCK_CALL);
}

static int take_entry(struct sweep *sweep, const struct thread_event *entry)
{
	const struct observation *call = entry->observation;
	uint32_t running = running_on(sweep, entry->thread), number = find_outer_call(sweep, entry);

	if (number) {
		sight(sweep, number, entry, 0);
		return 0;
	}
	sweep->found->has_fibers |=
		call->is_goroutine ||
		(running && call->stack_low && call_end(call_of(sweep, running)) > call->time &&
		 !may_be_inside(call, call_of(sweep, running)));
	if (ARRAY_PUSH(sweep->err, &sweep->found->calls, *call) < 0 ||
	    ARRAY_PUSH(sweep->err, &sweep->calls, (struct call_state){ 0 }) < 0 ||
	    map_put(sweep->err, &sweep->numbers, (uintptr_t)call, sweep->calls.count) < 0)
		return -1;
	for (size_t i = ARRAY_COUNT_UP_TO(&sweep->slots, call->stack_low);
	     i-- && sweep->slots.items[i].address == call->stack_low;) {
		if (sweep->slots.items[i].pid == sweep->tracks[entry->thread].pid)
			sweep->slots.items[i].call = sweep->calls.count;
	}
	sight(sweep, sweep->calls.count, entry, 0);
	return 0;
}

static void take_return(struct sweep *sweep, const struct thread_event *event)
{
	uint32_t call = (uint32_t)map_get(&sweep->numbers, (uintptr_t)event->observation);

	if (!call)
		return;
	if (event->observation->kind == OBSERVED_CALL) {
		sight(sweep, call, event, 0);
		sweep->threads.items[event->thread].last_returned = call;
	}
	if (sweep->failed)
		return;

	uint32_t last = sweep->calls.items[call - 1].last_run;
	struct call_run *run = run_of(sweep, last);

	if (sweep->threads.items[run->thread].run != last)
		return;
	run->end = event->time;
	run->is_last = true;
	end_run(sweep, run->thread, event->time);
}

/* ---- Samples */

static bool has_frame_named(const struct labels *labels, struct label_stack stack, uint32_t name)
{
	for (size_t i = 0; i < stack.count; i++) {
		if (labels_get(labels, stack.labels[i])->name == name)
			return true;
	}
	return false;
}

static bool is_of_goroutine(const struct observation *sample)
{
	return sample->stack_low && sample->stack_low == sample->stack_high;
}

/* The last stack of a stuck call is read just after it is found to be stuck. */
static uint32_t find_parked_call(const struct sweep *sweep, uint32_t pid,
				 const struct observation *sample)
{
	uint32_t call = find_open_call(sweep, pid, sample->stack_low, sample->stack_high,
				       sample->time - min_u64(sample->time, sample_reach(sample)));

	return call && (call_of(sweep, call)->kind == OBSERVED_STUCK_CALL ||
			call_end(call_of(sweep, call)) >= sample->time)
		       ? call
		       : 0;
}

/* The call whose stack the sample is of, or 0. */
static uint32_t find_owner(const struct sweep *sweep, const struct thread_event *event)
{
	const struct observation *sample = event->observation;
	const struct label_stacks *stacks = &sweep->observations->stacks;
	uint32_t running = running_on(sweep, event->thread), pid = sweep->tracks[event->thread].pid;

	if (sample->kind == OBSERVED_PARKED_SAMPLE)
		return is_of_goroutine(sample) ? find_parked_call(sweep, pid, sample) : 0;
	/* A stack that was read from /proc lacks the register that names the goroutine. */
	if (running && call_of(sweep, running)->is_goroutine && !is_of_goroutine(sample))
		return find_frame(stacks->labels, label_stacks_get(stacks, sample->subject), 0,
				  call_of(sweep, running)->subject) != NOT_IN_STACK
			       ? running
			       : 0;
	return find_open_call(
		sweep, pid,
		sample->stack_low -
			(is_of_goroutine(sample) ? 0 : min_u64(POPPED_SIZE, sample->stack_low)),
		sample->stack_high, event->time);
}

/* Go grows a goroutine's stack from another, and that is the call's own work. */
static bool shows_other_stack(const struct sweep *sweep, const struct observation *sample)
{
	const struct label_stacks *stacks = &sweep->observations->stacks;
	struct label_stack stack = label_stacks_get(stacks, sample->subject);

	return sample->stack_low && !is_truncated(stacks->labels, stack) &&
	       !has_frame_named(stacks->labels, stack, sweep->stack_growth);
}

static int keep_sample(struct sweep *sweep, uint32_t call, const struct observation *sample)
{
	return call ? ARRAY_PUSH(sweep->err, &sweep->found->samples,
				 (struct call_sample){ call - 1, *sample })
		    : 0;
}

static int take_sample(struct sweep *sweep, const struct thread_event *event)
{
	const struct observation *sample = event->observation;
	struct thread_state *thread = &sweep->threads.items[event->thread];
	uint32_t owner = find_owner(sweep, event);

	if (owner && sample->kind == OBSERVED_PARKED_SAMPLE) {
		end_run_of_call(sweep, owner, event->time);
		sweep->calls.items[owner - 1].parked_until = event->time;
	} else if (owner) {
		sight(sweep, owner, event, sample->length / 2);
	} else if (sample->kind != OBSERVED_PARKED_SAMPLE && shows_other_stack(sweep, sample)) {
		sweep->found->has_fibers |=
			thread->run && call_of(sweep, running_on(sweep, event->thread))->stack_low;
		end_run(sweep, event->thread, event->time);
		thread->taken_until = event->time;
	}
	/* The stack at a return may be dated a little after it. */
	return keep_sample(
		sweep, owner || sample->kind != OBSERVED_HIT_SAMPLE ? owner : thread->last_returned,
		sample);
}

static int take_event(struct sweep *sweep, const struct thread_event *event)
{
	struct thread_state *thread = &sweep->threads.items[event->thread];

	if (event->is_return) {
		take_return(sweep, event);
	} else if (is_timed_call(event->observation)) {
		return take_entry(sweep, event);
	} else if (is_sample(event->observation)) {
		return take_sample(sweep, event);
	} else if (event->observation->kind == OBSERVED_ON_CPU && thread->waits_in_run) {
		run_of(sweep, thread->run)->end = event->time;
		thread->waits_in_run = false;
	}
	return 0;
}

/* ---- Putting the events in order */

static int list_events(struct sweep *sweep, const observation_list *list, uint32_t thread)
{
	ARRAY_EACH(observation, list) {
		if (ARRAY_PUSH(sweep->err, &sweep->events,
			       (struct thread_event){ observation->time, observation,
						      .thread = thread }) < 0)
			return -1;
	}
	return 0;
}

static uint64_t call_key(const struct observation *call, uint32_t thread)
{
	return hash_u64(call->time) + thread;
}

/* A call is told again by its trigger, and by each snapshot that finds it stuck. The longest
 * account that names its stack is kept. */
static int list_entries(struct sweep *sweep)
{
	AUTO(map_free) struct map places = { 0 }; /* in `events`, from 1 */

	for (uint32_t thread = 0; thread < sweep->threads.count; thread++) {
		ARRAY_EACH(call, &sweep->observations->threads.items[thread].calls) {
			uint64_t place = map_get(&places, call_key(call, thread));
			struct thread_event *same = place ? &sweep->events.items[place - 1] : NULL;

			if (same && call->stack_low &&
			    (!same->observation->stack_low ||
			     call->length > same->observation->length))
				same->observation = call;
			if (!same && (ARRAY_PUSH(sweep->err, &sweep->events,
						 (struct thread_event){ call->time, call,
									.thread = thread }) < 0 ||
				      map_put(sweep->err, &places, call_key(call, thread),
					      sweep->events.count) < 0))
				return -1;
		}
	}
	return 0;
}

static int list_returns(struct sweep *sweep, size_t entry_count)
{
	AUTO(map_free) struct map threads = { 0 }; /* by tid, from 1 */

	for (uint32_t thread = 0; thread < sweep->threads.count; thread++) {
		if (map_put(sweep->err, &threads, sweep->tracks[thread].tid, thread + 1) < 0)
			return -1;
	}
	for (size_t i = 0; i < entry_count; i++) {
		struct thread_event event = sweep->events.items[i];
		const struct observation *call = event.observation;
		uint32_t thread =
			call->stack_low ? (uint32_t)map_get(&threads, call->return_tid) : 0;

		if (thread && sweep->tracks[event.thread].tid != call->return_tid) {
			event.thread = thread - 1;
			sweep->found->has_fibers = true;
		}
		event.time = call_end(call);
		event.is_return = true;
		if (ARRAY_PUSH(sweep->err, &sweep->events, event) < 0)
			return -1;
	}
	return 0;
}

static int list_slots(struct sweep *sweep)
{
	AUTO(map_free) struct map listed = { 0 };

	ARRAY_EACH(entry, &sweep->events) {
		struct stack_slot slot = { entry->observation->stack_low,
					   .pid = sweep->tracks[entry->thread].pid };
		uint64_t key = hash_u64(slot.address) + slot.pid;

		if (slot.address && !map_get(&listed, key) &&
		    (map_put(sweep->err, &listed, key, 1) < 0 ||
		     ARRAY_PUSH(sweep->err, &sweep->slots, slot) < 0))
			return -1;
	}
	return ARRAY_SORT_BY_START(sweep->err, &sweep->slots);
}

int sightings_find(struct error *err, const struct observations *observations,
		   const struct timeline *timeline, struct sightings *ret)
{
	AUTO(sweep_free)
	struct sweep sweep = { .err = err, .observations = observations, .found = ret };

	if (!observations->threads.count)
		return 0;
	sweep.tracks = &timeline->tracks.items[observations->first_track];
	if (ARRAY_EXTEND(err, &sweep.threads, observations->threads.count) < 0 ||
	    list_entries(&sweep) < 0 || list_slots(&sweep) < 0)
		return -1;
	if (!sweep.slots.count)
		return 0;
	sweep.stack_growth = labels_add_text(timeline->labels, "runtime.copystack");

	size_t entry_count = sweep.events.count;

	/* At one time, entries come first and returns last. */
	for (uint32_t thread = 0; thread < sweep.threads.count; thread++) {
		if (list_events(&sweep, &observations->threads.items[thread].others, thread) < 0 ||
		    list_events(&sweep, &observations->threads.items[thread].parked, thread) < 0)
			return -1;
	}
	if (list_returns(&sweep, entry_count) < 0 || ARRAY_SORT_BY_START(err, &sweep.events) < 0)
		return -1;
	ARRAY_EACH(event, &sweep.events) {
		if (take_event(&sweep, event) < 0 || sweep.failed)
			return -1;
	}
	return 0;
}
