#include "pt-record/perf/stoppers.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "common/arch/practice.h"
#include "common/util/notice.h"
#include "pt-record/perf/event.h"
#include "pt-record/system/ledger.h"

struct stopper {
	struct thread_id thread;
	struct breakpoint breakpoint;
	struct ring ring;
	bool awaits_hit;
};

bool stoppers_can_restart(void)
{
	struct breakpoint own = breakpoint_make(0, false);
	uint64_t counts[2] = { 0 };

	own.attributes.bp_addr = (uintptr_t)practice_emulated;

	AUTO(close_fd) int fd = event_open(&own.attributes, 0, ANY_CPU, -1);

	for (int i = 0; i < 2 && ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) == 0; i++) {
		practice_emulated();
		usleep(1000); /* for the kernel to disable it */
	}
	return read(fd, counts, sizeof(counts)) > 0 && counts[0] == 2;
}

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
		.breakpoint = breakpoint_make(stoppers->stack_size, false),
		.ring = { max_u64(2 * stoppers->stack_size, PAGE_BYTES), .scope = stoppers->scope },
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

int stoppers_enable(struct error *err, const struct stoppers *stoppers)
{
	ARRAY_EACH(stopper, &stoppers->all) {
		if (ring_control(err, &(*stopper)->ring, PERF_EVENT_IOC_ENABLE) < 0)
			return -1;
	}
	return 0;
}

/* The kernel disables the stopper at its next hit. Allowances add up, so it gets one at a time. */
static bool allow_one_hit(struct stopper *stopper)
{
	if (!stopper->awaits_hit)
		stopper->awaits_hit =
			ioctl(stopper->breakpoint.events.items[0], PERF_EVENT_IOC_REFRESH, 1) == 0;
	return stopper->awaits_hit;
}

size_t stoppers_arm(struct stoppers *stoppers, uint32_t pid, uint64_t address)
{
	size_t armed = 0;

	ARRAY_EACH(entry, &stoppers->all) {
		struct stopper *stopper = *entry;

		if (stopper->thread.pid != pid)
			continue;
		if (!stopper->breakpoint.armed &&
		    !(allow_one_hit(stopper) && breakpoint_arm(&stopper->breakpoint, address)))
			stopper->breakpoint.armed = false;
		armed += breakpoint_is_at(&stopper->breakpoint, address);
	}
	return armed;
}

void stoppers_keep_only(struct stoppers *stoppers, uint32_t pid, const site_list *sites)
{
	ARRAY_EACH(stopper, &stoppers->all) {
		bool is_kept = (*stopper)->thread.pid != pid;

		ARRAY_EACH(site, sites)
			is_kept |= breakpoint_is_at(&(*stopper)->breakpoint, site->address);
		if (!is_kept)
			breakpoint_disarm(&(*stopper)->breakpoint);
	}
}

void stoppers_restart(struct stoppers *stoppers, const struct call_event *hit)
{
	ARRAY_EACH(entry, &stoppers->all) {
		struct stopper *stopper = *entry;

		if (stopper->thread.tid == hit->tid &&
		    breakpoint_is_at(&stopper->breakpoint, hit->address)) {
			stopper->awaits_hit = false;
			if (!allow_one_hit(stopper) && errno != ENODEV) {
				notice("the trace of thread %u could not be started again: %s",
				       hit->tid, strerror(errno));
				ledger_lose_between(LOSS_TRACE, 1, hit->time, UINT64_MAX);
			}
		}
	}
}

void stoppers_free(struct stoppers *stoppers)
{
	ARRAY_EACH(stopper, &stoppers->all)
		destroy_stopper(*stopper);
	array_free(&stoppers->all);
}
