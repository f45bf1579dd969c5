#include "pt-record/engines/instrument/arena.h"

#include <cpuid.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "pt-record/system/memory_limit.h"
#include "pt-record/system/proc.h"

#define CHUNK_SIZE (CHUNK_RECORDS * sizeof(struct hook_record))
#define FEWEST_RINGS 512
#define MOST_RINGS 16384
#define MOST_BUSY_THREADS 16
#define TABLES_LIMIT (64 * MIB) /* for all rings' lists of chunks */

static uint64_t ipc_namespace_of(uint32_t pid)
{
	struct stat status;

	return stat(proc_path(pid, "ns/ipc").text, &status) == 0 ? status.st_ino : 0;
}

struct arena_tenant arena_tenant_of(uint32_t pid)
{
	pid = pid ? proc_live_thread(pid) : (uint32_t)getpid();
	return (struct arena_tenant){ proc_effective_user(pid), ipc_namespace_of(pid) };
}

/* A ring is twice `ring_size`, since one half takes new records while the other is frozen. There
 * are chunks enough for full rings for a few busy threads, and for the smallest rings for all
 * others. */
static struct hook_geometry geometry_for(uint64_t ring_size, size_t thread_count)
{
	uint64_t per_ring = max_u64(2 * ring_size / CHUNK_SIZE, 2 * FEWEST_CHUNKS);
	uint64_t rings = min_u64(max_u64(4 * thread_count, FEWEST_RINGS), MOST_RINGS);
	uint64_t busy = min_u64(2 * (uint64_t)sysconf(_SC_NPROCESSORS_ONLN), MOST_BUSY_THREADS);
	uint64_t chunks = 1;

	rings = min_u64(rings, TABLES_LIMIT / (per_ring * sizeof(uint32_t)));
	while (chunks < max_u64(busy * per_ring, 2 * FEWEST_CHUNKS * rings) &&
	       (chunks < 2 * per_ring || 2 * chunks * CHUNK_SIZE <= memory_limit() / 16))
		chunks *= 2;
	return (struct hook_geometry){ (uint32_t)chunks, (uint32_t)per_ring, (uint32_t)rings };
}

/* Enters the arena's IPC namespace. Returns a descriptor for coming back, 0 if it is our own, or
 * -1. */
static int enter_namespace(struct error *err, const struct arena *arena)
{
	if (arena->ipc_namespace < 0)
		return 0;

	AUTO(close_fd) int own = open("/proc/thread-self/ns/ipc", O_RDONLY | O_CLOEXEC);

	if (own < 0 || setns(arena->ipc_namespace, CLONE_NEWIPC) < 0)
		return error_errno(
			err, "cannot enter the target's container; run as root, or inside it");
	return take_fd(&own);
}

static void leave_namespace(const int *own)
{
	if (*own <= 0)
		return;
	setns(*own, CLONE_NEWIPC);
	close(*own);
}

/* The segment is marked for removal at once, so it vanishes when the last process detaches. Linux
 * lets it be attached until then. */
static int map_segment(struct error *err, struct arena *arena, struct hook_geometry geometry)
{
	AUTO(leave_namespace) int own = enter_namespace(err, arena);
	uint32_t secret = 0;

	if (own < 0)
		return -1;

	int id = shmget(IPC_PRIVATE, arena_lay_out(0, geometry).size, S_IRUSR | S_IWUSR);
	void *start = id < 0 ? MAP_FAILED : shmat(id, NULL, 0);
	int failure = errno;

	shmctl(id, IPC_RMID, NULL);
	errno = failure;
	if (start == MAP_FAILED)
		return error_errno(
			err,
			"cannot make the memory for the rings (lower --snapshot-size, or see kernel.shmmax)");
	arena->shared = arena_lay_out((uintptr_t)start, geometry);
	if (getrandom(&secret, sizeof(secret), 0) < 0)
		return error_errno(err, "cannot get a random number");
	arena->session = (uint64_t)(secret | 1) << 32 | (uint32_t)id;
	return 0;
}

static bool has_rdtscp(void)
{
	unsigned unused, features = 0;

	__get_cpuid(0x80000001, &unused, &unused, &unused, &features);
	return features >> 27 & 1;
}

DEFINE_CLEANUP(struct arena *, arena_destroy)

int arena_create(struct error *err, uint32_t pid, uint64_t ring_size, size_t thread_count,
		 struct arena **ret)
{
	struct hook_geometry geometry = geometry_for(ring_size, thread_count);
	AUTO(arena_destroyp) struct arena *arena = calloc(1, sizeof(*arena));

