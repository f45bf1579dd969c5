#include "pt-export/samples/fiber_calls.h"

#include "common/util/sort.h"
#include "pt-export/samples/sightings.h"
#include "pt-export/samples/timed_calls.h"

struct splitter {
	struct error *err;
	struct observations *observations;
	struct rebuild_options options;
	struct timeline *timeline;
	struct sightings sightings;
	observation_list by_call; /* each call, and then its samples */
	struct call_placer placer;
	struct map snapshot_starts; /* by number: the earliest time at which any thread is seen */

	/* Of the call at hand. */
	const struct observation *call, *next_sample;
	uint32_t path;
	uint64_t parked_until;
};

static void splitter_free(struct splitter *splitter)
{
	sightings_free(&splitter->sightings);
	array_free(&splitter->by_call);
	call_placer_free(&splitter->placer);
	map_free(&splitter->snapshot_starts);
}

/* ---- Time between two runs */

static struct label_stack stack_of(const struct splitter *splitter,
				   const struct observation *sample)
{
	return label_stacks_get(&splitter->observations->stacks, sample ? sample->subject : 0);
}

/* `seen` is empty where no sample tells the place. */
static int add_park(struct splitter *splitter, struct label_stack seen, enum label_kind kind,
		    uint64_t until)
{
	struct label_stacks *stacks = &splitter->observations->stacks;

	if (until <= splitter->parked_until)
		return 0;
	splitter->parked_until = until;
	push_inside_call(stacks, label_stacks_get(stacks, splitter->path), seen);
	label_stacks_push_special(stacks, kind, kind == LABEL_PARKED ? "[parked]" : "[unsampled]",
				  0);
	return ARRAY_PUSH(splitter->err, &splitter->observations->parks,
			  (struct park){ until, label_stacks_finish(stacks) });
}

/* The call's next parked sample, if it was taken by `time`. */
static const struct observation *take_parked_sample(struct splitter *splitter, uint64_t time)
{
	const struct observation *end = splitter->by_call.items + splitter->by_call.count;

	while (splitter->next_sample < end && is_sample(splitter->next_sample) &&
	       splitter->next_sample->time <= time) {
		if (splitter->next_sample++->kind == OBSERVED_PARKED_SAMPLE)
			return splitter->next_sample - 1;
	}
	return NULL;
}

/* Time that no sample reaches goes under the frames that the samples on either side share. Before
 * the snapshot's samples begin, the call may as well have been running. */
static int add_unreached_park(struct splitter *splitter, const struct observation *before,
			      const struct observation *after, uint64_t until)
{
	uint32_t snapshot = splitter->call->snapshot;
	uint64_t hole_start =
		snapshot ? map_get(&splitter->observations->snapshot_ends, snapshot - 1) : 0;
	uint64_t hole_end = map_get(&splitter->snapshot_starts, snapshot);
	struct label_stack shared = stack_of(splitter, before), none = stack_of(splitter, NULL);

	shared.count = common_frame_count(splitter->observations->stacks.labels, shared,
					  stack_of(splitter, after));
	if (before && before->time < hole_end)
		shared = none;
	if (add_park(splitter, none, LABEL_PARKED, min_u64(hole_start, until)) < 0 ||
	    add_park(splitter, none, LABEL_UNSAMPLED, min_u64(hole_end, until)) < 0)
		return -1;
	return add_park(splitter, shared, LABEL_PARKED, until);
}

/* The time goes to the nearest sample that reaches it. */
static int add_parks(struct splitter *splitter, uint64_t from, const struct call_run *resumed)
{
	uint64_t to = resumed ? resumed->start : call_end(splitter->call);
	/* The last stack of a stuck call is read just after it is found to be stuck. */
	uint64_t latest = resumed ? to : UINT64_MAX;
	const struct observation *before = NULL, *sample = take_parked_sample(splitter, latest);

	splitter->parked_until = from;
	while (sample) {
		const struct observation *next = take_parked_sample(splitter, latest);
		uint64_t reach = sample_reach(sample);
		uint64_t start = sample->time - min_u64(sample->time, reach);
		uint64_t end = sample->time +
			       (next ? min_u64((next->time - sample->time) / 2, reach) : reach);

		if (add_unreached_park(splitter, before, sample, min_u64(start, to)) < 0 ||
		    add_park(splitter, stack_of(splitter, sample), LABEL_PARKED, min_u64(end, to)) <
			    0)
			return -1;
		before = sample;
		sample = next;
	}
	return add_unreached_park(splitter, before, NULL, to);
}

/* ---- Parts */

static int add_switch(struct splitter *splitter, uint32_t resumes, uint32_t *ret)
{
	if (timeline_add_switch(splitter->err, splitter->timeline, ret) < 0)
		return -1;
	splitter->timeline->switches.items[*ret].resumes = resumes;
	return 0;
}

