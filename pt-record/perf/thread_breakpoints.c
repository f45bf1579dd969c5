#include "pt-record/perf/thread_breakpoints.h"

#include <assert.h>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>

#include "pt-record/perf/event.h"
#include "pt-record/system/proc.h"
#include "pt-record/trigger/call_check.h"

#define PER_THREAD 2
#define HITS_ALLOWED 8

static void destroy(struct thread_breakpoint *own)
{
	ring_close(&own->ring);
	breakpoint_close(&own->breakpoint);
	free(own);
}

DEFINE_CLEANUP(struct thread_breakpoint *, destroy)

/* The ring belongs to an idle event, and outlives each breakpoint. Leaves `ret` NULL if the kernel
 * refuses, as for lack of memory that may be locked. */
static int create(struct error *err, struct thread_breakpoints *breakpoints, uint32_t tid,
		  struct thread_breakpoint **ret)
{
	AUTO(destroyp) struct thread_breakpoint *own = malloc(sizeof(*own));
	struct perf_event_attr idle = event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	struct error refusal;

	if (!own)
		return error_memory(err);
	*own = (struct thread_breakpoint){ tid,
					   .ring = { PAGE_BYTES, .scope = breakpoints->scope } };

	int fd = scope_open_event(breakpoints->scope, &idle, tid, ANY_CPU, -1);

	if (fd < 0 || ring_add_event(&refusal, &own->ring, fd) < 0)
		return 0;
	if (ARRAY_RESERVE(err, &breakpoints->all, breakpoints->all.count + 1) < 0 ||
	    ARRAY_PUSH(err, &breakpoints->hits->rings, &own->ring) < 0)
		return -1;
	*ret = breakpoints->all.items[breakpoints->all.count++] = TAKE(own);
	return 0;
}

struct open_call *thread_breakpoint_call(const struct thread_breakpoints *breakpoints,
					 const struct thread_breakpoint *watchpoint)
{
	struct open_call *call = call_timer_find_key(breakpoints->timer, watchpoint->call_key);

	return call && call->entry.time == watchpoint->call_time && !call->gone_by ? call : NULL;
}

/* A watched call has ended if its thread has since made another from higher up the same stack. */
static bool is_free_for(const struct thread_breakpoints *breakpoints,
			const struct thread_breakpoint *own, const struct call_event *entry)
{
	struct open_call *call = thread_breakpoint_call(breakpoints, own);

	if (call && call->entry.time < entry->time &&
	    stack_has_shrunk(call->entry.registers[GPR_SP], entry->registers[GPR_SP]))
		call->gone_by = entry->time;
	return !call || call->gone_by;
}

static int find_free(struct error *err, struct thread_breakpoints *breakpoints,
		     const struct call_event *entry, struct thread_breakpoint **ret)
{
	size_t taken = 0;

	*ret = NULL;
	ARRAY_EACH(own, &breakpoints->all) {
		if ((*own)->tid != entry->tid)
			continue;
		if (is_free_for(breakpoints, *own, entry)) {
			*ret = *own;
			return 0;
		}
		taken++;
	}
	return taken < PER_THREAD ? create(err, breakpoints, entry->tid, ret) : 0;
}

/* Each use gets a new event, because on some kernels one that has had its hits stays silent.
 * Returns 1, 0 if the kernel refused, or -1. */
static int arm(struct error *err, const struct thread_breakpoints *breakpoints,
	       struct thread_breakpoint *own, uint32_t type, uint64_t address)
{
	struct breakpoint *breakpoint = &own->breakpoint;

	breakpoint_close(breakpoint);
	own->call_key = own->call_time = 0;
	*breakpoint = breakpoint_make(0, false);
	breakpoint->attributes.bp_type = type;
	breakpoint->attributes.bp_addr = address;

	int added = breakpoint_add_event(err, breakpoint, breakpoints->scope, own->tid, ANY_CPU);

	if (added <= 0)
		return added;

	int fd = breakpoint->events.items[0];

	if (ring_redirect(err, &own->ring, fd) < 0)
		return -1;
	if (ioctl(fd, PERF_EVENT_IOC_ID, &own->source) < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_REFRESH, HITS_ALLOWED) < 0)
		return 0;
	own->hits_left = HITS_ALLOWED;
	own->armed_at = scope_now(breakpoints->scope);
	return 1;
}

int thread_breakpoints_watch_slot(struct error *err, struct thread_breakpoints *breakpoints,
				  struct open_call *call)
{
	struct thread_breakpoint *own;

	assert(call);
	ARRAY_EACH(known, &breakpoints->all) {
		if (thread_breakpoint_call(breakpoints, *known) != call)
			continue;
		if ((*known)->hits_left)
			return 1;
		(*known)->call_time = 0;
	}
	if (find_free(err, breakpoints, &call->entry, &own) < 0)
		return -1;

	int armed =
		own ? arm(err, breakpoints, own, HW_BREAKPOINT_RW, call->entry.registers[GPR_SP])
		    : 0;

	call->entry.watch = armed > 0 ? WATCH_SLOT : WATCH_DEFERRED;
	if (armed <= 0)
		return armed;
	own->call_key = call->key;
	own->call_time = call->entry.time;
	call->watched_since = call->watched_since ?: own->armed_at;
	return 1;
}

int thread_breakpoints_time_burst(struct error *err, struct thread_breakpoints *breakpoints,
				  const struct call_event *entry)
{
	struct thread_breakpoint *own;

	if (find_free(err, breakpoints, entry, &own) < 0)
		return -1;
	return own && arm(err, breakpoints, own, HW_BREAKPOINT_X, entry->return_address) < 0 ? -1
											     : 0;
}

const struct thread_breakpoint *thread_breakpoints_note_hit(struct thread_breakpoints *breakpoints,
							    const struct call_event *hit)
{
	ARRAY_EACH(own, &breakpoints->all) {
		if ((*own)->source == hit->source) {
			(*own)->hits_left -= (*own)->hits_left > 0;
			return *own;
		}
	}
	return NULL;
}

void thread_breakpoints_release(struct thread_breakpoints *breakpoints)
{
	ARRAY_EACH(entry, &breakpoints->all) {
		struct thread_breakpoint *own = *entry;

		if (own->call_time && !thread_breakpoint_call(breakpoints, own))
			breakpoint_close(&own->breakpoint);
	}
}

static void remove_at(struct thread_breakpoints *breakpoints, size_t index)
{
	struct thread_breakpoint *own = breakpoints->all.items[index];

	for (size_t i = breakpoints->hits->rings.count; i-- > 0;) {
		if (breakpoints->hits->rings.items[i] == &own->ring)
			ARRAY_REMOVE(&breakpoints->hits->rings, i, 1);
	}
	ARRAY_REMOVE(&breakpoints->all, index, 1);
	destroy(own);
}

/* One whose call is still open may have that call's return in its ring. */
void thread_breakpoints_collect_garbage(struct thread_breakpoints *breakpoints)
{
	for (size_t i = breakpoints->all.count; i-- > 0;) {
		const struct thread_breakpoint *own = breakpoints->all.items[i];

		if (!call_timer_find_key(breakpoints->timer, own->call_key) &&
		    proc_process_of_thread(own->tid) == UNKNOWN_ID)
			remove_at(breakpoints, i);
	}
}

void thread_breakpoints_free(struct thread_breakpoints *breakpoints)
{
	while (breakpoints->all.count)
		remove_at(breakpoints, breakpoints->all.count - 1);
	array_free(&breakpoints->all);
}
