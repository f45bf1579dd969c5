/* The hooks, and the ring that each thread writes to. MIT licence. */
#include <sys/syscall.h>

#include "pt-record/engines/instrument/runtime/runtime.h"

/* The compiler does not know that a site may call something, so hooks must save every register. */
#define KEEPS_REGISTERS __attribute__((no_caller_saved_registers))
#define NEAR 2048

static __thread struct thread this_thread __attribute__((tls_model("initial-exec")));

/* A signal handler may run hooks between any two instructions here. A single instruction takes the
 * record's number, so no two records get the same one. */
static inline __attribute__((always_inline)) void put(struct thread *thread,
						      struct hook_record record)
{
	uint64_t number = 1;

	__asm__ volatile("xaddq %0, %1" : "+r"(number), "+m"(thread->head));

	volatile struct hook_record *to = arena_record(&thread->arena, thread->ring, number);

	to->place = record.place;
	to->slot = record.slot;
	to->return_address = record.return_address;
	to->tsc = record.tsc;
	SHARED_SET(thread->ring->head, SHARED_GET(thread->head));
}

/* ---- Chunks */

/* Takes a free chunk, and returns its index plus one, or 0. The last quarter is kept for the first
 * chunks of new threads. */
static uint32_t take_chunk(struct thread *thread)
{
	const struct hook_arena *arena = &thread->arena;
	uint32_t count = arena->geometry.chunk_count;

	if (thread->chunk_count == arena->geometry.chunks_per_ring ||
	    arena->header->free_chunks <= (thread->chunk_count < FEWEST_CHUNKS ? 0 : count / 4))
		return 0;
	for (uint32_t tries = 0; tries < count; tries++) {
		uint32_t chunk = __sync_fetch_and_add(&arena->header->next_chunk, 1) & (count - 1);

		if (__sync_bool_compare_and_swap(&arena->owners[chunk], 0, thread->index + 1)) {
			__sync_fetch_and_sub(&arena->header->free_chunks, 1);
			thread->chunk_count++;
			return chunk + 1;
		}
	}
	return 0;
}

/* The first record that must not be overwritten. A hit freezes the newer half of every ring, and
 * the threads go on in the other half. */
static uint64_t first_kept(struct thread *thread)
{
	const struct hook_header *header = thread->arena.header;
	uint64_t handled = SHARED_GET(header->hits_handled), oldest = thread->ring->oldest;
	uint64_t half = (uint64_t)thread->chunk_count / 2 * CHUNK_RECORDS;

	if (header->keeps_all)
		return SHARED_GET(thread->ring->tail);
	if (handled == SHARED_GET(header->hits))
		return UINT64_MAX;
	if (thread->frozen_for != handled + 1)
		thread->frozen_from = thread->head > oldest + half ? thread->head - half : oldest;
	thread->frozen_for = handled + 1;
	return thread->frozen_from;
}

/* Gives the ring's next chunk its memory: a free chunk while there are any, and otherwise the
 * ring's oldest. */
static bool prepare_chunk(struct thread *thread)
{
	struct hook_ring *ring = thread->ring;
	uint64_t mask = thread->arena.geometry.chunks_per_ring - 1, kept = first_kept(thread);
	uint32_t chunk = take_chunk(thread);

	if (!chunk) {
		uint64_t reused = thread->ready - thread->chunk_count;

		if (thread->chunk_count < FEWEST_CHUNKS || (reused + 1) * CHUNK_RECORDS > kept)
			return false;
		SHARED_SET(ring->oldest, (reused + 1) * CHUNK_RECORDS);
		chunk = ring->chunks[reused & mask] + 1;
	}
	SHARED_SET(ring->chunks[thread->ready++ & mask], chunk - 1);
	return true;
}

static void note_cpu(struct thread *thread)
{
	unsigned signature = UINT32_MAX;

	if (thread->arena.header->has_rdtscp)
		__builtin_ia32_rdtscp(&signature);
	thread->ring->cpu = signature & 0xfff;
}

/* One more chunk is always ready, for the records of a signal handler that passes the limit. */
static bool make_room(struct thread *thread)
{
	uint64_t chunk = thread->head / CHUNK_RECORDS;

	note_cpu(thread);
	while (session_is_alive(thread->arena.header)) {
		if (thread->ready >= chunk + 2) {
			thread->limit = (chunk + 1) * CHUNK_RECORDS;
			return true;
		}
		if (prepare_chunk(thread))
			continue;
		if (!thread->arena.header->may_wait || thread->chunk_count < FEWEST_CHUNKS)
			break;
		nap();
	}
	return false;
}

/* ---- Threads */

static void claim_ring(struct thread *thread)
{
	const struct hook_arena *arena = &thread->arena;
	uint32_t tid = (uint32_t)system_call(SYS_gettid, 0, 0, 0);

	thread->pid = (uint32_t)system_call(SYS_getpid, 0, 0, 0);
	for (uint32_t index = 0; index < arena->geometry.ring_count; index++) {
		struct hook_ring *ring = arena_ring(arena, index);

		if (!ring->tid && __sync_bool_compare_and_swap(&ring->tid, 0, tid)) {
			SHARED_SET(ring->pid, thread->pid);
			__sync_fetch_and_add(&arena->header->claimed_rings, 1);
			thread->index = index;
			thread->ring = ring;
			note_cpu(thread);
			return;
		}
	}
	__sync_fetch_and_add(&arena->header->threads_without_ring, 1);
}

struct thread *thread_join(void)
{
	struct thread *thread = &this_thread;

