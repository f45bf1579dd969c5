/* The rules that pair the two ends of a span. They are compiled twice: into the BPF program, and
 * into the tracker for sources that see only the ends. Every change of a span's state is here.
 *
 *   none --pair_start--> open --pair_end, credible--> timed
 *                         |  '--pair_start inside it, or by its tail call--> open
 *                         '--its place is taken, or its end is not credible--> untimed
 */
#pragma once

#include "pt-record/spans/table.h"

#define PAIRING static inline __attribute__((always_inline))

/* A longjmp that goes further may be a switch of fibers. */
#define LONGEST_UNWINDING 32768
/* V8's functions pop their arguments as they return. */
#define MOST_POPPED_BYTES 256
/* This many starts can await their --until on one thread. */
#define START_LEVELS 4

struct probe_hit {
	uint64_t time;
	/* The return address of the call that begins or ends, and its stack slot. After a jump, the
	 * slot that a call would use next. */
	uint64_t slot, return_address;
	uint64_t goroutine, depth;
	uint64_t saved, site;
	uint64_t key; /* the argument that --key names, if `has_key` */
	uint32_t pid, tid;
	uint8_t kind; /* enum probe_kind */
	bool is_in_go, has_key;
	/* A second hit in one frame is a tail call: the site is known to jump back to itself, or an
	 * exception in between would have been seen. */
	bool may_be_repeat;
	bool is_exact; /* the hit is at the return address itself, with saved registers restored */
};

struct pairing {
	struct span_table *table;
	struct span_counts *counts;
	uint64_t threshold; /* a shorter span is ordinary */
	uint64_t latest; /* the key of the span that the hit's thread began last */
	struct turns *turns; /* of that thread */
};

/* The file that includes this one says whether the call's return address has been overwritten, as
 * far as it can tell at the moment of the hit. */
PAIRING bool has_lost_return_address(const struct open_span *span);

PAIRING void count(uint64_t *counter, uint64_t more)
{
	__sync_fetch_and_add(counter, more);
}

/* ---- The table */

PAIRING uint64_t mix(uint64_t key, uint64_t more)
{
	key = (key ^ more) * 0x9e3779b97f4a7c15;
	return key ^ key >> 29;
}

PAIRING uint64_t span_key(uint32_t pid, uint64_t place)
{
	return mix(mix(0, pid), place) | 1;
}

PAIRING uint64_t group_of(uint64_t key)
{
	return key >> 32 & (SPAN_LIMIT - SPAN_GROUP);
}

PAIRING uint64_t within_table(uint64_t index)
{
	return masked(index, SPAN_LIMIT);
}

/* A span's number is its index plus one, and 0 stands for none. */
PAIRING struct open_span *span_numbered(struct span_table *table, uint32_t number)
{
	struct open_span *span = number ? &table->spans[within_table(number - 1)] : NULL;

	/* Else Clang 19 tests the number where callers test the pointer, and the verifier, which
	 * has not kept the two together, sees a NULL that is read. */
	__asm__("" : "+r"(span));
	return span;
}

SHARED_APART uint32_t span_number(const struct span_table *table, uint64_t key)
{
	if (!table || !key)
		return 0;
	UNROLLED
	for (uint32_t i = 0; i < SPAN_GROUP; i++) {
		if (table->keys[within_table(group_of(key) + i)] == key)
			return (uint32_t)group_of(key) + i + 1;
	}
	return 0;
}

PAIRING struct open_span *span_find(struct span_table *table, uint64_t key)
{
	return span_numbered(table, span_number(table, key));
}

PAIRING void span_release(struct span_table *table, struct open_span *span)
{
	uint64_t index = within_table(span->index);

	span->start = 0;
	__asm__ volatile("" ::: "memory");
	table->keys[index] = 0;
}

/* Counts a span whose end was not seen. It was over by `time`. */
PAIRING void count_untimed(struct span_totals *totals, const struct open_span *span, uint64_t time,
			   uint64_t threshold)
{
	if (!span_must_end(span))
		return;
	if (span_is_gone(span) && span->gone_by < time)
		time = span->gone_by;
	count(time - span->start < threshold ? &totals->untimed_quick : &totals->untimed,
	      1 + span->recursive_calls);
}

PAIRING void span_abandon(const struct pairing *pairing, struct open_span *span, uint64_t time)
{
	count_untimed(&pairing->counts->totals, span, time, pairing->threshold);
	span_release(pairing->table, span);
}

/* Each entry of the group is tried twice: first whether it is free, then whether its span is gone.
 * A span that is gone keeps its entry until that is needed, since its end may yet be read. */
