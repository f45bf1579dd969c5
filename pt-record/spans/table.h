/* The spans that have begun and not yet ended, and the counts of all of them. BPF programs include
 * this too: the table is the kernel's if the kernel pairs the ends, and the tracker then reads it
 * through a mapping. */
#pragma once

#include <stddef.h>

#include "pt-record/spans/trail.h"
#include "pt-record/trigger/operand.h"

/* Before Linux 6.7 the verifier refuses some of the shapes that clang gives to loops. */
#ifdef __bpf__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

/* The verifier checks a global function once, and not along every path that leads to it. Such a
 * function returns a number, and must take its pointers to be possibly NULL. */
#ifdef __bpf__
#define SHARED_APART __attribute__((noinline))
#else
#define SHARED_APART static inline
#endif

/* Reduces an index below `limit`, a power of two. The asm keeps the compiler from dropping the
 * mask, which the verifier must see. */
static inline uint64_t masked(uint64_t index, uint64_t limit)
{
	__asm__ volatile("" : "+r"(index));
	return index & (limit - 1);
}

#define SPAN_LIMIT 16384
/* A key's entry is somewhere in one group, which is a cache line of keys. */
#define SPAN_GROUP 8
#define NEVER_WATCHED UINT64_MAX
/* Two addresses that are closer than this are on one stack, and not on two fibers'. */
#define SMALLEST_FIBER_STACK 8192
#define LARGEST_STACK (8 << 20)
/* Go's stacks are multiples of this, so a move leaves the low bits of an address as they were. */
#define GO_STACK_UNIT 2048

enum probe_kind {
	PROBE_HIT, /* of a trigger that times nothing */
	PROBE_ENTRY,
	PROBE_FROM,
	PROBE_UNTIL,
	PROBE_RET,
	PROBE_RETURN_ADDRESS,
	PROBE_NONLOCAL_JUMP,
	PROBE_GO_RECOVERY,
};

enum span_kind {
	SPAN_CALL, /* known by the stack slot of its return address, so a fiber may change threads
		    */
	SPAN_GO_CALL, /* known by its goroutine, since Go moves stacks */
	SPAN_ON_THREAD, /* from one place to another */
	SPAN_ON_GOROUTINE,
	SPAN_BUSY,
	/* These two have a trail. */
	SPAN_KEYED, /* known by the value of an argument */
	SPAN_REQUEST, /* known by its socket */
};

struct open_span {
	uint64_t start; /* 0 while the entry is being filled in */
	uint64_t function, site; /* the addresses of the function, and of its site */
	uint64_t slot, return_address;
	uint64_t goroutine, depth; /* of the slot below the top of the goroutine's stack, or 0 */
	uint64_t deepest; /* the lowest slot of its recursive calls */
	uint64_t saved; /* registers_hash_saved */
	/* A return address may also be reached by a jump. So reaching it ends the call only if the
	 * call has been seen on the stack at a time when that address was watched. */
	uint64_t watched_since, seen_at;
	/* The span had ended, unseen, by `gone_by`. That holds only if `gone_start` is this span's
	 * start: the tracker may write these two just as the kernel gives the entry to another
	 * span. */
	uint64_t gone_by, gone_start;
	uint64_t short_waits; /* the sum of the waits that were not recorded one by one */
	struct argument_values arguments;
	uint32_t pid, tid, cpu;
	uint32_t index, recursive_calls;
	uint8_t kind; /* enum span_kind */
	bool may_tail_call, is_sampled, is_in_go;
	struct trail trail;
};

/* A goroutine's `last_event`, as struct turns has it for a thread. */
struct goroutine_turn {
	uint64_t key, last_event;
};

#define GOROUTINE_TURNS 4096

struct span_table {
	uint64_t keys[SPAN_LIMIT]; /* 0 where there is no span */
	struct open_span spans[SPAN_LIMIT];
	struct goroutine_turn goroutine_turns[GOROUTINE_TURNS]; /* by a hash; the later one wins */
};

static inline bool span_is_gone(const struct open_span *span)
{
	return span->gone_start == span->start;
}

static inline bool span_is_watched(const struct open_span *span)
{
	return span->seen_at >= span->watched_since;
}

