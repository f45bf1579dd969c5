#include "pt-record/engines/instrument/tenants.h"

#include <signal.h>
#include <sys/stat.h>
#include <x86intrin.h>

#include "common/util/notice.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/proc.h"
#include "pt-record/system/target_files.h"

#define MOST_GENERATIONS 16

/* ---- Arenas */

bool tenants_beat(struct tenants *tenants)
{
	bool has_lapsed = false;

	ARRAY_EACH(arena, &tenants->arenas) {
		SHARED_SET((*arena)->shared.header->heartbeat, __rdtsc());
		has_lapsed |= SHARED_GET((*arena)->shared.header->has_lapsed);
	}
	return !has_lapsed;
}

static void publish_rules(const struct tenants *tenants)
{
	ARRAY_EACH(arena, &tenants->arenas) {
		struct hook_header *header = (*arena)->shared.header;

		header->span_mode = tenants->rules.span_mode;
		header->keeps_all = tenants->rules.keeps_all;
		header->may_wait = tenants->rules.may_wait;
		header->trigger_jumps_back = tenants->rules.trigger_jumps_back;
		header->threshold = tenants->rules.threshold;
		header->ticks_per_second = tenants->clock->ticks_per_second;
		header->ns_per_tick = tenants->clock->ns_per_tick;
	}
}

static int open_arena(struct error *err, struct tenants *tenants, uint32_t pid, struct arena **ret)
{
	struct arena_tenant tenant = arena_tenant_of(pid);

	ARRAY_EACH(arena, &tenants->arenas) {
		*ret = *arena;
		if ((*ret)->tenant.uid == tenant.uid &&
		    (*ret)->tenant.ipc_namespace == tenant.ipc_namespace)
			return arena_set_open(err, *ret, true);
	}
	if (ARRAY_RESERVE(err, &tenants->arenas, tenants->arenas.count + 1) < 0 ||
	    arena_create(err, pid, tenants->ring_size,
			 threads_count(tenants->monitor->context.pids), ret) < 0 ||
	    ARRAY_PUSH(err, &tenants->arenas, *ret) < 0)
		return -1;
	publish_rules(tenants);
	tenants_beat(tenants);
	return arena_set_open(err, *ret, true);
}

int tenants_share_arena(struct error *err, struct tenants *tenants, struct arena **ret)
{
	return open_arena(err, tenants, 0, ret);
}

/* Closes the arenas that no process is about to join. A command's stays open, since any descendant
 * may yet come. */
static int close_arenas(struct error *err, struct tenants *tenants)
{
	ARRAY_EACH(arena, &tenants->arenas) {
		bool is_awaited = tenants->monitor->context.settings->command.count;

		ARRAY_EACH(tenant, &tenants->all)
			is_awaited |= tenant->arena == *arena && !tenant->has_joined;
		if ((*arena)->is_open && !is_awaited && arena_set_open(err, *arena, false) < 0)
			return -1;
	}
	return 0;
}

/* ---- Files */

static int set_trigger(struct error *err, struct tenants *tenants, const struct elf_file *file,
		       uint64_t inode, struct hooked_file *hooked)
{
	const struct engine_context *context = &tenants->monitor->context;
	AUTO(array_free) site_list places = { 0 };
	int worst = TRIGGER_FITS;

	if (recorder_search_file(err, context->recorder, file, inode, &places) < 0)
		return -1;
	ARRAY_EACH(place, &places) {
		int fit = hooked_file_set_trigger(err, hooked, place,
						  settings_time_calls(context->settings));

		if (fit < 0)
			return -1;
		worst = fit > worst ? fit : worst;
	}
	tenants->rules.trigger_jumps_back |= hooked && hooked->trigger_jumps_back;
	publish_rules(tenants);
	return worst;
}

/* Returns 1 if the file is new, 0 if not, or -1. */
static int number_file(struct error *err, struct tenants *tenants, int fd, uint32_t *ret)
{
	struct stat status = { 0 };

	fstat(fd, &status);

	uint64_t key[] = { status.st_dev, status.st_ino, (uint64_t)status.st_mtim.tv_sec,
			   (uint64_t)status.st_mtim.tv_nsec };
	int is_new = intern_add(err, &tenants->file_keys, key, sizeof(key), ret);

	return is_new < 0 || ARRAY_EXTEND(err, &tenants->files, (size_t)*ret + 1) < 0 ? -1 : is_new;
}

