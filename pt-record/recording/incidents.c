#include "pt-record/recording/incidents.h"

#define SPARE_LIMIT 4096

uint64_t incidents_place(struct incidents *incidents, const struct capture_trigger *span)
{
	if (!incidents->count || span->entry_time >= incidents->joinable_until) {
		incidents->count++;
		incidents->first_end = incidents->joinable_until = span->time;
	} else if (span->entry_time < incidents->first_end) {
		incidents->joinable_until = max_u64(incidents->joinable_until, span->time);
	}
	return incidents->count;
}

int incidents_add_spare(struct error *err, struct incidents *incidents, const struct hit *hit)
{
	return ARRAY_PUSH(err, &incidents->spare, *hit);
}

uint64_t incidents_start(const struct incidents *incidents, const struct hit *hit)
{
	uint64_t start = hit->trigger.entry_time ?: hit->trigger.time;

	ARRAY_EACH(spare, &incidents->spare) {
		if (spare->incident == hit->incident)
			start = min_u64(start, spare->trigger.entry_time);
	}
	return start;
}

static int slowest_first(const void *a, const void *b)
{
	return compare_u64(hit_duration(b), hit_duration(a));
}

uint64_t incidents_thin_out(struct incidents *incidents,
			    bool (*is_wanted)(const void *context, uint64_t end),
			    const void *context)
{
	size_t kept = 0;

	if (incidents->spare.count < SPARE_LIMIT)
		return 0;
	ARRAY_EACH(spare, &incidents->spare) {
		if (is_wanted(context, spare->trigger.time))
			incidents->spare.items[kept++] = *spare;
	}
	incidents->spare.count = kept;
	if (kept <= SPARE_LIMIT / 2)
		return 0;
	ARRAY_SORT(&incidents->spare, slowest_first);
	incidents->spare.count = SPARE_LIMIT / 2;
	return hit_duration(&incidents->spare.items[SPARE_LIMIT / 2]);
}

static int earliest_first(const void *a, const void *b)
{
	return compare_u64(((const struct hit *)a)->trigger.time,
			   ((const struct hit *)b)->trigger.time);
}

int incidents_hand_over(struct error *err, struct incidents *incidents, struct snapshot *snapshot)
{
	size_t kept = 0;

	ARRAY_EACH(spare, &incidents->spare) {
		if (!snapshot_holds(snapshot, spare))
			incidents->spare.items[kept++] = *spare;
		else if (ARRAY_PUSH(err, &snapshot->other_hits, *spare) < 0)
			return -1;
	}
	incidents->spare.count = kept;
	ARRAY_SORT(&snapshot->other_hits, earliest_first);
	return 0;
}

void incidents_free(struct incidents *incidents)
{
	array_free(&incidents->spare);
}