/* `before` is the call's part before, or NULL. */
static int describe_part(struct splitter *splitter, const struct call_run *run,
			 const struct call_run *next, const struct call_part *before,
			 struct call_part *ret)
{
	*ret = (struct call_part){ splitter->path, before != NULL, !run->is_last,
				   !run->is_last && !next,
				   .first_park = splitter->observations->parks.count };
	if (splitter->options.marks_switches && (ret->is_resumed || ret->is_parked) &&
	    (add_switch(splitter, before ? before->end_switch : 0, &ret->begin_switch) < 0 ||
	     add_switch(splitter, 0, &ret->end_switch) < 0))
		return -1;
	if (ret->is_parked && splitter->options.marks_parked_time &&
	    add_parks(splitter, run->end, next) < 0)
		return -1;
	ret->park_count = splitter->observations->parks.count - ret->first_park;
	return 0;
}

/* A run, by its call. */
struct run_order {
	uint64_t call;
	size_t run;
};

/* Part N stands for run N - 1. */
static int describe_parts(struct splitter *splitter)
{
	AUTO(array_free) ARRAY(struct run_order) order = { 0 };
	const struct call_run *runs = splitter->sightings.runs.items;
	size_t count = splitter->sightings.runs.count;
	const struct observation *next_call = splitter->by_call.items;

	if (ARRAY_EXTEND(splitter->err, &splitter->observations->parts, count + 1) < 0 ||
	    ARRAY_EXTEND(splitter->err, &order, count) < 0)
		return -1;
	for (size_t i = 0; i < count; i++)
		order.items[i] = (struct run_order){ runs[i].call, i };
	if (ARRAY_SORT_BY_START(splitter->err, &order) < 0)
		return -1;

	struct call_part *parts = splitter->observations->parts.items + 1;

	ARRAY_EACH(at, &order) {
		bool is_first = at == order.items || at[-1].call != at->call;
		bool is_last = at == &ARRAY_LAST(&order) || at[1].call != at->call;

		if (is_first) {
			while (!is_timed_call(next_call))
				next_call++;
			splitter->call = next_call++;
			splitter->next_sample = next_call;
			if (call_placer_find_path(splitter->err, &splitter->placer, splitter->call,
						  &splitter->path) < 0)
				return -1;
		}
		if (describe_part(splitter, &runs[at->run], is_last ? NULL : &runs[at[1].run],
				  is_first ? NULL : &parts[at[-1].run], &parts[at->run]) < 0)
			return -1;
	}
	return 0;
}

static int group_samples_by_call(struct splitter *splitter)
{
	struct sightings *sightings = &splitter->sightings;
	size_t next = 0;

	if (ARRAY_SORT_BY_START(splitter->err, &sightings->samples) < 0)
		return -1;
	for (size_t call = 0; call < sightings->calls.count; call++) {
		if (ARRAY_PUSH(splitter->err, &splitter->by_call, sightings->calls.items[call]) < 0)
			return -1;
		for (;
		     next < sightings->samples.count && sightings->samples.items[next].call == call;
		     next++) {
			if (ARRAY_PUSH(splitter->err, &splitter->by_call,
				       sightings->samples.items[next].sample) < 0)
				return -1;
		}
	}
	return 0;
}

static int find_snapshot_starts(struct splitter *splitter)
{
	ARRAY_EACH(thread, &splitter->observations->threads) {
		ARRAY_EACH(at, &thread->others) {
			uint64_t start = map_get(&splitter->snapshot_starts, at->snapshot);

			if ((!start || at->time < start) &&
			    map_put(splitter->err, &splitter->snapshot_starts, at->snapshot,
				    at->time ?: 1) < 0)
				return -1;
		}
	}
	return 0;
}

static int replace_calls(struct splitter *splitter)
{
	struct observed_thread *threads = splitter->observations->threads.items;
	uint32_t number = 0;

	ARRAY_EACH(thread, &splitter->observations->threads)
		thread->calls.count = 0;
	ARRAY_EACH(run, &splitter->sightings.runs) {
		struct observation part = splitter->sightings.calls.items[run->call];

		part.time = run->start;
		part.length = run->end - run->start;
		part.snapshot = run->snapshot;
		part.kind = run->is_last ? part.kind : OBSERVED_CALL;
		part.part = ++number;
		threads[run->thread].is_sampled = true;
		if (ARRAY_PUSH(splitter->err, &threads[run->thread].calls, part) < 0)
			return -1;
	}
	return 0;
}

int fiber_calls_split(struct error *err, struct observations *observations,
		      struct rebuild_options options, struct timeline *timeline)
{
	AUTO(splitter_free)
	struct splitter splitter = { err, observations, options, .timeline = timeline };

	splitter.placer = (struct call_placer){ &observations->stacks, .all = &splitter.by_call };
	if (sightings_find(err, observations, timeline, &splitter.sightings) < 0)
		return -1;
	if (!splitter.sightings.has_fibers)
		return 0;
	if (group_samples_by_call(&splitter) < 0 || find_snapshot_starts(&splitter) < 0 ||
	    describe_parts(&splitter) < 0)
		return -1;
	return replace_calls(&splitter);
}
