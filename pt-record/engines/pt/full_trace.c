/* Empties the rings of a full trace, and accounts for what was lost while one was full.
 *
 * Before Linux 6.16 a full ring leaves its events in one of two bad states. The event that filled
 * it may stay enabled but idle, so that enabling it does nothing. And the event of a thread that
 * was switched in meanwhile is disabled at a later switch, however much later, with no record. So
 * once a ring has been full, its events are enabled in every round, and a thread that ran without
 * starting any output is taken as a loss. */
#include <x86intrin.h>

#include "common/pt/psb.h"
#include "pt-record/engines/pt/aux_events.h"
#include "pt-record/engines/pt/packets.h"
#include "pt-record/system/ledger.h"

/* A TSC packet comes this soon after the output starts, if need be inside a PSB+. */
#define START_SIZE 64
#define CLOCK_ROUNDING_NS 1000

/* When the output at this position began; UINT64_MAX if the trace does not say. */
static uint64_t output_start_time(const struct aux_events *aux, const struct aux_ring *ring,
				  uint64_t position, uint64_t size)
{
	uint8_t bytes[START_SIZE];
	struct cursor start = cursor_over((struct span){ bytes, min_u64(size, sizeof(bytes)) });

	for (size_t i = 0; i < cursor_left(&start); i++)
		bytes[i] = ring->ring.aux[(position + i) & (ring->ring.aux_size - 1)];
	for (struct raw_packet packet; raw_packet_next(&start, &packet);) {
		if (packet.kind == RAW_PACKET_TSC)
			return tsc_to_ns(&aux->scope->clock, tsc_widen(packet.payload, __rdtsc()));
	}
	return UINT64_MAX;
}

/* Whether output began only after a switch-in, so that trace is missing. Normally the kernel starts
 * the output before it writes the record of the switch. */
static bool started_late(const struct aux_events *aux, const struct aux_ring *ring,
			 const struct sideband_record *record)
{
	return ring->has_overflowed && ring->awaited_since && aux->scope->clock.mult &&
	       (aux->context->info->pt_config & PT_CONFIG_TSC) &&
	       output_start_time(aux, ring, record->aux.offset, record->aux.size) >
		       ring->awaited_since + CLOCK_ROUNDING_NS;
}

static int note_publication(struct error *err, const struct aux_events *aux, struct aux_ring *ring,
			    const struct sideband_record *record)
{
	if (started_late(aux, ring, record) &&
	    ARRAY_PUSH(err, &ring->holes, record->aux.offset) < 0)
		return -1;
	if (ring->awaited_since <= record->time)
		ring->awaited_since = 0;
	ring->published_time = record->time;
	ring->published_head = record->aux.offset + record->aux.size;
	ring->unpublished_since = ring->is_running ? record->time : 0;
	if (!(record->aux.flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL)))
		return 0;
	ring->needs_restart |= record->aux.flags & PERF_AUX_FLAG_TRUNCATED;
	ring->has_overflowed |= ring->needs_restart;
	return ARRAY_PUSH(err, &ring->holes, ring->published_head);
}

/* The kernel publishes when it takes the event off the CPU, and says so in an AUX record. Between
 * two threads that share inherited events it may switch without doing either. */
int aux_events_note_record(struct error *err, struct aux_events *aux,
			   const struct sideband_record *record)
{
	struct aux_ring *ring = aux_events_ring(aux, record->cpu, record->tid);
	bool is_switch = record->type == PERF_RECORD_SWITCH;

	if (!ring)
		return 0;
	if (record->type == PERF_RECORD_AUX)
		return note_publication(err, aux, ring, record);
	if (record->type == PERF_RECORD_EXIT) {
		ring->is_running = false;
		ring->unpublished_since = 0;
	} else if (is_switch && (record->misc & PERF_RECORD_MISC_SWITCH_OUT)) {
		ring->is_running = false;
	} else if (is_switch || record->type == PERF_RECORD_ITRACE_START) {
		ring->is_running = true;
		ring->unpublished_since = ring->unpublished_since ?: record->time;
		if (is_switch && record->time > ring->published_time &&
		    (!aux->end_time || record->time < aux->end_time))
			ring->awaited_since = ring->awaited_since ?: record->time;
	}
	return 0;
}

