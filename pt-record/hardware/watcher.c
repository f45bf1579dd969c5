#include "pt-record/hardware/watcher.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/util/notice.h"
#include "pt-record/hardware/event.h"
#include "pt-record/system/clock.h"

/* Moving a breakpoint interrupts every CPU that the target runs on. */
#define TIME_BETWEEN_EVICTIONS NS_PER_MS

/* The rings belong to idle events of our own, so that they outlive any set of breakpoints. */
int watcher_init(struct error *err, struct watcher *watcher, const struct scope *scope,
		 struct watch_listener listener)
{
	watcher->scope = scope;
	watcher->listener = listener;
	watcher->stoppers = (struct stoppers){ .scope = scope, .hits = &watcher->merger };
	if (ARRAY_EXTEND(err, &watcher->rings, scope->cpus.count) < 0)
		return -1;
	for (size_t i = 0; i < scope->cpus.count; i++) {
		struct perf_event_attr idle =
			event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
		struct ring *ring = &watcher->rings.items[i];
		int fd = event_open(&idle, 0, scope->cpus.items[i], -1);

		*ring = (struct ring){ scope->memory_is_ample ? 1024 * KIB : 64 * KIB,
				       .scope = scope };
		if (fd < 0)
			return event_refused(err, &idle, 0);
		if (ring_add_event(err, ring, fd) < 0 ||
		    ARRAY_PUSH(err, &watcher->merger.rings, ring) < 0)
			return -1;
	}
	return 0;
}

/* ---- Arming */

struct installation {
	struct watcher *watcher;
	struct breakpoint *slots;
	size_t count;
	int refusal; /* an errno */
};

static bool is_watched(const struct watcher *watcher, uint32_t tid)
{
	for (size_t i = 0; watcher->only_threads && i < watcher->only_threads->count; i++) {
		if (watcher->only_threads->items[i].tid == tid)
			return true;
	}
	return !watcher->only_threads;
}

static int install_in_thread(struct error *err, struct installation *installation,
			     struct breakpoint *breakpoint, struct thread_id thread, bool late)
{
	const struct watcher *watcher = installation->watcher;

	for (size_t i = 0; is_watched(watcher, thread.tid) && i < watcher->rings.count; i++) {
		int added = breakpoint_add_event(err, breakpoint, thread.tid,
						 watcher->scope->cpus.items[i]);

		if (added < 0 || (added && ring_redirect(err, &watcher->rings.items[i],
							 ARRAY_LAST(&breakpoint->events)) < 0))
			return -1;
		if (!added && errno != ESRCH && !(late && errno == ENOSPC))
			installation->refusal = errno;
	}
	return 0;
}

