#include "pt-record/spans/sources/uprobes.h"

#include <bpf/bpf.h>

#include "pt-record/system/clock.h"
#include "pt-record/system/proc.h"
#include "pt-record/system/target_files.h"

/* Keeps cookies apart from breakpoints' addresses, which are keys of the same map. No user address
 * has this bit. */
#define COOKIE_MARK (UINT64_C(1) << 63)
/* Opening a uprobe visits every process that maps its file, which is slow for a system library. So
 * that is rate-limited, and skipped for children so young that they may be about to exec or
 * exit. */
#define YOUNGEST_FOR_JUMPS (50 * NS_PER_MS)
#define TIME_FOR_EACH_JUMPS_LINK (100 * NS_PER_MS)
#define LONGEST_JUMPS_BURST (60 * NS_PER_SECOND)

/* ---- Files */

static bool is_mapping_of(const struct process_mapping *mapping, const struct probed_file *file)
{
	return file->inode == mapping->inode && file->device == mapping->device;
}

static struct probed_file *find_file(const struct uprobes *uprobes,
				     const struct process_mapping *mapping)
{
	ARRAY_EACH(file, &uprobes->files) {
		if (is_mapping_of(mapping, *file))
			return *file;
	}
	return NULL;
}

int uprobes_file(struct error *err, struct uprobes *uprobes, uint32_t pid,
		 const struct process_mapping *mapping, struct probed_file **ret)
{
	*ret = find_file(uprobes, mapping);
	if (*ret || !mapping->inode)
		return 0;

	struct sideband_record record = { .pid = pid,
					  .tid = proc_live_thread(pid),
					  .mmap = { mapping->start, mapping->size, mapping->offset,
						    mapping->device, mapping->inode,
						    .path = mapping->path } };
	AUTO(close_fd) int fd = target_open_mapped_file(&record, &(id_list){ 0 });
	AUTO(free_memory) struct probed_file *file = calloc(1, sizeof(*file));

	if (!file)
		return error_memory(err);
	if (fd < 0)
		return 0;
	if (ARRAY_PUSH(err, &uprobes->files, file) < 0)
		return -1;
	*file = (struct probed_file){ mapping->device, mapping->inode, .fd = take_fd(&fd) };
	*ret = TAKE(file);
	return 0;
}

int uprobes_note_process(struct error *err, struct uprobes *uprobes, uint32_t pid,
			 struct process *process)
{
	struct code_ranges code = process_code_ranges(process);

	ARRAY_EACH(entry, &uprobes->files) {
		struct probed_file *file = *entry;
		bool is_user = false;

		for (size_t i = 0; i < code.count; i++)
			is_user |= is_mapping_of(code.ranges[i].mapping, file);
		if (is_user == (map_get(&file->users, pid) != 0))
			continue;
		uprobes->has_changed = true;
		if (!is_user)
			map_remove(&file->users, pid);
		else if (map_put(err, &file->users, pid, clock_ns(CLOCK_MONOTONIC)) < 0)
			return -1;
	}
	return 0;
}

/* A process that cannot be examined counts as a stranger. Only the inode is compared, since one
 * file can show under several devices. */
static bool is_stranger_to(const struct uprobes *uprobes, uint32_t pid, uint64_t inode)
{
	AUTO(record_list_free) struct record_list mappings = { 0 };
	struct error unreadable;

	if (programs_have_process(uprobes->programs, pid, NULL))
		return false;
	if (proc_describe_code(&unreadable, pid, pid, &mappings) < 0)
		return true;
	ARRAY_EACH(listed, &mappings.records) {
		if (record_list_get(&mappings, listed).mmap.inode == inode)
			return true;
	}
	return false;
}

static bool has_strangers(const struct uprobes *uprobes, const struct probed_file *file)
{
	AUTO(array_free) id_list pids = { 0 };
	struct error unreadable;

	if (!uprobes->programs->settings.follows_new_threads || !proc_sees_all_processes() ||
	    proc_list_processes(&unreadable, &pids) < 0)
		return true;
	ARRAY_EACH(pid, &pids) {
		if (is_stranger_to(uprobes, *pid, file->inode))
			return true;
	}
	return false;
}

