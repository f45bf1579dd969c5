#include "pt-decode/sideband/thread_code.h"

/* Trace of an unknown thread can still be decoded if only one process has code. */
static struct process *process_of(const struct processes *processes,
				  const struct traced_thread *thread)
{
	struct process *only = NULL;

	if (thread->pid != UNKNOWN_ID)
		return (struct process *)map_get(&processes->by_pid, thread->pid);
	ARRAY_EACH(process, &processes->all) {
		if ((*process)->pid == UNKNOWN_ID || !(*process)->changes.count)
			continue;
		if (only)
			return NULL;
		only = *process;
	}
	return only;
}

/* Lowers `until` to the time when the space next changes. */
static int space_at(struct error *err, struct processes *processes, struct process *process,
		    uint64_t time, struct space **space, uint64_t *until)
{
	uint64_t change_time = UINT64_MAX;

	*space = NULL;
	if (process && process_space_at(err, processes, process, time, space, &change_time) < 0)
		return -1;
	*until = min_u64(*until, change_time);
	return 0;
}

static struct process *kernel_of(const struct processes *processes)
{
	return (struct process *)map_get(&processes->by_pid, UNKNOWN_ID);
}

int thread_spaces_at(struct error *err, struct processes *processes,
		     const struct traced_thread *thread, uint64_t time, struct space **user,
		     struct space **kernel, uint64_t *until)
{
	if (space_at(err, processes, process_of(processes, thread), time, user, until) < 0)
		return -1;
	return space_at(err, processes, kernel_of(processes), time, kernel, until);
}

int thread_locate(struct error *err, struct processes *processes,
		  const struct traced_thread *thread, uint64_t time, uint64_t address,
		  struct code_address *ret)
{
	struct process *process =
		is_kernel_address(address) ? kernel_of(processes) : process_of(processes, thread);
	struct space *space;
	uint64_t until = 0;

	if (space_at(err, processes, process, time, &space, &until) < 0)
		return -1;
	const struct mapping *mapping = space_find(space, address);

	if (mapping && image_load(err, mapping->image) < 0)
		return -1;
	*ret = mapping_locate(mapping, address);
	return 0;
}
