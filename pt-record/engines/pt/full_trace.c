/* Empties the rings of a full trace, and accounts for what was lost while one was full. */
#include <sys/ioctl.h>

#include "pt-record/engines/pt/aux_events.h"

static int note_publication(struct error *err, struct aux_ring *ring,
			    const struct sideband_record *record)
{
	ring->unpublished_since = ring->is_running ? record->time : 0;
	if (!(record->aux.flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL)))
		return 0;
	ring->needs_restart |= record->aux.flags & PERF_AUX_FLAG_TRUNCATED;
	return ARRAY_PUSH(err, &ring->holes, record->aux.offset + record->aux.size);
}

/* The kernel publishes when it takes the event off the CPU, and says so in an AUX record. Between
 * two threads that share inherited events it may switch without doing either. */
int aux_events_note_record(struct error *err, struct aux_events *aux,
			   const struct sideband_record *record)
{
	uint32_t key = aux->context->info->per_cpu ? record->cpu : record->tid;
	struct aux_ring *ring = (struct aux_ring *)map_get(&aux->ring_by_key, key);
	bool is_switch = record->type == PERF_RECORD_SWITCH;

	if (!ring)
		return 0;
	if (record->type == PERF_RECORD_AUX)
		return note_publication(err, ring, record);
	if (record->type == PERF_RECORD_EXIT) {
		ring->is_running = false;
		ring->unpublished_since = 0;
	} else if (is_switch && (record->misc & PERF_RECORD_MISC_SWITCH_OUT)) {
		ring->is_running = false;
	} else if (is_switch || record->type == PERF_RECORD_ITRACE_START) {
		ring->is_running = true;
		ring->unpublished_since = ring->unpublished_since ?: record->time;
	}
	return 0;
}

/* A ring that is full to the last byte may have stopped without a record. */
static bool is_full(const struct ring *ring)
{
	return ring_aux_head(ring) - ring_aux_tail(ring) >= ring->aux_size - 1;
}

uint64_t aux_events_mark_heads(struct aux_events *aux, uint64_t noted_until)
{
	uint64_t complete_until = noted_until;

	ARRAY_EACH(entry, &aux->rings) {
		struct aux_ring *ring = *entry;

		/* The kernel should have disabled the event, but before Linux 6.16 it sometimes
		 * forgets to, and then enabling it does nothing. */
		ring->is_stopped = ring->needs_restart || is_full(&ring->ring);
		ring->needs_restart = false;
		if (ring->is_stopped)
			ring_control(&ring->ring, PERF_EVENT_IOC_DISABLE);
		ring->marked_head = ring_aux_head(&ring->ring);
		if (ring->unpublished_since)
			complete_until = min_u64(complete_until, ring->unpublished_since);
	}
	return complete_until;
}

static int write_piece(struct error *err, struct aux_events *aux, size_t index, uint64_t end)
{
	struct aux_ring *ring = aux->rings.items[index];
	struct capture_trace trace = aux_events_describe(aux, index);
	AUTO(buffer_free) struct buffer bytes = { 0 };

	ring_aux_take(&ring->ring, end, &bytes);
	trace.flags = ring->after_loss ? TRACE_AFTER_LOSS : 0;
	trace.first_time = aux->round_time;
	if (ring->after_loss)
		aux->losses++;
	ring->after_loss = false;
	return recorder_trace(err, aux->context->recorder, &trace, &bytes);
}

static int write_until(struct error *err, struct aux_events *aux, size_t index, uint64_t end)
{
	const struct ring *ring = &aux->rings.items[index]->ring;

	return end > ring_aux_tail(ring) ? write_piece(err, aux, index, end) : 0;
}

static int write_ring(struct error *err, struct aux_events *aux, size_t index, bool is_last)
{
	struct aux_ring *ring = aux->rings.items[index];
	size_t kept = 0;

	ARRAY_EACH(hole, &ring->holes) {
		if (*hole > ring->marked_head) {
			ring->holes.items[kept++] = *hole;
			continue;
		}
		if (write_until(err, aux, index, *hole) < 0)
			return -1;
		ring->after_loss = true;
	}
	ring->holes.count = kept;
	if (write_until(err, aux, index, ring->marked_head) < 0)
		return -1;
	ring->after_loss |= ring->is_stopped;
	if (is_last)
		return ring->after_loss ? write_piece(err, aux, index, ring->marked_head) : 0;
	if (ring->is_stopped) {
		ring->needs_restart = false;
		ring_control(&ring->ring, PERF_EVENT_IOC_ENABLE);
	}
	return 0;
}

int aux_events_write(struct error *err, struct aux_events *aux, bool is_last)
{
	for (size_t i = 0; i < aux->rings.count; i++) {
		if (write_ring(err, aux, i, is_last) < 0)
			return -1;
	}
	return 0;
}