static inline bool span_is_call(const struct open_span *span)
{
	return span->kind == SPAN_CALL || span->kind == SPAN_GO_CALL;
}

static inline bool span_is_of_goroutine(const struct open_span *span)
{
	return span->is_in_go;
}

static inline bool span_has_trail(const struct open_span *span)
{
	return span->kind >= SPAN_KEYED;
}

/* Not every message is answered, and not every thread comes back to its idle wait. */
static inline bool span_must_end(const struct open_span *span)
{
	return span->kind != SPAN_REQUEST && span->kind != SPAN_BUSY;
}

/* ---- Counts */

/* Each power of two has 32 buckets, up to about 20 hours. */
#define BUCKET_BITS 5
#define BUCKET_COUNT (42 << BUCKET_BITS)

struct span_totals {
	uint64_t started, timed;
	/* Spans whose end was not seen: those known to have been ordinary, and the others. */
	uint64_t untimed_quick, untimed;
	uint64_t without_room; /* spans for which the table had no room */
	uint64_t lost; /* spans, or hits that time nothing, whose hits were not read in time */
	uint64_t unreported; /* slow spans and hits that did not reach the recorder */
	uint64_t shortest, longest; /* 0 until one is timed */
	uint64_t hits, stepped_hits, stray_hits; /* of the probes */
	uint64_t stepped_starts;
	uint64_t stray_ends; /* hits of --until that found no start */
	uint64_t irregular, held,
		unanswered; /* requests that were not timed: see request_spans.h */
	uint64_t late_sends; /* sends with no request open, a while after the previous send */
};

static inline void span_totals_add(struct span_totals *sum, const struct span_totals *more)
{
	sum->started += more->started;
	sum->timed += more->timed;
	sum->untimed_quick += more->untimed_quick;
	sum->untimed += more->untimed;
	sum->without_room += more->without_room;
	sum->lost += more->lost;
	sum->unreported += more->unreported;
	if (more->shortest && (!sum->shortest || more->shortest < sum->shortest))
		sum->shortest = more->shortest;
	if (more->longest > sum->longest)
		sum->longest = more->longest;
	sum->hits += more->hits;
	sum->stepped_hits += more->stepped_hits;
	sum->stray_hits += more->stray_hits;
	sum->stepped_starts += more->stepped_starts;
	sum->stray_ends += more->stray_ends;
	sum->irregular += more->irregular;
	sum->held += more->held;
	sum->late_sends += more->late_sends;
	sum->unanswered += more->unanswered;
}

struct span_counts {
	struct span_totals totals;
	uint64_t buckets[BUCKET_COUNT];
};

static inline void span_counts_add(struct span_counts *sum, const struct span_counts *more)
{
	span_totals_add(&sum->totals, &more->totals);
	for (size_t i = 0; i < BUCKET_COUNT; i++)
		sum->buckets[i] += more->buckets[i];
}

/* BPF has no instruction that counts leading zeros. */
static inline uint64_t bucket_of(uint64_t duration)
{
	uint64_t shift = 0;

	UNROLLED
	for (uint64_t step = 32; step; step /= 2)
		shift += step & -(-(duration >> shift >> step >> BUCKET_BITS) >> 63);

	uint64_t bucket = (shift << BUCKET_BITS) + (duration >> shift);

	return bucket < BUCKET_COUNT ? bucket : BUCKET_COUNT - 1;
}

static inline void span_counts_add_timed(struct span_counts *counts, uint64_t duration)
{
	__sync_fetch_and_add(&counts->totals.timed, 1);
	__sync_fetch_and_add(&counts->buckets[bucket_of(duration)], 1);
	if (duration > counts->totals.longest)
		counts->totals.longest = duration;
	if (duration < counts->totals.shortest || !counts->totals.shortest)
		counts->totals.shortest = duration;
}

static inline uint64_t bucket_start(uint64_t bucket)
{
	uint64_t shift = bucket >> BUCKET_BITS ? (bucket >> BUCKET_BITS) - 1 : 0;

	return (bucket - (shift << BUCKET_BITS)) << shift;
}
