#include "pt-record/perf/breakpoint_sets.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>

#include "common/util/notice.h"
#include "pt-record/perf/event.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/proc.h"

/* A JIT's older versions are seldom called, and its functions have many callers. */
#define JIT_ENTRY_SLOTS 2
/* Moving a breakpoint takes a call to another CPU for each of its events. So the time between two
 * moves is at least TIME_BETWEEN_EVICTIONS, and at least REST_AFTER_EVICTION times what the last
 * move took. */
#define TIME_BETWEEN_EVICTIONS NS_PER_MS
#define REST_AFTER_EVICTION 20

enum slot_use {
	SLOT_FREE,
	SLOT_START,
	SLOT_END, /* a site that ends a span */
	SLOT_JUMP, /* a nonlocal jump, which has a slot only while nothing else needs it */
	SLOT_RETURN_ADDRESS
};

struct slot {
	struct breakpoint breakpoint;
	enum slot_use use;
	uint64_t since, last_used; /* on the monotonic clock */
};

struct breakpoint_set {
	uint32_t pid; /* 0 once only its heirs have it */
	id_list heirs;
	uint64_t installed_at; /* a child that was forked earlier has not inherited it */
	int lock;
	bool has_own_returns;
	struct slot slots[BREAKPOINT_SLOTS];
};

/* The sites that get slots. */
struct choice {
	const struct site *sites[BREAKPOINT_SLOTS];
	size_t count;
	const struct site *left_out; /* the first site that gets none, or NULL */
	bool has_own_returns;
};

void breakpoint_sets_init(struct breakpoint_sets *sets, const struct event_scope *scope,
			  const struct settings *settings, const thread_list *only_threads,
			  struct breakpoint_output output)
{
	*sets = (struct breakpoint_sets){ scope, output, only_threads,
					  .times_spans = settings_time_calls(settings) };
}

