#include "pt-export/samples/observations.h"

#include "common/util/sort.h"

void observations_init(struct observations *observations, struct timeline *timeline)
{
	*observations = (struct observations){ timeline, timeline->tracks.count,
					       .first_span = timeline->spans.all.count };
}

void observations_free(struct observations *observations)
{
	ARRAY_EACH(thread, &observations->threads) {
		array_free(&thread->all);
		array_free(&thread->runs);
		array_free(&thread->parked);
		array_free(&thread->call_sums);
		array_free(&thread->thread_sums);
	}
	array_free(&observations->threads);
	map_free(&observations->snapshot_ends);
	intern_free(&observations->span_starts);
	array_free(&observations->stages);
}

int observations_thread(struct error *err, struct observations *observations, uint32_t track,
			struct observed_thread **ret)
{
	size_t index = track - observations->first_track;

	if (ARRAY_EXTEND(err, &observations->threads, index + 1) < 0)
		return -1;
	*ret = &observations->threads.items[index];
	return 0;
}

int observations_note_time(struct error *err, struct observations *observations, uint32_t snapshot,
			   uint64_t time)
{
	return time > map_get(&observations->snapshot_ends, snapshot)
		       ? map_put(err, &observations->snapshot_ends, snapshot, time)
		       : 0;
}

int observations_add(struct error *err, struct observations *observations,
		     struct observed_thread *thread, struct observation observation)
{
	observation_list *list =
		observation.kind == OBSERVED_PARKED_SAMPLE ? &thread->parked : &thread->all;

	if (observation.kind == OBSERVED_TIMER_SAMPLE) {
		observations->timer_count++;
		observations->periods += observation.length;
	}
	observations->has_switches |=
		observation.kind == OBSERVED_BLOCKED || observation.kind == OBSERVED_PREEMPTED;
	if (ARRAY_PUSH(err, list, observation) < 0)
		return -1;
	return observations_note_time(err, observations, observation.snapshot, observation.time);
}

int observations_add_span(struct error *err, struct observations *observations,
			  struct timed_span span)
{
	struct spans *spans = &observations->timeline->spans;
	uint64_t key[] = { span.track, span.start };
	uint32_t number;
	int is_new = intern_add(err, &observations->span_starts, key, sizeof(key), &number);

	if (is_new)
		return is_new < 0 ? -1 : ARRAY_PUSH(err, &spans->all, span);

	struct timed_span *known = &spans->all.items[observations->first_span + number - 1];
	struct timed_span other = span;

	if (span.end > known->end) {
		other = *known;
		*known = span;
	}
	/* A trigger does not give the stack, or the thread on which the span ended. */
	if (!known->stack_address) {
		known->stack_address = other.stack_address;
		known->is_goroutine = other.is_goroutine;
		known->end_tid = other.end_tid;
	}
	return 0;
}

struct timed_span *observations_find_span(const struct observations *observations, uint32_t track,
					  uint64_t start)
{
	uint64_t key[] = { track, start };
	uint32_t number = intern_find(&observations->span_starts, key, sizeof(key));

	return number ? &observations->timeline->spans.all
				 .items[observations->first_span + number - 1]
		      : NULL;
}

static int compare_runs(const void *left, const void *right)
{
	const struct observation *a = left, *b = right;

	return compare_u64(a->time, b->time) ?: compare_u64(a->length, b->length);
}

int observed_thread_take(struct error *err, struct observed_thread *thread, observation_list *ret)
{
	ARRAY_SORT(&thread->runs, compare_runs);
	*ret = thread->runs;
	thread->runs = (observation_list){ 0 };
	/* After the runs, so that a sample at a call's entry is inside it. */
	ARRAY_EACH(other, &thread->all) {
		if (ARRAY_PUSH(err, ret, *other) < 0)
			return -1;
	}
	array_free(&thread->all);
	return ARRAY_SORT_BY_START(err, ret);
}
