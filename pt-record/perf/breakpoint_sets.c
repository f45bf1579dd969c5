#include "pt-record/perf/breakpoint_sets.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "common/util/notice.h"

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

void breakpoints_warn_once(struct breakpoint_events *breakpoints, const char *format, ...)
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

void breakpoints_warn_of_refusal(struct breakpoint_events *breakpoints, uint32_t pid, int refusal)
{
	breakpoints_warn_once(
		breakpoints, "the trigger is missing from some threads of process %u: %s", pid,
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

bool breakpoints_are_cpu_wide(const struct breakpoint_events *breakpoints, uint32_t pid)
{
	return pid == breakpoints->scope->crowded_pid &&
	       followed_has_first_code(&breakpoints->scope->followed, pid);
}

int breakpoint_slots_install(struct error *err, struct breakpoint_events *breakpoints, uint32_t pid,
			     struct breakpoint *slots, size_t count, int *refusal)
{
	struct installation installation = { breakpoints, slots, count, 0 };

	if ((breakpoints_are_cpu_wide(breakpoints, pid)
		     ? install_slots(err, &installation, (struct thread_id){ pid, TARGET_THREADS },
				     false)
		     : threads_visit(err, pid, install_slots, &installation)) < 0)
		return -1;
	slots[0].installed_at = scope_now(breakpoints->scope);
	*refusal = installation.refusal;
	return 0;
}

size_t breakpoint_slot_count(const struct breakpoint_events *breakpoints)
{
	return BREAKPOINT_SLOTS - breakpoints->spared_slots;
}

void breakpoint_set_close(struct breakpoint_set *set)
{
	for (size_t i = 0; i < BREAKPOINT_SLOTS; i++)
		breakpoint_close(&set->slots[i]);
}

struct breakpoint_set *breakpoint_set_find(const struct breakpoint_events *breakpoints,
					   uint32_t pid)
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
	return breakpoint_is_at(&set->slots[0], site->address) &&
	       !breakpoint_set_find(breakpoints, site->pid);
}

/* Returns an errno, or 0. */
static int reopen(struct breakpoint_events *breakpoints, const struct breakpoint_set *set,
		  struct breakpoint *slot, uint64_t address)
{
	struct error failure;
	int refusal = 0, later_refusal;

	breakpoint_close(slot);
	breakpoint_arm(slot, address);
	if (set->pid &&
	    breakpoint_slots_install(&failure, breakpoints, set->pid, slot, 1, &refusal) < 0)
		return ENOMEM;
	ARRAY_EACH(site, &breakpoints->armed_sites) {
		if (has_inherited(breakpoints, set, site) &&
		    breakpoint_slots_install(&failure, breakpoints, site->pid, slot, 1,
					     &later_refusal) < 0)
			return ENOMEM;
	}
	return refusal;
}

bool breakpoint_slot_move(struct breakpoint_events *breakpoints, const struct breakpoint_set *set,
			  struct breakpoint *slot, uint64_t address)
{
	int refusal = !breakpoint_is_movable(slot)    ? reopen(breakpoints, set, slot, address)
		      : breakpoint_arm(slot, address) ? 0
						      : errno;

	if (refusal)
		breakpoints_warn_of_refusal(breakpoints, set->pid, refusal);
	return !refusal;
}
