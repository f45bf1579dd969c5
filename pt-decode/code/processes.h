/* How each process's code changed over time. The kernel is the process UNKNOWN_ID. */
#pragma once

#include "common/jit/jitdump.h"
#include "pt-decode/code/names.h"
#include "pt-decode/code/space.h"

enum change_kind {
	CHANGE_MAP,
	/* Anonymous memory replaced the range; any code in it comes as a separate change. */
	CHANGE_UNMAP_FILES,
	CHANGE_EXEC,
	CHANGE_FORK,
	CHANGE_PATCH,
};

struct change {
	enum change_kind kind;
	struct mapping mapping; /* its time is the change's */
	struct process *parent;
	/* The copied code as a patch, once it is known to be a file's code with changes. */
	const struct patch *as_patch;
};

struct process {
	uint32_t pid;
	ARRAY(struct change) changes; /* by time */
	uint64_t exec_time;
	struct mapping program; /* the first mapping of an ELF file since the latest exec */

	/* The state after `applied` changes, which holds from `valid_from`. */
	size_t applied;
	uint64_t valid_from;
	ARRAY(struct mapping) mappings;
	/* The mappings of ELF files since the exec, including replaced ones. */
	ARRAY(struct mapping) files;
	struct space *space;
	size_t names_in_space, renamings_in_space;
	bool is_busy;
	/* The changes from this index on have never been in any address space. */
	size_t most_applied;

	struct code_names names;
	/* By kind of attachment: the bytes of a record that is not complete yet. */
	struct buffer unread[ATTACHMENT_KALLSYMS + 1];
	/* From the previous reading of the perf map to the latest. */
	struct name_arrival perf_map_piece;
	struct jitdump jitdump;
	bool has_dumped_code;
	unsigned local_files_read;
};

struct processes {
	struct map by_pid;
	ARRAY(struct process *) all;
	ARRAY(void *) patches;
	ARRAY(function_table *) tables;
	struct intern mapping_ids;
	size_t change_count;
	uint32_t space_count;
};

void processes_deinit(struct processes *processes);
int processes_get(struct error *err, struct processes *processes, uint32_t pid,
		  struct process **ret);

int process_change(struct error *err, struct processes *processes, struct process *process,
		   struct change change);
int process_map_code(struct error *err, struct processes *processes, struct process *process,
		     struct code_image *image, uint64_t address, uint64_t time);
int process_patch(struct error *err, struct processes *processes, struct process *process,
		  uint64_t time, uint64_t address, struct span bytes);

/* Gives the address space at `time`, which the process owns, and the time when it next changes. A
 * mapping that replaces nothing is included even before its time. That avoids most versions of the
 * space, and tolerates a trace clock that is a little off. */
int process_space_at(struct error *err, struct processes *processes, struct process *process,
		     uint64_t time, struct space **space, uint64_t *until);
