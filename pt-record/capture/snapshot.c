#include "pt-record/capture/snapshot.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/psb.h"
#include "common/tool.h"
#include "common/units.h"

static uint64_t time_at(const struct snapshot *snapshot, const struct ring_view *ring,
			struct span bytes, size_t psb)
{
	uint64_t tsc = psb_tsc(bytes, psb, ring->trace.reference_tsc);

	return tsc ? tsc_to_ns(snapshot->conversion, tsc) : 0;
}

/* Trace from before the oldest known switch on its CPU could not be given to any thread. */
static size_t first_useful_psb(const struct snapshot *snapshot, const struct ring_view *ring,
			       struct span bytes)
{
	uint64_t horizon = history_horizon(snapshot->history, ring->trace.cpu);
	size_t at = psb_find(bytes, 0);

	while (at < bytes.size && time_at(snapshot, ring, bytes, at) < horizon)
		at = psb_find(bytes, at + PSB_SIZE);
	return at;
}

static bool holds_hit(const struct snapshot *snapshot, const struct capture_trace *trace)
{
	return trace->cpu == UNKNOWN_ID ? trace->tid == snapshot->hit.trigger.tid
					: trace->cpu == snapshot->hit.cpu;
}

int snapshot_add_ring(struct error *err, struct snapshot *snapshot, const struct ring_view *ring)
{
	AUTO(buffer_free) struct buffer bytes = { 0 };
	struct capture_item item = { CAPTURE_TRACE, .trace = ring->trace };

	buffer_reserve(&bytes, ring->older.size + ring->newer.size);
	buffer_append(&bytes, ring->older.data, ring->older.size);
	buffer_append(&bytes, ring->newer.data, ring->newer.size);
	if (buffer_check(err, &bytes) < 0)
		return -1;
	size_t skipped = first_useful_psb(snapshot, ring, buffer_span(&bytes));

	buffer_drop_front(&bytes, skipped);
	item.trace.flags = TRACE_RESTARTS;
	item.trace.first_time = bytes.size ? time_at(snapshot, ring, buffer_span(&bytes), 0)
					   : ring->trace.last_time;
	if (holds_hit(snapshot, &item.trace))
		snapshot->hit_ring =
			(typeof(snapshot->hit_ring)){ true, ring->wrapped, item.trace.first_time,
						      item.trace.last_time, bytes.size };
	if (!bytes.size)
		return 0;
	if (parcel_add_bytes(err, &snapshot->rings, item, &bytes) < 0)
		return -1;
	ARRAY_LAST(&snapshot->rings.items).is_from_start =
		ring->trace.cpu != UNKNOWN_ID && !ring->wrapped && skipped < PSB_SIZE;
	return 0;
}

uint64_t snapshot_first_time(const struct snapshot *snapshot)
{
	uint64_t first = snapshot->time;

	ARRAY_EACH(entry, &snapshot->rings.items)
		first = min_u64(first, entry->item.trace.first_time);
	return first;
}

/* The ring size that would have reached back to `time`, at the rate that this ring was filled. */
static struct short_text size_to_reach(const struct snapshot *snapshot, uint64_t time)
{
	double held = (double)(snapshot->hit_ring.last_time - snapshot->hit_ring.first_time);
	double wanted = (double)(snapshot->hit_ring.last_time - time);
	double needed = 1.1 * (double)snapshot->hit_ring.size * wanted / (held + 1);
	uint64_t size = 64 * KIB;
	struct short_text text;

	while ((double)size < needed && size < 1024 * MIB)
		size *= 2;
	snprintf(text.text, sizeof(text.text), "%" PRIu64 "%c", size / (size < MIB ? KIB : MIB),
		 size < MIB ? 'K' : 'M');
	return text;
}

static void report_coverage(const struct snapshot *snapshot)
{
	const struct capture_trigger *hit = &snapshot->hit.trigger;
	uint64_t first = snapshot->hit_ring.first_time, start = hit->entry_time ?: hit->time;

	if (!snapshot->hit_ring.found)
		return;
	if (!snapshot->hit_ring.wrapped || first <= start) {
		if (hit->entry_time)
			notice("the snapshot holds the whole call");
	} else if (first > hit->time) {
		notice("the hit had already left the ring, %s before the oldest trace; --snapshot-size %s would have kept it",
		       format_duration(first - hit->time).text,
		       size_to_reach(snapshot, start).text);
	} else {
		notice("the snapshot holds the last %s of the call (%.0f%%); --snapshot-size %s would hold all of it",
		       format_duration(hit->time - first).text,
		       100.0 * (double)(hit->time - first) / (double)(hit->time - start),
		       size_to_reach(snapshot, start).text);
	}
}

void snapshot_report(const struct snapshot *snapshot, const char *trigger, uint32_t number,
		     bool modelled_time)
{
	const struct capture_trigger *hit = &snapshot->hit.trigger;

	if (hit->cause == TRIGGER_HIT)
		notice("snapshot %u: thread %u reached %s, with arguments 0x%" PRIx64
		       " and 0x%" PRIx64,
		       number, hit->tid, trigger, hit->arguments[0], hit->arguments[1]);
	else if (hit->cause == TRIGGER_SLOW_CALL)
		notice("snapshot %u: %s took %s%s on thread %u", number, trigger,
		       format_duration(hit->time - hit->entry_time).text,
		       modelled_time ? " of modelled time" : "", hit->tid);
	else
		return;
	report_coverage(snapshot);
}

void snapshot_free(struct snapshot *snapshot)
{
	parcel_free(&snapshot->rings);
	record_list_free(&snapshot->sideband);
	*snapshot = (struct snapshot){ 0 };
}