int tenants_read_file(struct error *err, struct tenants *tenants, const struct elf_file *file,
		      int fd, struct hooked_file **ret)
{
	struct stat status = { 0 };
	uint32_t number;
	int is_new = number_file(err, tenants, fd, &number);

	if (is_new < 0 || (!tenants->files.items[number] &&
			   hooked_file_read(err, file, &tenants->files.items[number]) < 0))
		return -1;
	*ret = tenants->files.items[number];
	fstat(fd, &status);
	return tenants->monitor->context.target
		       ? set_trigger(err, tenants, file, status.st_ino, *ret)
		       : TRIGGER_FITS;
}

static int find_file(struct error *err, struct tenants *tenants,
		     const struct sideband_record *mapping, struct hooked_file **ret)
{
	AUTO(close_fd)
	int fd = mapping->mmap.inode
			 ? target_open_mapped_file(mapping, tenants->monitor->context.pids)
			 : -1;
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	struct error ignored;
	uint32_t number;
	int is_new = fd < 0 ? 0 : number_file(err, tenants, fd, &number);

	*ret = fd < 0 || is_new < 0 ? NULL : tenants->files.items[number];
	if (is_new <= 0 || elf_file_from_fd(&ignored, fd, mapping->mmap.path, &file) < 0)
		return is_new < 0 ? -1 : 0;

	int fit = tenants_read_file(err, tenants, file, fd, ret);

	if (fit == TRIGGER_HAS_NO_HOOK && tenants->times_trigger) {
		ledger_lose(LOSS_TRIGGER_SITES, 1);
		notice("the trigger has no hook in %s, so its calls there are not seen; build that with hooks, or use --engine sample",
		       mapping->mmap.path);
	}
	tenants_beat(tenants);
	return fit < 0 ? -1 : 0;
}

static int list_modules(struct error *err, struct tenants *tenants, uint32_t pid, module_list *ret)
{
	AUTO(record_list_free) struct record_list records = { 0 };

	if (proc_describe_code(err, pid, proc_live_thread(pid), &records) < 0)
		return -1;
	ARRAY_EACH(listed, &records.records) {
		struct sideband_record mapping = record_list_get(&records, listed);
		struct hooked_file *file;

		if (find_file(err, tenants, &mapping, &file) < 0)
			return -1;
		if (!file)
			continue;

		uint64_t offset =
			file->stubs - file->text + file->text_offset - mapping.mmap.offset;

		if (offset < mapping.mmap.size &&
		    ARRAY_PUSH(err, ret,
			       (struct loaded_module){ file, .bias = mapping.mmap.start + offset -
								     file->stubs }) < 0)
			return -1;
	}
	return 0;
}

/* ---- Processes */

static struct tenant *find_tenant(const struct tenants *tenants, uint32_t pid)
{
	ARRAY_EACH(tenant, &tenants->all) {
		if (tenant->patcher.pid == pid)
			return tenant;
	}
	return NULL;
}

static void remove_tenant(struct tenants *tenants, struct tenant *tenant)
{
	patcher_close(&tenant->patcher);
	ARRAY_REMOVE(&tenants->all, (size_t)(tenant - tenants->all.items), 1);
}

/* Only the process's control block shows that it has joined. A ring with its id may belong to the
 * program that it ran before an exec. */
static void note_joining(struct tenant *tenant, const struct hook_control *control)
{
	tenant->has_joined |= control->attached == tenant->arena->session;
}

/* The process may have been given one of our arenas already, or been forked from a process that
 * was. */
static int give_arena(struct error *err, struct tenants *tenants, struct tenant *tenant)
{
	struct hook_control control = { 0 };

	patcher_read_control(&tenant->patcher, &control);
	ARRAY_EACH(arena, &tenants->arenas) {
		if ((*arena)->session == control.wanted) {
			tenant->arena = *arena;
			note_joining(tenant, &control);
			return tenant->has_joined ? 0 : arena_set_open(err, *arena, true);
		}
	}
	if (open_arena(err, tenants, tenant->patcher.pid, &tenant->arena) < 0)
		return -1;
	return patcher_set_session(err, &tenant->patcher, tenant->arena->session);
}

