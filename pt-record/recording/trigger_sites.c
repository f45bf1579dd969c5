#include "pt-record/recording/trigger_sites.h"

#include "pt-record/trigger/target_search.h"

#define FEWEST_SWEPT_SITES 256

static int add_site(struct error *err, struct recorder *recorder, uint32_t pid, struct site site,
		    offset_list *addresses)
{
	struct target *target = recorder->target;

	if (site.role == SITE_UNTIL && target->until)
		target = target->until;
	target->was_mapped |= site_was_named(&site);
	recorder->trigger.is_in_go |= site.runtime == RUNTIME_GO && site_was_named(&site);
	if (site_table_put(err, &recorder->trigger.sites, &site) < 0 ||
	    semaphores_add(err, &recorder->trigger.semaphores, pid, &site) < 0)
		return -1;
	return ARRAY_PUSH(err, addresses, site.address);
}

int recorder_search_file(struct error *err, struct recorder *recorder, const struct elf_file *file,
			 uint64_t inode, site_list *ret)
{
	return target_search(err, recorder->target, file, inode, ret);
}

int recorder_find_sites(struct error *err, struct recorder *recorder,
			const struct sideband_record *mapping, const struct embedded_image *image,
			offset_list *addresses)
{
	for (const struct target *target = recorder->target; target; target = target->until) {
		uint64_t fixed = target->run_time_address;

		if (fixed && fixed - mapping->mmap.start < mapping->mmap.size &&
		    add_site(err, recorder, mapping->pid, target_site_at(target, fixed),
			     addresses) < 0)
			return -1;
	}
	for (size_t i = 0; recorder->target && image && i < image->sites.count; i++) {
		struct site site = image->sites.items[i];
		uint64_t distance = site.address - mapping->mmap.offset;

		site.address = mapping->mmap.start + distance;
		if (distance < mapping->mmap.size &&
		    add_site(err, recorder, mapping->pid, site, addresses) < 0)
			return -1;
	}
	/* A JIT may change the protection of its code at any time, which is reported as a mapping.
	 */
	ARRAY_EACH(live, &recorder->trigger.jit.live) {
		if (!image && live->pid == mapping->pid &&
		    live->site.address - mapping->mmap.start < mapping->mmap.size &&
		    ARRAY_PUSH(err, addresses, live->site.address) < 0)
			return -1;
	}
	semaphores_raise_waiting(&recorder->trigger.semaphores);
	return 0;
}

int recorder_note_task(struct error *err, struct recorder *recorder,
		       const struct sideband_record *record)
{
	struct trigger_state *trigger = &recorder->trigger;
	bool is_exec = sideband_is_exec(record);

	if (record->type == PERF_RECORD_EXIT || is_exec)
		tracker_thread_ended(trigger->tracker, record->tid, record->time);
	if (record->pid != record->tid)
		return 0;
	if (record->type == PERF_RECORD_EXIT || is_exec) {
		semaphores_forget_process(&trigger->semaphores, record->pid);
		jit_sites_forget_process(&trigger->jit, record->pid);
	}
	if (record->type != PERF_RECORD_FORK)
		return 0;
	return semaphores_note_fork(err, &trigger->semaphores, record->parent.pid, record->pid);
}

static bool is_mapped_anywhere(const struct processes *processes, uint64_t address)
{
	MAP_EACH(slot, &processes->by_pid) {
		if (process_mapping_at((struct process *)slot->value, address))
			return true;
	}
	return false;
}

/* A site stays for one more sweep after its last process has gone, since its hits may still come.
 */
int recorder_forget_sites(struct error *err, struct recorder *recorder)
{
	struct trigger_state *trigger = &recorder->trigger;

	if (trigger->sites.sites.count < trigger->swept_count + FEWEST_SWEPT_SITES)
		return 0;

	AUTO(map_free) struct map earlier = trigger->unmapped;

	trigger->unmapped = (struct map){ 0 };
	for (size_t i = trigger->sites.sites.count; i-- > 0;) {
		uint64_t address = trigger->sites.sites.items[i].address;

		if (is_mapped_anywhere(&recorder->processes, address))
			continue;
		if (map_get(&earlier, address))
			site_table_remove(&trigger->sites, address);
		else if (map_put(err, &trigger->unmapped, address, 1) < 0)
			return -1;
	}
	trigger->swept_count = trigger->sites.sites.count;
	return 0;
}

int recorder_next_jit_site(struct error *err, struct recorder *recorder, uint32_t pid,
			   struct jit_site *ret)
{
	struct trigger_state *trigger = &recorder->trigger;

	ARRAY_EACH(change, &trigger->jit.changes) {
		if (pid != UNKNOWN_ID && change->pid != pid)
			continue;
		*ret = *change;
		ARRAY_REMOVE(&trigger->jit.changes, (size_t)(change - trigger->jit.changes.items),
			     1);
		if (!ret->is_gone)
			return site_table_put(err, &trigger->sites, &ret->site) < 0 ? -1 : 1;
		site_table_remove(&trigger->sites, ret->site.address);
		return 1;
	}
	return 0;
}

const struct site_table *recorder_sites(const struct recorder *recorder)
{
	return &recorder->trigger.sites;
}

static struct code_ranges code_of(const struct recorder *recorder, uint32_t pid)
{
	return process_code_ranges(processes_find(&recorder->processes, pid));
}

int recorder_list_sites(struct error *err, const struct recorder *recorder, uint32_t pid,
			site_list *ret)
{
	const struct jit_sites *jit = &recorder->trigger.jit;
	struct code_ranges code = code_of(recorder, pid);

	for (size_t i = 0; i < code.count; i++) {
		const struct process_mapping *mapping = code.ranges[i].mapping;
		const struct embedded_image *image = images_get(&recorder->images, mapping->image);

		for (size_t k = 0; image && k < image->sites.count; k++) {
			struct site site = image->sites.items[k];
			uint64_t distance = site.address - mapping->offset;

			site.address = mapping->start + distance;
			if (distance < mapping->size && ARRAY_PUSH(err, ret, site) < 0)
				return -1;
		}
	}
	for (const struct target *target = recorder->target; target; target = target->until) {
		if (code_ranges_find(&code, target->run_time_address) &&
		    ARRAY_PUSH(err, ret, target_site_at(target, target->run_time_address)) < 0)
			return -1;
	}
	for (size_t i = jit->live.count; i-- > 0;) {
		if (jit->live.items[i].pid == pid &&
		    ARRAY_PUSH(err, ret, jit->live.items[i].site) < 0)
			return -1;
	}
	return 0;
}

bool recorder_may_copy_code(const struct recorder *recorder, uint32_t pid)
{
	struct code_ranges code = code_of(recorder, pid);

	for (size_t i = 0; i < code.count; i++) {
		const struct embedded_image *image =
			images_get(&recorder->images, code.ranges[i].mapping->image);

		if (image && image->may_copy_code)
			return true;
	}
	return false;
}

bool recorder_enable_probes(struct recorder *recorder)
{
	semaphores_raise_waiting(&recorder->trigger.semaphores);
	return !recorder->trigger.semaphores.waiting;
}

void recorder_disable_probes(struct recorder *recorder)
{
	semaphores_free(&recorder->trigger.semaphores);
}

void recorder_free_trigger(struct recorder *recorder)
{
	struct trigger_state *trigger = &recorder->trigger;

	site_table_free(&trigger->sites);
	map_free(&trigger->unmapped);
	jit_sites_free(&trigger->jit);
	semaphores_free(&trigger->semaphores);
	tracker_destroy(trigger->tracker);
	array_free(&trigger->timed.calls);
}
