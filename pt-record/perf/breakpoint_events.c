#include "pt-record/perf/breakpoint_events.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "common/util/notice.h"
#include "pt-record/perf/event.h"
#include "pt-record/system/clock.h"

/* Moving a breakpoint takes a call to another CPU for each of its events. The time between two
 * moves is at least the first of these, and the second times what the last one took. */
#define TIME_BETWEEN_EVICTIONS NS_PER_MS
#define REST_AFTER_EVICTION 20
/* Of the four, when calls are timed. A JIT compiles a function again as it gets hot. */
#define JIT_SITE_SLOTS 2
#define SPARED_SLOTS 2

static size_t hit_ring_size(const struct event_scope *scope, const struct hit_listener *listener)
{
	size_t usual = scope->memory_is_ample ? MIB : scope_ring_size(scope, 64 * KIB);

	return listener->return_stack_size ? 4 * usual : max_u64(usual, 4 * listener->stack_size);
}

/* The rings belong to idle events of our own, so that they outlive any set of breakpoints. */
int breakpoint_events_init(struct error *err, struct breakpoint_events *breakpoints,
			   const struct event_scope *scope, struct hit_listener listener)
{
	breakpoints->scope = scope;
	breakpoints->listener = listener;
	breakpoints->stoppers =
		(struct stoppers){ scope, &breakpoints->merger, .stack_size = listener.stack_size };
	if (ARRAY_EXTEND(err, &breakpoints->rings, scope->cpus.count) < 0)
		return -1;
	for (size_t i = 0; i < scope->cpus.count; i++) {
		struct perf_event_attr idle =
			event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
		struct ring *ring = &breakpoints->rings.items[i];
		int fd = scope_open_event(scope, &idle, 0, scope->cpus.items[i], -1);

		*ring = (struct ring){ hit_ring_size(scope, &listener), .scope = scope };
		if (fd < 0)
			return event_refused(err, &idle, 0);
		if (ring_add_event(err, ring, fd) < 0 ||
		    ARRAY_PUSH(err, &breakpoints->merger.rings, ring) < 0)
			return -1;
	}
	return 0;
}

/* ---- Arming */

struct installation {
	struct breakpoint_events *breakpoints;
	struct breakpoint *slots;
	size_t count;
	int refusal; /* an errno */
};

static bool is_watched(const struct breakpoint_events *breakpoints, uint32_t tid)
{
	for (size_t i = 0; breakpoints->only_threads && i < breakpoints->only_threads->count; i++) {
		if (breakpoints->only_threads->items[i].tid == tid)
			return true;
	}
	return !breakpoints->only_threads;
}

/* Returns 1, 0 if the kernel refused (with errno set), or -1. */
static int add_event(struct error *err, struct breakpoint_events *breakpoints,
		     struct breakpoint *breakpoint, uint32_t tid, uint32_t cpu)
{
	const struct breakpoint_hooks *hooks = &breakpoints->hooks;
	int trace = hooks->trace_to_pause ? hooks->trace_to_pause(hooks->context, tid, cpu) : -1;
	int added = trace < 0 ? 0
			      : breakpoint_add_pausing_event(err, breakpoint, breakpoints->scope,
							     tid, cpu, trace);
	uint64_t id;

	if (!added)
		added = breakpoint_add_event(err, breakpoint, breakpoints->scope, tid, cpu);
	if (added <= 0 || tid != TARGET_THREADS)
		return added;
	if (ioctl(ARRAY_LAST(&breakpoint->events), PERF_EVENT_IOC_ID, &id) < 0)
		return error_errno(err, "cannot identify a breakpoint");
	return map_put(err, &breakpoints->cpu_wide_events, id, 1) < 0 ? -1 : 1;
}

static int install_in_thread(struct error *err, struct installation *installation,
			     struct breakpoint *breakpoint, struct thread_id thread, bool late)
{
	struct breakpoint_events *breakpoints = installation->breakpoints;

	for (size_t i = 0; is_watched(breakpoints, thread.tid) && i < breakpoints->rings.count;
	     i++) {
		int added = add_event(err, breakpoints, breakpoint, thread.tid,
				      breakpoints->scope->cpus.items[i]);

		if (added < 0 || (added && ring_redirect(err, &breakpoints->rings.items[i],
							 ARRAY_LAST(&breakpoint->events)) < 0))
			return -1;
		if (!added && errno != ESRCH && !(late && errno == ENOSPC))
			installation->refusal = errno;
	}
	return 0;
}

