/* What the runtime library and pt-record share. MIT licence.
 *
 * The compiler leaves a site, five bytes that do nothing, at each entry and exit of a function.
 * pt-record turns sites into calls by writing to /proc/PID/mem, which the kernel allows only to
 * those who may debug the process. The first hook that runs then attaches the arena.
 *
 *   site --call--> its module's stub --jump--> hook --> the thread's ring, in the arena
 *
 *   the arena:   | header | open spans | owners of chunks | rings | chunks of records |
 *
 * Neither side trusts the arena: each index that is read from it is bounded before it is used. */
#pragma once

#include <stdbool.h>

#include "common/ptrec/hook_record.h"

#define HOOKS_VERSION 1
#define HOOKS_NOTE_NAME "pt-tools"
#define HOOKS_VARIABLE "PT_TOOLS_ARENA" /* for the command of `pt-record run`: see hook_session */

#define CALL_OPCODE 0xe8
#define IDLE_OPCODE 0xa9 /* test $imm32,%eax, which is as long as a call */
#define SITE_SIZE 5
#define STUB_SIZE 8
/* After the stubs come the wrappers of longjmp and the like. Each has a site after its endbr64. */
#define LEAP_COUNT 5
#define LEAP_SIZE 16

/* In the order of a module's stubs. The first three are those of enum hook_record_kind. */
enum hook {
	HOOK_ENTRY,
	HOOK_RETURN,
	HOOK_TAIL_CALL,
	HOOK_TRIGGER_ENTRY,
	HOOK_TRIGGER_RETURN,
	HOOK_TRIGGER_TAIL_CALL,
	HOOK_UNTIL,
	HOOK_LEAP,
	HOOK_COUNT
};

/* ---- In the program's own memory */

/* The id of a System V segment in the low half, and a random number in the high one. 0 for none. */
typedef uint64_t hook_session;

struct hook_control {
	hook_session wanted; /* pt-record writes it */
	uint64_t *epoch; /* pt-record zeroes that word to make each thread read `wanted` */
	uint64_t patching_until; /* a TSC value, before which no module may be unloaded */
	/* The session whose arena is mapped; a fork keeps it, an exec does not. */
	hook_session attached;
	uint64_t failure; /* the errno with which the arena could not be attached */
};

#define MOST_LOOKALIKES 4

/* One for the executable and for each library that was built with hooks. A note points at it. */
struct hook_module {
	struct hook_control *control; /* NULL before its constructor and after its destructor */
	struct hook_module *next;
	uint8_t *stubs;
	/* pt-record writes these, so that the program can switch its hooks off by itself. */
	uint8_t *text, *text_end;
	uint8_t *lookalikes[MOST_LOOKALIKES]; /* bytes that only resemble a call of a stub */
	hook_session armed_for; /* written last, so a child that inherits it has every site on */
};

/* ---- In the arena */

#define CHUNK_RECORDS 512
#define FEWEST_CHUNKS 4 /* of a ring */
#define OPEN_SPAN_LIMIT 4096
#define SPAN_PLACES 4 /* entries that one key may use */
#define REPORT_LIMIT 128
#define DURATION_BITS 5
#define DURATION_BUCKETS (42 << DURATION_BITS)
/* With no heartbeat for this long, the recorder is taken to be dead. */
#define LAPSE_SECONDS 3

enum span_mode {
	MODE_NONE, /* there is no trigger, or the recorder times it otherwise */
	MODE_HIT, /* each entry of the trigger is reported */
	MODE_CALL,
	MODE_UNTIL,
};

/* `chunk_count` and `chunks_per_ring` are powers of two. */
struct hook_geometry {
	uint32_t chunk_count, chunks_per_ring, ring_count;
};

/* Times are TSC values. */
struct hook_span {
	uint64_t key; /* 0 if this entry is free */
	uint64_t start, end; /* an open span has an `end` if it seems to have been unwound */
	uint64_t place, slot, return_address; /* as in its first record */
	uint64_t arguments[6];
	uint64_t reported_at; /* later than `end` after a longjmp */
	uint32_t ring; /* of the thread that began it */
} __attribute__((aligned(64)));

