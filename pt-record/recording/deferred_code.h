/* In a recording of whole CPUs, most processes never run. Their files are opened and announced as
 * they are mapped, since they may be gone later, but their contents wait here until one has run. */
#pragma once

#include "common/util/hash.h"
#include "pt-record/recording/writer.h"

/* A zeroed one is empty. */
struct deferred_code {
	ARRAY(struct elf_file *) files; /* by image id; NULL once it is stored */
	struct map processes; /* by pid: struct process_images */
	id_list exited; /* the oldest is first */
};

/* Takes over the file. */
int deferred_code_add_file(struct error *err, struct deferred_code *code, uint32_t id,
			   struct elf_file *file);
int deferred_code_note_mapping(struct error *err, struct deferred_code *code, struct writer *writer,
			       uint32_t pid, uint32_t id);
/* Follows forks and exits. */
int deferred_code_note(struct error *err, struct deferred_code *code,
		       const struct sideband_record *record);
/* Stores the process's files, and from now on those that it maps. */
int deferred_code_store(struct error *err, struct deferred_code *code, struct writer *writer,
			uint32_t pid);
bool deferred_code_is_stored(const struct deferred_code *code, uint32_t pid);
void deferred_code_free(struct deferred_code *code);
