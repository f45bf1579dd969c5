#include "pt-decode/code/name_lifetimes.h"

#include <search.h>

#include "common/util/sort.h"

struct named_range {
	uint64_t start, end;
	size_t index; /* of its name's lifetime */
};

void name_lifetimes_deinit(struct name_lifetimes *lifetimes)
{
	tdestroy(TAKE(lifetimes->latest), free);
	array_free(&lifetimes->all);
	array_free(&lifetimes->renamings);
}

/* Ranges that overlap are equal. */
static int compare_ranges(const void *a, const void *b)
{
	const struct named_range *left = a, *right = b;

	return left->end <= right->start ? -1 : left->start >= right->end;
}

static int insert_range(struct error *err, struct name_lifetimes *lifetimes,
			struct named_range range)
{
	if (range.start >= range.end)
		return 0;

	struct named_range *kept = malloc(sizeof(*kept));

	if (!kept)
		return error_memory(err);
	*kept = range;
	if (tsearch(kept, &lifetimes->latest, compare_ranges))
		return 0;
	free(kept);
	return error_memory(err);
}

static int add_renaming(struct error *err, struct name_lifetimes *lifetimes,
			const struct name_lifetime *name, uint64_t time)
{
	if (!time || time == UINT64_MAX)
		return 0;
	lifetimes->is_unsorted |=
		lifetimes->renamings.count && ARRAY_LAST(&lifetimes->renamings).time > time;
	return ARRAY_PUSH(err, &lifetimes->renamings,
			  (struct renaming){ time, name->start, name->end });
}

/* Ends the lifetime of the name of `range`, which `name` overlaps. The parts of the range that
 * `name` does not cover stay in the tree. */
static int replace(struct error *err, struct name_lifetimes *lifetimes, struct named_range *range,
		   const struct name_lifetime *name, struct name_arrival arrival)
{
	struct named_range below = *range, above = *range;
	struct name_lifetime *old = &lifetimes->all.items[range->index];
	/* If the same name is written again, it also holds during the arrival. */
	uint64_t until = old->symbol == name->symbol ? arrival.latest : arrival.earliest;

	tdelete(range, &lifetimes->latest, compare_ranges);
	free(range);
	below.end = name->start;
	above.start = name->end;
	if (insert_range(err, lifetimes, below) < 0 || insert_range(err, lifetimes, above) < 0)
		return -1;
	if (until >= old->until)
		return 0;
	old->until = until;
	return add_renaming(err, lifetimes, old, until);
}

int name_lifetimes_add(struct error *err, struct name_lifetimes *lifetimes, uint64_t start,
		       uint64_t end, const char *symbol, struct name_arrival arrival)
{
	struct name_lifetime name = { start, end, 0, UINT64_MAX, symbol };
	struct named_range range = { start, end, lifetimes->all.count }, **found;

	while (start < end && (found = tfind(&range, &lifetimes->latest, compare_ranges))) {
		name.from = arrival.latest;
		if (replace(err, lifetimes, *found, &name, arrival) < 0)
			return -1;
	}
	if (ARRAY_PUSH(err, &lifetimes->all, name) < 0 ||
	    add_renaming(err, lifetimes, &name, name.from) < 0)
		return -1;
	return insert_range(err, lifetimes, range);
}

bool name_lifetimes_holds(const struct name_lifetimes *lifetimes, size_t index, uint64_t time)
{
	const struct name_lifetime *name = &lifetimes->all.items[index];

	time = min_u64(time, UINT64_MAX - 1);
	return name->from <= time && time < name->until;
}

static int compare_renamings(const void *a, const void *b)
{
	return compare_u64(((const struct renaming *)a)->time, ((const struct renaming *)b)->time);
}

size_t name_lifetimes_renamings_by(struct name_lifetimes *lifetimes, uint64_t time)
{
	if (lifetimes->is_unsorted)
		ARRAY_SORT(&lifetimes->renamings, compare_renamings);
	lifetimes->is_unsorted = false;
	return ARRAY_COUNT_UP_TO(&lifetimes->renamings, time);
}