static int arm(struct error *err, struct tenants *tenants, struct tenant *tenant,
	       const module_list *modules)
{
	ARRAY_EACH(module, modules) {
		if (!patcher_sees_module(&tenant->patcher, module))
			continue;
		if ((!tenant->arena && give_arena(err, tenants, tenant) < 0) ||
		    patcher_arm(err, &tenant->patcher, *module, tenant->arena->session) < 0)
			return -1;
		tenants->had_any |= module->file->functions.count != 0;
		tenants_beat(tenants);
	}
	return patcher_catch_up(err, &tenant->patcher);
}

/* Errors are ignored here, since they recur when the process is added. */
int tenants_prepare(struct error *err, struct tenants *tenants, uint32_t pid)
{
	AUTO(array_free) module_list modules = { 0 };
	struct arena *arena;

	if (list_modules(err, tenants, pid, &modules) < 0 ||
	    (modules.count && open_arena(err, tenants, pid, &arena) < 0))
		return error_is_memory(err) ? -1 : 0;
	return 0;
}

int tenants_add(struct error *err, struct tenants *tenants, uint32_t pid)
{
	AUTO(array_free) module_list modules = { 0 };
	struct tenant *tenant = find_tenant(tenants, pid);

	if (tenant && (tenant->is_stale || !patcher_is_current(&tenant->patcher)))
		remove_tenant(tenants, TAKE(tenant));
	if (list_modules(err, tenants, pid, &modules) < 0)
		return -1;
	if (!modules.count)
		return 0;
	if (!tenant) {
		if (ARRAY_PUSH(err, &tenants->all,
			       (struct tenant){ .inner_pid = proc_inner_pid(pid),
						.since = clock_ns(CLOCK_MONOTONIC) }) < 0)
			return -1;
		tenant = &ARRAY_LAST(&tenants->all);
		if (patcher_open(err, &tenant->patcher, pid, tenants->clock->ticks_per_second) <
		    0) {
			remove_tenant(tenants, tenant);
			return err->errno_value == ESRCH ? 0 : -1;
		}
	}

	int result = monitor_describe_unwatched(err, tenants->monitor, pid) < 0
			     ? -1
			     : arm(err, tenants, tenant, &modules);

	if (tenant->arena)
		return result < 0 ? -1 : 1;
	remove_tenant(tenants, tenant);
	return result;
}

static void tell_failure(struct tenants *tenants, const char *message)
{
	ledger_lose(LOSS_UNTRACED, 1);
	if (!tenants->has_told_failure)
		notice("some calls are not recorded: %s", message);
	tenants->has_told_failure = true;
}

int tenants_try_to_add(struct error *err, struct tenants *tenants, uint32_t pid)
{
	int result = tenants_add(err, tenants, pid);

	if (result >= 0 || error_is_memory(err))
		return result;
	tell_failure(tenants, err->message);
	return 1;
}

void tenants_note_exec(struct tenants *tenants, uint32_t pid, uint64_t time)
{
	struct tenant *tenant = find_tenant(tenants, pid);

	if (tenant && tenant->since < time)
		tenant->is_stale = true;
}

bool tenants_had_armed(const struct tenants *tenants, uint32_t pid, uint64_t time)
{
	const struct tenant *tenant = find_tenant(tenants, pid);

	return tenant && tenant->patcher.armed_at < time && !tenant->is_stale;
}

int tenants_catch_up(struct error *err, struct tenants *tenants)
{
	ARRAY_EACH(tenant, &tenants->all) {
		if (patcher_catch_up(err, &tenant->patcher) < 0)
			return -1;
	}
	return 0;
}

/* ---- Rings. The program writes their ids, so those are unchecked, and may be of another
 * namespace. */

