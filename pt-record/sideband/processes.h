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
	bool was_renamed;
	struct origin origin;
};

struct process_mapping {
	uint64_t start, size, offset, device, inode;
	uint32_t protection, flags;
	uint32_t image; /* the id of its ELF file, or 0 */
	bool is_data; /* a stack or the heap, which is never code, executable or not */
	bool has_run; /* a sample has shown a thread in it */
	struct origin origin;
	char path[];
};

struct code_range {
	uint64_t start, size;
	struct process_mapping *mapping;
};

/* What is known of a process's code that no file holds. It is dropped when the process exits or
 * calls exec. */
struct generated_code {
	/* Both map an address to when a sample first had it, since the last copy was made.
	 * `executed` has the pages that threads were in, and `on_stacks` the words that may be
	 * return addresses. */
	struct map executed, on_stacks;
	struct map page_hashes; /* by page address: the hash of the last copy */
	/* The last copy's sideband sequence and perf time, or 0. */
	uint64_t copied_sequence, copied_at;
};

struct process {
	uint32_t pid;
	ARRAY(struct process_thread) threads;
	struct map thread_numbers; /* by tid, from 1 */
	void *mappings; /* the executable ones, without overlap, in a tree of tsearch(3) */
	size_t mapping_count;
	ARRAY(struct code_range) code; /* has room for all mappings; see process_code_ranges */
	bool code_is_listed;
	struct generated_code generated;
};

/* A process's code mappings in order of address. Valid until the mappings change. */
struct code_ranges {
	const struct code_range *ranges;
	size_t count;
	uint64_t start, size; /* the range that covers them all */
};

/* NULL if the address is not code. */
static inline struct process_mapping *code_ranges_find(const struct code_ranges *code,
						       uint64_t address)
{
	const struct code_range *range = code->ranges;

	if (address - code->start >= code->size)
		return NULL;
	for (size_t left = code->count; left > 1; left -= left / 2)
		range += range[left / 2].start <= address ? left / 2 : 0;
	return address - range->start < range->size ? range->mapping : NULL;
}

/* A zeroed table is empty. */
struct processes {
	struct map by_pid;
};

int processes_apply(struct error *err, struct processes *processes,
		    const struct sideband_record *record, uint64_t sequence);
struct process *processes_find(const struct processes *processes, uint32_t pid);
/* In these three, `process` may be NULL. */
struct process_mapping *process_mapping_at(const struct process *process, uint64_t address);
/* Marks the mapping at the address as data, as when a stack pointer was seen in it. */
void process_note_data(struct process *process, uint64_t address);
struct code_ranges process_code_ranges(struct process *process);
/* Adds the records that would build the table anew. A thread that was renamed after `since` gets an
 * empty name from then until its latest rename, since the table does not know what it had. */
int processes_describe(struct error *err, const struct processes *processes, uint64_t since,
		       struct record_list *records);
void processes_free(struct processes *processes);
