/* Stops the overwrite rings and copies them. The CPU writes a ring over in milliseconds, and
 * stopping one costs a call to another CPU for each thread, so the order matters. */

#include "common/pt/psb.h"
#include "pt-record/engines/pt/aux_events.h"
#include "pt-record/engines/pt/packets.h"

struct stopped_ring {
	struct aux_ring *ring;
	uint64_t since;
};

typedef ARRAY(struct stopped_ring) stop_order;

static int stop_ring(struct error *err, const struct aux_events *aux, struct aux_ring *ring,
		     uint32_t first_tid, stop_order *order)
{
	if (!ring || ring->is_stopped)
		return 0;

	struct stopped_ring stopped = { ring, scope_now(aux->scope) };
	int first = aux_ring_event_of(ring, first_tid);

	ring->is_stopped = true;
	if ((first >= 0 && ring->ring.events.count > 1 &&
	     event_control(err, first, PERF_EVENT_IOC_DISABLE) < 0) ||
	    ring_control(err, &ring->ring, PERF_EVENT_IOC_DISABLE) < 0)
		return -1;
	return ARRAY_PUSH(err, order, stopped);
}

static int stop_rings(struct error *err, const struct aux_events *aux, struct snapshot *snapshot,
		      stop_order *order)
{
	const struct hit *hit = &snapshot->hit;
	uint32_t tid = hit->trigger.tid;

	if (stop_ring(err, aux, aux_events_ring(aux, hit->cpu, tid), tid, order) < 0)
		return -1;
	/* A baseline is taken while a slow call may be running on any other CPU. */
	if (!hit->trigger.cause && order->count && aux->scope->clock.mult)
		return 0;
	if (stop_ring(err, aux, aux_events_ring(aux, hit->entry_cpu, tid), tid, order) < 0)
		return -1;
	ARRAY_EACH(ring, &aux->rings) {
		if (!(*ring)->is_stopped && stop_ring(err, aux, *ring, UNKNOWN_ID, order) < 0)
			return -1;
	}
	return 0;
}

static bool is_all_zero(struct span bytes)
{
	return !bytes.size ||
	       (!bytes.data[0] && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0);
}

/* The head is an offset, with no count of laps. A ring starts as zeros, so its end shows whether it
 * has wrapped. */
static int copy_ring(struct error *err, const struct aux_events *aux, const struct aux_ring *from,
		     struct snapshot *snapshot)
{
	const struct ring *ring = &from->ring;
	size_t head = ring_aux_head(ring) & (ring->aux_size - 1);
	size_t end_size = min_u64(ring->aux_size - head, PAGE_BYTES);
	struct ring_view view = {
		.trace = aux_events_describe(aux, from),
		.newer = { ring->aux, head },
		.wrapped = !is_all_zero(
			(struct span){ ring->aux + ring->aux_size - end_size, end_size }),
	};

	if (view.wrapped)
		view.older = (struct span){ ring->aux + head, ring->aux_size - head };
	if (view.trace.last_time != UINT64_MAX)
		view.trace.last_time = snapshot->time;
	return snapshot_add_ring(err, snapshot, &view);
}

static struct capture_pause pause_of(const struct aux_ring *ring, uint64_t from, uint64_t to)
{
	return (struct capture_pause){ from, to, true, ring->cpu, ring->thread.tid };
}

static int restart(struct error *err, const struct aux_events *aux,
		   const struct stopped_ring *stopped)
{
	stopped->ring->is_stopped = false;
	if (ring_control(err, &stopped->ring->ring, PERF_EVENT_IOC_ENABLE) < 0)
		return -1;
	return recorder_pause(err, aux->context->recorder,
			      pause_of(stopped->ring, stopped->since, scope_now(aux->scope)));
}

int aux_events_copy_rings(struct error *err, struct aux_events *aux, struct snapshot *snapshot)
{
	AUTO(array_free) stop_order order = { 0 };

	if (stop_rings(err, aux, snapshot, &order) < 0)
		return -1;
	snapshot->time = max_u64(snapshot->time, scope_now(aux->scope));
	ARRAY_EACH(ring, &aux->rings) {
		if (!(*ring)->is_stopped &&
		    ARRAY_PUSH(err, &snapshot->left_out, pause_of(*ring, 0, snapshot->time)) < 0)
			return -1;
	}
	ARRAY_EACH(stopped, &order) {
		if (copy_ring(err, aux, stopped->ring, snapshot) < 0 ||
		    (!snapshot->is_last && restart(err, aux, stopped) < 0))
			return -1;
	}
	ARRAY_EACH(copy, &snapshot->copies) {
		struct cursor trace = cursor_over(buffer_span(&copy->bytes));

		if (aux->has_branches)
			break;
		cursor_take(&trace, psb_find(buffer_span(&copy->bytes), 0));
		aux->has_branches = trace_has_branches(cursor_rest(&trace));
	}
	return 0;
}