static bool is_targets(const struct tenants *tenants, uint32_t pid)
{
	const struct engine_context *context = &tenants->monitor->context;

	for (int i = 0; i < MOST_GENERATIONS && pid && pid != UNKNOWN_ID; i++) {
		if (id_list_has(context->pids, pid) ||
		    processes_find(recorder_processes(context->recorder), pid))
			return true;
		pid = proc_parent(pid);
	}
	return false;
}

static bool may_be_writer(const struct arena *arena, uint32_t pid, uint32_t inner_pid)
{
	return proc_inner_pid(pid) == inner_pid &&
	       (arena->ipc_namespace < 0 ||
		arena_tenant_of(pid).ipc_namespace == arena->tenant.ipc_namespace);
}

/* UNKNOWN_ID if no live process of the target fits. */
static uint32_t find_process(const struct tenants *tenants, const struct arena *arena,
			     uint32_t inner_pid)
{
	ARRAY_EACH(tenant, &tenants->all) {
		if (tenant->arena == arena && tenant->inner_pid == inner_pid)
			return tenant->patcher.pid;
	}
	if (may_be_writer(arena, inner_pid, inner_pid) && is_targets(tenants, inner_pid))
		return inner_pid;
	MAP_EACH(slot, &recorder_processes(tenants->monitor->context.recorder)->by_pid) {
		if (may_be_writer(arena, (uint32_t)slot->key, inner_pid))
			return (uint32_t)slot->key;
	}
	return UNKNOWN_ID;
}

static uint32_t find_thread(uint32_t pid, uint32_t inner_pid, uint32_t inner_tid)
{
	AUTO(array_free) id_list tids = { 0 };
	struct error gone;

	if (pid == inner_pid)
		return tgkill((pid_t)pid, (pid_t)inner_tid, 0) == 0 ? inner_tid : UNKNOWN_ID;
	proc_list_threads(&gone, pid, &tids);
	for (size_t i = tids.count; i-- > 0;) {
		if (proc_inner_pid(tids.items[i]) == inner_tid)
			return tids.items[i];
	}
	return UNKNOWN_ID;
}

static bool shares_our_ids(const struct tenants *tenants, const struct arena *arena)
{
	ARRAY_EACH(tenant, &tenants->all) {
		if (tenant->arena == arena && tenant->inner_pid != tenant->patcher.pid)
			return false;
	}
	return true;
}

static bool is_wanted(const struct monitor *monitor, uint32_t tid)
{
	ARRAY_EACH(thread, &monitor->threads) {
		if (thread->tid == tid)
			return true;
	}
	return monitor->follows_new_threads;
}

static int take_up(struct error *err, struct tenants *tenants, struct arena *arena,
		   struct ring_state *ring, struct thread_id inner)
{
	uint32_t pid = find_process(tenants, arena, inner.pid);
	uint32_t tid = pid == UNKNOWN_ID ? pid : find_thread(pid, inner.pid, inner.tid);
	struct thread_id id = { pid, tid };

	/* For a thread that has gone already, the ids serve only as labels. */
	if (tid == UNKNOWN_ID && shares_our_ids(tenants, arena))
		id = inner;
	ledger_lose(LOSS_EXITED_THREADS, id.tid == UNKNOWN_ID);
	/* After an exec, the thread's old ring has no writer. */
	ARENA_EACH_RING(other, arena)
	{
		if (other->tid == id.tid && !other->exit_time)
			other->exit_time = clock_ns(CLOCK_MONOTONIC);
	}
	*ring = (struct ring_state){ id.pid, id.tid, ++tenants->last_stream,
				     .is_verified = tid != UNKNOWN_ID,
				     .is_recorded = id.tid != UNKNOWN_ID &&
						    is_wanted(tenants->monitor, id.tid) };
	arena->used_rings = (uint32_t)max_u64(arena->used_rings, (size_t)(ring - arena->rings) + 1);
	if (pid != UNKNOWN_ID && !find_tenant(tenants, pid) &&
	    tenants_try_to_add(err, tenants, pid) < 0)
		return -1;

	struct tenant *tenant = find_tenant(tenants, id.pid);
	struct hook_control control;

