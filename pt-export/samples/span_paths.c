#include "pt-export/samples/span_paths.h"

#include "common/util/sort.h"
#include "pt-export/samples/runs.h"

/* The stack at a return may be dated a little after it. */
#define RETURN_STACK_DELAY_NS 100000

struct placer {
	struct error *err;
	struct observations *observations;
	struct label_stacks *stacks;
	struct spans *spans;
	struct span_samples samples;
	struct map owned_stacks; /* the ids of those samples' stacks */
	/* A cache of callers. The key is a function, a thread and the call's own stack. The answer
	 * is a stack's id. */
	struct intern questions;
	ARRAY(uint32_t) answers;
	struct map snapshot_starts; /* by number: the earliest time at which any thread is seen */

	/* The current span, and its samples that are yet to be looked at. */
	struct timed_span *span;
	const struct span_sample *next, *end;
	uint64_t parked_until;
};

static void placer_free(struct placer *placer)
{
	span_samples_free(&placer->samples);
	map_free(&placer->owned_stacks);
	intern_free(&placer->questions);
	array_free(&placer->answers);
	map_free(&placer->snapshot_starts);
}

/* Empty for NULL. */
static struct label_stack stack_of(const struct placer *placer, const struct observation *sample)
{
	return label_stacks_get(placer->stacks, sample ? sample->subject : 0);
}

/* ---- A call's callers */

static size_t skip_inlined(const struct labels *labels, struct label_stack stack, size_t index)
{
	while (index < stack.count && labels_get(labels, stack.labels[index])->flags & CALL_INLINED)
		index++;
	return index;
}

bool push_inside_call(struct label_stacks *stacks, struct label_stack path, struct label_stack seen)
{
	const struct labels *labels = stacks->labels;
	size_t function = path.count - 1,
	       found = find_frame(labels, seen, 0, path.labels[function]);
	size_t caller = 0, inside = 0;

	label_stacks_push_part(stacks, path, 0, path.count);
	if (found != NOT_IN_STACK || is_truncated(labels, seen) ||
	    !user_frame_count(labels, seen)) {
		label_stacks_push_part(stacks, seen, found == NOT_IN_STACK ? 0 : found + 1,
				       seen.count);
		return true;
	}
	/* The function has left by a tail call, if the stack has the same callers. */
	while (caller < function && inside < seen.count &&
	       is_same_frame(labels, path.labels[caller], seen.labels[inside])) {
		caller = skip_inlined(labels, path, caller + 1);
		inside = skip_inlined(labels, seen, inside + 1);
	}
	/* A stack that ends in one of the callers was taken in the probe at the call's edge. */
	if (caller < function && inside < user_frame_count(labels, seen)) {
		if (labels_get(labels, path.labels[caller])->kind != LABEL_TRUNCATED)
			return false;
		label_stacks_push(stacks, path.labels[caller]);
	}
	label_stacks_push_part(stacks, seen, inside, seen.count);
	return true;
}

/* False if the sample does not have the function. In a recursion, the outermost call counts. */
static bool callers_in(const struct placer *placer, const struct observation *sample,
		       struct label_stack *ret)
{
	*ret = stack_of(placer, is_sample(sample) ? sample : NULL);
	ret->count = find_frame(placer->stacks->labels, *ret, 0, placer->span->function);
	return ret->count != NOT_IN_STACK;
}

/* The callers that the threads' whole stacks agree on, followed by [truncated] if they disagree
 * about any. */