PRINTF_LIKE(2) static void warn_once(struct breakpoint_events *breakpoints, const char *format, ...)
{
	char message[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (!breakpoints->has_warned)
		notice("%s", message);
	breakpoints->has_warned = true;
}

static void warn_of_refusal(struct breakpoint_events *breakpoints, uint32_t pid, int refusal)
{
	warn_once(breakpoints, "the trigger is missing from some threads of process %u: %s", pid,
		  refusal == ENOSPC
			  ? "their four hardware breakpoints are taken, perhaps by a debugger"
			  : strerror(refusal));
}

/* All of a process's breakpoints go into a thread together. One at a time, a thread that inherited
 * the first could be given it again, and have no room for the last. */
static int install_slots(struct error *err, void *context, struct thread_id thread, bool late)
{
	struct installation *installation = context;

	for (size_t i = 0; i < installation->count; i++) {
		if (install_in_thread(err, installation, &installation->slots[i], thread, late) < 0)
			return -1;
	}
	return 0;
}

static bool is_crowded(const struct breakpoint_events *breakpoints, uint32_t pid)
{
	return pid == breakpoints->scope->crowded_pid &&
	       followed_has_first_code(&breakpoints->scope->followed, pid);
}

static int install(struct error *err, struct breakpoint_events *breakpoints, uint32_t pid,
		   struct breakpoint *slots, size_t count, int *refusal)
{
	struct installation installation = { breakpoints, slots, count, 0 };

	if ((is_crowded(breakpoints, pid)
		     ? install_slots(err, &installation, (struct thread_id){ pid, TARGET_THREADS },
				     false)
		     : threads_visit(err, pid, install_slots, &installation)) < 0)
		return -1;
	slots[0].installed_at = scope_now(breakpoints->scope);
	*refusal = installation.refusal;
	return 0;
}

static struct breakpoint make_site_breakpoint(const struct breakpoint_events *breakpoints)
{
	return breakpoint_make(breakpoints->listener.stack_size, !breakpoints->only_threads);
}

static size_t slot_count(const struct breakpoint_events *breakpoints)
{
	return BREAKPOINT_SLOTS - breakpoints->spared_slots;
}

/* The return slots come with the last site slot, which is the first to be filled. */
static int install_site_slot(struct error *err, struct breakpoint_events *breakpoints,
			     struct breakpoint_set *set, struct breakpoint *slot)
{
	struct breakpoint *end = slot + 1;
	int refusal;

	*slot = make_site_breakpoint(breakpoints);
	if (end == set->slots + set->site_count) {
		for (; end < set->slots + slot_count(breakpoints) && !end->events.count; end++)
			*end = breakpoint_make(breakpoints->listener.return_stack_size,
					       !breakpoints->only_threads);
	}
	if (install(err, breakpoints, set->pid, slot, (size_t)(end - slot), &refusal) < 0)
		return -1;
	set->is_cpu_wide = is_crowded(breakpoints, set->pid);
	if (refusal)
		warn_of_refusal(breakpoints, set->pid, refusal);
	return 0;
}

static struct breakpoint_set *find_set(const struct breakpoint_events *breakpoints, uint32_t pid)
{
	ARRAY_EACH(set, &breakpoints->sets) {
		if (set->pid == pid && !set->is_replacement)
			return set;
	}
	return NULL;
}

/* Whether the process has one of the set's sites by inheritance alone. */
static bool has_inherited(const struct breakpoint_events *breakpoints,
			  const struct breakpoint_set *set, const struct armed_site *site)
{
	return breakpoint_is_at(&set->slots[0], site->address) && !find_set(breakpoints, site->pid);
}

/* Returns an errno, or 0. */
static int reopen(struct breakpoint_events *breakpoints, const struct breakpoint_set *set,
		  struct breakpoint *slot, uint64_t address)
{
	struct error failure;
	int refusal = 0, later_refusal;

	breakpoint_close(slot);
	breakpoint_arm(slot, address);
	if (set->pid && install(&failure, breakpoints, set->pid, slot, 1, &refusal) < 0)
		return ENOMEM;
	ARRAY_EACH(site, &breakpoints->armed_sites) {
		if (has_inherited(breakpoints, set, site) &&
		    install(&failure, breakpoints, site->pid, slot, 1, &later_refusal) < 0)
			return ENOMEM;
	}
	return refusal;
}

/* False, after a warning, if some thread has not got the new address. */
static bool move_slot(struct breakpoint_events *breakpoints, const struct breakpoint_set *set,
		      struct breakpoint *slot, uint64_t address)
{
	int refusal = !breakpoint_is_movable(slot)    ? reopen(breakpoints, set, slot, address)
		      : breakpoint_arm(slot, address) ? 0
						      : errno;

	if (refusal)
		warn_of_refusal(breakpoints, set->pid, refusal);
	return !refusal;
}

static size_t site_slot_count(const struct breakpoint_events *breakpoints, const struct site *site)
{
	if (!breakpoints->listener.timer || site->role != SITE_ENTRY)
		return BREAKPOINT_SLOTS;
	return site->runtime == RUNTIME_JIT ? JIT_SITE_SLOTS : 1;
}

/* A JIT's new code takes the place of its oldest. */
static struct breakpoint *choose_site_slot(struct breakpoint_set *set, const struct site *site)
{
	struct breakpoint *unused = NULL, *oldest = &set->slots[0];

	for (size_t i = 0; i < set->site_count; i++) {
		if (breakpoint_is_at(&set->slots[i], site->address))
			return &set->slots[i];
		if (!set->slots[i].armed)
			unused = &set->slots[i];
		if (set->slots[i].last_used < oldest->last_used)
			oldest = &set->slots[i];
	}
	return unused || site->runtime != RUNTIME_JIT ? unused : oldest;
}

static int note_armed_site(struct error *err, struct breakpoint_events *breakpoints,
			   struct armed_site site)
{
	ARRAY_EACH(known, &breakpoints->armed_sites) {
		if (known->pid == site.pid && known->address == site.address) {
			*known = site;
			return 0;
		}
	}
	return breakpoints->listener.timer ? ARRAY_PUSH(err, &breakpoints->armed_sites, site) : 0;
}

static void forget_armed_sites(struct breakpoint_events *breakpoints, uint32_t pid, uint64_t start,
			       uint64_t size)
{
	for (size_t i = breakpoints->armed_sites.count; i-- > 0;) {
		const struct armed_site *site = &breakpoints->armed_sites.items[i];

		if (site->pid == pid && site->address - start < size)
			ARRAY_REMOVE(&breakpoints->armed_sites, i, 1);
	}
}

/* True if every traced thread of the process now has its stopper at the address. */
static bool arm_stoppers(struct breakpoint_events *breakpoints, uint32_t pid, uint64_t address)
{
	size_t threads = 0;

	if (!breakpoints->only_threads)
		return false;
	ARRAY_EACH(thread, breakpoints->only_threads)
		threads += thread->pid == pid;
	return stoppers_arm(&breakpoints->stoppers, pid, address) == threads;
}

int breakpoint_events_arm(struct error *err, struct breakpoint_events *breakpoints, uint32_t pid,
			  uint64_t address)
{
	const struct site *site = site_table_find(breakpoints->listener.sites, address);

	breakpoints->any_armed = true;
	if (!site || arm_stoppers(breakpoints, pid, address))
		return 0;
	if (!find_set(breakpoints, pid) &&
	    ARRAY_PUSH(err, &breakpoints->sets,
		       (struct breakpoint_set){
			       pid, .site_count = site_slot_count(breakpoints, site) }) < 0)
		return -1;

	struct breakpoint_set *set = find_set(breakpoints, pid);
	struct breakpoint *slot = choose_site_slot(set, site);

	if (!slot) {
		warn_once(
			breakpoints,
			"the trigger is in more places than there are hardware breakpoints, so 0x%" PRIx64
			" is not watched; name one place, by its mangled symbol or its address",
			address);
		return 0;
	}
	if (breakpoint_is_at(slot, address))
		return 0;
	if (slot->armed) {
		warn_once(
			breakpoints,
			"the trigger has been compiled more often than there are hardware breakpoints, so calls of its older versions are not seen");
		breakpoint_events_disarm(breakpoints, pid, slot->attributes.bp_addr, 1);
	}
	if (!slot->events.count && install_site_slot(err, breakpoints, set, slot) < 0)
		return -1;
	move_slot(breakpoints, set, slot, address);
	slot->last_used = ++breakpoints->armings;
	return note_armed_site(err, breakpoints, (struct armed_site){ pid, .address = address });
}

int breakpoint_events_arm_child(struct error *err, struct breakpoint_events *breakpoints,
				const struct sideband_record *fork)
{
	for (size_t i = 0, count = breakpoints->armed_sites.count; i < count; i++) {
		struct armed_site site = breakpoints->armed_sites.items[i];

		site.pid = fork->pid;
		if (breakpoints->armed_sites.items[i].pid == fork->parent.pid &&
		    ARRAY_PUSH(err, &breakpoints->armed_sites, site) < 0)
			return -1;
	}
	for (size_t i = 0; i < breakpoints->sets.count * BREAKPOINT_SLOTS; i++) {
		/* Arming may move the sets. */
		const struct breakpoint_set *set = &breakpoints->sets.items[i / BREAKPOINT_SLOTS];
		const struct breakpoint *slot = &set->slots[i % BREAKPOINT_SLOTS];

		if (set->pid == fork->parent.pid && !set->is_cpu_wide &&
		    i % BREAKPOINT_SLOTS < set->site_count && slot->armed &&
		    fork->time < slot->installed_at &&
		    breakpoint_events_arm(err, breakpoints, fork->pid, slot->attributes.bp_addr) <
			    0)
			return -1;
	}
	return 0;
}

void breakpoint_events_disarm(struct breakpoint_events *breakpoints, uint32_t pid, uint64_t start,
			      uint64_t size)
{
	stoppers_disarm(&breakpoints->stoppers, pid, start, size);
	forget_armed_sites(breakpoints, pid, start, size);
	ARRAY_EACH(set, &breakpoints->sets) {
		for (size_t i = 0; set->pid == pid && i < set->site_count; i++)
			breakpoint_disarm_within(&set->slots[i], start, size);
	}
}

/* The sets themselves stay, for children that were forked earlier. */
void breakpoint_events_forget_process(struct breakpoint_events *breakpoints, uint32_t pid)
{
	bool had_any = false;

	stoppers_disarm(&breakpoints->stoppers, pid, 0, UINT64_MAX);
	forget_armed_sites(breakpoints, pid, 0, UINT64_MAX);
	ARRAY_EACH(set, &breakpoints->sets) {
		had_any |= set->pid == pid;
		/* Or it would stay in the way of the new program's breakpoints. */
		for (size_t i = 0; set->pid == pid && set->is_cpu_wide && i < BREAKPOINT_SLOTS; i++)
			breakpoint_close(&set->slots[i]);
		if (set->pid == pid)
			set->pid = 0;
	}
	/* The kernel keeps the slots of a removed event reserved until it is closed. */
	if (had_any)
		breakpoint_events_collect_garbage(breakpoints);
}

/* ---- Replacing */

static bool is_alive(uint32_t pid)
{
	return kill((pid_t)pid, 0) == 0 || errno != ESRCH;
}

static void close_set(struct breakpoint_set *set)
{
	for (size_t i = 0; i < BREAKPOINT_SLOTS; i++)
		breakpoint_close(&set->slots[i]);
}

/* Returns 1, 0 if the kernel or the replacement refused, or -1. */
static int add_replacement(struct error *err, struct breakpoint_events *breakpoints,
			   const struct armed_site *site, const struct replacement *replacement)
{
	struct breakpoint_set set = { site->pid,
				      true,
				      is_crowded(breakpoints, site->pid),
				      1,
				      { make_site_breakpoint(breakpoints) } };
	int refusal;

	set.slots[0].attributes.wakeup_events = 0;
	/* A CPU-wide uprobe would be put into every process that maps the file. */
	if (replacement->prepare && breakpoints->scope->crowded_pid)
		return 0;
	if (breakpoints->scope->crowded_pid && !set.is_cpu_wide &&
	    followed_has_first_code(&breakpoints->scope->followed, site->pid))
		return 1; /* the crowded process's replacement serves its forked children too */
	if (replacement->prepare &&
	    !replacement->prepare(replacement->context, site, &set.slots[0].attributes))
		return 0;
	if (ARRAY_PUSH(err, &breakpoints->sets, set) < 0)
		return -1;

	struct breakpoint *slot = &ARRAY_LAST(&breakpoints->sets).slots[0];

	if (install(err, breakpoints, site->pid, slot, 1, &refusal) < 0)
		return -1;
	return breakpoint_arm(slot, site->address) && !refusal &&
	       (!replacement->has_taken || replacement->has_taken(site));
}

/* For a moment both report each call. The old slot keeps its address, by which its set's return
 * slots are found. */
int breakpoint_events_replace(struct error *err, struct breakpoint_events *breakpoints,
			      uint64_t address, const struct replacement *replacement)
{
	size_t old_count = breakpoints->sets.count;
	int result = 1;

	ARRAY_EACH(site, &breakpoints->armed_sites) {
		if (result > 0 && site->address == address && is_alive(site->pid))
			result = add_replacement(err, breakpoints, site, replacement);
	}
	while (result <= 0 && breakpoints->sets.count > old_count)
		close_set(&breakpoints->sets.items[--breakpoints->sets.count]);
	for (size_t i = 0; result > 0 && i < old_count; i++) {
		struct breakpoint_set *set = &breakpoints->sets.items[i];

		for (size_t k = 0; k < set->site_count; k++) {
			if (!breakpoint_is_at(&set->slots[k], address))
				continue;
			breakpoint_close(&set->slots[k]);
			set->slots[k].armed = true;
		}
	}
	return result;
}

void breakpoint_events_spare_slots(struct breakpoint_events *breakpoints)
{
	breakpoints->spared_slots = SPARED_SLOTS;
	ARRAY_EACH(set, &breakpoints->sets) {
		for (size_t i = set->site_count; i < BREAKPOINT_SLOTS; i++) {
			if (i < slot_count(breakpoints))
				breakpoint_disable(&set->slots[i]);
			else
				breakpoint_close(&set->slots[i]);
		}
	}
}

/* ---- Hits */

/* The slot at the address, else a free one, else the one that has gone unused for longest. */
static struct breakpoint *choose_return_slot(struct breakpoint_set *set, uint64_t address)
{
	struct breakpoint *oldest = NULL;

	for (size_t i = set->site_count; i < BREAKPOINT_SLOTS && set->slots[i].events.count; i++) {
		if (breakpoint_is_at(&set->slots[i], address))
			return &set->slots[i];
		if (!oldest || set->slots[i].last_used < oldest->last_used)
			oldest = &set->slots[i];
	}
	return oldest;
}

static void watch_return_in(struct breakpoint_events *breakpoints, struct breakpoint_set *set,
			    struct call_event *entry, uint64_t now)
{
	struct breakpoint *slot = choose_return_slot(set, entry->return_address);

	if (!slot)
		return;
	if (breakpoint_is_at(slot, entry->return_address)) {
		if (slot->working_since && slot->working_since < entry->time)
			entry->watch = WATCH_FROM_START;
		slot->last_used = now;
		return;
	}
	if (slot->armed) {
		if (now < breakpoints->next_eviction)
			return;
		call_timer_unwatch(breakpoints->listener.timer, slot->attributes.bp_addr);
	}

	bool evicts = slot->armed;
	uint64_t began = clock_ns(CLOCK_MONOTONIC);
	bool has_moved = move_slot(breakpoints, set, slot, entry->return_address);

	if (evicts)
		breakpoints->next_eviction =
			now + max_u64(TIME_BETWEEN_EVICTIONS,
				      REST_AFTER_EVICTION * (clock_ns(CLOCK_MONOTONIC) - began));
	slot->working_since = has_moved ? scope_now(breakpoints->scope) : UINT64_MAX;
	slot->last_used = now;
}

void breakpoint_events_watch_return(struct breakpoint_events *breakpoints, struct call_event *entry,
				    uint64_t now)
{
	if (entry->return_address < PAGE_BYTES || is_kernel_address(entry->return_address))
		return;
	/* By address, because a forked child has its parent's set. */
	ARRAY_EACH(set, &breakpoints->sets) {
		for (size_t i = 0; i < set->site_count; i++) {
			if (breakpoint_is_at(&set->slots[i], entry->address))
				watch_return_in(breakpoints, set, entry, now);
		}
	}
}

static int handle_entry(struct error *err, struct breakpoint_events *breakpoints,
			struct call_event *entry)
{
	if (breakpoints->listener.reached(err, breakpoints->listener.context, entry) < 0)
		return -1;
	stoppers_restart(&breakpoints->stoppers, entry);
	return 0;
}

static int handle_return(struct error *err, struct breakpoint_events *breakpoints,
			 const struct call_event *event)
{
	ARRAY_EACH(set, &breakpoints->sets) {
		struct breakpoint *slot = choose_return_slot(set, event->address);

		/* Without a clock, only a hit shows since when it has been in place. */
		if (slot && breakpoint_is_at(slot, event->address) && !slot->working_since)
			slot->working_since = event->time;
	}
	return breakpoints->listener.returned(err, breakpoints->listener.context, event);
}

static void note_loss(struct breakpoint_events *breakpoints, struct sideband_record record)
{
	if (record.type != PERF_RECORD_LOST)
		return;
	breakpoints->reported_losses += record.lost_count;
	if (breakpoints->listener.timer)
		call_timer_forget(breakpoints->listener.timer);
}

/* A CPU-wide breakpoint is also hit by other processes that have code at its address. Returns 1 for
 * such a hit, else 0, or -1. */
static int is_stray(struct error *err, const struct breakpoint_events *breakpoints,
		    const struct call_event *hit)
{
	const struct followed *followed = &breakpoints->scope->followed;

	if (!map_get(&breakpoints->cpu_wide_events, hit->source) ||
	    followed_has_first_code(followed, hit->pid))
		return 0;
	/* It may be a child whose fork has not been read yet. */
	if (breakpoints->hooks.read_sideband(err, breakpoints->hooks.context) < 0)
		return -1;
	return !followed_has_first_code(followed, hit->pid);
}

static int handle_hit(struct error *err, struct breakpoint_events *breakpoints, struct span raw)
{
	struct call_event event;
	bool is_at_site = breakpoint_read_sample(raw, &event);
	int stray = is_stray(err, breakpoints, &event);

	if (stray)
		return stray < 0 ? -1 : 0;
	return is_at_site ? handle_entry(err, breakpoints, &event)
			  : handle_return(err, breakpoints, &event);
}

int breakpoint_events_service(struct error *err, struct breakpoint_events *breakpoints)
{
	const struct record_list *hits = &breakpoints->merger.ready;

	if (merger_collect(err, &breakpoints->merger) < 0)
		return -1;
	ARRAY_EACH(listed, &hits->records) {
		struct span raw = { hits->bytes.data + listed->offset, listed->size };
		struct cursor header = cursor_over(raw);

		if (cursor_u32(&header) != PERF_RECORD_SAMPLE)
			note_loss(breakpoints, record_list_get(hits, listed));
		else if (handle_hit(err, breakpoints, raw) < 0)
			return -1;
	}
	return 0;
}

static uint64_t count_losses(const struct breakpoint_set *set)
{
	uint64_t count = 0;

	for (size_t i = 0; i < BREAKPOINT_SLOTS; i++) {
		ARRAY_EACH(fd, &set->slots[i].events)
			count += event_lost_records(*fd);
	}
	return count;
}

/* A LOST record comes only with the next hit that fits, and old kernels do not count. */
uint64_t breakpoint_events_lost_hits(const struct breakpoint_events *breakpoints)
{
	uint64_t counted = breakpoints->closed_losses;

	ARRAY_EACH(set, &breakpoints->sets)
		counted += count_losses(set);
	return max_u64(counted, breakpoints->reported_losses);
}

static bool is_orphaned(const struct breakpoint_set *set)
{
	for (size_t i = 0; i < BREAKPOINT_SLOTS; i++) {
		if (!breakpoint_is_orphaned(&set->slots[i]))
			return false;
	}
	return true;
}

void breakpoint_events_collect_garbage(struct breakpoint_events *breakpoints)
{
	if (!breakpoints->sets.count)
		return;
	for (size_t i = breakpoints->armed_sites.count; i-- > 0;) {
		if (!is_alive(breakpoints->armed_sites.items[i].pid))
			ARRAY_REMOVE(&breakpoints->armed_sites, i, 1);
	}
	for (size_t i = breakpoints->sets.count; i-- > 0;) {
		struct breakpoint_set *set = &breakpoints->sets.items[i];

		if (!is_orphaned(set))
			continue;
		breakpoints->closed_losses += count_losses(set);
		close_set(set);
		*set = breakpoints->sets.items[--breakpoints->sets.count];
	}
	/* Polling an event takes its ring's pending wake-up, which may have been that of a hit. */
	scope_wake(breakpoints->scope);
}

void breakpoint_events_free(struct breakpoint_events *breakpoints)
{
	ARRAY_EACH(set, &breakpoints->sets)
		close_set(set);
	stoppers_free(&breakpoints->stoppers);
	ARRAY_EACH(ring, &breakpoints->rings)
		ring_close(ring);
	map_free(&breakpoints->cpu_wide_events);
	array_free(&breakpoints->sets);
	array_free(&breakpoints->armed_sites);
	array_free(&breakpoints->rings);
	merger_free(&breakpoints->merger);
}
