#include "pt-export/analysis/census_tally.h"

/* A thinned census replays about this many calls, callees included. */
#define SAMPLE_INNER_CALLS (1 << 22)
/* It keeps at least this many of the function's ordinary calls. Half of those are typical. */
#define SAMPLE_CALLS 400

/* Chooses one call in `stride`; or, if that is 0, the calls whose numbers are listed in rising
 * order. */
struct choice {
	uint64_t stride;
	const uint64_t *numbers, *end;
};

static uint64_t stride_of(const struct census *census)
{
	return min_u64(census->inner_count / SAMPLE_INNER_CALLS, census->pool_count / SAMPLE_CALLS)
		       ?: 1;
}

bool census_is_thinned(const struct census *census)
{
	return stride_of(census) > 1;
}

/* Drops the numbers below `from`, and says whether any is left that is below `to`. */
static bool has_number_within(struct choice *choice, uint64_t from, uint64_t to)
{
	while (choice->numbers != choice->end && *choice->numbers < from)
		choice->numbers++;
	return choice->numbers != choice->end && *choice->numbers < to;
}

static bool is_chosen(struct choice *choice, uint64_t number)
{
	if (choice->stride)
		return call_is_picked(number, choice->stride);
	return has_number_within(choice, number, number + 1);
}

static int consider_bundle(struct error *err, const struct census *census, struct choice *choice,
			   struct replay *replay)
{
	uint64_t end = replay->calls_entered;

	if (choice->stride)
		return replay_search_bundle(err, replay, &census->search, choice->stride);
	return has_number_within(choice, end - replay->bundle.call_count, end)
		       ? replay_open_bundle(err, replay)
		       : 0;
}

static bool stands_in(const struct census *census, const struct call *call)
{
	for (size_t i = 0; call->flags & CALL_INFERRED && i < census->whole->triggers.count; i++)
		if (map_get(&census->callees, i) == call->number + 1)
			return true;
	return false;
}

/* A callee that stands in for the function goes below the root path, as it did in truth. */
static int enter_stand_in(struct error *err, struct tallier *tallier, struct replay *replay)
{
	struct call *caller = replay->call - 1, root = { 0 };

	if (tallier_enter_root(err, tallier, &root) < 0)
		return -1;
	caller->note = root.note;

	int result = tallier_follow(err, tallier, replay, REPLAY_ENTER);

	caller->note = 0;
	return result;
}

/* Follows the call that the replay has just entered to its end, and visits it. */
static int tally_call(struct error *err, const struct census *census, struct tallier *tallier,
		      struct replay *replay, census_visit *visit, void *state)
{
	uint32_t entry_track = replay->running_on;
	size_t depth = replay_depth(replay);
	int step;

	if (tallier_follow(err, tallier, replay, REPLAY_ENTER) < 0 ||
	    (name_set_has(&census->names, replay->call->name)
		     ? tallier_enter_root(err, tallier, replay->call)
		     : enter_stand_in(err, tallier, replay)) < 0)
		return -1;
	replay->passes_bundles = false;
	do {
		step = replay_next(err, replay);
		if (step <= 0 || tallier_follow(err, tallier, replay, step) < 0)
			return step ? -1 : 0;
	} while (step != REPLAY_LEAVE || replay_depth(replay) != depth);
	replay->passes_bundles = true;

	struct function_call call = census_describe(census, replay, entry_track);

	if (visit(err, &call, state) < 0)
		return -1;
	tallier_clear(tallier);
	return 0;
}

static int tally_calls(struct error *err, const struct census *census, struct tallier *tallier,
		       struct choice choice, census_visit *visit, void *state)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	/* Inside a call of the function that was not chosen: its depth plus 1. */
	size_t left_out = 0;
	int step = 0;

	if (replay_init_passing(err, &replay, census->timeline) < 0)
		return -1;
	while ((choice.stride || choice.numbers != choice.end) &&
	       (step = replay_next(err, &replay)) > 0) {
		if (step == REPLAY_BUNDLE && !left_out &&
		    consider_bundle(err, census, &choice, &replay) < 0)
			return -1;
		if (step == REPLAY_LEAVE && left_out == replay_depth(&replay) + 1)
			left_out = 0;
		if (step != REPLAY_ENTER)
			continue;

		struct call *call = replay.call;
		bool is_own = name_set_has(&census->names, call->name);

		if (left_out || !(is_own || (census->callees.count && stands_in(census, call))))
			continue;
		if (!is_chosen(&choice, call->number))
			left_out = is_own ? replay_depth(&replay) + 1 : 0;
		else if (tally_call(err, census, tallier, &replay, visit, state) < 0)
			return -1;
	}
	return step < 0 ? -1 : 0;
}

int census_tally_enough(struct error *err, const struct census *census, struct tallier *tallier,
			census_visit *visit, void *state)
{
	return tally_calls(err, census, tallier, (struct choice){ .stride = stride_of(census) },
			   visit, state);
}

struct listing {
	const struct census *census;
	census_test *test;
	void *state;
	ARRAY(uint64_t) numbers;
};

static void listing_free(struct listing *listing)
{
	array_free(&listing->numbers);
}

static int list_call(struct error *err, const struct replay *replay, uint32_t entry_track,
		     void *state)
{
	struct listing *listing = state;
	struct function_call call = census_describe(listing->census, replay, entry_track);

	return listing->test(&call, listing->state)
		       ? ARRAY_PUSH(err, &listing->numbers, call.number)
		       : 0;
}

static int compare_numbers(const void *a, const void *b)
{
	return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

int census_tally_if(struct error *err, const struct census *census, struct tallier *tallier,
		    census_test *test, census_visit *visit, void *state)
{
	AUTO(listing_free) struct listing listing = { census, test, state, { 0 } };

	if (census_walk(err, census, list_call, &listing) < 0)
		return -1;
	if (!listing.numbers.count)
		return 0;
	ARRAY_SORT(&listing.numbers, compare_numbers);

	const uint64_t *numbers = listing.numbers.items;

	return tally_calls(err, census, tallier,
			   (struct choice){ 0, numbers, numbers + listing.numbers.count }, visit,
			   state);
}

int census_tally_slowest(struct error *err, const struct census *census, struct tallier *tallier,
			 census_visit *visit, void *state)
{
	const uint64_t *number = &census->slowest.number;

	return tally_calls(err, census, tallier, (struct choice){ 0, number, number + 1 }, visit,
			   state);
}