	if (!tenant)
		return ring->is_recorded && arena->first_pid
			       ? monitor_note_unwatched_fork(err, tenants->monitor,
							     arena->first_pid, id.pid)
			       : 0;
	if (!tenant->has_joined && patcher_read_control(&tenant->patcher, &control))
		note_joining(tenant, &control);
	arena->first_pid = arena->first_pid ?: id.pid;
	return close_arenas(err, tenants);
}

static int take_up_new_rings(struct error *err, struct tenants *tenants, struct arena *arena)
{
	uint64_t claimed = SHARED_GET(arena->shared.header->claimed_rings);

	if (claimed == arena->claimed_rings)
		return 0;
	arena->claimed_rings = claimed;
	if (monitor_read_sideband(err, tenants->monitor) < 0)
		return -1;
	for (uint32_t i = 0; i < arena->shared.geometry.ring_count; i++) {
		const struct hook_ring *shared = arena_ring(&arena->shared, i);
		struct thread_id inner = { SHARED_GET(shared->pid), SHARED_GET(shared->tid) };

		if (!arena->rings[i].stream && inner.pid &&
		    take_up(err, tenants, arena, &arena->rings[i], inner) < 0)
			return -1;
	}
	return 0;
}

int tenants_follow(struct error *err, struct tenants *tenants)
{
	for (size_t i = 0; i < tenants->arenas.count; i++) {
		struct arena *arena = tenants->arenas.items[i];

		if (take_up_new_rings(err, tenants, arena) < 0)
			return -1;
		ARENA_EACH_RING(ring, arena)
		{
			struct hook_ring *shared = arena_shared_ring(arena, ring);

			if (!SHARED_GET(shared->awaits_hooks))
				continue;
			if (ring->is_verified && !ring->exit_time &&
			    tenants_try_to_add(err, tenants, ring->pid) < 0)
				return -1;
			SHARED_SET(shared->awaits_hooks, false);
		}
	}
	return 0;
}

int tenants_check(struct error *err, struct tenants *tenants)
{
	for (size_t i = tenants->all.count; i-- > 0;) {
		struct tenant *tenant = &tenants->all.items[i];
		struct hook_control control;
		struct error failure;

		if (!patcher_read_control(&tenant->patcher, &control)) {
			remove_tenant(tenants, tenant);
		} else if (control.failure && !tenant->has_joined) {
			error_format(&failure, EXIT_FAILED, (int)(control.failure % 4096),
				     "process %u could not attach the rings' memory",
				     tenant->patcher.pid);
			tell_failure(tenants, failure.message);
			tenant->has_joined = true;
		}
	}
	return close_arenas(err, tenants);
}

struct hooked_function *tenants_function_at(const struct tenant *tenant, uint64_t address,
					    const struct loaded_module **module)
{
	ARRAY_EACH(loaded, &tenant->patcher.modules) {
		if (address - loaded->bias - loaded->file->text >=
		    loaded->file->text_end - loaded->file->text)
			continue;
		*module = loaded;
		return hooked_function_at(loaded->file, address - loaded->bias);
	}
	return NULL;
}

const struct tenant *tenants_of_ring(const struct tenants *tenants, const struct arena *arena,
				     const struct ring_state *ring)
{
	const struct tenant *own = find_tenant(tenants, ring->pid);

	ARRAY_EACH(tenant, &tenants->all) {
		if (!own && tenant->arena == arena)
			return tenant;
	}
	return own;
}

/* A process whose sites are still on keeps its session, and so switches them off by itself. */
void tenants_disarm(struct tenants *tenants)
{
	struct error ignored;

	ARRAY_EACH(tenant, &tenants->all) {
		if (patcher_disarm(&tenant->patcher))
			patcher_set_session(&ignored, &tenant->patcher, 0);
		patcher_close(&tenant->patcher);
		tenants_beat(tenants);
	}
	tenants->all.count = 0;
}

void tenants_free(struct tenants *tenants)
{
	tenants_disarm(tenants);
	ARRAY_EACH(arena, &tenants->arenas)
		arena_destroy(*arena);
	ARRAY_EACH(file, &tenants->files)
		hooked_file_destroy(*file);
	array_free(&tenants->arenas);
	array_free(&tenants->files);
	array_free(&tenants->all);
	intern_free(&tenants->file_keys);
}
