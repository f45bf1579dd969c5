/* The threads and the mapped code that a run of sideband records leaves alive. */
#pragma once

#include "common/util/hash.h"
#include "pt-record/sideband/record_list.h"

/* When a fact became true, and the record that said so. */
struct origin {
	uint64_t time, sequence;
};

struct process_thread {
	uint32_t tid;
	char name[16];
	struct origin origin;
};

struct process_mapping {
	uint64_t start, size, offset, device, inode;
	uint32_t protection, flags;
	char *path;
	struct origin origin;
};

struct process {
	uint32_t pid;
	ARRAY(struct process_thread) threads;
	ARRAY(struct process_mapping) mappings; /* without overlap */
	bool is_sorted; /* by address */
};

/* A process's mappings in order of address. It holds until they change. */
struct code_ranges {
	const struct process_mapping *mappings;
	size_t count;
	uint64_t start, size; /* around them all */
};

static inline bool code_ranges_hold(const struct code_ranges *code, uint64_t address)
{
	const struct process_mapping *mapping = code->mappings;

	if (address - code->start >= code->size)
		return false;
	for (size_t left = code->count; left > 1; left -= left / 2)
		mapping += mapping[left / 2].start <= address ? left / 2 : 0;
	return address - mapping->start < mapping->size;
}

/* A zeroed table is empty. */
struct processes {
	struct map by_pid;
};

int processes_apply(struct error *err, struct processes *processes,
		    const struct sideband_record *record, uint64_t sequence);
struct process *processes_find(const struct processes *processes, uint32_t pid);
/* `process` may be NULL. */
struct code_ranges process_code_ranges(struct process *process);
/* Adds the records that would build the table anew. */
int processes_describe(struct error *err, const struct processes *processes,
		       struct record_list *records);
void processes_free(struct processes *processes);