static uint32_t find_usual_callers(const struct placer *placer, const struct observed_thread *first,
				   size_t count)
{
	struct label_stacks *stacks = placer->stacks;
	struct label_stack usual = { 0 }, callers;
	bool is_seen = false, is_disputed = false;

	for (const struct observed_thread *thread = first; thread < first + count; thread++) {
		ARRAY_EACH(sample, &thread->all) {
			if (!callers_in(placer, sample, &callers) ||
			    is_truncated(stacks->labels, callers))
				continue;
			if (!is_seen)
				usual = callers;

			size_t common = common_frame_count(stacks->labels, usual, callers);

			is_disputed |= common < usual.count || common < callers.count;
			usual.count = common;
			is_seen = true;
		}
	}
	label_stacks_push_part(stacks, usual, 0, usual.count);
	if (!is_seen || is_disputed)
		label_stacks_push_special(stacks, LABEL_TRUNCATED, "[truncated]", 0);
	return label_stacks_finish(stacks);
}

/* callers_in for one of the call's own samples, whose function may have left by a tail call. */
static bool own_callers_in(const struct placer *placer, const struct observation *sample,
			   struct label_stack *ret)
{
	const struct labels *labels = placer->stacks->labels;

	if (callers_in(placer, sample, ret))
		return true;
	*ret = stack_of(placer, is_sample(sample) && placer->span->caller ? sample : NULL);

	size_t caller = find_frame(labels, *ret, 0, placer->span->caller);

	if (caller != NOT_IN_STACK)
		ret->count = skip_inlined(labels, *ret, caller + 1);
	return caller != NOT_IN_STACK;
}

/* The best callers that the call's own samples show. Returns false if they show none. */
static bool find_own_callers(const struct placer *placer, struct label_stack *ret)
{
	const struct timed_span *span = placer->span;
	bool is_found = false;

	for (const struct span_sample *at = placer->next;
	     at < placer->end && at->sample.time <= span->end + RETURN_STACK_DELAY_NS; at++) {
		bool is_at_return = at->sample.time >= span->end;
		struct label_stack callers;

		if (is_at_return && at->sample.kind != OBSERVED_HIT_SAMPLE)
			continue;
		if (!own_callers_in(placer, &at->sample, &callers)) {
			if (!is_at_return || span->is_stuck)
				continue;
			callers = stack_of(placer, &at->sample);
		}
		if (!is_truncated(placer->stacks->labels, callers)) {
			*ret = callers;
			return true;
		}
		if (!is_found || callers.count > ret->count)
			*ret = callers;
		is_found = true;
	}
	return is_found;
}

/* For a stack that lacks the call's function, which has left by a tail call or been compiled again.
 * The callers are the frames that the stack shares with the function's callers elsewhere, or with a
 * stack outside any span. [truncated] follows, unless they match all the callers of another call of
 * the function. */
static uint32_t match_callers(const struct placer *placer, const struct observed_thread *first,
			      size_t count, struct label_stack own)
{
	struct label_stacks *stacks = placer->stacks;
	size_t shared = 0, whole = 0;

	for (const struct observed_thread *thread = first; thread < first + count; thread++) {
		ARRAY_EACH(sample, &thread->all) {
			struct label_stack other;
			bool has_function = callers_in(placer, sample, &other);

			if (!is_sample(sample) ||
			    (!has_function && map_get(&placer->owned_stacks, sample->subject)))
				continue;
			if (!has_function)
				other = stack_of(placer, sample);

			size_t common = common_frame_count(stacks->labels, own, other);

			if (has_function && common == user_frame_count(stacks->labels, own)) {
				label_stacks_push_part(stacks, other, 0, other.count);
				return label_stacks_finish(stacks);
			}
			shared = max_u64(shared, common);
			whole = has_function && common == other.count ? max_u64(whole, common)
								      : whole;
		}
	}
	label_stacks_push_part(stacks, own, 0,
			       whole ?: min_u64(shared, user_frame_count(stacks->labels, own) - 1));
	if (!whole)
		label_stacks_push_special(stacks, LABEL_TRUNCATED, "[truncated]", 0);
	return label_stacks_finish(stacks);
}

