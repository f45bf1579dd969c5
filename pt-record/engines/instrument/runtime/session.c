/* Attaches the recorder's arena, and lets go of it. MIT licence. */
#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <time.h>

#include "pt-record/engines/instrument/runtime/runtime.h"

#define PAGE 4096
#define LONGEST_ATTACHING 500000 /* ticks of the TSC */

/* The first word is the epoch, and the second is session_join's lock. The kernel zeroes the page in
 * a forked child, whose threads thus take rings of their own. */
uint64_t epoch_page[PAGE / sizeof(uint64_t)] __attribute__((aligned(PAGE)));
struct hook_control control = { .epoch = epoch_page };

static struct hook_module *modules;
static struct hook_arena arena;
static uint64_t last_epoch;

/* Waits as on a contended mutex, since --trigger @busy would take a sleep for the program's idle
 * wait. */
void nap(void)
{
	const uint32_t contended = 2;
	const struct timespec length = { .tv_nsec = 100000 };

	system_call4(SYS_futex, (long)&contended, FUTEX_WAIT_PRIVATE, contended, (long)&length);
}

/* ---- Switching off */

static bool calls_stub(const struct hook_module *module, const uint8_t *at)
{
	int32_t distance;

	if (*at != CALL_OPCODE)
		return false;
	__builtin_memcpy(&distance, at + 1, sizeof(distance));

	uint64_t offset = (uintptr_t)at + SITE_SIZE + (uint64_t)distance - (uintptr_t)module->stubs;

	for (size_t i = 0; offset < HOOK_COUNT * STUB_SIZE && i < MOST_LOOKALIKES; i++) {
		if (module->lookalikes[i] == at)
			return false;
	}
	return offset < HOOK_COUNT * STUB_SIZE && offset % STUB_SIZE == 0;
}

/* No thread can see half of a change to one byte. Where the host forbids writable code, the sites
 * go on calling hooks, which return at once. */
static void switch_sites_off(const struct hook_module *module)
{
	long start = (long)module->text & -PAGE, size = (long)module->text_end - start;

	if (!start ||
	    system_call(SYS_mprotect, start, size, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
		return;
	for (uint8_t *at = module->text; at + SITE_SIZE <= module->text_end; at++) {
		if (calls_stub(module, at)) {
			SHARED_SET(*at, IDLE_OPCODE);
			at += SITE_SIZE - 1;
		}
	}
	system_call(SYS_mprotect, start, size, PROT_READ | PROT_EXEC);
}

/* Switches the hooks off, in one thread only. Another may still be inside a hook, so the arena
 * stays mapped. */
static void give_up(hook_session session)
{
	if (!session || !__sync_bool_compare_and_swap(&control.wanted, session, 0))
		return;
	SHARED_SET(epoch_page[0], 0);
	__atomic_store_n(&control.patching_until, now() + UINT32_MAX, __ATOMIC_SEQ_CST);
	for (struct hook_module *module = modules; module; module = module->next) {
		switch_sites_off(module);
		SHARED_SET(module->armed_for, 0);
	}
	SHARED_SET(control.patching_until, 0);
}

bool session_is_fresh(const struct hook_header *header, int64_t seconds)
{
	return (int64_t)(now() - SHARED_GET(header->heartbeat)) <
		       seconds * (int64_t)header->ticks_per_second &&
	       !header->has_lapsed;
}

bool session_is_alive(const struct hook_header *header)
{
	if (session_is_fresh(header, LAPSE_SECONDS))
		return true;
	if (header != arena.header || SHARED_GET(control.wanted) != control.attached)
		return false;
	give_up(control.attached);
	/* The recorder may only have been stopped, and must learn that its rings are empty now. */
	SHARED_SET(arena.header->has_lapsed, true);
	system_call(SYS_madvise, (long)arena.open_spans, (long)(arena.size - PAGE), MADV_REMOVE);
	return false;
}

/* ---- Attaching */

static bool is_power_of_two(uint32_t count)
{
	return count && !(count & (count - 1));
}

/* Returns 0 or a negative errno. The segment is checked, since its id may have been reused. */
static long attach(hook_session session)
{
	long id = (uint32_t)session;
	struct shmid_ds segment;
	long start = system_call(SYS_shmat, id, 0, 0);

	if (start < 0)
		return start;
	segment.shm_segsz = 0;
	system_call(SYS_shmctl, id, IPC_STAT, (long)&segment);

	const struct hook_header *header = (void *)start;
	struct hook_geometry geometry = *(const volatile struct hook_geometry *)&header->geometry;
	struct hook_arena found = arena_lay_out((uintptr_t)start, geometry);

	if (header->session != session || !is_power_of_two(geometry.chunk_count) ||
	    !is_power_of_two(geometry.chunks_per_ring) || geometry.ring_count > UINT16_MAX ||
	    found.size != segment.shm_segsz) {
		system_call(SYS_shmdt, start, 0, 0);
		return -EINVAL;
	}
	/* An arena can never be unmapped, so a new arena of the same shape is mapped over the old
	 * one. */
	if (found.size == arena.size && found.ring_size == arena.ring_size &&
	    geometry.chunk_count == arena.geometry.chunk_count &&
	    system_call(SYS_shmat, id, (long)arena.header, SHM_REMAP) >= 0) {
		system_call(SYS_shmdt, start, 0, 0);
		found = arena_lay_out((uintptr_t)arena.header, geometry);
	}
	system_call(SYS_madvise, (long)found.header, (long)found.size, MADV_DONTDUMP);
	arena = found;
	SHARED_SET(control.attached, session);
	return system_call(SYS_madvise, (long)epoch_page, PAGE, MADV_WIPEONFORK);
}

/* The second word of the page holds the time at which a thread began to attach. Other threads wait
 * only as long as that should take, and otherwise try again at their next records. */
uint64_t session_join(struct hook_arena *ret)
{
	if (!SHARED_GET(epoch_page[0]) && __sync_bool_compare_and_swap(&epoch_page[1], 0, now())) {
		hook_session wanted = SHARED_GET(control.wanted);
		long result = wanted && wanted != control.attached ? attach(wanted) : 0;

		if (result < 0) {
			control.failure = (uint64_t)-result;
			give_up(wanted);
		} else if (wanted && !epoch_page[0]) {
			SHARED_SET(epoch_page[0], ++last_epoch);
		}
		SHARED_SET(epoch_page[1], 0);
	}
	while (now() - SHARED_GET(epoch_page[1]) < LONGEST_ATTACHING)
		__builtin_ia32_pause();

	uint64_t epoch = SHARED_GET(epoch_page[0]);

	*ret = arena;
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return epoch == SHARED_GET(epoch_page[0]) && SHARED_GET(control.wanted) ? epoch : 0;
}

/* ---- Modules. The dynamic linker loads and unloads one at a time. */

static hook_session inherited_session(void)
{
	hook_session session = 0;

	for (const char *digit = secure_getenv(HOOKS_VARIABLE); digit && *digit; digit++)
		session = 10 * session + (uint64_t)(*digit - '0');
	return session;
}

void session_add_module(struct hook_module *module)
{
	if (!modules && !last_epoch && !control.wanted)
		control.wanted = inherited_session();
	module->next = modules;
	SHARED_SET(modules, module);
	SHARED_SET(module->control, &control);
}

void session_remove_module(struct hook_module *module)
{
	for (struct hook_module **link = &modules; *link; link = &(*link)->next) {
		if (*link == module) {
			SHARED_SET(*link, module->next);
			break;
		}
	}
	__atomic_store_n(&module->control, NULL, __ATOMIC_SEQ_CST);
}
