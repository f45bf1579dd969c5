#include "pt-record/perf/stoppers.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "pt-record/perf/event.h"

struct stopper {
	struct thread_id thread;
	struct breakpoint breakpoint;
	struct ring ring;
	bool awaits_hit;
};

int stoppers_add(struct error *err, struct stoppers *stoppers, struct thread_id thread, int *ret)
{
	struct stopper *stopper = malloc(sizeof(*stopper));

	*ret = -1;
	if (!stopper || ARRAY_PUSH(err, &stoppers->all, stopper) < 0) {
		free(stopper);
		return error_memory(err);
	}
	*stopper = (struct stopper){
		.thread = thread,
		.breakpoint = breakpoint_make(sizeof(uint64_t), false),
		.ring = { PAGE_BYTES, .scope = stoppers->scope },
	};
	stopper->breakpoint.attributes.remove_on_exec = 0;
	stopper->breakpoint.attributes.enable_on_exec = stoppers->scope->starts_at_exec;
	if (ARRAY_PUSH(err, &stoppers->hits->rings, &stopper->ring) < 0)
		return -1;

	int added = breakpoint_add_event(err, &stopper->breakpoint, stoppers->scope, thread.tid,
					 ANY_CPU);

	if (added == 0)
		stoppers_drop_last(stoppers);
	if (added <= 0)
		return added;
	*ret = stopper->breakpoint.events.items[0];

	int copy = fcntl(*ret, F_DUPFD_CLOEXEC, 0);

	if (copy < 0)
		return event_refused(err, &stopper->breakpoint.attributes, thread.tid);
	return ring_add_event(err, &stopper->ring, copy);
}

static void destroy_stopper(struct stopper *stopper)
{
	ring_close(&stopper->ring);
	breakpoint_close(&stopper->breakpoint);
	free(stopper);
}

void stoppers_drop_last(struct stoppers *stoppers)
{
	destroy_stopper(stoppers->all.items[--stoppers->all.count]);
	stoppers->hits->rings.count--;
}

void stoppers_enable(const struct stoppers *stoppers)
{
	ARRAY_EACH(stopper, &stoppers->all)
		ring_control(&(*stopper)->ring, PERF_EVENT_IOC_ENABLE);
}

/* The kernel disables the stopper at its next hit. Allowances add up, so it gets one at a time. */
static void allow_one_hit(struct stopper *stopper)
{
	if (!stopper->awaits_hit)
		ioctl(stopper->breakpoint.events.items[0], PERF_EVENT_IOC_REFRESH, 1);
	stopper->awaits_hit = true;
}

size_t stoppers_arm(struct stoppers *stoppers, uint32_t pid, uint64_t address)
{
	size_t armed = 0;

	ARRAY_EACH(entry, &stoppers->all) {
		struct stopper *stopper = *entry;

		if (stopper->thread.pid != pid)
			continue;
		if (!stopper->breakpoint.armed) {
			allow_one_hit(stopper);
			breakpoint_arm(&stopper->breakpoint, address);
		}
		armed += breakpoint_is_at(&stopper->breakpoint, address);
	}
	return armed;
}

void stoppers_disarm(struct stoppers *stoppers, uint32_t pid, uint64_t start, uint64_t size)
{
	ARRAY_EACH(stopper, &stoppers->all) {
		if ((*stopper)->thread.pid == pid)
			breakpoint_disarm_within(&(*stopper)->breakpoint, start, size);
	}
}

void stoppers_restart(struct stoppers *stoppers, const struct call_event *hit)
{
	ARRAY_EACH(entry, &stoppers->all) {
		struct stopper *stopper = *entry;

		if (stopper->thread.tid == hit->tid &&
		    breakpoint_is_at(&stopper->breakpoint, hit->address)) {
			stopper->awaits_hit = false;
			allow_one_hit(stopper);
		}
	}
}

void stoppers_free(struct stoppers *stoppers)
{
	ARRAY_EACH(stopper, &stoppers->all)
		destroy_stopper(*stopper);
	array_free(&stoppers->all);
}