/* The id of the first whole stack that was sampled in the call, or 0. */
static uint32_t first_whole_stack(const struct placer *placer)
{
	for (const struct span_sample *at = placer->next;
	     at < placer->end && at->sample.time < placer->span->end; at++) {
		struct label_stack stack = stack_of(placer, &at->sample);

		if (!is_truncated(placer->stacks->labels, stack) &&
		    user_frame_count(placer->stacks->labels, stack))
			return at->sample.subject;
	}
	return 0;
}

/* A goroutine's callers are looked for in all threads, since it is not tied to one. */
static int find_path(struct placer *placer)
{
	struct timed_span *span = placer->span;
	const struct observations *observations = placer->observations;
	size_t first = span->is_goroutine ? 0 : span->track - observations->first_track;
	const struct observed_thread *threads = &observations->threads.items[first];
	size_t count = span->is_goroutine ? observations->threads.count : 1;
	struct label_stack callers;

	if (!find_own_callers(placer, &callers)) {
		uint32_t key[] = { span->function, span->is_goroutine ? UINT32_MAX : first,
				   first_whole_stack(placer) },
			 id;
		int is_new = intern_add(placer->err, &placer->questions, key, sizeof(key), &id);

		if (is_new < 0 ||
		    (is_new &&
		     ARRAY_PUSH(placer->err, &placer->answers,
				key[2] ? match_callers(placer, threads, count,
						       label_stacks_get(placer->stacks, key[2]))
				       : find_usual_callers(placer, threads, count)) < 0))
			return -1;
		callers = label_stacks_get(placer->stacks, placer->answers.items[id - 1]);
	}
	label_stacks_push_part(placer->stacks, callers, 0, callers.count);
	label_stacks_push(placer->stacks, span->function);
	span->path = label_stacks_finish(placer->stacks);
	return span->path ? 0 : error_memory(placer->err);
}

/* ---- The time between two runs */

/* `seen` is empty where no sample shows the place. */
static int add_park(struct placer *placer, struct label_stack seen, enum label_kind kind,
		    uint64_t until)
{
	struct label_stacks *stacks = placer->stacks;

	if (until <= placer->parked_until)
		return 0;
	placer->parked_until = until;
	if (placer->span->path)
		push_inside_call(stacks, label_stacks_get(stacks, placer->span->path), seen);
	else
		label_stacks_push_part(stacks, seen, 0, seen.count);
	label_stacks_push_special(stacks, kind, kind == LABEL_PARKED ? "[parked]" : "[unsampled]",
				  0);
	placer->span->park_count++;
	return ARRAY_PUSH(placer->err, &placer->spans->parks,
			  (struct park){ until, label_stacks_finish(stacks) });
}

static bool is_read(const struct observation *sample)
{
	return sample && sample->kind == OBSERVED_PARKED_SAMPLE;
}

/* The span's next parked sample, if it was taken by `time`. */
static const struct observation *take_parked_sample(struct placer *placer, uint64_t time)
{
	/* Any other kind of sample at exactly that time is the next run's first. */
	while (placer->next < placer->end &&
	       (placer->next->sample.time < time ||
		(placer->next->sample.time == time && is_read(&placer->next->sample)))) {
		if (is_read(&placer->next++->sample))
			return &placer->next[-1].sample;
	}
	return NULL;
}

/* The time from `from` to `to` in which the thread had a CPU, beyond what its samples stand for.
 * Only root can sample the kernel, so there can be much of it. */
static uint64_t unsampled_running_time(const struct observed_thread *thread, uint64_t from,
				       uint64_t to)
{
	size_t next = ARRAY_COUNT_UP_TO(&thread->all, from), known = next;
	uint64_t running = 0, sampled = 0;

	while (known && is_sample(&thread->all.items[known - 1]) &&
	       thread->all.items[known - 1].kind != OBSERVED_TIMER_SAMPLE)
		known--;

	bool is_running = known && (thread->all.items[known - 1].kind == OBSERVED_ON_CPU ||
				    thread->all.items[known - 1].kind == OBSERVED_TIMER_SAMPLE);

	for (; next < thread->all.count && from < to; next++) {
		const struct observation *at = &thread->all.items[next];

		running += is_running ? min_u64(at->time, to) - from : 0;
		sampled += at->kind == OBSERVED_TIMER_SAMPLE && at->time < to ? at->length : 0;
		is_running = is_sample(at) ? is_running : at->kind == OBSERVED_ON_CPU;
		from = max_u64(from, at->time);
	}
	running += is_running && from < to ? to - from : 0;
	return running - min_u64(running, sampled);
}

