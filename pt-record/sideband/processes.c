#include "pt-record/sideband/processes.h"

#include <stdio.h>

struct process *processes_find(const struct processes *processes, uint32_t pid)
{
	return (struct process *)map_get(&processes->by_pid, pid);
}

static void destroy_process(struct process *process)
{
	if (!process)
		return;
	ARRAY_EACH(mapping, &process->mappings)
		free(mapping->path);
	array_free(&process->mappings);
	array_free(&process->threads);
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
	for (size_t i = 0; process && i < process->threads.count; i++) {
		if (process->threads.items[i].tid == tid)
			return &process->threads.items[i];
	}
	return NULL;
}

static int name_thread(struct error *err, struct process *process, uint32_t tid, const char *name,
		       struct origin origin)
{
	struct process_thread named = { .tid = tid, .origin = origin };
	struct process_thread *thread = find_thread(process, tid);

	snprintf(named.name, sizeof(named.name), "%s", name);
	if (!thread)
		return ARRAY_PUSH(err, &process->threads, named);
	*thread = named;
	return 0;
}

/* Copies the path. */
static int push_mapping(struct error *err, struct process *process, struct process_mapping mapping)
{
	process->is_sorted = false;
	mapping.path = strdup(mapping.path);
	if (mapping.path && ARRAY_PUSH(err, &process->mappings, mapping) == 0)
		return 0;
	free(mapping.path);
	return error_memory(err);
}

static int cut_out(struct error *err, struct process *process, uint64_t start, uint64_t end)
{
	for (size_t i = process->mappings.count; i-- > 0;) {
		struct process_mapping old = process->mappings.items[i], above = old;

		if (old.start >= end || old.start + old.size <= start)
			continue;
		above.start = end;
		above.size = old.start + old.size - end;
		above.offset += end - old.start;
		if (old.start + old.size > end && push_mapping(err, process, above) < 0)
			return -1;
		if (old.start < start) {
			process->mappings.items[i].size = start - old.start;
			continue;
		}
		free(old.path);
		process->mappings.items[i] = process->mappings.items[--process->mappings.count];
	}
	return 0;
}

static int apply_mapping(struct error *err, struct process *process,
			 const struct sideband_record *record, struct origin origin)
{
	struct process_mapping mapping = {
		record->mmap.start,  record->mmap.size,		record->mmap.offset,
		record->mmap.device, record->mmap.inode,	record->mmap.protection,
		record->mmap.flags,  (char *)record->mmap.path, origin
	};

	if (cut_out(err, process, mapping.start, mapping.start + mapping.size) < 0)
		return -1;
	return push_mapping(err, process, mapping);
}

static int apply_fork(struct error *err, struct process *process, const struct process *parent,
		      const struct sideband_record *record, struct origin origin)
{
	const struct process_thread *creator = find_thread(parent, record->parent.tid);

	if (name_thread(err, process, record->tid, creator ? creator->name : "", origin) < 0)
		return -1;
	for (size_t i = 0; parent && parent != process && i < parent->mappings.count; i++) {
		struct process_mapping inherited = parent->mappings.items[i];

		inherited.origin = origin;
		if (push_mapping(err, process, inherited) < 0)
			return -1;
	}
	return 0;
}

static void apply_exit(struct processes *processes, const struct sideband_record *record)
{
	struct process *process = processes_find(processes, record->pid);
	struct process_thread *thread = find_thread(process, record->tid);

	if (thread)
		*thread = process->threads.items[--process->threads.count];
	if (process && !process->threads.count)
		forget_process(processes, record->pid);
}

static bool starts_afresh(const struct sideband_record *record)
{
	if (record->type == PERF_RECORD_FORK)
		return record->pid != record->parent.pid;
	return record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC);
}

int processes_apply(struct error *err, struct processes *processes,
		    const struct sideband_record *record, uint64_t sequence)
{
	struct origin origin = { record->time, sequence };

	if (record->type == PERF_RECORD_EXIT)
		apply_exit(processes, record);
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

static int compare_mappings(const void *left, const void *right)
{
	const struct process_mapping *a = left, *b = right;

	return compare_u64(a->start, b->start);
}

struct code_ranges process_code_ranges(struct process *process)
{
	if (!process || !process->mappings.count)
		return (struct code_ranges){ 0 };
	if (!process->is_sorted)
		ARRAY_SORT(&process->mappings, compare_mappings);
	process->is_sorted = true;

	const struct process_mapping *first = process->mappings.items;
	const struct process_mapping *last = &ARRAY_LAST(&process->mappings);

	return (struct code_ranges){ first, process->mappings.count, first->start,
				     last->start + last->size - first->start };
}

static int describe_process(struct error *err, const struct process *process,
			    struct record_list *records)
{
	ARRAY_EACH(thread, &process->threads) {
		struct sideband_record name = { .type = PERF_RECORD_COMM,
						.pid = process->pid,
						.tid = thread->tid,
						.cpu = UNKNOWN_ID,
						.time = thread->origin.time,
						.comm = thread->name };

		if (record_list_add(err, records, &name, thread->origin.sequence) < 0)
			return -1;
	}
	ARRAY_EACH(mapping, &process->mappings) {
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

int processes_describe(struct error *err, const struct processes *processes,
		       struct record_list *records)
{
	for (size_t i = 0; processes->by_pid.slots && i <= processes->by_pid.mask; i++) {
		const struct process *process = (struct process *)processes->by_pid.slots[i].value;

		if (process && describe_process(err, process, records) < 0)
			return -1;
	}
	return 0;
}

void processes_free(struct processes *processes)
{
	for (size_t i = 0; processes->by_pid.slots && i <= processes->by_pid.mask; i++)
		destroy_process((struct process *)processes->by_pid.slots[i].value);
	map_free(&processes->by_pid);
}
