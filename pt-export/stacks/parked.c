#include "pt-export/stacks/parked.h"

#define PARKED_STACK_LIMIT 4096
#define PARKED_FRAME_LIMIT (1 << 19)
/* A switching function pushes or pops a few words between leaving a stack and entering it again. */
#define NAME_TOLERANCE 256

static uint64_t filter_bit(uint64_t address)
{
	return UINT64_C(1) << hash_u64(address) % 64;
}

struct parked_stack *parked_create(struct rebuild *rebuild, struct parking parking,
				   const struct frame *outer, size_t outer_count,
				   const struct frame *inner, size_t inner_count)
{
	size_t count = outer_count + inner_count;
	struct parked_stack *parked = malloc(sizeof(*parked) + count * sizeof(*outer));

	if (!parked) {
		error_memory(rebuild->err);
		rebuild->failed = true;
		return NULL;
	}
	*parked = (struct parked_stack){ .parking = parking, .count = count };
	for (size_t i = 0; i < count; i++) {
		parked->frames[i] = i < outer_count ? outer[i] : inner[i - outer_count];
		parked->return_filter |= filter_bit(parked->frames[i].return_address);
	}
	return parked;
}

static struct parked_stack *parked_take(struct rebuild *rebuild, size_t index)
{
	struct parked_stack *taken = rebuild->parked.items[index];

	ARRAY_REMOVE(&rebuild->parked, index, 1);
	rebuild->parked_frames -= taken->count;
	return taken;
}

void parked_add(struct rebuild *rebuild, struct parked_stack *parked, bool as_oldest)
{
	if (!parked || ARRAY_PUSH(rebuild->err, &rebuild->parked, parked) < 0) {
		rebuild->failed = true;
		free(parked);
		return;
	}
	rebuild->parked_frames += parked->count;
	if (as_oldest) {
		struct parked_stack **items = rebuild->parked.items;

		memmove(&items[1], &items[0], (rebuild->parked.count - 1) * sizeof(*items));
		items[0] = parked;
	}
	while (rebuild->parked.count > PARKED_STACK_LIMIT ||
	       rebuild->parked_frames > PARKED_FRAME_LIMIT)
		free(parked_take(rebuild, 0));
}

void parked_free_all(struct rebuild *rebuild)
{
	ARRAY_EACH(parked, &rebuild->parked)
		free(*parked);
	array_free(&rebuild->parked);
}

static bool parked_is_candidate(const struct rebuild *rebuild, const struct parked_stack *parked)
{
	const uint64_t *names = parked->parking.names;
	uint64_t wanted = rebuild->stack->switching.entered;

	if (parked->parking.pid != rebuild->stack->pid)
		return false;
	return !wanted || !names[1] || wanted == names[0] ||
	       max_u64(wanted, names[1]) - min_u64(wanted, names[1]) <= NAME_TOLERANCE;
}

enum likelihood {
	DUE_LATER,
	NOT_DUE,
	DUE_NOW
};

static enum likelihood likelihood_of(const struct rebuild *rebuild, const struct due_switch *due)
{
	const struct stack *stack = rebuild->stack;

	if (due->time == stack->time && due->thread == stack - rebuild->stacks.items)
		return DUE_NOW;
	return due->time >= stack->time ? DUE_LATER : NOT_DUE;
}

struct parked_stack *parked_take_match(struct rebuild *rebuild, parked_test *test,
				       const void *wanted, bool newest_first, size_t *found)
{
	enum likelihood best = DUE_LATER, enough = rebuild->slow_hits.count ? DUE_NOW : DUE_LATER;
	size_t chosen = SIZE_MAX, count = rebuild->parked.count;

	for (size_t tried = 0; tried < count && (chosen == SIZE_MAX || best < enough); tried++) {
		size_t i = newest_first ? count - 1 - tried : tried, result;
		const struct parked_stack *parked = rebuild->parked.items[i];
		enum likelihood likelihood = likelihood_of(rebuild, &parked->parking.due);

		if ((chosen == SIZE_MAX || likelihood > best) &&
		    parked_is_candidate(rebuild, parked) &&
		    (result = test(rebuild, parked, wanted)) != NO_FRAME) {
			chosen = i;
			best = likelihood;
			*found = result;
		}
	}
	return chosen == SIZE_MAX ? NULL : parked_take(rebuild, chosen);
}

static size_t find_fiber(const struct rebuild *rebuild, uint64_t id)
{
	for (size_t i = rebuild->parked.count; id && i--;)
		if (rebuild->parked.items[i]->parking.links.id == id)
			return i;
	return SIZE_MAX;
}

