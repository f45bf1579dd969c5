/* Follows the perf maps and jitdump files in which JIT compilers name their code. */
#pragma once

#include "pt-record/recording/deferred_code.h"
#include "pt-record/trigger/jit_sites.h"

struct jit_file {
	uint32_t kind, pid;
	int fd;
	int folder; /* with `name` and `owner`, where a perf map will appear */
	char *name;
	uint32_t owner;
	uint64_t process_start; /* on CLOCK_REALTIME, or 0 */
	uint64_t offset;
	uint32_t tail_checksum; /* of a perf map's last bytes before `offset` */
	uint64_t unchanged_at; /* the time of the last reading, if it found nothing new; else 0 */
	bool process_ended, was_refused;
	struct jit_search search; /* for the trigger */
};

/* A zeroed list is empty. */
struct jit_files {
	ARRAY(struct jit_file) files;
	const struct capture_info *info; /* set it to keep jitdumps in step with a PT trace */
	const struct deferred_code
		*deferred; /* set it to skip the files of processes that have not run yet */
	/* Set both to have the names searched for a trigger. */
	struct target *target;
	struct jit_sites *sites;
};

/* The process has code that no file holds, so it may write a perf map. */
int jit_files_expect_map(struct error *err, struct jit_files *files, uint32_t pid);
/* A jitdump announces itself by being mapped. Returns 1 if this mapping is one, 0 if not, or -1. */
int jit_files_note_mapping(struct error *err, struct jit_files *files,
			   const struct sideband_record *mapping, const id_list *neighbours);
/* The process's files are read once more, and then closed. */
void jit_files_note_exit(struct jit_files *files, uint32_t pid);
/* Attaches what has been added to the files since the last reading. */
int jit_files_read(struct error *err, struct jit_files *files, struct writer *writer,
		   uint64_t time);
void jit_files_free(struct jit_files *files);
