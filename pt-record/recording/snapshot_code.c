#include "pt-record/recording/snapshot_code.h"

/* The time from which the snapshot shows what that CPU did. */
static uint64_t shown_since(const struct snapshot *snapshot, const struct map *ring_starts,
			    uint32_t cpu)
{
	uint64_t samples_start = snapshot->samples.from ?: UINT64_MAX;

	return min_u64(map_get(ring_starts, cpu) ?: snapshot->time, samples_start);
}

static int store_switched(struct error *err, const struct snapshot *snapshot,
			  struct deferred_code *code)
{
	AUTO(map_free) struct map ring_starts = { 0 }, earlier_occupants = { 0 };

	ARRAY_EACH(entry, &snapshot->rings.items) {
		if (map_put(err, &ring_starts, entry->item.trace.cpu,
			    entry->item.trace.first_time ?: 1) < 0)
			return -1;
	}
	/* Each CPU's switches are in order. */
	ARRAY_EACH(listed, &snapshot->sideband.records) {
		struct sideband_record record = record_list_get(&snapshot->sideband, listed);

		if (record.type != PERF_RECORD_SWITCH || record.cpu == UNKNOWN_ID)
			continue;
		if (record.time >= shown_since(snapshot, &ring_starts, record.cpu)) {
			if (deferred_code_store(err, code, record.pid) < 0)
				return -1;
		} else if (record.misc & PERF_RECORD_MISC_SWITCH_OUT) {
			map_remove(&earlier_occupants, record.cpu);
		} else if (map_put(err, &earlier_occupants, record.cpu, (uint64_t)record.pid + 1) <
			   0) {
			return -1;
		}
	}
	MAP_EACH(slot, &earlier_occupants) {
		if (deferred_code_store(err, code, (uint32_t)(slot->value - 1)) < 0)
			return -1;
	}
	return 0;
}

static int drop_others_waits(struct error *err, struct sample_copy *samples,
			     const struct deferred_code *code)
{
	AUTO(buffer_free) struct buffer stacks = samples->opening_stacks;
	AUTO(record_list_free) struct record_list switches = samples->opening_switches;

	samples->opening_stacks = (struct buffer){ 0 };
	samples->opening_switches = (struct record_list){ 0 };
	for (const struct packed_sample *stack = NULL;
	     (stack = packed_sample_next(&stacks, stack));) {
		if (deferred_code_is_stored(code, stack->pid))
			buffer_append(&samples->opening_stacks, stack, stack->size);
	}
	ARRAY_EACH(listed, &switches.records) {
		struct sideband_record record = record_list_get(&switches, listed);

		if (deferred_code_is_stored(code, record.pid) &&
		    record_list_add(err, &samples->opening_switches, &record, 0) < 0)
			return -1;
	}
	return buffer_check(err, &samples->opening_stacks);
}

int snapshot_store_code(struct error *err, struct snapshot *snapshot, struct deferred_code *code)
{
	for (const struct packed_sample *sample = NULL;
	     (sample = packed_sample_next(&snapshot->samples.packed, sample));) {
		if (deferred_code_store(err, code, sample->pid) < 0)
			return -1;
	}
	if (store_switched(err, snapshot, code) < 0)
		return -1;
	return drop_others_waits(err, &snapshot->samples, code);
}
