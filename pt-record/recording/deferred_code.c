#include "pt-record/recording/deferred_code.h"

/* A process that has exited may still be in a ring, but hardly after so many others have. */
#define EXITED_LIMIT 65536

struct process_images {
	id_list ids; /* of those not yet known to be stored */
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

int deferred_code_add_file(struct error *err, struct deferred_code *code, uint32_t id,
			   struct elf_file *file)
{
	if (ARRAY_EXTEND(err, &code->files, (size_t)id + 1) < 0) {
		elf_file_close(file);
		return -1;
	}
	code->files.items[id] = file;
	return 0;
}

static int store_file(struct error *err, struct deferred_code *code, struct writer *writer,
		      uint32_t id)
{
	AUTO(write_batch_free) struct write_batch batch = { 0 };
	struct batch_item parts = { { CAPTURE_IMAGE, .image.id = id },
				    .file = TAKE(code->files.items[id]),
				    .is_announced = true };

	if (!parts.file)
		return 0;
	return write_batch_add(err, &batch, parts) < 0 ? -1 : writer_submit(err, writer, &batch);
}

int deferred_code_note_mapping(struct error *err, struct deferred_code *code, struct writer *writer,
			       uint32_t pid, uint32_t id)
{
	struct process_images *process;

	if (!code->files.items[id])
		return 0;
	if (find_or_add(err, code, pid, &process) < 0)
		return -1;
	if (process->is_stored)
		return store_file(err, code, writer, id);
	return id_list_has(&process->ids, id) ? 0 : ARRAY_PUSH(err, &process->ids, id);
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

static int note_exit(struct error *err, struct deferred_code *code, uint32_t pid)
{
	struct process_images *process = find(code, pid);

	if (!process)
		return 0;
	process->has_exited = true;
	if (code->exited.count == 2 * EXITED_LIMIT) {
		for (size_t i = 0; i < EXITED_LIMIT; i++) {
			const struct process_images *old = find(code, code->exited.items[i]);

			if (old && old->has_exited)
				forget(code, code->exited.items[i]);
		}
		ARRAY_REMOVE(&code->exited, 0, EXITED_LIMIT);
	}
	return ARRAY_PUSH(err, &code->exited, pid);
}

int deferred_code_note(struct error *err, struct deferred_code *code,
		       const struct sideband_record *record)
{
	if (record->pid != record->tid)
		return 0;
	if (record->type == PERF_RECORD_FORK)
		return note_fork(err, code, record->pid, record->parent.pid);
	return record->type == PERF_RECORD_EXIT ? note_exit(err, code, record->pid) : 0;
}

int deferred_code_store(struct error *err, struct deferred_code *code, struct writer *writer,
			uint32_t pid)
{
	struct process_images *process;

	if (find_or_add(err, code, pid, &process) < 0)
		return -1;
	process->is_stored = true;
	ARRAY_EACH(id, &process->ids) {
		if (store_file(err, code, writer, *id) < 0)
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

void deferred_code_free(struct deferred_code *code)
{
	for (size_t i = 0; code->processes.slots && i <= code->processes.mask; i++)
		destroy_process((struct process_images *)code->processes.slots[i].value);
	ARRAY_EACH(file, &code->files)
		elf_file_close(*file);
	map_free(&code->processes);
	array_free(&code->files);
	array_free(&code->exited);
}