SHARED_APART uint32_t span_try_place(struct span_table *table, uint64_t key, uint32_t attempt)
{
	uint64_t index = within_table(group_of(key) + attempt % SPAN_GROUP);

	if (!table)
		return 0;

	struct open_span *span = &table->spans[index];
	uint64_t owner = table->keys[index];

	if ((owner && (attempt < SPAN_GROUP || !span->start || !span_is_gone(span))) ||
	    !__sync_bool_compare_and_swap(&table->keys[index], owner, key))
		return 0;
	return (uint32_t)index + 1;
}

SHARED_APART uint32_t span_claim(struct span_table *table, struct span_totals *totals, uint64_t key,
				 uint64_t time, uint64_t threshold)
{
	uint32_t number = 0;

	if (!table || !totals)
		return 0;
	UNROLLED
	for (uint32_t attempt = 0; attempt < 2 * SPAN_GROUP; attempt++)
		number = number ?: span_try_place(table, key, attempt);

	struct open_span *span = span_numbered(table, number);

	if (!span) {
		count(&totals->without_room, 1);
		return 0;
	}
	if (span->start)
		count_untimed(totals, span, time, threshold);
	span->start = 0;
	span->index = number - 1;
	return number;
}

/* ---- Spans that have a trail */

/* The thread turns to the span with `key`, so its `latest` span is set aside. */
SHARED_APART int set_aside(struct span_table *table, struct turns *turns, uint64_t latest,
			   uint64_t key, uint64_t time)
{
	struct open_span *span = table && latest != key ? span_find(table, latest) : NULL;

	if (!span || !turns || !span_has_trail(span) || !span->trail.taken_at)
		return 0;
	turns->is_loop = true;
	span->trail.left_at = span->trail.left_at ?: time;
	return 0;
}

PAIRING void trail_begin(struct trail *trail, struct turns *turns, uint64_t time,
			 uint64_t threshold)
{
	trail->taken_at = turns->last_event = time;
	trail->paused_at = trail->left_at = 0;
	trail->left_for_poll = false;
	turns->starts_spans = true;
	turns_note(turns, time, threshold);
}

/* Notes a turn of the goroutine. Returns the time of its previous turn, or 0. */
SHARED_APART uint64_t turn_goroutine(struct span_table *table, uint64_t key, uint64_t time)
{
	if (!table)
		return 0;

	struct goroutine_turn *turn = &table->goroutine_turns[masked(key >> 32, GOROUTINE_TURNS)];
	uint64_t before = turn->key == key ? turn->last_event : 0;

	*turn = (struct goroutine_turn){ key, time };
	return before;
}

PAIRING void trail_end(struct span_table *table, struct open_span *span, struct turns *turns,
		       uint64_t goroutine, uint64_t time)
{
	span->trail.turns = *turns;
	if (span->is_in_go) {
		span->trail.turns.last_event =
			turn_goroutine(table, span_key(span->pid, goroutine), time);
		span->trail.turns.called_at = 0;
	}
	span->trail.changed_goroutine = span->is_in_go && goroutine != span->goroutine;
	span->goroutine = goroutine;
	turns->last_event = time;
}

PAIRING uint64_t make_way_for_key(const struct pairing *pairing, const struct probe_hit *hit)
{
	uint64_t key = span_key(hit->pid, hit->key);
	struct open_span *earlier = span_find(pairing->table, key);

	set_aside(pairing->table, pairing->turns, pairing->latest, key, hit->time);
	if (earlier)
		span_abandon(pairing, earlier, hit->time);
	return key;
}

/* ---- Starts */

PAIRING bool is_same_frame(const struct open_span *span, const struct probe_hit *hit)
{
	uint64_t distance = hit->slot - span->slot;

	return (span->kind == SPAN_GO_CALL ? distance % GO_STACK_UNIT : distance) == 0 &&
	       span->return_address == hit->return_address;
}

/* Whether the span's end would have been seen, had it come. */
PAIRING bool is_surely_open(const struct open_span *span)
{
	return span_is_call(span) && span_is_watched(span) && !span_is_gone(span);
}

/* A tail call leaves the callee-saved registers as the first call found them. So may a call that is
 * repeated after an exception, but that call comes to the same site. */
PAIRING bool is_tail_call(const struct open_span *span, const struct probe_hit *hit)
{
	return span->may_tail_call && is_surely_open(span) && is_same_frame(span, hit) &&
	       span->saved == hit->saved && (hit->may_be_repeat || hit->site != span->site);
}