	if (!arena)
		return error_memory(err);
	arena->tenant = arena_tenant_of(pid);
	arena->ipc_namespace = -1;
	if (arena->tenant.ipc_namespace != arena_tenant_of(0).ipc_namespace &&
	    (arena->ipc_namespace = open(proc_path(proc_live_thread(pid), "ns/ipc").text,
					 O_RDONLY | O_CLOEXEC)) < 0)
		return error_errno(err, "cannot reach the container of process %u", pid);
	arena->rings = calloc(geometry.ring_count, sizeof(*arena->rings));
	if (!arena->rings)
		return error_memory(err);
	if (map_segment(err, arena, geometry) < 0)
		return -1;
	/* The pages count against whoever touches them first, which must not be the target. */
	for (uint64_t at = 0; at < arena->shared.size; at += 4 * KIB)
		((volatile uint8_t *)arena->shared.header)[at] = 0;
	madvise(arena->shared.header, arena->shared.size, MADV_DONTFORK);
	*arena->shared.header =
		(struct hook_header){ arena->session, geometry, .has_rdtscp = has_rdtscp(),
				      .free_chunks = geometry.chunk_count };
	*ret = TAKE(arena);
	return 0;
}

void arena_destroy(struct arena *arena)
{
	if (!arena)
		return;
	if (arena->shared.header) {
		SHARED_SET(arena->shared.header->has_lapsed, true);
		madvise(arena->shared.open_spans, arena->shared.size - 4 * KIB, MADV_REMOVE);
		shmdt(arena->shared.header);
	}
	close_fd(&arena->ipc_namespace);
	free(arena->rings);
	free(arena);
}

int arena_set_open(struct error *err, struct arena *arena, bool is_open)
{
	struct shmid_ds segment = { .shm_perm = { .uid = is_open ? arena->tenant.uid : geteuid(),
						  .gid = getegid(),
						  .mode = is_open ? S_IRUSR | S_IWUSR : 0 } };
	AUTO(leave_namespace) int own = enter_namespace(err, arena);

	if (own < 0)
		return -1;
	if (shmctl((int)(uint32_t)arena->session, IPC_SET, &segment) < 0)
		return error_errno(err, "cannot share the rings with user %u", arena->tenant.uid);
	arena->is_open = is_open;
	return 0;
}

/* ---- Rings */

struct record_range arena_records(const struct arena *arena, const struct ring_state *ring)
{
	struct hook_ring *shared = arena_shared_ring(arena, ring);
	uint64_t most = (uint64_t)arena->shared.geometry.chunks_per_ring * CHUNK_RECORDS;
	uint64_t end = min_u64(SHARED_GET(shared->head), UINT64_MAX / sizeof(struct hook_record));
	uint64_t first = max_u64(SHARED_GET(shared->oldest), end - min_u64(end, most));

	return (struct record_range){ min_u64(first, end), end };
}

void arena_copy(const struct arena *arena, const struct ring_state *ring,
		struct record_range *range, struct buffer *ret)
{
	const struct hook_ring *shared = arena_shared_ring(arena, ring);

	ret->size = 0;
	buffer_reserve(ret, (range->end - range->first) * sizeof(struct hook_record));
	for (uint64_t at = range->first, count; at < range->end; at += count) {
		count = min_u64(range->end - at, CHUNK_RECORDS - at % CHUNK_RECORDS);
		buffer_append(ret, arena_record(&arena->shared, shared, at),
			      count * sizeof(struct hook_record));
	}
	__atomic_thread_fence(__ATOMIC_ACQUIRE);

	uint64_t first = min_u64(max_u64(SHARED_GET(shared->oldest), range->first), range->end);

	if (!ret->failed)
		buffer_drop_front(ret, (first - range->first) * sizeof(struct hook_record));
	range->first = first;
}

bool arena_is_crowded(const struct arena *arena)
{
	const struct hook_geometry *geometry = &arena->shared.geometry;
	uint32_t used = 0;

	ARENA_EACH_RING(ring, arena)
	used++;
	return used > geometry->ring_count / 4 ||
	       SHARED_GET(arena->shared.header->free_chunks) <= geometry->chunk_count / 2;
}

void arena_free_ring(struct arena *arena, struct ring_state *ring)
{
	struct hook_ring *shared = arena_shared_ring(arena, ring);
	uint32_t owner = (uint32_t)(ring - arena->rings) + 1;
	int64_t freed = 0;

	for (uint32_t chunk = 0; chunk < arena->shared.geometry.chunk_count; chunk++) {
		if (arena->shared.owners[chunk] != owner)
			continue;
		SHARED_SET(arena->shared.owners[chunk], 0);
		freed++;
	}
	__sync_fetch_and_add(&arena->shared.header->free_chunks, freed);
	memset(&shared->pid, 0, sizeof(*shared) - offsetof(struct hook_ring, pid));
	SHARED_SET(shared->tid, 0);
	*ring = (struct ring_state){ 0 };
}
