#include "pt-record/sideband/processes.h"

#include <search.h>
#include <stdio.h>

struct process *processes_find(const struct processes *processes, uint32_t pid)
{
	return (struct process *)map_get(&processes->by_pid, pid);
}

static void destroy_process(struct process *process)
{
	if (!process)
		return;
	tdestroy(process->mappings, free);
	array_free(&process->code);
	array_free(&process->threads);
	map_free(&process->thread_numbers);
	map_free(&process->generated.executed);
	map_free(&process->generated.on_stacks);
	map_free(&process->generated.page_hashes);
	free(process);
}

static void forget_process(struct processes *processes, uint32_t pid)
{
	destroy_process(processes_find(processes, pid));
	map_remove(&processes->by_pid, pid);
}

static struct process *find_or_add(struct error *err, struct processes *processes, uint32_t pid)
{
	struct process *process = processes_find(processes, pid);

	if (process)
		return process;
	process = calloc(1, sizeof(*process));
	if (!process || map_put(err, &processes->by_pid, pid, (uintptr_t)process) < 0) {
		free(process);
		error_memory(err);
		return NULL;
	}
	process->pid = pid;
	return process;
}

static struct process_thread *find_thread(const struct process *process, uint32_t tid)
{
	uint64_t number = process ? map_get(&process->thread_numbers, tid) : 0;

	return number ? &process->threads.items[number - 1] : NULL;
}

static int name_thread(struct error *err, struct process *process, uint32_t tid, const char *name,
		       struct origin origin)
{
	struct process_thread named = { .tid = tid, .origin = origin };
	struct process_thread *thread = find_thread(process, tid);

	snprintf(named.name, sizeof(named.name), "%s", name);
	if (thread) {
		named.was_renamed = thread->was_renamed || strcmp(thread->name, named.name) != 0;
		*thread = named;
		return 0;
	}
	return ARRAY_PUSH(err, &process->threads, named) < 0
		       ? -1
		       : map_put(err, &process->thread_numbers, tid, process->threads.count);
}

/* ---- Mappings */

/* Ranges that overlap are equal, so a search finds one that overlaps the key. */
static int compare_ranges(const void *left, const void *right)
{
	const struct process_mapping *a = left, *b = right;

	return (a->start >= b->start + b->size) - (b->start >= a->start + a->size);
}

static struct process_mapping *find_overlap(const struct process *process, uint64_t start,
					    uint64_t size)
{
	struct process_mapping *const *node =
		tfind(&(struct process_mapping){ start, .size = size }, &process->mappings,
		      compare_ranges);

	return node ? *node : NULL;
}

struct process_mapping *process_mapping_at(const struct process *process, uint64_t address)
{
	return process && address != UINT64_MAX ? find_overlap(process, address, 1) : NULL;
}

/* The range must be free. */
static int insert(struct error *err, struct process *process, struct process_mapping mapping,
		  const char *path)
{
	AUTO(free_memory) struct process_mapping *copy = malloc(sizeof(*copy) + strlen(path) + 1);

	if (!copy || ARRAY_RESERVE(err, &process->code, process->mapping_count + 1) < 0)
		return error_memory(err);
	*copy = mapping;
	memcpy(copy->path, path, strlen(path) + 1);
	if (!tsearch(copy, &process->mappings, compare_ranges))
		return error_memory(err);
	copy = NULL;
	process->mapping_count++;
	return 0;
}

static int insert_part(struct error *err, struct process *process,
		       const struct process_mapping *whole, uint64_t start, uint64_t end)
{
	struct process_mapping part = *whole;

	part.start = start;
	part.size = end - start;
	part.offset += start - whole->start;
	return start < end ? insert(err, process, part, whole->path) : 0;
}

static int cut_out(struct error *err, struct process *process, uint64_t start, uint64_t size)
{
	for (struct process_mapping *found; (found = find_overlap(process, start, size));) {
		AUTO(free_memory) struct process_mapping *old = found;

		tdelete(old, &process->mappings, compare_ranges);
		process->mapping_count--;
		if (insert_part(err, process, old, old->start, start) < 0 ||
		    insert_part(err, process, old, start + size, old->start + old->size) < 0)
			return -1;
	}
	return 0;
}

static int apply_mapping(struct error *err, struct process *process,
			 const struct sideband_record *record, struct origin origin)
{
	struct process_mapping mapping = {
		record->mmap.start,  record->mmap.size,
		record->mmap.offset, record->mmap.device,
		record->mmap.inode,  record->mmap.protection,
		record->mmap.flags,  .is_data = mapping_path_is_data(record->mmap.path),
		.origin = origin
	};

	if (mapping.start + mapping.size <= mapping.start)
		return 0;
	process->code_is_listed = false;
	return cut_out(err, process, mapping.start, mapping.size) < 0
		       ? -1
		       : insert(err, process, mapping, record->mmap.path);
}

static void list_if_code(const void *node, VISIT visit, void *context)
{
	struct process_mapping *mapping = *(void *const *)node;
	struct process *process = context;

	if ((visit == postorder || visit == leaf) && !mapping->is_data)
		process->code.items[process->code.count++] =
			(struct code_range){ mapping->start, mapping->size, mapping };
}

