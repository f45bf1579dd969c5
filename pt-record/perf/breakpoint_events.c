#include "pt-record/perf/breakpoint_events.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/util/notice.h"
#include "pt-record/perf/event.h"
#include "pt-record/system/clock.h"

/* Moving a breakpoint interrupts every CPU that the target runs on. */
#define TIME_BETWEEN_EVICTIONS NS_PER_MS

/* The rings belong to idle events of our own, so that they outlive any set of breakpoints. */
int breakpoint_events_init(struct error *err, struct breakpoint_events *breakpoints,
			   const struct event_scope *scope, struct hit_listener listener)
{
	breakpoints->scope = scope;
	breakpoints->listener = listener;
	breakpoints->stoppers = (struct stoppers){ .scope = scope, .hits = &breakpoints->merger };
	if (ARRAY_EXTEND(err, &breakpoints->rings, scope->cpus.count) < 0)
		return -1;
	for (size_t i = 0; i < scope->cpus.count; i++) {
		struct perf_event_attr idle =
			event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
		struct ring *ring = &breakpoints->rings.items[i];
		int fd = scope_open_event(scope, &idle, 0, scope->cpus.items[i], -1);

		*ring = (struct ring){ scope->memory_is_ample ? 1024 * KIB : 64 * KIB,
				       .scope = scope };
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

static int install_in_thread(struct error *err, struct installation *installation,
			     struct breakpoint *breakpoint, struct thread_id thread, bool late)
{
	const struct breakpoint_events *breakpoints = installation->breakpoints;

	for (size_t i = 0; is_watched(breakpoints, thread.tid) && i < breakpoints->rings.count;
	     i++) {
		int added = breakpoint_add_event(err, breakpoint, breakpoints->scope, thread.tid,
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

static int install(struct error *err, struct breakpoint_events *breakpoints, uint32_t pid,
		   struct breakpoint *slots, size_t count)
{
	struct installation installation = { breakpoints, slots, count, 0 };

	for (size_t i = 0; i < count; i++)
		slots[i] = breakpoint_make(i == 0, !breakpoints->only_threads);
	if (threads_visit(err, pid, install_slots, &installation) < 0)
		return -1;
	slots[0].installed_at = scope_now(breakpoints->scope);
	if (installation.refusal)
		warn_once(
			breakpoints, "the trigger is missing from some threads of process %u: %s",
			pid,
			installation.refusal == ENOSPC
				? "their four hardware breakpoints are taken, perhaps by a debugger"
				: strerror(installation.refusal));
	return 0;
}

static struct breakpoint_set *find_set(const struct breakpoint_events *breakpoints, uint32_t pid)
{
	ARRAY_EACH(set, &breakpoints->sets) {
		if (set->pid == pid)
			return set;
	}
	return NULL;
}

static size_t entry_slot_count(const struct breakpoint_events *breakpoints)
{
	return breakpoints->listener.timer ? 1 : BREAKPOINT_SLOTS;
}

static struct breakpoint *choose_entry_slot(const struct breakpoint_events *breakpoints,
					    struct breakpoint_set *set, uint64_t address)
{
	struct breakpoint *chosen = NULL;

	for (size_t i = entry_slot_count(breakpoints); i-- > 0;) {
		if (breakpoint_is_at(&set->slots[i], address))
			return &set->slots[i];
		if (!set->slots[i].armed)
			chosen = &set->slots[i];
	}
	return chosen;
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
	breakpoints->any_armed = true;
	if (arm_stoppers(breakpoints, pid, address))
		return 0;
	if (!find_set(breakpoints, pid) &&
	    ARRAY_PUSH(err, &breakpoints->sets, (struct breakpoint_set){ .pid = pid }) < 0)
		return -1;

	struct breakpoint *slot =
		choose_entry_slot(breakpoints, find_set(breakpoints, pid), address);

	if (!slot) {
		warn_once(
			breakpoints,
			"the trigger is in more places than there are hardware breakpoints, so 0x%" PRIx64
			" is not watched; name one place, by its mangled symbol or its address",
			address);
		return 0;
	}
	if (!slot->events.count && install(err, breakpoints, pid, slot,
					   breakpoints->listener.timer ? BREAKPOINT_SLOTS : 1) < 0)
		return -1;
	if (!breakpoint_is_at(slot, address))
		breakpoint_arm(slot, address);
	return 0;
}

int breakpoint_events_arm_child(struct error *err, struct breakpoint_events *breakpoints,
				const struct sideband_record *fork)
{
	for (size_t i = 0; i < entry_slot_count(breakpoints); i++) {
		/* Arming may move the sets. */
		const struct breakpoint_set *parent = find_set(breakpoints, fork->parent.pid);
		const struct breakpoint *slot = parent ? &parent->slots[i] : NULL;

		if (slot && slot->armed && fork->time < slot->installed_at &&
		    breakpoint_events_arm(err, breakpoints, fork->pid, slot->attributes.bp_addr) <
			    0)
			return -1;
	}
	return 0;
}

void breakpoint_events_disarm(struct breakpoint_events *breakpoints, uint32_t pid, uint64_t start,
			      uint64_t size)
{
	struct breakpoint_set *set = find_set(breakpoints, pid);

	stoppers_disarm(&breakpoints->stoppers, pid, start, size);
	for (size_t i = 0; set && i < entry_slot_count(breakpoints); i++)
		breakpoint_disarm_within(&set->slots[i], start, size);
}

/* The set itself stays, for children that were forked earlier. */
void breakpoint_events_forget_process(struct breakpoint_events *breakpoints, uint32_t pid)
{
	struct breakpoint_set *set = find_set(breakpoints, pid);

	stoppers_disarm(&breakpoints->stoppers, pid, 0, UINT64_MAX);
	if (!set)
		return;
	set->pid = 0;
	/* The kernel keeps the slots of a removed event reserved until it is closed. */
	breakpoint_events_collect_garbage(breakpoints);
}

/* ---- Hits */

/* A free slot, else the one that has gone unused for longest. */
static struct breakpoint *choose_return_slot(struct breakpoint_set *set, uint64_t address)
{
	struct breakpoint *oldest = &set->slots[1];

	for (size_t i = 1; i < BREAKPOINT_SLOTS; i++) {
		if (breakpoint_is_at(&set->slots[i], address))
			return &set->slots[i];
		if (set->slots[i].last_used < oldest->last_used)
			oldest = &set->slots[i];
	}
	return oldest;
}

static void watch_return(struct breakpoint_events *breakpoints, struct breakpoint_set *set,
			 struct call_event *entry)
{
	struct breakpoint *slot = choose_return_slot(set, entry->return_address);

	if (breakpoint_is_at(slot, entry->return_address)) {
		entry->return_is_watched |=
			slot->working_since && slot->working_since < entry->time;
		slot->last_used = entry->time;
		return;
	}
	if (slot->armed) {
		if (entry->time - breakpoints->last_eviction < TIME_BETWEEN_EVICTIONS)
			return;
		breakpoints->last_eviction = entry->time;
		call_timer_unwatch(breakpoints->listener.timer, slot->attributes.bp_addr);
	}
	breakpoint_arm(slot, entry->return_address);
	slot->last_used = entry->time;
}

static int handle_entry(struct error *err, struct breakpoint_events *breakpoints,
			struct call_event *entry)
{
	const struct hit_listener *listener = &breakpoints->listener;
	bool can_watch = listener->timer && entry->return_address >= PAGE_BYTES &&
			 !is_kernel_address(entry->return_address);

	/* By address, because a forked child has its parent's set. */
	ARRAY_EACH(set, &breakpoints->sets) {
		if (can_watch && breakpoint_is_at(&set->slots[0], entry->address))
			watch_return(breakpoints, set, entry);
	}
	if (listener->reached(err, listener->context, entry) < 0)
		return -1;
	stoppers_restart(&breakpoints->stoppers, entry);
	return 0;
}

static int handle_return(struct error *err, struct breakpoint_events *breakpoints,
			 const struct call_event *event)
{
	ARRAY_EACH(set, &breakpoints->sets) {
		struct breakpoint *slot = choose_return_slot(set, event->address);

		if (breakpoint_is_at(slot, event->address) && !slot->working_since)
			slot->working_since = event->time;
	}
	return breakpoints->listener.returned(err, breakpoints->listener.context, event);
}

int breakpoint_events_service(struct error *err, struct breakpoint_events *breakpoints)
{
	const struct record_list *hits = &breakpoints->merger.ready;

	if (merger_collect(err, &breakpoints->merger) < 0)
		return -1;
	ARRAY_EACH(listed, &hits->records) {
		struct sideband_record record = record_list_get(hits, listed);
		struct call_event event;

		if (record.type == PERF_RECORD_LOST) {
			breakpoints->reported_losses += record.lost_count;
			if (breakpoints->listener.timer)
				call_timer_forget(breakpoints->listener.timer);
		}
		if (record.type != PERF_RECORD_SAMPLE)
			continue;
		if ((breakpoint_read_sample(record.raw, &event)
			     ? handle_entry(err, breakpoints, &event)
			     : handle_return(err, breakpoints, &event)) < 0)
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

static void close_set(struct breakpoint_set *set)
{
	for (size_t i = 0; i < BREAKPOINT_SLOTS; i++)
		breakpoint_close(&set->slots[i]);
}

void breakpoint_events_collect_garbage(struct breakpoint_events *breakpoints)
{
	if (!breakpoints->sets.count)
		return;
	for (size_t i = breakpoints->sets.count; i-- > 0;) {
		struct breakpoint_set *set = &breakpoints->sets.items[i];

		if (!breakpoint_is_orphaned(&set->slots[0]))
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
	array_free(&breakpoints->sets);
	array_free(&breakpoints->rings);
	merger_free(&breakpoints->merger);
}
