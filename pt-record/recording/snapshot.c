#include "pt-record/recording/snapshot.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/pt/psb.h"
#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-record/system/ledger.h"

#define TOLD_HITS_LIMIT 16

int snapshot_add_ring(struct error *err, struct snapshot *snapshot, const struct ring_view *ring)
{
	struct ring_copy added = { .trace = ring->trace, .wrapped = ring->wrapped };

	if (ARRAY_PUSH(err, &snapshot->copies, added) < 0)
		return -1;

	struct buffer *bytes = &ARRAY_LAST(&snapshot->copies).bytes;

	buffer_reserve(bytes, ring->older.size + ring->newer.size);
	buffer_append(bytes, ring->older.data, ring->older.size);
	buffer_append(bytes, ring->newer.data, ring->newer.size);
	return buffer_check(err, bytes);
}

static uint64_t time_at(const struct ring_copy *ring, const struct tsc_conversion *conversion,
			size_t psb)
{
	uint64_t tsc = psb_tsc(buffer_span(&ring->bytes), psb, ring->trace.reference_tsc);

	return tsc ? tsc_to_ns(conversion, tsc) : 0;
}

static size_t first_psb_from(const struct ring_copy *ring, const struct tsc_conversion *conversion,
			     uint64_t time)
{
	size_t at = psb_find(buffer_span(&ring->bytes), 0);

	while (at < ring->bytes.size && time_at(ring, conversion, at) < time)
		at = psb_find(buffer_span(&ring->bytes), at + PSB_SIZE);
	return at;
}

static bool is_ring_of_hit(const struct capture_trace *trace, const struct hit *hit)
{
	return trace->cpu == UNKNOWN_ID ? trace->tid == hit->trigger.tid : trace->cpu == hit->cpu;
}

bool snapshot_reaches_behind(const struct snapshot *snapshot,
			     const struct tsc_conversion *conversion, const struct history *history,
			     struct partial_baseline baseline)
{
	uint64_t start = snapshot->hit.trigger.entry_time ?: snapshot->hit.trigger.time;

	ARRAY_EACH(ring, &snapshot->copies) {
		bool was_active = is_ring_of_hit(&ring->trace, &snapshot->hit) ||
				  history_last_switch(history, ring->trace.cpu) >= start;

		if (!was_active || ring->trace.stream == baseline.stream)
			continue;

		size_t kept = first_psb_from(ring, conversion, baseline.time);

		if (kept != first_psb_from(ring, conversion, 0) &&
		    (kept == ring->bytes.size || time_at(ring, conversion, kept) > start))
			return true;
	}
	return false;
}

void snapshot_note_ring(struct snapshot *snapshot, const struct capture_trace *trace, bool wrapped,
			size_t size)
{
	const struct hit *hit = &snapshot->hit;
	struct hit_ring ring = { true, wrapped, trace->first_time, trace->last_time, size };

	if (is_ring_of_hit(trace, hit))
		snapshot->hit_ring = ring;
	else if (trace->cpu != UNKNOWN_ID && trace->cpu == hit->entry_cpu)
		snapshot->entry_ring = ring;
}

static int trim_ring(struct error *err, struct snapshot *snapshot, struct ring_copy *ring,
		     const struct tsc_conversion *conversion, uint64_t horizon)
{
	struct capture_item item = { CAPTURE_TRACE, .trace = ring->trace };
	struct buffer *bytes = &ring->bytes;
	size_t skipped = first_psb_from(ring, conversion, horizon);

	ring->wrapped |= skipped != first_psb_from(ring, conversion, 0);
	buffer_drop_front(bytes, skipped);
	item.trace.flags = TRACE_RESTARTS;
	item.trace.first_time = bytes->size ? time_at(ring, conversion, 0) : ring->trace.last_time;
	snapshot_note_ring(snapshot, &item.trace, ring->wrapped, bytes->size);
	if (!bytes->size)
		return 0;
	if (write_batch_add_bytes(err, &snapshot->rings, item, bytes) < 0)
		return -1;
	ARRAY_LAST(&snapshot->rings.items).is_from_start =
		ring->trace.cpu != UNKNOWN_ID && !ring->wrapped && skipped < PSB_SIZE;
	return 0;
}

