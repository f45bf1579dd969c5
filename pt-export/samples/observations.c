#include "pt-export/samples/observations.h"

#include "common/util/sort.h"

void observations_free(struct observations *observations)
{
	ARRAY_EACH(thread, &observations->threads) {
		array_free(&thread->calls);
		array_free(&thread->others);
		array_free(&thread->parked);
		array_free(&thread->call_sums);
		array_free(&thread->thread_sums);
	}
	array_free(&observations->parts);
	array_free(&observations->parks);
	array_free(&observations->threads);
	map_free(&observations->snapshot_ends);
	label_stacks_free(&observations->stacks);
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
	observation_list *list = is_timed_call(&observation)		      ? &thread->calls
				 : observation.kind == OBSERVED_PARKED_SAMPLE ? &thread->parked
									      : &thread->others;

	observations->has_switches |=
		observation.kind == OBSERVED_BLOCKED || observation.kind == OBSERVED_PREEMPTED;
	if (ARRAY_PUSH(err, list, observation) < 0)
		return -1;
	return observations_note_time(err, observations, observation.snapshot, observation.time);
}

/* A slow call is told by its trigger too, and a recursive call lies within another. */
static void drop_overlapping_calls(observation_list *calls)
{
	size_t kept = 0;

	ARRAY_EACH(call, calls) {
		struct observation *last = kept ? &calls->items[kept - 1] : NULL;

		if (!last || call->part ||
		    (call->time >= call_end(last) && call->time > last->time))
			calls->items[kept++] = *call;
		else if (call->length > last->length)
			*last = *call;
	}
	calls->count = kept;
}

int observed_thread_take(struct error *err, struct observed_thread *thread, observation_list *ret)
{
	if (ARRAY_SORT_BY_START(err, &thread->calls) < 0)
		return -1;
	drop_overlapping_calls(&thread->calls);
	*ret = thread->calls;
	thread->calls = (observation_list){ 0 };
	/* After the calls, so that a sample at a call's entry is inside it. */
	ARRAY_EACH(other, &thread->others) {
		if (ARRAY_PUSH(err, ret, *other) < 0)
			return -1;
	}
	array_free(&thread->others);
	return ARRAY_SORT_BY_START(err, ret);
}