void uprobes_note_stranger(struct uprobes *uprobes, uint64_t inode)
{
	ARRAY_EACH(file, &uprobes->files) {
		if ((*file)->inode == inode && (*file)->strangers == STRANGERS_NONE) {
			(*file)->strangers = STRANGERS_SOME;
			uprobes->has_changed = true;
		}
	}
}

/* ---- Groups */

struct uprobe_group *uprobes_find(const struct uprobes *uprobes, const struct probed_file *file,
				  enum uprobe_purpose purpose, uint64_t offset)
{
	ARRAY_EACH(group, &uprobes->groups) {
		ARRAY_EACH(known, &(*group)->places.offsets) {
			if ((*group)->file == file && (*group)->purpose == purpose &&
			    *known == offset)
				return *group;
		}
	}
	return NULL;
}

static struct uprobe_group *group_to_join(struct error *err, struct uprobes *uprobes,
					  struct probed_file *file, enum uprobe_purpose purpose)
{
	ARRAY_EACH(group, &uprobes->groups) {
		if ((*group)->file == file && (*group)->purpose == purpose &&
		    !(*group)->links.count && purpose != UPROBES_RETURN_ADDRESS)
			return *group;
	}

	AUTO(free_memory) struct uprobe_group *added = calloc(1, sizeof(*added));

	if (!added || ARRAY_PUSH(err, &uprobes->groups, added) < 0) {
		error_memory(err);
		return NULL;
	}
	added->file = file;
	added->purpose = purpose;
	return TAKE(added);
}

int uprobes_add(struct error *err, struct uprobes *uprobes, struct probed_file *file,
		enum uprobe_purpose purpose, uint64_t offset, const struct probe *probe,
		struct uprobe_group **ret)
{
	struct uprobe_group *group = group_to_join(err, uprobes, file, purpose);
	uint64_t cookie = COOKIE_MARK | ++uprobes->cookies;

	if (!group || ARRAY_PUSH(err, &group->places.cookies, cookie) < 0 ||
	    ARRAY_PUSH(err, &group->places.offsets, offset) < 0)
		return -1;
	if (bpf_map_update_elem(uprobes->programs->probes, &cookie, probe, BPF_ANY) < 0) {
		group->has_failed = true;
		uprobes->refusal = errno;
	}
	uprobes->has_changed = true;
	if (ret)
		*ret = group;
	return 0;
}

void uprobes_want(struct uprobes *uprobes, enum uprobe_purpose purpose, bool is_wanted)
{
	uprobes->has_changed |= uprobes->is_wanted[purpose] != is_wanted;
	uprobes->is_wanted[purpose] = is_wanted;
}

/* ---- Links */

static bool is_for_all(const struct uprobe_group *group)
{
	return group->file->strangers == STRANGERS_NONE;
}

static bool is_due(const struct uprobes *uprobes, const struct uprobe_group *group, uint64_t pid)
{
	if (!uprobes->is_wanted[group->purpose] || group->is_withdrawn || group->has_failed)
		return false;
	return is_for_all(group) ? pid == ALL_PROCESSES : map_get(&group->file->users, pid) != 0;
}

static void close_link(struct uprobes *uprobes, descriptor_list *link)
{
	closer_add(&uprobes->closer, link);
	free(link);
}

static int close_stale_links(struct error *err, struct uprobes *uprobes, struct uprobe_group *group)
{
	AUTO(array_free) id_list stale = { 0 };

	MAP_EACH(slot, &group->links) {
		if (!is_due(uprobes, group, slot->key) &&
		    ARRAY_PUSH(err, &stale, (uint32_t)slot->key) < 0)
			return -1;
	}
	ARRAY_EACH(pid, &stale) {
		close_link(uprobes, (descriptor_list *)map_get(&group->links, *pid));
		map_remove(&group->links, *pid);
	}
	group->since = group->links.count ? group->since : 0;
	return 0;
}