/* The recorder writes the first part, and the program the second. */
struct hook_header {
	hook_session session;
	struct hook_geometry geometry;
	uint32_t span_mode;
	bool keeps_all; /* a ring does not overwrite what is after its `tail` */
	bool may_wait; /* a full ring waits for the recorder, and so drops nothing */
	bool trigger_jumps_back; /* the trigger's tail calls can lead to it again */
	bool has_rdtscp;
	uint64_t heartbeat, ticks_per_second, threshold;
	uint64_t ns_per_tick; /* times 2^32 */
	uint64_t sampling_mask; /* one ordinary span in `sampling_mask` + 1 is reported */
	uint64_t hits_handled; /* rings are frozen while this is behind `hits` */

	_Alignas(64) uint64_t hits;
	uint64_t claimed_rings, threads_without_ring;
	int64_t free_chunks;
	uint32_t next_chunk;
	uint32_t has_lapsed;
};

struct hook_counts {
	uint64_t started, untimed, untimed_quick, without_room, unreported, stray_ends;
	uint64_t dropped; /* records dropped for lack of room */
	uint64_t shortest, longest; /* in nanoseconds, as the buckets are */
	uint64_t buckets[DURATION_BUCKETS];
};

/* Record number N is in the chunk chunks[N / CHUNK_RECORDS % chunks_per_ring]. */
struct hook_ring {
	uint32_t tid, pid; /* as the program sees them; the ring is free while `tid` is 0 */
	uint32_t awaits_hooks; /* its thread has loaded a module, and waits until that is patched */
	uint32_t cpu; /* at its latest chunk, so that the recorder can avoid that CPU */
	uint64_t oldest, head; /* numbers of records */
	uint64_t reports_posted;
	uint64_t tail, reports_taken; /* the recorder writes these two */
	struct hook_span reports[REPORT_LIMIT];
	struct hook_counts counts;
	uint32_t chunks[];
};

struct hook_arena {
	struct hook_header *header;
	struct hook_span *open_spans;
	uint32_t *owners; /* of each chunk: its ring's index plus one, or 0 */
	uint8_t *rings;
	struct hook_record *records;
	uint64_t ring_size, size;
	struct hook_geometry geometry;
};

static inline uint64_t whole_pages(uint64_t size)
{
	return (size + 4095) & ~UINT64_C(4095);
}

static inline struct hook_arena arena_lay_out(uintptr_t start, struct hook_geometry geometry)
{
	uint64_t ring_size =
		whole_pages(sizeof(struct hook_ring) + geometry.chunks_per_ring * sizeof(uint32_t));
	uintptr_t spans = start + whole_pages(sizeof(struct hook_header));
	uintptr_t owners = spans + OPEN_SPAN_LIMIT * sizeof(struct hook_span);
	uintptr_t rings = owners + whole_pages(geometry.chunk_count * sizeof(uint32_t));
	uintptr_t records = rings + geometry.ring_count * ring_size;
	uintptr_t end = records + sizeof(struct hook_record) * CHUNK_RECORDS * geometry.chunk_count;

	return (struct hook_arena){ (void *)start,   (void *)spans, (void *)owners, (void *)rings,
				    (void *)records, ring_size,	    end - start,    geometry };
}

static inline struct hook_ring *arena_ring(const struct hook_arena *arena, uint32_t index)
{
	return (struct hook_ring *)(arena->rings + index * arena->ring_size);
}

static inline struct hook_record *arena_record(const struct hook_arena *arena,
					       const struct hook_ring *ring, uint64_t number)
{
	uint64_t chunk =
		ring->chunks[number / CHUNK_RECORDS & (arena->geometry.chunks_per_ring - 1)];

	return &arena->records[(chunk & (arena->geometry.chunk_count - 1)) * CHUNK_RECORDS +
			       number % CHUNK_RECORDS];
}

static inline uint64_t span_place(uint64_t key, unsigned attempt)
{
	return ((key >> 8) + attempt) % OPEN_SPAN_LIMIT;
}

/* For a word that the other side may be reading or writing. */
#define SHARED_GET(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)
#define SHARED_SET(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)
