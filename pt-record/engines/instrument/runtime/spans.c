/* Times the trigger, and reports the slow spans and a fair sample of the others. MIT licence.
 *
 * A call is known by the slot of its return address, so a fiber may end it on another thread. A
 * thread also watches that slot. That shows where a chain of tail calls returns, and that an
 * exception or a longjmp has passed the call by. */
#include "pt-record/engines/instrument/runtime/runtime.h"

#define SMALLEST_FIBER_STACK 8192

static uint64_t mix(uint64_t value)
{
	value *= 0x9e3779b97f4a7c15;
	return value ^ value >> 32;
}

static uint64_t key_of(const struct thread *thread, uint64_t place)
{
	return mix(mix(thread->pid) + place) | 1;
}

static struct hook_span *place_of(const struct thread *thread, uint64_t key, unsigned attempt)
{
	return &thread->arena.open_spans[span_place(key, attempt)];
}

static struct hook_span *find(const struct thread *thread, uint64_t key)
{
	for (unsigned attempt = 0; attempt < SPAN_PLACES; attempt++) {
		if (place_of(thread, key, attempt)->key == key)
			return place_of(thread, key, attempt);
	}
	return NULL;
}

/* ---- Ends */

/* Ordinary spans leave most of the queue to the slow ones. */
static void report(struct thread *thread, const struct hook_span *span, uint64_t end, bool is_hit)
{
	struct hook_ring *ring = thread->ring;
	uint64_t posted = ring->reports_posted;

	if (posted - SHARED_GET(ring->reports_taken) >= REPORT_LIMIT / (is_hit ? 1 : 4)) {
		ring->counts.unreported += is_hit;
		return;
	}
	ring->reports[posted % REPORT_LIMIT] = *span;
	ring->reports[posted % REPORT_LIMIT].end = end;
	ring->reports[posted % REPORT_LIMIT].reported_at = thread->busy_since;
	SHARED_SET(ring->reports_posted, posted + 1);
}

static void count_duration(struct hook_counts *counts, uint64_t ns)
{
	uint64_t shift = 63 - DURATION_BITS - (uint64_t)__builtin_clzll(ns | 1 << DURATION_BITS);
	uint64_t bucket = (shift << DURATION_BITS) + (ns >> shift);

	counts->buckets[bucket < DURATION_BUCKETS ? bucket : DURATION_BUCKETS - 1]++;
	if (ns > counts->longest)
		counts->longest = ns;
	if (ns < counts->shortest || !counts->shortest)
		counts->shortest = ns;
}

/* True if the span was slow. */
static bool end_span(struct thread *thread, struct hook_span *span, uint64_t end)
{
	const struct hook_header *header = thread->arena.header;
	uint64_t ticks = end > span->start ? end - span->start : 0;
	bool is_slow = ticks >= header->threshold;

	count_duration(&thread->ring->counts,
		       (uint64_t)((unsigned __int128)ticks * header->ns_per_tick >> 32));
	if (is_slow || !(mix(span->start) >> 8 & header->sampling_mask))
		report(thread, span, end, is_slow);
	if (thread->watched == span->slot)
		thread->watched = NO_SLOT;
	span->start = 0;
	SHARED_SET(span->key, 0);
	return is_slow;
}

/* Handles a record at or above the watched slot. True if a slow span has ended. */
static bool pass_slot(struct thread *thread, struct hook_record *record)
{
	struct hook_span *span = find(thread, key_of(thread, thread->watched));

	if (span && thread->is_in_tail_call && record->slot == span->slot &&
	    record->return_address == span->return_address) {
		record->place |= (uint64_t)HOOKED_IN_TRIGGER << HOOKED_KIND_SHIFT;
		return hook_record_kind(record) == HOOKED_RETURN &&
		       end_span(thread, span, record->tsc);
	}
	thread->watched = NO_SLOT;
	if (!span)
		return false;

	/* The call ended after the previous record: at once if that was a leap (longjmp or throw),
	 * and otherwise at an unknown time, which is enough if the call was slow by then. Any other
	 * call keeps its entry, since it may only have been parked. */
	const struct hook_record *before =
		arena_record(&thread->arena, thread->ring, thread->head - 1);
	uint64_t earliest = before->tsc;

	span->end = record->tsc;
	return !thread->has_lost && earliest > span->start && earliest <= record->tsc &&
	       (hook_record_kind(before) == HOOKED_LEAP ||
		earliest - span->start >= thread->arena.header->threshold) &&
	       end_span(thread, span, earliest);
}