/* Whether the span may have run for half of the time up to `until`: in samples that do not identify
 * their stack, or on the threads of its process, one after another, where those have no samples. */
static bool may_have_run(const struct placer *placer, uint64_t until)
{
	const struct observations *observations = placer->observations;
	const struct track *tracks = observations->timeline->tracks.items;
	uint64_t from = min_u64(placer->parked_until, until);
	uint64_t period = observations_period(observations), most = 0;
	/* Chance alone leaves a period or so without its sample. */
	bool can_tell =
		observations->has_switches && !observations->has_trace && until - from > 2 * period;

	for (size_t i = 0; can_tell && i < observations->threads.count; i++) {
		if (tracks[observations->first_track + i].pid != tracks[placer->span->track].pid)
			continue;

		uint64_t unsampled =
			unsampled_running_time(&observations->threads.items[i], from, until);

		most += unsampled > 2 * period ? unsampled : 0;
	}
	most += period * (ARRAY_COUNT_UP_TO(&placer->samples.doubtful, until) -
			  ARRAY_COUNT_UP_TO(&placer->samples.doubtful, from));
	return 2 * most > until - from;
}

/* Adds time that no read of the parked stack reaches. It goes under the frames that the samples on
 * either side share, provided that one of them is a read: two samples of a running span say nothing
 * of where it parked. Unless both are reads, the time counts as parked only if the span cannot have
 * run in it. Before the snapshot's samples begin, nothing shows that, so the time is
 * [unsampled]. */
static int add_unread_park(struct placer *placer, const struct observation *before,
			   const struct observation *after, uint64_t until)
{
	uint32_t snapshot = placer->span->snapshot;
	uint64_t hole_start =
		snapshot ? map_get(&placer->observations->snapshot_ends, snapshot - 1) : 0;
	uint64_t hole_end = map_get(&placer->snapshot_starts, snapshot);
	struct label_stack shared = stack_of(placer, before), none = stack_of(placer, NULL);

	shared.count = common_frame_count(placer->stacks->labels, shared, stack_of(placer, after));
	if ((before && before->time < hole_end) || (!is_read(before) && !is_read(after)))
		shared = none;

	bool is_known = shared.count && is_read(before) && is_read(after);

	if (add_park(placer, none, LABEL_PARKED, min_u64(hole_start, until)) < 0 ||
	    add_park(placer, none, LABEL_UNSAMPLED, min_u64(hole_end, until)) < 0)
		return -1;
	return add_park(placer, shared,
			!is_known && may_have_run(placer, until) ? LABEL_UNSAMPLED : LABEL_PARKED,
			until);
}

/* The span's next sample, if it is one of that run; or NULL. */
static const struct observation *peek_in_run(const struct placer *placer, const struct run *run)
{
	const struct observation *sample =
		placer->next < placer->end ? &placer->next->sample : NULL;

	return run && sample && !is_read(sample) && sample->time <= run->end ? sample : NULL;
}

/* Adds the time between two runs. It goes to the nearest read of the parked stack that reaches it.
 * `next_run` is NULL if the span is stuck. */