/* Trace from before the oldest known switch on its CPU could not be given to any thread. */
int snapshot_trim(struct error *err, struct snapshot *snapshot,
		  const struct tsc_conversion *conversion, const struct history *history,
		  struct partial_baseline baseline)
{
	ARRAY_EACH(ring, &snapshot->copies) {
		uint64_t horizon =
			max_u64(history_horizon(history, ring->trace.cpu),
				ring->trace.stream == baseline.stream ? 0 : baseline.time);

		if (trim_ring(err, snapshot, ring, conversion,
			      max_u64(horizon, ring->private_until)) < 0)
			return -1;
	}
	return 0;
}

uint64_t snapshot_first_time(const struct snapshot *snapshot)
{
	uint64_t first = min_u64(snapshot->time, snapshot->samples.from ?: UINT64_MAX);

	ARRAY_EACH(entry, &snapshot->rings.items)
		first = min_u64(first, entry->item.trace.first_time);
	return first;
}

bool snapshot_holds(const struct snapshot *snapshot, const struct hit *hit)
{
	uint64_t first = snapshot->samples.from ?: UINT64_MAX;

	ARRAY_EACH(entry, &snapshot->rings.items) {
		if (is_ring_of_hit(&entry->item.trace, hit))
			first = min_u64(first, entry->item.trace.first_time);
	}
	return first <= hit->trigger.time && hit->trigger.time <= snapshot->time;
}

/* The ring size that would have reached back to `time`, at the rate that this ring was filled. */
static struct short_text size_to_reach(const struct hit_ring *ring, uint64_t time)
{
	double held = (double)(ring->last_time - ring->first_time);
	double wanted = (double)(ring->last_time - time);
	double needed = 1.1 * (double)ring->size * wanted / (held + 1);
	uint64_t size = 64 * KIB;
	struct short_text text;

	while ((double)size < needed && size < 1024 * MIB)
		size *= 2;
	snprintf(text.text, sizeof(text.text), "%" PRIu64 "%c", size / (size < MIB ? KIB : MIB),
		 size < MIB ? 'K' : 'M');
	return text;
}

static bool has_lost(const struct hit_ring *ring, uint64_t time)
{
	return ring->wrapped && ring->first_time > time;
}

static void report_sample_coverage(const struct snapshot *snapshot)
{
	const struct capture_trigger *hit = &snapshot->hit.trigger;
	uint64_t first = min_u64(snapshot->samples.from, hit->time);

	if (!first || !hit->entry_time)
		return;
	ledger_lose_between(LOSS_SPAN_STARTS, first > hit->entry_time, hit->entry_time, first);
	if (first <= hit->entry_time)
		notice("the snapshot's samples cover the whole call");
	else
		notice("the snapshot's samples cover the last %s of the call (%.0f%%); for all of it, raise --snapshot-size or use --full-execution",
		       format_duration(hit->time - first).text,
		       100.0 * (double)(hit->time - first) / (double)(hit->time - hit->entry_time));
}

static void report_coverage(const struct snapshot *snapshot)
{
	const struct capture_trigger *hit = &snapshot->hit.trigger;
	const struct hit_ring *ring = &snapshot->hit_ring;
	uint64_t first = ring->first_time, start = hit->entry_time ?: hit->time;

	if (!ring->found)
		return;
	ledger_lose_between(LOSS_TRACE, has_lost(ring, start), start, first);
	ledger_lose_between(LOSS_TRACE, has_lost(&snapshot->entry_ring, start), start,
			    snapshot->entry_ring.first_time);
	ledger_lose_between(LOSS_TRACE, snapshot->paused_in_call || snapshot->ran_full_in_call,
			    start, hit->time);
	if (has_lost(ring, hit->time))
		notice("the hit had already left the ring, %s before the oldest trace; --snapshot-size %s would have kept it",
		       format_duration(first - hit->time).text, size_to_reach(ring, start).text);
	else if (has_lost(ring, start))
		notice("the snapshot holds the last %s of the call (%.0f%%); --snapshot-size %s would hold all of it",
		       format_duration(hit->time - first).text,
		       100.0 * (double)(hit->time - first) / (double)(hit->time - start),
		       size_to_reach(ring, start).text);
	else if (has_lost(&snapshot->entry_ring, start))
		notice("the call began on CPU %u, whose ring no longer has its start; --snapshot-size %s or --per-thread would hold it",
		       snapshot->hit.entry_cpu, size_to_reach(&snapshot->entry_ring, start).text);
	else if (snapshot->paused_in_call)
		notice("tracing paused for %s during the call, for an earlier snapshot; what ran then is a gap",
		       format_duration(snapshot->paused_in_call).text);
	else if (snapshot->ran_full_in_call)
		notice("the ring ran full during the call, while an earlier snapshot was being saved; what ran then is a gap, and a larger --snapshot-size gives more room");
	else if (hit->entry_time)
		notice("the snapshot holds the whole call");
}

