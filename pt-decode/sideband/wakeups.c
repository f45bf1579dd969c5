#include "pt-decode/sideband/wakeups.h"

static int take_wakeup(struct error *err, struct threads *threads,
		       const struct capture_wakeup *wakeup, uint32_t snapshot)
{
	AUTO(free_memory) struct side_payload *payload = malloc(sizeof(*payload));
	bool is_kept_off = wakeup->cause == WAIT_PREEMPTED || wakeup->cause == WAIT_THROTTLED ||
			   wakeup->cause == WAIT_STOPPED;
	struct traced_thread *thread;
	uint32_t name;

	if (!payload)
		return error_memory(err);
	if (threads_get(err, threads, wakeup->pid, wakeup->tid, &thread) < 0 ||
	    intern_add(err, &threads->names, wakeup->by_name,
		       strnlen(wakeup->by_name, sizeof(wakeup->by_name)), &name) < 0)
		return -1;
	*payload = (struct side_payload){
		.edge = { .kind = is_kept_off ? EVENT_PREEMPTION : EVENT_WAKEUP,
			  .detail = (wakeup->cause & 0xff) |
				    (wakeup->is_approximate ? WAIT_APPROXIMATE : 0),
			  .value_count = 2 },
		.values = { wakeup->by_pid, wakeup->by_tid },
		.snapshot = snapshot,
		.text = intern_key(&threads->names, name),
	};
	if (wakeup->cause == WAIT_SUMMED) {
		payload->edge = (struct edge_key){ .kind = EVENT_SHORT_WAITS, .value_count = 3 };
		payload->values[0] = wakeup->summed_time;
		payload->values[1] = wakeup->summed_since;
		payload->values[2] = wakeup->time;
	}
	if (wakeup->cause & WAIT_OF_GOROUTINE) {
		payload->edge.kind = EVENT_RELEASE;
		payload->values[0] = wakeup->released;
		payload->values[1] = wakeup->releaser;
	}
	uint8_t kind = payload->edge.kind;

	return pending_sideband_add_event(err, threads->pending, thread,
					  (struct side_event){ .time = wakeup->time,
							       .cpu = UNKNOWN_ID,
							       .kind = kind,
							       .payload = TAKE(payload) });
}

int wakeups_take(struct error *err, struct threads *threads, struct capture_list wakeups,
		 uint32_t snapshot)
{
	for (struct capture_wakeup wakeup; capture_list_next(&wakeups, &wakeup, sizeof(wakeup));) {
		if (take_wakeup(err, threads, &wakeup, snapshot) < 0)
			return -1;
	}
	return 0;
}
