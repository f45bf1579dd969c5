#include "pt-record/recording/deferred_code.h"

/* A process that has exited may still be in a ring, but hardly after this many others have
 * exited. */
#define EXITED_LIMIT 65536

struct exited_process {
	uint32_t pid;
	uint64_t time;
};

struct process_images {
	id_list ids; /* the images that are not yet known to be stored */
	bool is_stored, has_exited;
};

static struct process_images *find(const struct deferred_code *code, uint32_t pid)
{
	return (struct process_images *)map_get(&code->processes, pid);
}

static void destroy_process(struct process_images *process)
{
	if (process)
		array_free(&process->ids);
	free(process);
}

static void forget(struct deferred_code *code, uint32_t pid)
{
	destroy_process(find(code, pid));
	map_remove(&code->processes, pid);
}

static int find_or_add(struct error *err, struct deferred_code *code, uint32_t pid,
		       struct process_images **ret)
{
	*ret = find(code, pid);
	if (*ret)
		return 0;

	AUTO(free_memory) struct process_images *process = calloc(1, sizeof(*process));

	if (!process)
		return error_memory(err);
	if (map_put(err, &code->processes, pid, (uintptr_t)process) < 0)
		return -1;
	*ret = TAKE(process);
	return 0;
}

int deferred_code_note_mapping(struct error *err, struct deferred_code *code, uint32_t pid,
			       uint32_t image)
{
	struct process_images *process;

	if (find_or_add(err, code, pid, &process) < 0)
		return -1;
	if (process->is_stored)
		return images_store(err, code->images, code->writer, image);
	return id_list_has(&process->ids, image) ? 0 : ARRAY_PUSH(err, &process->ids, image);
}

static int note_fork(struct error *err, struct deferred_code *code, uint32_t pid,
		     uint32_t parent_pid)
{
	const struct process_images *parent = pid == parent_pid ? NULL : find(code, parent_pid);
	struct process_images *child;

	/* If the pid is used again, the earlier process's files stay listed: it may be in a ring.
	 */
	if (find_or_add(err, code, pid, &child) < 0)
		return -1;
	child->has_exited = child->is_stored = false;
	for (size_t i = 0; parent && i < parent->ids.count; i++) {
		uint32_t id = parent->ids.items[i];

		if (!id_list_has(&child->ids, id) && ARRAY_PUSH(err, &child->ids, id) < 0)
			return -1;
	}
	return 0;
}

void deferred_code_forget(struct deferred_code *code, uint64_t time)
{
	size_t count = 0;

	for (; count < code->exited.count && code->exited.items[count].time <= time; count++) {
		const struct process_images *old = find(code, code->exited.items[count].pid);

		if (old && old->has_exited)
			forget(code, code->exited.items[count].pid);
	}
	ARRAY_REMOVE(&code->exited, 0, count);
}

static int note_exit(struct error *err, struct deferred_code *code, struct exited_process exited)
{
	struct process_images *process = find(code, exited.pid);

	if (!process)
		return 0;
	process->has_exited = true;
	if (code->exited.count == 2 * EXITED_LIMIT)
		deferred_code_forget(code, code->exited.items[EXITED_LIMIT].time);
	return ARRAY_PUSH(err, &code->exited, exited);
}

int deferred_code_note(struct error *err, struct deferred_code *code,
		       const struct sideband_record *record)
{
	if (record->pid != record->tid)
		return 0;
	if (record->type == PERF_RECORD_FORK)
		return note_fork(err, code, record->pid, record->parent.pid);
	return record->type == PERF_RECORD_EXIT
		       ? note_exit(err, code, (struct exited_process){ record->pid, record->time })
		       : 0;
}

int deferred_code_store(struct error *err, struct deferred_code *code, uint32_t pid)
{
	struct process_images *process;

	if (find_or_add(err, code, pid, &process) < 0)
		return -1;
	process->is_stored = true;
	ARRAY_EACH(id, &process->ids) {
		if (images_store(err, code->images, code->writer, *id) < 0)
			return -1;
	}
	array_free(&process->ids);
	return 0;
}

bool deferred_code_is_stored(const struct deferred_code *code, uint32_t pid)
{
	const struct process_images *process = find(code, pid);

	return process && process->is_stored;
}

int deferred_code_list_images(struct error *err, const struct deferred_code *code, struct map *ret)
{
	MAP_EACH(slot, &code->processes) {
		const struct process_images *process = (struct process_images *)slot->value;

		ARRAY_EACH(id, &process->ids) {
			if (map_put(err, ret, *id, 1) < 0)
				return -1;
		}
	}
	return 0;
}

void deferred_code_free(struct deferred_code *code)
{
	MAP_EACH(slot, &code->processes)
		destroy_process((struct process_images *)slot->value);
	map_free(&code->processes);
	array_free(&code->exited);
}