	if (!thread->epoch || thread->epoch != SHARED_GET(epoch_page[0])) {
		SHARED_SET(thread->limit, 0);
		thread->ring = NULL;
		thread->head = thread->ready = thread->chunk_count = thread->frozen_for = 0;
		thread->has_lost = thread->is_in_tail_call = false;
		thread->watched = NO_SLOT;
		thread->epoch = session_join(&thread->arena);
		if (thread->epoch)
			claim_ring(thread);
	}
	return thread->ring ? thread : NULL;
}

/* ---- Hooks */

static void put_with_care(struct thread *thread, enum hook hook, struct hook_record record,
			  const uint64_t *arguments)
{
	bool has_room = thread->head < thread->limit || make_room(thread);
	bool is_hit =
		(hook > HOOK_TAIL_CALL || record.slot - thread->watched < LONGEST_UNWINDING) &&
		spans_follow(thread, hook, &record, arguments);

	/* Both ends of a loss are marked, since the recording may have only one. The chunk that is
	 * kept ready has room for the first mark. */
	if (has_room ? thread->has_lost
		     : !thread->has_lost && thread->head < thread->ready * CHUNK_RECORDS)
		put(thread, (struct hook_record){ .tsc = record.tsc,
						  (uint64_t)HOOKED_LOSS << HOOKED_KIND_SHIFT });
	if (has_room)
		put(thread, record);
	thread->has_lost = !has_room;
	thread->ring->counts.dropped += !has_room;
	if (is_hit) {
		/* Count the hit only now, so that the recorder finds the span's last record in the
		 * ring. */
		__sync_fetch_and_add(&thread->arena.header->hits, 1);
		first_kept(thread);
	}
}

/* `slot` points at the function's return address, and the hook's own return address lies below
 * that.
 *
 * A tail call into code without hooks may call back, as qsort does, or may have returned unseen.
 * Its slot tells which, and is read only if it is so near that it must be on this stack. */
static inline __attribute__((always_inline)) struct hook_record
record_of(struct thread *thread, enum hook hook, const uint64_t *slot)
{
	uint64_t kind = hook == HOOK_LEAP ? HOOKED_LEAP : hook % HOOK_TRIGGER_ENTRY;

	if (kind == HOOKED_TAIL_CALL) {
		thread->tail_slot = slot;
		thread->tail_return_address = *slot;
	} else if (kind == HOOKED_ENTRY && (uintptr_t)thread->tail_slot - (uintptr_t)slot < NEAR) {
		kind |= *thread->tail_slot == thread->tail_return_address ? HOOKED_IN_TAIL_CALL : 0;
	}

	return (struct hook_record){ now(), slot[-1] | kind << HOOKED_KIND_SHIFT, (uintptr_t)slot,
				     slot[0] };
}

/* For a thread's first record, for the first of each chunk, and for the trigger's. A signal handler
 * that interrupts this may leave by longjmp, so `busy_since` expires by itself. */
static KEEPS_REGISTERS __attribute__((noinline)) void
slow_path(enum hook hook, const uint64_t *slot, const uint64_t *arguments)
{
	struct thread *thread = &this_thread;

	if (!SHARED_GET(control.wanted))
		return;

	struct hook_record record = record_of(thread, hook, slot);
	uint64_t epoch = thread->epoch;

	if (record.tsc - thread->busy_since < UINT32_MAX) {
		thread->has_lost = true;
		return;
	}
	SHARED_SET(thread->busy_since, record.tsc);
	if (thread_join()) {
		/* Joining takes microseconds, which are no part of a span that begins here. */
		record.tsc = thread->epoch == epoch ? record.tsc : now();
		put_with_care(thread, hook, record, arguments);
	} else if (thread->epoch) {
		session_is_alive(thread->arena.header);
	}
	SHARED_SET(thread->busy_since, 0);
}

static inline __attribute__((always_inline)) void fast_path(enum hook hook, const uint64_t *slot)
{
	struct thread *thread = &this_thread;

	if (__builtin_expect(thread->epoch != epoch_page[0] || thread->head >= thread->limit ||
				     (uintptr_t)slot - thread->watched < LONGEST_UNWINDING,
			     0))
		slow_path(hook, slot, NULL);
	else
		put(thread, record_of(thread, hook, slot));
}

#define EXPORTED KEEPS_REGISTERS __attribute__((visibility("default")))

#define DEFINE_HOOK(name, ...)    \
	EXPORTED void name(void); \
	EXPORTED void name(void)  \
	{                         \
		__VA_ARGS__;      \
	}

DEFINE_HOOK(pt_tools_entry, fast_path(HOOK_ENTRY, __builtin_dwarf_cfa()))
DEFINE_HOOK(pt_tools_return, fast_path(HOOK_RETURN, __builtin_dwarf_cfa()))
DEFINE_HOOK(pt_tools_tail_call, fast_path(HOOK_TAIL_CALL, __builtin_dwarf_cfa()))
DEFINE_HOOK(pt_tools_leap, fast_path(HOOK_LEAP, __builtin_dwarf_cfa()))
DEFINE_HOOK(pt_tools_trigger_return, slow_path(HOOK_TRIGGER_RETURN, __builtin_dwarf_cfa(), NULL))
DEFINE_HOOK(pt_tools_trigger_tail_call,
	    slow_path(HOOK_TRIGGER_TAIL_CALL, __builtin_dwarf_cfa(), NULL))
DEFINE_HOOK(pt_tools_until, slow_path(HOOK_UNTIL, __builtin_dwarf_cfa(), NULL))

EXPORTED void pt_tools_trigger_entry(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
EXPORTED void pt_tools_trigger_entry(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
				     uint64_t f)
{
	slow_path(HOOK_TRIGGER_ENTRY, __builtin_dwarf_cfa(), (uint64_t[]){ a, b, c, d, e, f });
}
