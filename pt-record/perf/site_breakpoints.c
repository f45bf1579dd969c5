/* Keeps a breakpoint at each of the trigger's sites, as processes map code, fork and exec. */
#include <inttypes.h>
#include <signal.h>

#include "pt-record/perf/breakpoint_sets.h"

/* Of the four, when calls are timed. A JIT compiles a function again as it gets hot. */
#define JIT_SITE_SLOTS 2

static struct breakpoint make_site_breakpoint(const struct breakpoint_events *breakpoints)
{
	return breakpoint_make(breakpoints->listener.stack_size, !breakpoints->only_threads);
}

/* The return slots come with the last site slot, which is the first to be filled. */
static int install_site_slot(struct error *err, struct breakpoint_events *breakpoints,
			     struct breakpoint_set *set, struct breakpoint *slot)
{
	struct breakpoint *end = slot + 1;
	int refusal;

	*slot = make_site_breakpoint(breakpoints);
	if (end == set->slots + set->site_count) {
		for (; end < set->slots + breakpoint_slot_count(breakpoints) && !end->events.count;
		     end++)
			*end = breakpoint_make(breakpoints->listener.return_stack_size,
					       !breakpoints->only_threads);
	}
	if (breakpoint_slots_install(err, breakpoints, set->pid, slot, (size_t)(end - slot),
				     &refusal) < 0)
		return -1;
	set->is_cpu_wide = breakpoints_are_cpu_wide(breakpoints, set->pid);
	if (refusal)
		breakpoints_warn_of_refusal(breakpoints, set->pid, refusal);
	return 0;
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
	if (!breakpoint_set_find(breakpoints, pid) &&
	    ARRAY_PUSH(err, &breakpoints->sets,
		       (struct breakpoint_set){
			       pid, .site_count = site_slot_count(breakpoints, site) }) < 0)
		return -1;

	struct breakpoint_set *set = breakpoint_set_find(breakpoints, pid);
	struct breakpoint *slot = choose_site_slot(set, site);

	if (!slot) {
		breakpoints_warn_once(
			breakpoints,
			"the trigger is in more places than there are hardware breakpoints, so 0x%" PRIx64
			" is not watched; name one place, by its mangled symbol or its address",
			address);
		return 0;
	}
	if (breakpoint_is_at(slot, address))
		return 0;
	if (slot->armed) {
		breakpoints_warn_once(
			breakpoints,
			"the trigger has been compiled more often than there are hardware breakpoints, so calls of its older versions are not seen");
		breakpoint_events_disarm(breakpoints, pid, slot->attributes.bp_addr, 1);
	}
	if (!slot->events.count && install_site_slot(err, breakpoints, set, slot) < 0)
		return -1;
	breakpoint_slot_move(breakpoints, set, slot, address);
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

static bool is_alive(uint32_t pid)
{
	return kill((pid_t)pid, 0) == 0 || errno != ESRCH;
}

void breakpoint_events_forget_ended(struct breakpoint_events *breakpoints)
{
	for (size_t i = breakpoints->armed_sites.count; i-- > 0;) {
		if (!is_alive(breakpoints->armed_sites.items[i].pid))
			ARRAY_REMOVE(&breakpoints->armed_sites, i, 1);
	}
}

/* ---- Replacing */

/* Returns 1, 0 if the kernel or the replacement refused, or -1. */
static int add_replacement(struct error *err, struct breakpoint_events *breakpoints,
			   const struct armed_site *site, const struct replacement *replacement)
{
	struct breakpoint_set set = { site->pid,
				      true,
				      breakpoints_are_cpu_wide(breakpoints, site->pid),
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

	if (breakpoint_slots_install(err, breakpoints, site->pid, slot, 1, &refusal) < 0)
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
		breakpoint_set_close(&breakpoints->sets.items[--breakpoints->sets.count]);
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