/* A ring that is full to the last byte may have stopped without a record. */
static bool is_full(const struct ring *ring)
{
	return ring_aux_head(ring) - ring_aux_tail(ring) >= ring->aux_size - 1;
}

int aux_events_mark_heads(struct error *err, struct aux_events *aux, uint64_t *complete_until)
{
	ARRAY_EACH(entry, &aux->rings) {
		struct aux_ring *ring = *entry;

		ring->is_stopped = ring->needs_restart || is_full(&ring->ring);
		ring->has_overflowed |= ring->is_stopped;
		ring->needs_restart = false;
		if (ring->is_stopped && ring_control(err, &ring->ring, PERF_EVENT_IOC_DISABLE) < 0)
			return -1;
		ring->marked_head = ring_aux_head(&ring->ring);
		/* The kernel writes the AUX record a moment before it moves the head. */
		if (ring->marked_head < ring->published_head)
			*complete_until = 0;
		if (ring->unpublished_since)
			*complete_until = min_u64(*complete_until, ring->unpublished_since);
	}
	return 0;
}

static int write_until(struct error *err, struct aux_events *aux, struct aux_ring *ring,
		       uint64_t end)
{
	struct capture_trace trace = aux_events_describe(aux, ring);
	AUTO(buffer_free) struct buffer bytes = { 0 };

	if (end <= ring_aux_tail(&ring->ring))
		return 0;
	ring_aux_take(&ring->ring, end, &bytes);
	aux->has_branches = aux->has_branches || trace_has_branches(buffer_span(&bytes));
	trace.first_time = aux->round_time;
	ring->is_in_hole = false;
	return recorder_trace(err, aux->context->recorder, &trace, &bytes);
}

/* Records a loss at once, and not with the next trace: a round may end before that comes. */
static int write_hole(struct error *err, struct aux_events *aux, struct aux_ring *ring)
{
	struct capture_trace trace = aux_events_describe(aux, ring);

	if (ring->is_in_hole)
		return 0;
	ring->is_in_hole = true;
	aux->losses += ring->has_overflowed;
	ledger_lose_between(LOSS_TRACE, ring->has_overflowed, aux->round_time,
			    scope_now(aux->scope) ?: UINT64_MAX);
	trace.flags = TRACE_AFTER_LOSS;
	trace.first_time = aux->round_time;
	return recorder_trace(err, aux->context->recorder, &trace, &(struct buffer){ 0 });
}

static int write_ring(struct error *err, struct aux_events *aux, struct aux_ring *ring,
		      bool is_last)
{
	size_t kept = 0;

	ARRAY_EACH(hole, &ring->holes) {
		if (*hole > ring->marked_head)
			ring->holes.items[kept++] = *hole;
		else if (write_until(err, aux, ring, *hole) < 0 || write_hole(err, aux, ring) < 0)
			return -1;
	}
	ring->holes.count = kept;
	if (write_until(err, aux, ring, ring->marked_head) < 0)
		return -1;
	if ((ring->is_stopped || (is_last && ring->has_overflowed && ring->awaited_since)) &&
	    write_hole(err, aux, ring) < 0)
		return -1;
	if (ring->is_stopped)
		ring->needs_restart = false;
	return ring->has_overflowed && !is_last
		       ? ring_control(err, &ring->ring, PERF_EVENT_IOC_ENABLE)
		       : 0;
}

int aux_events_write(struct error *err, struct aux_events *aux, bool is_last)
{
	ARRAY_EACH(ring, &aux->rings) {
		if (write_ring(err, aux, *ring, is_last) < 0)
			return -1;
	}
	return 0;
}