PRINTF_LIKE(2) static void warn_once(struct watcher *watcher, const char *format, ...)
{
	char message[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (!watcher->has_warned)
		notice("%s", message);
	watcher->has_warned = true;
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

static int install(struct error *err, struct watcher *watcher, uint32_t pid,
		   struct breakpoint *slots, size_t count)
{
	struct installation installation = { watcher, slots, count, 0 };

	for (size_t i = 0; i < count; i++)
		slots[i] = breakpoint_make(i == 0, !watcher->only_threads);
	if (threads_visit(err, pid, install_slots, &installation) < 0)
		return -1;
	slots[0].installed_at = scope_now(watcher->scope);
	if (installation.refusal)
		warn_once(
			watcher, "the trigger is missing from some threads of process %u: %s", pid,
			installation.refusal == ENOSPC
				? "their four hardware breakpoints are taken, perhaps by a debugger"
				: strerror(installation.refusal));
	return 0;
}

static struct breakpoint_set *find_set(const struct watcher *watcher, uint32_t pid)
{
	ARRAY_EACH(set, &watcher->sets) {
		if (set->pid == pid)
			return set;
	}
	return NULL;
}

static size_t entry_slot_count(const struct watcher *watcher)
{
	return watcher->listener.timer ? 1 : BREAKPOINT_SLOTS;
}

static struct breakpoint *choose_entry_slot(const struct watcher *watcher,
					    struct breakpoint_set *set, uint64_t address)
{
	struct breakpoint *chosen = NULL;

	for (size_t i = entry_slot_count(watcher); i-- > 0;) {
		if (breakpoint_is_at(&set->slots[i], address))
			return &set->slots[i];
		if (!set->slots[i].armed)
			chosen = &set->slots[i];
	}
	return chosen;
}

/* True if every traced thread of the process now has its stopper at the address. */
static bool arm_stoppers(struct watcher *watcher, uint32_t pid, uint64_t address)
{
	size_t threads = 0;

	if (!watcher->only_threads)
		return false;
	ARRAY_EACH(thread, watcher->only_threads)
		threads += thread->pid == pid;
	return stoppers_arm(&watcher->stoppers, pid, address) == threads;
}

int watcher_arm(struct error *err, struct watcher *watcher, uint32_t pid, uint64_t address)
{
	watcher->any_armed = true;
	if (arm_stoppers(watcher, pid, address))
		return 0;
	if (!find_set(watcher, pid) &&
	    ARRAY_PUSH(err, &watcher->sets, (struct breakpoint_set){ .pid = pid }) < 0)
		return -1;

	struct breakpoint *slot = choose_entry_slot(watcher, find_set(watcher, pid), address);

	if (!slot) {
		warn_once(
			watcher,
			"the trigger is in more places than there are hardware breakpoints, so 0x%" PRIx64
			" is not watched; name one place, by its mangled symbol or its address",
			address);
		return 0;
	}
	if (!slot->events.count &&
	    install(err, watcher, pid, slot, watcher->listener.timer ? BREAKPOINT_SLOTS : 1) < 0)
		return -1;
	if (!breakpoint_is_at(slot, address))
		breakpoint_arm(slot, address);
	return 0;
}

int watcher_arm_child(struct error *err, struct watcher *watcher,
		      const struct sideband_record *fork)
{
	for (size_t i = 0; i < entry_slot_count(watcher); i++) {
		/* Arming may move the sets. */
		const struct breakpoint_set *parent = find_set(watcher, fork->parent.pid);
		const struct breakpoint *slot = parent ? &parent->slots[i] : NULL;

		if (slot && slot->armed && fork->time < slot->installed_at &&
		    watcher_arm(err, watcher, fork->pid, slot->attributes.bp_addr) < 0)
			return -1;
	}
	return 0;
}

void watcher_disarm(struct watcher *watcher, uint32_t pid, uint64_t start, uint64_t size)
{
	struct breakpoint_set *set = find_set(watcher, pid);

	stoppers_disarm(&watcher->stoppers, pid, start, size);
	for (size_t i = 0; set && i < entry_slot_count(watcher); i++)
		breakpoint_disarm_within(&set->slots[i], start, size);
}

/* The set itself stays, for children that were forked earlier. */
void watcher_forget_process(struct watcher *watcher, uint32_t pid)
{
	struct breakpoint_set *set = find_set(watcher, pid);

	stoppers_disarm(&watcher->stoppers, pid, 0, UINT64_MAX);
	if (!set)
		return;
	set->pid = 0;
	/* The kernel keeps the slots of a removed event reserved until it is closed. */
	watcher_collect_garbage(watcher);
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

static void watch_return(struct watcher *watcher, struct breakpoint_set *set,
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
		if (entry->time - watcher->last_eviction < TIME_BETWEEN_EVICTIONS)
			return;
		watcher->last_eviction = entry->time;
		call_timer_unwatch(watcher->listener.timer, slot->attributes.bp_addr);
	}
	breakpoint_arm(slot, entry->return_address);
	slot->last_used = entry->time;
}

static int handle_entry(struct error *err, struct watcher *watcher, struct call_event *entry)
{
	const struct watch_listener *listener = &watcher->listener;
	bool can_watch = listener->timer && entry->return_address >= PAGE_BYTES &&
			 !is_kernel_address(entry->return_address);

	/* By address, because a forked child has its parent's set. */
	ARRAY_EACH(set, &watcher->sets) {
		if (can_watch && breakpoint_is_at(&set->slots[0], entry->address))
			watch_return(watcher, set, entry);
	}
	if (listener->reached(err, listener->context, entry) < 0)
		return -1;
	stoppers_restart(&watcher->stoppers, entry);
	return 0;
}

static int handle_return(struct error *err, struct watcher *watcher, const struct call_event *event)
{
	ARRAY_EACH(set, &watcher->sets) {
		struct breakpoint *slot = choose_return_slot(set, event->address);

		if (breakpoint_is_at(slot, event->address) && !slot->working_since)
			slot->working_since = event->time;
	}
	return watcher->listener.returned(err, watcher->listener.context, event);
}

int watcher_service(struct error *err, struct watcher *watcher)
{
	const struct record_list *hits = &watcher->merger.ready;

	if (merger_collect(err, &watcher->merger) < 0)
		return -1;
	ARRAY_EACH(listed, &hits->records) {
		struct sideband_record record = record_list_get(hits, listed);
		struct call_event event;

		if (record.type == PERF_RECORD_LOST) {
			watcher->reported_losses += record.lost_count;
			if (watcher->listener.timer)
				call_timer_forget(watcher->listener.timer);
		}
		if (record.type != PERF_RECORD_SAMPLE)
			continue;
		if ((breakpoint_read_sample(record.raw, &event)
			     ? handle_entry(err, watcher, &event)
			     : handle_return(err, watcher, &event)) < 0)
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
uint64_t watcher_lost_hits(const struct watcher *watcher)
{
	uint64_t counted = watcher->closed_losses;

	ARRAY_EACH(set, &watcher->sets)
		counted += count_losses(set);
	return max_u64(counted, watcher->reported_losses);
}

static void close_set(struct breakpoint_set *set)
{
	for (size_t i = 0; i < BREAKPOINT_SLOTS; i++)
		breakpoint_close(&set->slots[i]);
}

void watcher_collect_garbage(struct watcher *watcher)
{
	if (!watcher->sets.count)
		return;
	for (size_t i = watcher->sets.count; i-- > 0;) {
		struct breakpoint_set *set = &watcher->sets.items[i];

		if (!breakpoint_is_orphaned(&set->slots[0]))
			continue;
		watcher->closed_losses += count_losses(set);
		close_set(set);
		*set = watcher->sets.items[--watcher->sets.count];
	}
	/* Polling an event takes its ring's pending wake-up, which may have been that of a hit. */
	scope_wake(watcher->scope);
}

void watcher_free(struct watcher *watcher)
{
	ARRAY_EACH(set, &watcher->sets)
		close_set(set);
	stoppers_free(&watcher->stoppers);
	ARRAY_EACH(ring, &watcher->rings)
		ring_close(ring);
	array_free(&watcher->sets);
	array_free(&watcher->rings);
	merger_free(&watcher->merger);
}
