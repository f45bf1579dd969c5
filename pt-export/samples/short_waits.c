#include "pt-export/samples/short_waits.h"

#include "common/util/sort.h"
#include "pt-export/timeline/weights.h"

/* A sample stands for the time around it, and so may cover waits too. Waits are taken out of the
 * samples' time if they are more than 1/N of it. Smaller amounts would only cut the slices up. */
#define SAMPLED_DIVISOR 10

enum pool_kind {
	POOL_UNSAMPLED,
	POOL_SAMPLED,
	POOL_NONE
};

/* Time that may have been waiting, and how much of it was. */
struct pool {
	uint64_t time, waits;
};

/* A sum, and the time that it is spread over. */
struct account {
	struct wait_sum sum;
	uint64_t length; /* of the sum's interval; for a thread's sum, less the timed calls in it */
	uint64_t seen; /* the part of `length` that has a known stack */
	struct pool pools[POOL_NONE];
};

/* In order of time, with no overlaps. */
struct account_list {
	ARRAY(struct account) all;
	size_t next; /* the first that has not ended, during a pass */
};

struct wait_placer {
	struct label_stacks *stacks;
	struct label_stack roots;
	struct account_list calls, threads;
	interval_list placed;
};

static void wait_placer_free(struct wait_placer *placer)
{
	array_free(&placer->calls.all);
	array_free(&placer->threads.all);
	array_free(&placer->placed);
}

/* Of overlapping sums, keeps the longest. Sums overlap because each snapshot reports a stuck call
 * again, and a recursive call lies within another. */
static int open_accounts(struct error *err, wait_sum_list *sums, struct account_list *list)
{
	if (ARRAY_SORT_BY_START(err, sums) < 0)
		return -1;
	ARRAY_EACH(sum, sums) {
		struct account account = { *sum, .length = sum->to - sum->from };
		struct account *last = list->all.count ? &ARRAY_LAST(&list->all) : NULL;

		if (last && sum->from < last->sum.to)
			*last = account.length > last->length ? account : *last;
		else if (account.length && ARRAY_PUSH(err, &list->all, account) < 0)
			return -1;
	}
	array_free(sums);
	return 0;
}

/* A thread's sums include the waits of its calls, so this subtracts those. If a call spans several
 * sums, it is not known which has its waits. They are taken from the earliest sum first. */
static void deduct_calls(struct wait_placer *placer)
{
	struct account *sums = placer->threads.all.items;
	size_t first = 0, count = placer->threads.all.count;

	ARRAY_EACH(call, &placer->calls.all) {
		uint64_t owed = call->sum.time;

		while (first < count && sums[first].sum.to <= call->sum.from)
			first++;
		for (size_t i = first; i < count && sums[i].sum.from < call->sum.to; i++) {
			uint64_t overlap = min_u64(sums[i].sum.to, call->sum.to) -
					   max_u64(sums[i].sum.from, call->sum.from);
			uint64_t paid = min_u64(min_u64(owed, overlap), sums[i].sum.time);

			sums[i].length -= overlap;
			sums[i].sum.time -= paid;
			owed -= paid;
		}
	}
}

/* The account that covers `time`, or NULL. Lowers `*until` to where the answer changes. */
static struct account *account_in(struct account_list *list, uint64_t time, uint64_t *until)
{
	while (list->next < list->all.count && list->all.items[list->next].sum.to <= time)
		list->next++;
	if (list->next == list->all.count)
		return NULL;

	struct account *account = &list->all.items[list->next];
	bool has_begun = account->sum.from <= time;

	*until = min_u64(*until, has_begun ? account->sum.to : account->sum.from);
	return has_begun ? account : NULL;
}

/* A call that has no sum of its own is not charged with its thread's. */
static struct account *account_at(struct wait_placer *placer, const struct interval *interval,
				  uint64_t time, uint64_t *until)
{
	struct account *call = account_in(&placer->calls, time, until);

	return call || interval->call ? call : account_in(&placer->threads, time, until);
}

static enum pool_kind pool_of(const struct wait_placer *placer, const struct interval *interval)
{
	struct label_stack stack = label_stacks_get(placer->stacks, interval->stack);

	if (!stack.count)
		return POOL_NONE;

	const struct label *top = labels_get(placer->stacks->labels, stack.labels[stack.count - 1]);

	if (label_is_wait(top))
		return POOL_NONE;
	return top->kind == LABEL_UNSAMPLED ? POOL_UNSAMPLED : POOL_SAMPLED;
}

static uint64_t end_of(const struct interval *interval)
{
	return interval->is_last ? interval->time : interval[1].time;
}