struct fiber_links *parked_fiber_links(const struct rebuild *rebuild, uint64_t id)
{
	size_t index = find_fiber(rebuild, id);

	return index == SIZE_MAX ? NULL : &rebuild->parked.items[index]->parking.links;
}

struct parked_stack *parked_take_fiber(struct rebuild *rebuild, uint64_t id)
{
	size_t index = find_fiber(rebuild, id);

	return index == SIZE_MAX ? NULL : parked_take(rebuild, index);
}

size_t parked_find_return(const struct parked_stack *parked, size_t lowest, size_t count,
			  uint64_t address)
{
	if (!(parked->return_filter & filter_bit(address)))
		return NO_FRAME;
	return find_return(parked->frames, lowest, count, address);
}

/* Whether `other` could be resumed where the guess was, and return as it does down to its frame
 * `lowest`. Below the base of either, anything fits. */
static bool fits_alike(const struct stack *stack, const struct parked_stack *other, size_t lowest)
{
	const struct parked_stack *guess = stack->guess;
	size_t at = stack->guess_resumed_at;

	if (at >= guess->count)
		return false;

	size_t other_at =
		parked_find_return(other, 0, other->count, guess->frames[at].return_address);

	if (other_at == NO_FRAME)
		return false;
	while (at > lowest && other_at) {
		uint64_t ours = guess->frames[--at].return_address;
		uint64_t theirs = other->frames[--other_at].return_address;

		if (ours && theirs && ours != theirs)
			return false;
	}
	return true;
}

static void doubt_rivals(struct rebuild *rebuild, size_t lowest)
{
	const struct stack *stack = rebuild->stack;

	if (stack->guess->parking.links.id ? !stack->links.is_guessed
					   : stack->name && stack->guess->parking.names[1])
		return;
	ARRAY_EACH(item, &rebuild->parked) {
		struct parked_stack *other = *item;

		if (other->parking.time <= stack->switch_time &&
		    other->parking.switch_id != stack->switch_id &&
		    parked_is_candidate(rebuild, other) && fits_alike(stack, other, lowest)) {
			other->parking.is_uncertain = true;
			rebuild->timeline->switches.items[stack->switch_id].is_uncertain = true;
		}
	}
}

/* Whether the trace has been unbroken since `time`. A thread that started later cannot tell, so the
 * other threads of its process are asked. */
static bool was_traced_since(const struct rebuild *rebuild, uint64_t time)
{
	const struct stack *own = rebuild->stack;

	if (own->trace_start <= time || own->has_restarted)
		return own->trace_start <= time;

	bool has_witness = false;

	ARRAY_EACH(other, &rebuild->stacks) {
		if (other->pid != own->pid || other->snapshot != own->snapshot ||
		    !other->trace_start)
			continue;
		if (other->trace_start > time && other->has_restarted)
			return false;
		has_witness |= other->trace_start <= time;
	}
	return has_witness;
}

/* Whether the stack is known to have stayed parked until this switch. Between two snapshots a fiber
 * may have run unseen. And without a known switching function, threads are not followed in order of
 * time, so the stack may have been parked only later. */
static bool is_continuous(const struct rebuild *rebuild, const struct parking *parking)
{
	const struct stack *stack = rebuild->stack;

	return parking->time <= stack->switch_time &&
	       (parking->snapshot == stack->snapshot || was_traced_since(rebuild, parking->time));
}

void parked_set_guess(struct rebuild *rebuild, struct parked_stack *parked, size_t count)
{
	struct stack *stack = rebuild->stack;

	stack->guess = parked;
	stack->guess_resumed_at = count;
	if (!stack->switch_id)
		return;

	struct stack_switch *link = &rebuild->timeline->switches.items[stack->switch_id];

	*link = (struct stack_switch){ 0 };
	if (!parked || !is_continuous(rebuild, &parked->parking))
		return;
	link->resumes = parked->parking.switch_id;
	link->is_uncertain =
		parked->parking.is_uncertain || parked->parking.time < rebuild->last_gap_end;
	/* Mark the rivals now: another thread may resume one before this guess is dropped. */
	doubt_rivals(rebuild, 0);
}

void parked_drop_guess(struct rebuild *rebuild)
{
	struct stack *stack = rebuild->stack;
	size_t unreturned = 0;

	if (!stack->guess)
		return;
	while (unreturned < min_u64(stack->frames.count, stack->guess_resumed_at) &&
	       stack->frames.items[unreturned].flags & FRAME_PENDING)
		unreturned++;
	if (stack->switch_id)
		doubt_rivals(rebuild, unreturned);
	free(TAKE(stack->guess));
}