static int open_link(struct error *err, struct uprobes *uprobes, struct uprobe_group *group,
		     uint32_t pid)
{
	const struct programs *programs = uprobes->programs;
	int program =
		group->purpose == UPROBES_RELEASES ? programs->on_release : programs->on_uprobe;
	AUTO(free_memory) descriptor_list *added = calloc(1, sizeof(*added));

	if (!added || map_put(err, &group->links, pid, (uintptr_t)added) < 0)
		return error_memory(err);
	if (uprobe_link(program, programs->has_uprobe_multi, group->file->fd, &group->places, pid,
			TAKE(added)) ||
	    errno == ESRCH)
		return 0;
	group->has_failed = true;
	if (group->purpose > UPROBES_RETURN_ADDRESS)
		uprobes->refusal = errno;
	return 0;
}

static bool may_link_jumps(struct uprobes *uprobes, const struct uprobe_group *group,
			   uint64_t known_at)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	if (group->since && (now < known_at + YOUNGEST_FOR_JUMPS ||
			     pace_backlog(uprobes->jumps_links, now) > LONGEST_JUMPS_BURST)) {
		uprobes->has_changed = true;
		return false;
	}
	pace_spend(&uprobes->jumps_links, now, TIME_FOR_EACH_JUMPS_LINK);
	return true;
}

static int open_due_links(struct error *err, struct uprobes *uprobes, struct uprobe_group *group)
{
	bool had_one_for_all = map_get(&group->links, ALL_PROCESSES);

	if (group->file->strangers == STRANGERS_UNKNOWN && group->purpose != UPROBES_JUMPS &&
	    uprobes->is_wanted[group->purpose])
		group->file->strangers =
			has_strangers(uprobes, group->file) ? STRANGERS_SOME : STRANGERS_NONE;
	if (is_due(uprobes, group, ALL_PROCESSES) && !had_one_for_all &&
	    open_link(err, uprobes, group, ALL_PROCESSES) < 0)
		return -1;
	MAP_EACH(user, &group->file->users) {
		bool is_late = group->since && !had_one_for_all;

		if (!is_due(uprobes, group, user->key) || map_get(&group->links, user->key) ||
		    (group->purpose == UPROBES_JUMPS &&
		     !may_link_jumps(uprobes, group, user->value)))
			continue;
		if (open_link(err, uprobes, group, (uint32_t)user->key) < 0 ||
		    (is_late && group->purpose == UPROBES_RETURN_ADDRESS &&
		     ARRAY_PUSH(err, &uprobes->came_late, (uint32_t)user->key) < 0))
			return -1;
		uprobes->has_missed_starts |= is_late && group->purpose >= UPROBES_COLD;
	}
	if (!group->since && group->links.count)
		group->since = clock_ns(CLOCK_MONOTONIC);
	return 0;
}

int uprobes_apply(struct error *err, struct uprobes *uprobes)
{
	if (!uprobes->has_changed)
		return 0;
	uprobes->has_changed = false;
	for (enum uprobe_purpose purpose = 0; purpose < UPROBES_PURPOSE_COUNT; purpose++) {
		ARRAY_EACH(group, &uprobes->groups) {
			if ((*group)->purpose == purpose &&
			    open_due_links(err, uprobes, *group) < 0)
				return -1;
		}
	}
	ARRAY_EACH(group, &uprobes->groups) {
		if (close_stale_links(err, uprobes, *group) < 0)
			return -1;
	}
	closer_run(&uprobes->closer);
	return 0;
}

void uprobes_free(struct uprobes *uprobes)
{
	ARRAY_EACH(group, &uprobes->groups) {
		MAP_EACH(slot, &(*group)->links)
			close_link(uprobes, (descriptor_list *)slot->value);
		map_free(&(*group)->links);
		array_free(&(*group)->places.offsets);
		array_free(&(*group)->places.cookies);
		free(*group);
	}
	closer_finish(&uprobes->closer);
	ARRAY_EACH(file, &uprobes->files) {
		close((*file)->fd);
		map_free(&(*file)->users);
		free(*file);
	}
	array_free(&uprobes->groups);
	array_free(&uprobes->files);
	array_free(&uprobes->came_late);
}
