/* The memory that the recorder shares with the processes of one user: see runtime/protocol.h.
 *
 * It is a System V segment, because a process can attach one with a single call, in any chroot and
 * with no descriptor, and because nobody can shrink it. The program may write anything there. */
#pragma once

#include "common/util/buffer.h"
#include "pt-record/engines/instrument/runtime/protocol.h"
#include "pt-record/settings/settings.h"

/* Who may attach an arena. */
struct arena_tenant {
	uint32_t uid;
	uint64_t ipc_namespace; /* its inode */
};

/* What the recorder knows of a ring. All zeros means that the ring is free. */
struct ring_state {
	uint32_t pid, tid; /* as the recorder sees them; UNKNOWN_ID if they could not be found */
	uint32_t stream; /* numbers each use of a ring, from 1 */
	bool is_verified; /* the thread was confirmed to be the target's */
	bool is_recorded; /* the user asked for this thread */
	uint64_t exit_time; /* when it was found gone, on the monotonic clock; or 0 */
	uint64_t reports_taken;
	uint64_t drained; /* the head at the last drain */
	uint64_t polled; /* the head at the last poll, plus one */
	uint64_t judged, judged_at,
		/* For the budget: the head, the time and the CPU time at the last judgement. */
		judged_cpu_time;
};

struct arena {
	struct hook_arena shared;
	hook_session session;
	struct arena_tenant tenant;
	int ipc_namespace; /* or -1 for our own */
	bool is_open; /* the tenant may attach it */
	struct ring_state *rings;
	uint32_t first_pid; /* a process that exited unseen is taken to have this one's code */
	uint32_t used_rings; /* no ring from this index on has been seen in use */
	uint64_t claimed_rings, hits_seen; /* the header's counts, when they were last acted on */
};

/* A `pid` of 0 means the recorder itself. */
struct arena_tenant arena_tenant_of(uint32_t pid);
/* Creates an arena for the processes with `pid`'s user and IPC namespace. A snapshot is to hold
 * `ring_size` bytes of each thread. */
int arena_create(struct error *err, uint32_t pid, uint64_t ring_size, size_t thread_count,
		 struct arena **ret);
/* Tells the processes that are still attached that the recording is over, and frees the memory. */
void arena_destroy(struct arena *arena);
/* While the arena is closed, not even the tenant's other processes can attach it. */
int arena_set_open(struct error *err, struct arena *arena, bool is_open);

static inline struct hook_ring *arena_shared_ring(const struct arena *arena,
						  const struct ring_state *ring)
{
	return arena_ring(&arena->shared, (uint32_t)(ring - arena->rings));
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `ring` is a name being declared */
#define ARENA_EACH_RING(ring, arena)                              \
	for (struct ring_state *ring = (arena)->rings;            \
	     ring < (arena)->rings + (arena)->used_rings; ring++) \
		if (ring->stream)
/* NOLINTEND(bugprone-macro-parentheses) */

struct record_range {
	uint64_t first, end;
};

/* The records that the ring has now. */
struct record_range arena_records(const struct arena *arena, const struct ring_state *ring);
/* Replaces the contents of `ret` with the range's records. Records that were overwritten meanwhile
 * are left out, and `range->first` is raised past them. */
void arena_copy(const struct arena *arena, const struct ring_state *ring,
		struct record_range *range, struct buffer *ret);
/* Whether rings or chunks are getting scarce. */
bool arena_is_crowded(const struct arena *arena);
/* The ring's thread must be gone. */
void arena_free_ring(struct arena *arena, struct ring_state *ring);