static int add_parks(struct placer *placer, const struct run *run, const struct run *next_run)
{
	uint64_t to = next_run ? next_run->start : placer->span->end;
	/* The last stack of a stuck span is read just after it is found to be stuck. */
	uint64_t latest = next_run ? to : UINT64_MAX;
	const struct observation *before = NULL;

	while (peek_in_run(placer, run))
		before = &placer->next++->sample;

	const struct observation *sample = take_parked_sample(placer, latest);

	placer->parked_until = run->end;
	while (sample) {
		const struct observation *next = take_parked_sample(placer, latest);
		uint64_t reach = sample_reach(sample);
		uint64_t start = sample->time - min_u64(sample->time, reach);
		uint64_t end = sample->time +
			       (next ? min_u64((next->time - sample->time) / 2, reach) : reach);

		if (add_unread_park(placer, before, sample, min_u64(start, to)) < 0 ||
		    add_park(placer, stack_of(placer, sample), LABEL_PARKED, min_u64(end, to)) < 0)
			return -1;
		before = sample;
		sample = next;
	}
	return add_unread_park(placer, before, peek_in_run(placer, next_run), to);
}

static int find_snapshot_starts(struct placer *placer)
{
	ARRAY_EACH(thread, &placer->observations->threads) {
		ARRAY_EACH(at, &thread->all) {
			uint64_t start = map_get(&placer->snapshot_starts, at->snapshot);

			if ((!start || at->time < start) &&
			    map_put(placer->err, &placer->snapshot_starts, at->snapshot,
				    at->time ?: 1) < 0)
				return -1;
		}
	}
	return 0;
}

/* ---- Each span */

static int observe_run(struct placer *placer, const struct run *run, uint32_t flags)
{
	const struct timed_span *span = placer->span;
	struct observed_thread *thread;

	if (observations_thread(placer->err, placer->observations, run->track, &thread) < 0)
		return -1;
	thread->is_sampled |= flags != 0;
	return ARRAY_PUSH(placer->err, &thread->runs,
			  (struct observation){ .time = run->start,
						.length = run->end - run->start,
						.subject = span->path,
						.snapshot = run->snapshot,
						.kind = span->is_stuck && !(flags & CALL_PARKED)
								? OBSERVED_STUCK_CALL
								: OBSERVED_CALL,
						.flags = flags,
						.stack_low = span->stack_address });
}

static int complete_span(struct placer *placer)
{
	struct timed_span *span = placer->span;
	const struct run *first = &placer->spans->runs.items[span->first_run];
	const struct run *last = first + span->run_count - 1;

	span->first_park = placer->spans->parks.count;
	if (span->function && find_path(placer) < 0)
		return -1;
	for (const struct run *run = first; run <= last; run++) {
		uint32_t flags = (run > first ? CALL_RESUMED : 0) |
				 (run < last || run->end < span->end ? CALL_PARKED : 0);

		if ((span->function && observe_run(placer, run, flags) < 0) ||
		    (flags & CALL_PARKED &&
		     add_parks(placer, run, run < last ? run + 1 : NULL) < 0))
			return -1;
	}
	return 0;
}

int spans_complete(struct error *err, struct observations *observations)
{
	struct timeline *timeline = observations->timeline;
	AUTO(placer_free)
	struct placer placer = { err, observations, &timeline->stacks, .spans = &timeline->spans };
	size_t first_sample = 0;

	if (runs_find(err, observations, &placer.samples) < 0 || find_snapshot_starts(&placer) < 0)
		return -1;
	ARRAY_EACH(owned, &placer.samples.owned) {
		if (map_put(err, &placer.owned_stacks, owned->sample.subject, 1) < 0)
			return -1;
	}
	for (size_t index = observations->first_span; index < placer.spans->all.count; index++) {
		size_t end_sample = ARRAY_COUNT_UP_TO(&placer.samples.owned, index);

		placer.span = &placer.spans->all.items[index];
		placer.next = end_sample ? &placer.samples.owned.items[first_sample] : NULL;
		placer.end = end_sample ? &placer.samples.owned.items[end_sample] : NULL;
		first_sample = end_sample;
		if (placer.span->run_count && complete_span(&placer) < 0)
			return -1;
	}
	return 0;
}