PRINTF_LIKE(2) static void warn_once(struct breakpoint_sets *sets, const char *format, ...)
{
	char message[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (!sets->has_blind_spots)
		notice("%s", message);
	sets->has_blind_spots = true;
}

static void warn_of_refusal(struct breakpoint_sets *sets, uint32_t pid, int refusal)
{
	warn_once(sets, "the trigger is missing from some threads of process %u: %s", pid,
		  refusal == ENOSPC
			  ? "their four hardware breakpoints are taken, perhaps by a debugger"
			  : strerror(refusal));
}

static struct breakpoint_set *find_set(const struct breakpoint_sets *sets, uint32_t pid)
{
	ARRAY_EACH(set, &sets->all) {
		if (set->pid == pid)
			return set;
	}
	return NULL;
}

static struct slot *slot_at(struct breakpoint_set *set, uint64_t address)
{
	for (size_t i = 0; i < BREAKPOINT_SLOTS; i++) {
		if (breakpoint_is_at(&set->slots[i].breakpoint, address))
			return &set->slots[i];
	}
	return NULL;
}

/* ---- Other recorders
 *
 * Linux should refuse a thread's fifth breakpoint. But threads that have inherited the same events
 * exchange them, and one that survives the other is counted as having none (task_bp_pinned in
 * kernel/events/hw_breakpoint.c). That thread is then given more breakpoints than its children can
 * inherit, and its forks fail. So recorders keep out of each other's processes, by a lock on the
 * folder in /proc. */

static int open_lock(uint32_t pid)
{
	return open(proc_path(pid, ".").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool is_locked_out(int lock, int kind)
{
	return lock >= 0 && flock(lock, kind | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

/* A process may have inherited another recorder's breakpoints. */
static bool has_other_recorder(const struct breakpoint_sets *sets, const struct breakpoint_set *set,
			       size_t slot_count)
{
	int kind = slot_count > 1 ? LOCK_EX : LOCK_SH;

	for (uint32_t pid = proc_parent(set->pid); proc_have_same_name(pid, set->pid);
	     pid = proc_parent(pid)) {
		AUTO(close_fd) int lock = find_set(sets, pid) ? -1 : open_lock(pid);

		if (is_locked_out(lock, LOCK_SH))
			return true;
	}
	return is_locked_out(set->lock, kind);
}

/* ---- Putting slots into threads */

struct installation {
	const struct breakpoint_sets *sets;
	struct slot *slots;
	size_t count;
	int refusal; /* an errno */
};

static bool is_watched(const struct breakpoint_sets *sets, uint32_t tid)
{
	for (size_t i = 0; sets->only_threads && i < sets->only_threads->count; i++) {
		if (sets->only_threads->items[i].tid == tid)
			return true;
	}
	return !sets->only_threads;
}

/* All the slots go into a thread together. If they went in one at a time, a thread that inherited
 * the first could be given it again, and have no room for the last. */
static int install_in_thread(struct error *err, void *context, struct thread_id thread, bool late)
{
	struct installation *installation = context;
	const struct breakpoint_output *output = &installation->sets->output;

	for (size_t i = 0; is_watched(installation->sets, thread.tid) && i < installation->count;
	     i++) {
		int added = output->add_thread(err, output->context,
					       &installation->slots[i].breakpoint, thread.tid);

		if (added > 0)
			continue;
		if (!added && errno != ESRCH && !(late && errno == ENOSPC))
			installation->refusal = errno;
		return added;
	}
	return 0;
}

static int install(struct error *err, struct breakpoint_sets *sets, uint32_t pid,
		   struct slot *slots, size_t count)
{
	struct installation installation = { sets, slots, count, 0 };

	if ((pid == sets->cpu_wide_pid
		     ? install_in_thread(err, &installation,
					 (struct thread_id){ pid, TARGET_THREADS }, false)
		     : threads_visit(err, pid, install_in_thread, &installation)) < 0)
		return -1;
	if (installation.refusal)
		warn_of_refusal(sets, pid, installation.refusal);
	return 0;
}

static size_t installed_count(const struct breakpoint_set *set)
{
	size_t count = 0;

	while (count < BREAKPOINT_SLOTS && set->slots[count].breakpoint.attributes.size)
		count++;
	return count;
}

/* Returns 1, 0 if another recorder is in the way, or -1. */
static int grow_set(struct error *err, struct breakpoint_sets *sets, struct breakpoint_set *set,
		    const struct choice *choice)
{
	const struct breakpoint_output *output = &sets->output;
	size_t first = installed_count(set),
	       end = sets->times_spans ? BREAKPOINT_SLOTS : choice->count;

	if (first >= end)
		return 1;
	if (has_other_recorder(sets, set, end))
		return 0;
	for (size_t i = first; i < end; i++) {
		bool is_start = i < choice->count && site_starts_span(choice->sites[i]);

		set->slots[i].breakpoint = breakpoint_make(is_start ? output->start_stack_size
								    : output->end_stack_size,
							   !sets->only_threads);
	}
	if (install(err, sets, set->pid, set->slots + first, end - first) < 0)
		return -1;
	set->installed_at = set->pid == sets->cpu_wide_pid ? 0 : scope_now(sets->scope);
	if (set->pid == sets->cpu_wide_pid && !first)
		notice("the target has many threads, so its hardware breakpoints are opened on the CPUs; until the recording ends, debuggers on this machine may get none");
	return 1;
}

/* Where inherited events cannot be moved, this opens new ones in every process that has the set. */
static bool reopen(struct breakpoint_sets *sets, const struct breakpoint_set *set,
		   struct slot *slot, uint64_t address)
{
	struct error failure;

	breakpoint_close(&slot->breakpoint);
	breakpoint_arm(&slot->breakpoint, address);
	ARRAY_EACH(heir, &set->heirs) {
		if (install(&failure, sets, *heir, slot, 1) < 0)
			return false;
	}
	return !set->pid || install(&failure, sets, set->pid, slot, 1) == 0;
}

static void tell_unwatched(const struct breakpoint_sets *sets, const struct slot *slot)
{
	if (slot->use == SLOT_RETURN_ADDRESS && sets->output.unwatched)
		sets->output.unwatched(sets->output.context, slot->breakpoint.attributes.bp_addr);
}

static void vacate(struct breakpoint_sets *sets, struct slot *slot)
{
	tell_unwatched(sets, slot);
	slot->use = SLOT_FREE;
}

static enum slot_use use_for(const struct site *site)
{
	if (!site)
		return SLOT_RETURN_ADDRESS;
	if (site->role == SITE_NONLOCAL_JUMP || site->role == SITE_GO_RECOVERY)
		return SLOT_JUMP;
	return site_starts_span(site) ? SLOT_START : SLOT_END;
}

static void move(struct breakpoint_sets *sets, const struct breakpoint_set *set, struct slot *slot,
		 uint64_t address, const struct site *site)
{
	vacate(sets, slot);
	if (sets->output.will_watch)
		sets->output.will_watch(sets->output.context, address, site, set->has_own_returns);

	bool has_moved = breakpoint_is_movable(&slot->breakpoint)
				 ? breakpoint_arm(&slot->breakpoint, address)
				 : reopen(sets, set, slot, address);

	if (!has_moved)
		warn_of_refusal(sets, set->pid, errno);
	slot->use = use_for(site);
	slot->last_used = clock_ns(CLOCK_MONOTONIC);
	slot->since = has_moved ? slot->last_used : UINT64_MAX;
}

/* The first free slot, else the last jump's, else the return address that has gone unused for
 * longest. */
static struct slot *slot_to_take(struct breakpoint_set *set)
{
	struct slot *jump = NULL, *oldest = NULL;

	for (size_t i = 0; i < installed_count(set); i++) {
		struct slot *slot = &set->slots[i];

		if (slot->use == SLOT_FREE)
			return slot;
		if (slot->use == SLOT_JUMP)
			jump = slot;
		if (slot->use == SLOT_RETURN_ADDRESS &&
		    (!oldest || slot->last_used < oldest->last_used))
			oldest = slot;
	}
	return jump ?: oldest;
}

/* ---- Sites */

static void choose_site(struct choice *choice, const struct site *site, size_t limit)
{
	if (choice->count < limit)
		choice->sites[choice->count++] = site;
	else
		choice->left_out = choice->left_out ?: site;
}

/* A program that has the unwinder is more likely to throw than to call longjmp. */
static void choose_jumps(const struct breakpoint_sets *sets, const site_list *sites,
			 struct choice *choice)
{
	for (enum jump_kind kind = JUMP_THROW; kind < JUMP_RARE; kind++) {
		ARRAY_EACH(site, sites) {
			bool is_seen =
				site->role == SITE_NONLOCAL_JUMP ||
				(site->role == SITE_GO_RECOVERY && sets->output.reads_memory);

			if (is_seen && site->jump == kind && choice->count < BREAKPOINT_SLOTS)
				choice->sites[choice->count++] = site;
		}
	}
}

/* Ends come first, so that no span starts before its end is watched. */
static struct choice choose(const struct breakpoint_sets *sets, const site_list *sites)
{
	struct choice choice = { .has_own_returns = sets->times_spans };
	size_t needed = 0, starts = 0;

	ARRAY_EACH(site, sites) {
		needed += site_was_named(site) || site->role == SITE_RET;
		starts += site_starts_span(site);
		choice.has_own_returns &= !site_starts_span(site) || site->has_all_returns;
	}
	choice.has_own_returns &= needed <= BREAKPOINT_SLOTS;
	ARRAY_EACH(site, sites) {
		if (site->role == SITE_UNTIL || (site->role == SITE_RET && choice.has_own_returns))
			choose_site(&choice, site,
				    BREAKPOINT_SLOTS - min_u64(starts, BREAKPOINT_SLOTS / 2));
	}
	ARRAY_EACH(site, sites) {
		bool needs_slots =
			sets->times_spans && site->role == SITE_ENTRY && !choice.has_own_returns;

		if (site_starts_span(site))
			choose_site(&choice, site,
				    !needs_slots		   ? BREAKPOINT_SLOTS
				    : site->runtime == RUNTIME_JIT ? JIT_ENTRY_SLOTS
								   : BREAKPOINT_SLOTS - 1);
	}
	if (sets->times_spans && starts)
		choose_jumps(sets, sites, &choice);
	return choice;
}

static bool has_all(struct breakpoint_set *set, const struct choice *choice)
{
	for (size_t i = 0; i < choice->count; i++) {
		if (site_was_named(choice->sites[i]) && !slot_at(set, choice->sites[i]->address))
			return false;
	}
	return true;
}

static void arrange(struct breakpoint_sets *sets, struct breakpoint_set *set,
		    const struct choice *choice)
{
	bool has_changed_ends = set->has_own_returns != choice->has_own_returns;

	set->has_own_returns = choice->has_own_returns;
	for (struct slot *slot = set->slots; slot < set->slots + BREAKPOINT_SLOTS; slot++) {
		bool stays = slot->use == SLOT_RETURN_ADDRESS && !has_changed_ends;

		for (size_t i = 0; i < choice->count && !has_changed_ends; i++)
			stays |= breakpoint_is_at(&slot->breakpoint, choice->sites[i]->address);
		if (stays)
			continue;
		vacate(sets, slot);
		breakpoint_disarm(&slot->breakpoint);
	}
	for (size_t i = 0; i < choice->count; i++) {
		const struct site *site = choice->sites[i];
		struct slot *own = slot_at(set, site->address), *slot = own ?: slot_to_take(set);

		if (slot && (use_for(site) == SLOT_JUMP ? slot->use == SLOT_FREE
							: !own || own->use != use_for(site)))
			move(sets, set, slot, site->address, site);
	}
}

/* The new set does not watch the other sets' return addresses, so those are reported as
 * unwatched. */
static int add_set(struct error *err, struct breakpoint_sets *sets, uint32_t pid,
		   const struct choice *choice)
{
	ARRAY_EACH(set, &sets->all) {
		for (size_t i = 0; has_all(set, choice) && i < BREAKPOINT_SLOTS; i++)
			tell_unwatched(sets, &set->slots[i]);
	}
	if (ARRAY_PUSH(err, &sets->all, (struct breakpoint_set){ .pid = pid }) < 0)
		return -1;
	ARRAY_LAST(&sets->all).lock = open_lock(pid);
	return 0;
}

static void warn_of_site(struct breakpoint_sets *sets, const struct site *site)
{
	if (site->runtime == RUNTIME_JIT)
		warn_once(
			sets,
			"the trigger has been compiled more often than there are hardware breakpoints, so calls of its older versions are not seen");
	else
		warn_once(
			sets,
			"the trigger is in more places than there are hardware breakpoints, so 0x%" PRIx64
			" is not watched; name one place, by its mangled symbol or its address",
			site->address);
}

int breakpoint_sets_place(struct error *err, struct breakpoint_sets *sets, uint32_t pid,
			  const site_list *sites)
{
	static const char clash[] =
		"another pt-record has the hardware breakpoints of process %u; end that one first";
	struct choice choice = choose(sets, sites);

	ARRAY_EACH(set, &sets->all) {
		if (id_list_has(&set->heirs, pid) && has_all(set, &choice))
			return 0;
	}
	if (!find_set(sets, pid) && choice.count && add_set(err, sets, pid, &choice) < 0)
		return -1;

	struct breakpoint_set *set = find_set(sets, pid);
	int grown = set ? grow_set(err, sets, set, &choice) : 1;

	if (grown < 0 || !set)
		return grown < 0 ? -1 : 0;
	if (!grown && !sets->has_started)
		return error_set(err, clash, pid);
	if (!grown)
		warn_once(sets, clash, pid);
	if (choice.left_out)
		warn_of_site(sets, choice.left_out);
	arrange(sets, set, &choice);
	return 0;
}

/* ---- Return addresses */

static uint64_t watch_return_in(struct breakpoint_sets *sets, struct breakpoint_set *set,
				uint64_t address, uint64_t now)
{
	struct slot *slot = slot_at(set, address);

	if (slot) {
		slot->last_used = now;
		return slot->use == SLOT_RETURN_ADDRESS ? slot->since : UINT64_MAX;
	}
	slot = slot_to_take(set);
	if (!slot || (slot->use == SLOT_RETURN_ADDRESS && now < sets->next_eviction))
		return UINT64_MAX;
	move(sets, set, slot, address, NULL);
	return slot->since;
}

/* Sets are chosen by the site, since any process that has a slot at the site may be the caller. */
uint64_t breakpoint_sets_watch_return(struct breakpoint_sets *sets, uint64_t site,
				      uint64_t return_address)
{
	bool is_code = return_address >= PAGE_BYTES && !is_kernel_address(return_address);
	uint64_t now = clock_ns(CLOCK_MONOTONIC), since = 0;
	bool is_found = false;

	for (size_t i = 0; i < sets->all.count; i++) {
		struct breakpoint_set *set = &ARRAY_ITEMS(&sets->all)[i];

		if (!slot_at(set, site))
			continue;
		is_found = true;
		if (!set->has_own_returns)
			since = max_u64(since,
					is_code ? watch_return_in(sets, set, return_address, now)
						: UINT64_MAX);
	}
	if (since > now && since != UINT64_MAX)
		sets->next_eviction = since + max_u64(TIME_BETWEEN_EVICTIONS,
						      REST_AFTER_EVICTION * (since - now));
	return is_found ? since : UINT64_MAX;
}

/* ---- Processes that come and go */

int breakpoint_sets_note_fork(struct error *err, struct breakpoint_sets *sets,
			      const struct sideband_record *fork)
{
	breakpoint_sets_forget(sets, fork->pid);
	ARRAY_EACH(set, &sets->all) {
		bool is_inherited = set->pid == fork->parent.pid
					    ? fork->time >= set->installed_at
					    : id_list_has(&set->heirs, fork->parent.pid);

		if (is_inherited && !sets->only_threads &&
		    ARRAY_PUSH(err, &set->heirs, fork->pid) < 0)
			return -1;
	}
	return 0;
}

static uint64_t lost_starts(const struct breakpoint_set *set)
{
	uint64_t count = 0;

	for (const struct slot *slot = set->slots; slot < set->slots + BREAKPOINT_SLOTS; slot++) {
		ARRAY_EACH(fd, &slot->breakpoint.events)
			count += slot->use == SLOT_START ? event_lost_records(*fd) : 0;
	}
	return count;
}

uint64_t breakpoint_sets_lost_starts(const struct breakpoint_sets *sets)
{
	uint64_t count = sets->closed_losses;

	ARRAY_EACH(set, &sets->all)
		count += lost_starts(set);
	return count;
}

static void remove_set(struct breakpoint_sets *sets, size_t index)
{
	struct breakpoint_set *set = &sets->all.items[index];

	sets->closed_losses += lost_starts(set);
	for (size_t i = 0; i < BREAKPOINT_SLOTS; i++)
		breakpoint_close(&set->slots[i].breakpoint);
	close_fd(&set->lock);
	array_free(&set->heirs);
	ARRAY_REMOVE(&sets->all, index, 1);
}

void breakpoint_sets_forget(struct breakpoint_sets *sets, uint32_t pid)
{
	sets->cpu_wide_pid = sets->cpu_wide_pid == pid ? 0 : sets->cpu_wide_pid;
	for (size_t i = sets->all.count; i-- > 0;) {
		struct breakpoint_set *set = &sets->all.items[i];

		for (size_t k = set->heirs.count; k-- > 0;) {
			if (set->heirs.items[k] == pid)
				ARRAY_REMOVE(&set->heirs, k, 1);
		}
		if (set->pid == pid) {
			close_fd(&set->lock);
			set->lock = -1;
			set->pid = 0;
		}
		if (!set->pid && !set->heirs.count)
			remove_set(sets, i);
	}
}

void breakpoint_sets_close(struct breakpoint_sets *sets)
{
	while (sets->all.count)
		remove_set(sets, sets->all.count - 1);
	array_free(&sets->all);
}