PAIRING bool is_recursion(const struct open_span *span, const struct probe_hit *hit)
{
	bool is_deeper =
		span->kind == SPAN_GO_CALL
			? hit->is_in_go && !is_same_frame(span, hit) && hit->depth >= span->depth
			: hit->slot < span->slot &&
				  hit->slot + SMALLEST_FIBER_STACK > span->deepest;

	return is_deeper && is_surely_open(span) && !has_lost_return_address(span);
}

/* Returns the key for a new call, or 0 if the hit is part of one that is open. */
PAIRING uint64_t make_way_for_call(const struct pairing *pairing, const struct probe_hit *hit)
{
	uint64_t key = span_key(hit->pid, hit->is_in_go ? hit->goroutine : hit->slot);
	struct open_span *earlier = span_find(pairing->table, key), *outer = earlier;

	if (earlier && is_tail_call(earlier, hit))
		return 0;
	if (!hit->is_in_go) {
		outer = pairing->latest == key ? NULL : span_find(pairing->table, pairing->latest);
		outer = outer && outer->kind == SPAN_CALL ? outer : NULL;
	}
	if (outer && is_recursion(outer, hit)) {
		outer->recursive_calls++;
		if (hit->slot < outer->deepest)
			outer->deepest = hit->slot;
		return 0;
	}
	if (earlier)
		span_abandon(pairing, earlier, hit->time);
	return key;
}

PAIRING uint64_t thread_start_key(const struct probe_hit *hit, uint64_t level)
{
	return span_key(hit->pid, (uint64_t)hit->tid * START_LEVELS + level);
}

PAIRING uint64_t start_key(const struct probe_hit *hit, uint64_t level)
{
	return hit->is_in_go ? span_key(hit->pid, hit->goroutine) : thread_start_key(hit, level);
}

/* Returns the key for a new start, and abandons stale ones. An error path may never reach --until,
 * which shows when a later start is no deeper in the stack. */
PAIRING uint64_t make_way_for_start(const struct pairing *pairing, const struct probe_hit *hit)
{
	uint64_t key = 0;

	UNROLLED
	for (uint64_t level = 0; level < START_LEVELS; level++) {
		struct open_span *earlier = span_find(pairing->table, start_key(hit, level));

		if (earlier && !key && !hit->is_in_go && !span_is_gone(earlier) &&
		    hit->slot < earlier->slot && level < START_LEVELS - 1)
			continue;
		key = key ?: start_key(hit, level);
		if (!earlier)
			break;
		span_abandon(pairing, earlier, hit->time);
	}
	return key;
}

/* For PROBE_ENTRY and PROBE_FROM. Returns the new span, if there is one. The caller fills in what
 * the hit does not have, and then calls span_open. */
PAIRING struct open_span *pair_start(struct pairing *pairing, const struct probe_hit *hit)
{
	bool is_call = hit->kind == PROBE_ENTRY;
	uint64_t key = is_call	      ? make_way_for_call(pairing, hit)
		       : hit->has_key ? make_way_for_key(pairing, hit)
				      : make_way_for_start(pairing, hit);

	if (!key)
		return NULL;
	count(&pairing->counts->totals.started, 1);

	struct open_span *span =
		span_numbered(pairing->table, span_claim(pairing->table, &pairing->counts->totals,
							 key, hit->time, pairing->threshold));

	if (!span)
		return NULL;
	pairing->latest = key;
	span->kind = (is_call ? SPAN_CALL : SPAN_ON_THREAD) + hit->is_in_go;
	span->is_in_go = hit->is_in_go;
	if (hit->has_key) {
		span->kind = SPAN_KEYED;
		trail_begin(&span->trail, pairing->turns, hit->time, pairing->threshold);
	}
	span->slot = span->deepest = hit->slot;
	span->return_address = hit->return_address;
	span->goroutine = hit->goroutine;
	span->depth = hit->depth;
	span->saved = hit->saved;
	span->pid = hit->pid;
	span->tid = hit->tid;
	span->gone_start = span->short_waits = span->recursive_calls = 0;
	return span;
}

PAIRING void span_open(struct open_span *span, uint64_t time, uint64_t watched_since)
{
	span->watched_since = watched_since;
	span->seen_at = time;
	__asm__ volatile("" ::: "memory");
	span->start = time;
}

/* Notes that at `time` the span's thread had that stack pointer, with the return address still in
 * its slot. */
PAIRING void span_see(struct open_span *span, uint64_t time, uint64_t stack_pointer)
{
	if (span->kind == SPAN_CALL && span->slot - stack_pointer < LARGEST_STACK &&
	    time > span->seen_at)
		span->seen_at = time;
}

/* ---- Ends */