struct code_ranges process_code_ranges(struct process *process)
{
	if (process && !process->code_is_listed) {
		process->code.count = 0;
		twalk_r(process->mappings, list_if_code, process);
		process->code_is_listed = true;
	}
	if (!process || !process->code.count)
		return (struct code_ranges){ 0 };

	const struct code_range *first = process->code.items, *last = &ARRAY_LAST(&process->code);

	return (struct code_ranges){ first, process->code.count, first->start,
				     last->start + last->size - first->start };
}

void process_note_data(struct process *process, uint64_t address)
{
	struct process_mapping *mapping = process_mapping_at(process, address);

	if (!mapping || mapping->image || mapping->is_data)
		return;
	mapping->is_data = true;
	process->code_is_listed = false;
}

/* ---- Forks and exits */

static int apply_fork(struct error *err, struct process *process, struct process *parent,
		      const struct sideband_record *record, struct origin origin)
{
	const struct process_thread *creator = find_thread(parent, record->parent.tid);
	struct code_ranges code = process_code_ranges(parent == process ? NULL : parent);

	if (name_thread(err, process, record->tid, creator ? creator->name : "", origin) < 0)
		return -1;
	for (size_t i = 0; i < code.count; i++) {
		struct process_mapping inherited = *code.ranges[i].mapping;

		inherited.origin = origin;
		if (insert(err, process, inherited, code.ranges[i].mapping->path) < 0)
			return -1;
	}
	return 0;
}

static int apply_exit(struct error *err, struct processes *processes,
		      const struct sideband_record *record)
{
	struct process *process = processes_find(processes, record->pid);
	struct process_thread *thread = find_thread(process, record->tid);

	if (thread) {
		*thread = process->threads.items[--process->threads.count];
		if (map_put(err, &process->thread_numbers, thread->tid,
			    (size_t)(thread - process->threads.items) + 1) < 0)
			return -1;
		map_remove(&process->thread_numbers, record->tid);
	}
	if (process && !process->threads.count)
		forget_process(processes, record->pid);
	return 0;
}

static bool starts_afresh(const struct sideband_record *record)
{
	if (record->type == PERF_RECORD_FORK)
		return record->pid != record->parent.pid;
	return sideband_is_exec(record);
}

int processes_apply(struct error *err, struct processes *processes,
		    const struct sideband_record *record, uint64_t sequence)
{
	struct origin origin = { record->time, sequence };

	if (record->type == PERF_RECORD_EXIT)
		return apply_exit(err, processes, record);
	if (record->type != PERF_RECORD_COMM && record->type != PERF_RECORD_FORK &&
	    !sideband_maps_code(record))
		return 0;
	if (starts_afresh(record))
		forget_process(processes, record->pid);

	struct process *process = find_or_add(err, processes, record->pid);

	if (!process)
		return -1;
	if (record->type == PERF_RECORD_COMM)
		return name_thread(err, process, record->tid, record->comm, origin);
	if (record->type == PERF_RECORD_FORK)
		return apply_fork(err, process, processes_find(processes, record->parent.pid),
				  record, origin);
	return apply_mapping(err, process, record, origin);
}

static int describe_process(struct error *err, struct process *process, uint64_t since,
			    struct record_list *records)
{
	struct code_ranges code = process_code_ranges(process);

	ARRAY_EACH(thread, &process->threads) {
		struct sideband_record name = { .type = PERF_RECORD_COMM,
						.pid = process->pid,
						.tid = thread->tid,
						.cpu = UNKNOWN_ID,
						.time = thread->origin.time,
						.comm = thread->name };
		struct sideband_record unknown = name;

		unknown.time = since;
		unknown.comm = "";
		if (thread->was_renamed && thread->origin.time > since &&
		    record_list_add(err, records, &unknown, thread->origin.sequence) < 0)
			return -1;
		if (record_list_add(err, records, &name, thread->origin.sequence) < 0)
			return -1;
	}
	for (size_t i = 0; i < code.count; i++) {
		const struct process_mapping *mapping = code.ranges[i].mapping;
		struct sideband_record record = {
			.type = PERF_RECORD_MMAP2,
			.misc = is_kernel_address(mapping->start) ? PERF_RECORD_MISC_KERNEL
								  : PERF_RECORD_MISC_USER,
			.pid = process->pid,
			.tid = process->pid,
			.cpu = UNKNOWN_ID,
			.time = mapping->origin.time,
			.mmap = { mapping->start, mapping->size, mapping->offset, mapping->device,
				  mapping->inode, .protection = mapping->protection,
				  .flags = mapping->flags, .path = mapping->path },
		};

		if (record_list_add(err, records, &record, mapping->origin.sequence) < 0)
			return -1;
	}
	return 0;
}

int processes_describe(struct error *err, const struct processes *processes, uint64_t since,
		       struct record_list *records)
{
	MAP_EACH(slot, &processes->by_pid) {
		if (describe_process(err, (struct process *)slot->value, since, records) < 0)
			return -1;
	}
	return 0;
}

void processes_free(struct processes *processes)
{
	MAP_EACH(slot, &processes->by_pid)
		destroy_process((struct process *)slot->value);
	map_free(&processes->by_pid);
}
