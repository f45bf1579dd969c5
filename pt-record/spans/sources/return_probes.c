#include "pt-record/spans/sources/return_probes.h"

#include <bpf/bpf.h>

#include "common/arch/calls.h"
#include "common/arch/disassembly.h"
#include "pt-record/system/clock.h"

#define PROBE_LIMIT 1024
#define WORD ((int32_t)sizeof(uint64_t))

/* A return address, and the code that follows it. */
struct landing {
	struct probed_file *file; /* NULL if no probe may go there */
	uint64_t offset;
	struct straight_run run;
};

/* A probe that is not at the start of an instruction would corrupt the program. So there must be a
 * call before the address. */
static int find_landing(struct error *err, struct return_probes *probes, uint32_t pid,
			uint64_t address, struct landing *ret)
{
	const struct process_mapping *mapping =
		process_mapping_at(processes_find(probes->processes, pid), address);
	uint8_t code[LONGEST_CALL + LONGEST_RUN];
	struct span call = { code, LONGEST_CALL };
	struct probed_file *file = NULL;
	int32_t distance;

	*ret = (struct landing){ 0 };
	if (mapping && uprobes_file(err, probes->uprobes, pid, mapping, &file) < 0)
		return -1;
	if (!file)
		return 0;

	uint64_t offset = address - mapping->start + mapping->offset;
	ssize_t size = pread(file->fd, code, sizeof(code), (off_t)(offset - LONGEST_CALL));

	if (size > LONGEST_CALL &&
	    (ends_in_direct_call(call, &distance) || ends_in_indirect_call(call)))
		*ret = (struct landing){ file, offset,
					 straight_run_from(
						 (struct span){ code + LONGEST_CALL,
								(size_t)size - LONGEST_CALL }) };
	return 0;
}

/* Notes which processes map a file that has had no probes so far. */
static int note_users(struct error *err, const struct return_probes *probes)
{
	MAP_EACH(slot, &probes->processes->by_pid) {
		bool has_probes = false;

		ARRAY_EACH(file, &probes->uprobes->files)
			has_probes |= map_get(&(*file)->users, slot->key) != 0;
		if (has_probes && uprobes_note_process(err, probes->uprobes, (uint32_t)slot->key,
						       (struct process *)slot->value) < 0)
			return -1;
	}
	return 0;
}

/* Returns 1 with `since` set, 0 if no probe can be there, or -1. */
static int place(struct error *err, struct return_probes *probes, struct probed_file *file,
		 uint64_t offset, struct probe probe, uint64_t *since)
{
	struct uprobe_group *group = NULL;

	ARRAY_EACH(known, &probes->all) {
		if (known->group->file != file || known->group->places.offsets.items[0] != offset)
			continue;
		if (known->group->is_withdrawn || known->slot_offset == probe.slot_offset)
			group = group && group->is_withdrawn ? group : known->group;
	}
	probe.kind = PROBE_RETURN_ADDRESS;
	if (!group && probes->all.count < PROBE_LIMIT &&
	    (uprobes_add(err, probes->uprobes, file, UPROBES_RETURN_ADDRESS, offset, &probe,
			 &group) < 0 ||
	     ARRAY_PUSH(err, &probes->all,
			(struct return_probe){ group, .slot_offset = probe.slot_offset }) < 0 ||
	     (!file->users.count && note_users(err, probes) < 0)))
		return -1;
	if (uprobes_apply(err, probes->uprobes) < 0)
		return -1;
	if (!group || !group->since || group->has_failed || group->is_withdrawn)
		return 0;
	*since = group->since;
	return 1;
}

static void put_step(const struct return_probes *probes, uint64_t key, struct return_step step)
{
	bpf_map_update_elem(probes->uprobes->programs->returns, &key, &step, BPF_ANY);
}

int return_probes_watch(struct error *err, struct return_probes *probes, uint32_t pid,
			struct span stack, uint64_t *since)
{
	struct landing first = { 0 }, landing;
	int32_t slot = 0; /* of the current return address, from the call's own */
	int placed = 0;
	uint64_t key;

	*since = NEVER_WATCHED;
	if (!programs_have_process(probes->uprobes->programs, pid, &key))
		return 0;
	for (int step = 0; step < MOST_RETURN_STEPS; step++) {
		struct cursor word = cursor_within(stack, (size_t)slot, sizeof(uint64_t));
		uint64_t address = cursor_u64(&word);

		/* The kernel will read a word that our copy lacks, and so compute another key. */
		if (word.overrun)
			return 0;
		if (find_landing(err, probes, pid, address, &landing) < 0)
			return -1;
		key = return_key(key, address);
		first = step ? first : landing;

		int32_t top = slot + WORD + landing.run.stack_change;

		if (landing.file && landing.run.end == RUN_TO_EMULATED)
			placed = place(err, probes, landing.file,
				       landing.offset + landing.run.length,
				       (struct probe){ .slot_offset = -top }, since);
		if (!landing.file || landing.run.end != RUN_TO_RETURN || top <= slot ||
		    top + WORD > RETURN_STACK_BYTES || step == MOST_RETURN_STEPS - 1)
			break;
		put_step(probes, key, (struct return_step){ .next_slot = (uint32_t)(top - slot) });
		slot = top;
	}
	if (!placed && first.file)
		placed = place(err, probes, first.file, first.offset,
			       (struct probe){ .slot_offset = -WORD,
					       .is_stepped = first.run.length ||
							     first.run.end != RUN_TO_EMULATED },
			       since);
	if (placed > 0)
		put_step(probes, key, (struct return_step){ .is_watched = true });
	else
		probes->failed_at = clock_ns(CLOCK_MONOTONIC);
	return placed < 0 ? -1 : 0;
}

void return_probes_withdraw_busiest(struct return_probes *probes)
{
	struct uprobe_group *busiest = NULL;
	uint64_t most = 0;

	ARRAY_EACH(known, &probes->all) {
		struct probe probe = { 0 };

		bpf_map_lookup_elem(probes->uprobes->programs->probes,
				    known->group->places.cookies.items, &probe);
		if (!known->group->is_withdrawn && probe.stray_hits - known->stray_hits > most) {
			most = probe.stray_hits - known->stray_hits;
			busiest = known->group;
		}
		known->stray_hits = probe.stray_hits;
	}
	if (busiest)
		busiest->is_withdrawn = probes->uprobes->has_changed = true;
}