/* ---- Starts */

/* Takes the entry of a span with the same key, or a free entry, or that of a span that is over. */
static struct hook_span *claim(struct thread *thread, uint64_t key, uint64_t time)
{
	struct hook_counts *counts = &thread->ring->counts;
	struct hook_span *span = find(thread, key);

	for (unsigned attempt = 0; !span && attempt < 2 * SPAN_PLACES; attempt++) {
		struct hook_span *place = place_of(thread, key, attempt % SPAN_PLACES);
		uint64_t owner = place->key;

		if ((!owner || (attempt >= SPAN_PLACES && place->start && place->end)) &&
		    __sync_bool_compare_and_swap(&place->key, owner, key))
			span = place;
	}
	if (!span)
		counts->without_room++;
	else if (span->start && (span->end ?: time) - span->start < thread->arena.header->threshold)
		counts->untimed_quick++;
	else if (span->start)
		counts->untimed++;
	return span;
}

static void describe(struct hook_span *span, const struct thread *thread,
		     const struct hook_record *record, const uint64_t *arguments)
{
	SHARED_SET(span->start, 0);
	span->end = 0;
	span->place = record->place;
	span->slot = record->slot;
	span->return_address = record->return_address;
	span->ring = thread->index;
	for (size_t i = 0; i < sizeof(span->arguments) / sizeof(*arguments); i++)
		span->arguments[i] = arguments[i];
	SHARED_SET(span->start, record->tsc);
}

static bool begin_span(struct thread *thread, uint64_t place, const struct hook_record *record,
		       const uint64_t *arguments)
{
	struct hook_span *span = claim(thread, key_of(thread, place), record->tsc);

	thread->ring->counts.started++;
	if (span)
		describe(span, thread, record, arguments);
	return span;
}

/* A recursive call is part of the outermost one. */
static void begin_call(struct thread *thread, const struct hook_record *record,
		       const uint64_t *arguments)
{
	if (thread->watched != NO_SLOT && record->slot <= thread->watched &&
	    record->slot + SMALLEST_FIBER_STACK > thread->deepest) {
		thread->deepest = record->slot < thread->deepest ? record->slot : thread->deepest;
		return;
	}
	thread->deepest = record->slot;
	thread->watched =
		begin_span(thread, record->slot, record, arguments) ? record->slot : NO_SLOT;
	thread->is_in_tail_call = false;
}

static bool follow_call(struct thread *thread, enum hook hook, struct hook_record *record,
			const uint64_t *arguments)
{
	bool is_exit = hook == HOOK_TRIGGER_RETURN || hook == HOOK_TRIGGER_TAIL_CALL;
	struct hook_span *span = is_exit ? find(thread, key_of(thread, record->slot)) : NULL;

	if (span && span->return_address == record->return_address) {
		if (hook == HOOK_TRIGGER_RETURN)
			return end_span(thread, span, record->tsc);
		thread->watched = thread->deepest = record->slot;
		thread->is_in_tail_call = true;
		return false;
	}
	if (hook == HOOK_TRIGGER_ENTRY && !thread->arena.header->trigger_jumps_back)
		thread->is_in_tail_call &= record->slot != thread->watched;

	bool is_hit =
		record->slot - thread->watched < LONGEST_UNWINDING && pass_slot(thread, record);

	if (hook == HOOK_TRIGGER_ENTRY)
		begin_call(thread, record, arguments);
	return is_hit;
}

bool spans_follow(struct thread *thread, enum hook hook, struct hook_record *record,
		  const uint64_t *arguments)
{
	uint32_t mode = thread->arena.header->span_mode;
	struct hook_span hit, *span;

	if (mode == MODE_CALL)
		return follow_call(thread, hook, record, arguments);
	if (mode == MODE_NONE)
		return false;
	if (hook == HOOK_UNTIL) {
		span = find(thread, key_of(thread, thread->index));
		thread->ring->counts.stray_ends += !span;
		return span && end_span(thread, span, record->tsc);
	}
	if (hook != HOOK_TRIGGER_ENTRY)
		return false;
	if (mode == MODE_UNTIL) {
		begin_span(thread, thread->index, record, arguments);
		return false;
	}
	hit.key = hit.reported_at = 0;
	describe(&hit, thread, record, arguments);
	report(thread, &hit, record->tsc, true);
	return true;
}