static void measure(struct wait_placer *placer, const struct interval *interval)
{
	enum pool_kind kind = pool_of(placer, interval);

	for (uint64_t time = interval->time; time < end_of(interval);) {
		uint64_t until = end_of(interval);
		struct account *account = account_at(placer, interval, time, &until);

		if (account)
			account->seen += until - time;
		if (account && kind != POOL_NONE)
			account->pools[kind].time += until - time;
		time = until;
	}
}

/* Some of a sum may belong to a time that the snapshot does not hold. */
static void divide_sums(struct account_list *list)
{
	ARRAY_EACH(account, &list->all) {
		struct pool *unsampled = &account->pools[POOL_UNSAMPLED];
		struct pool *sampled = &account->pools[POOL_SAMPLED];
		uint64_t waits = share_of(account->sum.time, account->seen, account->length);

		unsampled->waits = min_u64(waits, unsampled->time);
		if (waits - unsampled->waits > sampled->time / SAMPLED_DIVISOR)
			sampled->waits = min_u64(waits - unsampled->waits, sampled->time);
	}
	list->next = 0;
}

/* How much of the pool's next `length` was waiting. */
static uint64_t draw(struct pool *pool, uint64_t length)
{
	uint64_t waits = share_of(pool->waits, length, pool->time);

	pool->time -= length;
	pool->waits -= waits;
	return waits;
}

static uint32_t waiting_stack(struct wait_placer *placer, const struct interval *interval)
{
	struct label_stack stack = label_stacks_get(placer->stacks, interval->stack);

	if (interval->call)
		label_stacks_push_part(placer->stacks, stack, 0,
				       min_u64(interval->call_depth + 1, stack.count));
	else
		label_stacks_push_part(placer->stacks, placer->roots, 0, placer->roots.count);
	label_stacks_push_special(placer->stacks, LABEL_SHORT_WAITS, "[short waits]", 0);
	return label_stacks_finish(placer->stacks);
}

/* Changes the stack of the last interval from `time` on, by splitting the interval if need be. */
static int change_stack(struct error *err, interval_list *placed, uint64_t time, uint32_t stack)
{
	struct interval *last = &ARRAY_LAST(placed);
	struct interval next = { time, stack, last->snapshot, last->call,
				 .call_depth = last->call_depth };

	if (last->time == time && !last->sample)
		last->stack = stack;
	return last->stack == stack ? 0 : ARRAY_PUSH(err, placed, next);
}

static int place(struct error *err, struct wait_placer *placer, const struct interval *interval)
{
	enum pool_kind kind = pool_of(placer, interval);

	if (ARRAY_PUSH(err, &placer->placed, *interval) < 0)
		return -1;
	for (uint64_t time = interval->time; kind != POOL_NONE && time < end_of(interval);) {
		uint64_t until = end_of(interval);
		struct account *account = account_at(placer, interval, time, &until);
		uint64_t waits = account ? draw(&account->pools[kind], until - time) : 0;

		if (change_stack(err, &placer->placed, time, interval->stack) < 0 ||
		    (waits && change_stack(err, &placer->placed, until - waits,
					   waiting_stack(placer, interval)) < 0))
			return -1;
		time = until;
	}
	return 0;
}

/* The outermost frames, up to any timed function. Every sample may lie in the timed function, but
 * the time between its calls does not. */
static struct label_stack find_roots(const struct label_stacks *stacks, const observation_list *all)
{
	struct label_stack roots = estimate_roots(stacks, all);

	ARRAY_EACH(call, all) {
		if (is_timed_call(call))
			roots.count =
				min_u64(roots.count, find_frame(stacks->labels, roots, 0,
								innermost_frame(label_stacks_get(
									stacks, call->subject))));
	}
	return roots;
}

int short_waits_place(struct error *err, struct label_stacks *stacks, const observation_list *all,
		      struct observed_thread *thread, interval_list *intervals)
{
	AUTO(wait_placer_free) struct wait_placer placer = { .stacks = stacks };

	if (!thread->has_short_waits)
		return 0;
	if (open_accounts(err, &thread->call_sums, &placer.calls) < 0 ||
	    open_accounts(err, &thread->thread_sums, &placer.threads) < 0)
		return -1;
	placer.roots = find_roots(stacks, all);
	deduct_calls(&placer);
	ARRAY_EACH(interval, intervals)
		measure(&placer, interval);
	divide_sums(&placer.calls);
	divide_sums(&placer.threads);
	ARRAY_EACH(interval, intervals) {
		if (place(err, &placer, interval) < 0)
			return -1;
	}
	array_free(intervals);
	*intervals = placer.placed;
	placer.placed = (interval_list){ 0 };
	return 0;
}