PAIRING struct open_span *find_returning(const struct pairing *pairing, const struct probe_hit *hit)
{
	struct open_span *span = span_find(pairing->table, span_key(hit->pid, hit->slot));

	if (!span)
		span = span_find(pairing->table, span_key(hit->pid, hit->goroutine));
	if (span && span_is_call(span) && is_same_frame(span, hit))
		return span;
	span = hit->is_exact ? span_find(pairing->table, pairing->latest) : NULL;
	return span && span->kind == SPAN_CALL && span->return_address == hit->return_address &&
			       hit->slot - span->slot <= MOST_POPPED_BYTES
		       ? span
		       : NULL;
}

/* An unwinder puts its handler's address into the last slot that it leaves. */
PAIRING struct open_span *find_unwound(const struct pairing *pairing, const struct probe_hit *hit)
{
	struct open_span *span =
		span_find(pairing->table,
			  hit->is_in_go ? span_key(hit->pid, hit->goroutine) : pairing->latest);

	if (!span || span->kind != SPAN_CALL + hit->is_in_go)
		return NULL;

	uint64_t distance = hit->is_in_go ? span->depth - hit->depth : hit->slot - span->slot;

	if (distance >= (hit->is_in_go ? LARGEST_STACK : LONGEST_UNWINDING))
		return NULL;
	return distance && has_lost_return_address(span) ? NULL : span;
}

/* Tries the goroutine's key and then the thread's. Only one of a span's two sites may be known to
 * be in Go, as when the other is a source line. */
PAIRING struct open_span *find_latest_start(const struct pairing *pairing,
					    const struct probe_hit *hit)
{
	struct open_span *latest = span_find(pairing->table, span_key(hit->pid, hit->goroutine));

	if (latest && latest->kind == SPAN_ON_GOROUTINE)
		return latest;
	latest = NULL;
	UNROLLED
	for (uint64_t level = 0; level < START_LEVELS; level++) {
		struct open_span *span = span_find(pairing->table, thread_start_key(hit, level));

		if (!span)
			break;
		latest = span;
	}
	return latest;
}

/* Any later call in the same frame would have taken the span's place at its own entry. So the
 * function's own return instruction needs no further proof. */
PAIRING bool is_credible(const struct pairing *pairing, const struct open_span *span,
			 const struct probe_hit *hit)
{
	if (hit->time < span->start || (span_is_gone(span) && hit->time > span->gone_by))
		return false;
	return hit->kind == PROBE_RET || hit->kind == PROBE_UNTIL || span_is_watched(span) ||
	       (hit->is_exact && span->saved == hit->saved &&
		hit->time - span->start < pairing->threshold);
}

PAIRING struct open_span *find_keyed(const struct pairing *pairing, const struct probe_hit *hit)
{
	uint64_t key = span_key(hit->pid, hit->key);
	struct open_span *span = span_find(pairing->table, key);

	set_aside(pairing->table, pairing->turns, pairing->latest, key, hit->time);
	if (span)
		trail_end(pairing->table, span, pairing->turns, hit->goroutine, hit->time);
	pairing->turns->last_event = hit->time;
	turns_note(pairing->turns, hit->time, pairing->threshold);
	return span;
}

/* For the other kinds of probe. Returns the span that was timed, if one was. The caller reports it,
 * and then calls span_release. */
PAIRING struct open_span *pair_end(const struct pairing *pairing, const struct probe_hit *hit)
{
	struct open_span *span;

	if (hit->kind == PROBE_UNTIL)
		span = hit->has_key ? find_keyed(pairing, hit) : find_latest_start(pairing, hit);
	else if (hit->kind == PROBE_RET || hit->kind == PROBE_RETURN_ADDRESS)
		span = find_returning(pairing, hit);
	else
		span = find_unwound(pairing, hit);
	if (!span && hit->kind == PROBE_UNTIL)
		count(&pairing->counts->totals.stray_ends, 1);
	if (!span)
		return NULL;
	if (!is_credible(pairing, span, hit)) {
		span_abandon(pairing, span, hit->time);
		return NULL;
	}
	span_counts_add_timed(pairing->counts, hit->time - span->start);
	return span;
}

/* ---- Spans that name no code. The caller opens the span, and counts it once it has ended. */

SHARED_APART uint32_t span_begin(struct span_table *table, struct span_totals *totals, uint64_t key,
				 uint32_t kind, uint64_t time)
{
	uint32_t number = span_number(table, key) ?: span_claim(table, totals, key, time, 0);
	struct open_span *span = table ? span_numbered(table, number) : NULL;

	if (!span)
		return 0;
	span->start = span->gone_start = span->short_waits = span->trail.taken_at = 0;
	span->kind = (uint8_t)kind;
	span->is_in_go = false;
	return number;
}