static void report_other_hits(const struct snapshot *snapshot)
{
	size_t told = 0;

	ARRAY_EACH(other, &snapshot->other_hits) {
		const char *shown = other->trigger.shown.text;

		if (other->incident != snapshot->hit.incident || told == TOLD_HITS_LIMIT)
			continue;
		told++;
		notice("at the same time, one %s %s on thread %u%s%s",
		       other->trigger.cause == TRIGGER_STUCK ? "had not returned after" : "took",
		       format_duration(hit_duration(other)).text, other->trigger.tid,
		       *shown ? ": " : "", shown);
	}

	size_t rest = snapshot->other_hits.count - told;

	if (rest)
		notice("the snapshot has %zu more slow call%s, which pt-record info lists", rest,
		       rest == 1 ? "" : "s");
}

void snapshot_report(const struct snapshot *snapshot, const char *trigger, uint32_t number,
		     bool modelled_time)
{
	const struct capture_trigger *hit = &snapshot->hit.trigger;

	if (hit->cause == TRIGGER_HIT && hit->unread_arguments)
		notice("snapshot %u: thread %u reached %s", number, hit->tid, trigger);
	else if (hit->cause == TRIGGER_HIT)
		notice("snapshot %u: thread %u reached %s, with arguments 0x%" PRIx64
		       " and 0x%" PRIx64,
		       number, hit->tid, trigger, hit->arguments[0], hit->arguments[1]);
	else if (hit->cause == TRIGGER_SLOW_CALL && strcmp(trigger, STOP_INDICATOR) == 0)
		notice("snapshot %u: thread %u reached %s, %s after the TSC value in its first argument; its second is 0x%" PRIx64,
		       number, hit->tid, trigger, format_duration(hit->time - hit->entry_time).text,
		       hit->arguments[1]);
	else if (hit->cause == TRIGGER_SLOW_CALL)
		notice("snapshot %u: %s took %s%s on thread %u", number, trigger,
		       format_duration(hit->time - hit->entry_time).text,
		       modelled_time ? " of modelled time" : "", hit->tid);
	else if (hit->cause == TRIGGER_STUCK)
		notice("snapshot %u: %s has not %s after %s%s on thread %u", number, trigger,
		       *trigger == '[' ? "ended" : "returned",
		       format_duration(hit->time - hit->entry_time).text,
		       modelled_time ? " of modelled time" : "", hit->tid);
	else if (hit->cause == TRIGGER_FAULT)
		notice("snapshot %u: signal %u (%s) went to a handler on thread %u", number,
		       hit->signal, strsignal((int)hit->signal), hit->tid);
	else
		return;
	if (*hit->shown.text)
		notice("its %s: %s",
		       strcmp(trigger, REQUEST_SPAN) == 0 ? "connection" : "arguments",
		       hit->shown.text);
	report_coverage(snapshot);
	if (!snapshot->hit_ring.found || has_lost(&snapshot->hit_ring, hit->entry_time))
		report_sample_coverage(snapshot);
	report_other_hits(snapshot);
}

void snapshot_free(struct snapshot *snapshot)
{
	ARRAY_EACH(ring, &snapshot->copies)
		buffer_free(&ring->bytes);
	array_free(&snapshot->copies);
	array_free(&snapshot->other_hits);
	array_free(&snapshot->left_out);
	write_batch_free(&snapshot->rings);
	sample_copy_free(&snapshot->samples);
	record_list_free(&snapshot->sideband);
	array_free(&snapshot->calls.calls);
	*snapshot = (struct snapshot){ 0 };
}
