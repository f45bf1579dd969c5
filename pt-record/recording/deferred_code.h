/* In a recording of whole CPUs, most processes never run. This tracks which have run, and lists the
 * images that each of the others would need. */
#pragma once

#include "pt-record/recording/images.h"

/* Set `images` and `writer`, and zero the rest. */
struct deferred_code {
	struct images *images;
	struct writer *writer;
	struct map processes; /* by pid: struct process_images */
	ARRAY(struct exited_process) exited; /* the oldest is first */
};

int deferred_code_note_mapping(struct error *err, struct deferred_code *code, uint32_t pid,
			       uint32_t image);
/* Follows forks and exits. */
int deferred_code_note(struct error *err, struct deferred_code *code,
		       const struct sideband_record *record);
/* Call this when the process has run. Stores its images, and from now on those that it maps. */
int deferred_code_store(struct error *err, struct deferred_code *code, uint32_t pid);
bool deferred_code_is_stored(const struct deferred_code *code, uint32_t pid);
/* Forgets the processes that had exited by then. */
void deferred_code_forget(struct deferred_code *code, uint64_t time);
/* Makes the id of each listed image a key of `ret`. */
int deferred_code_list_images(struct error *err, const struct deferred_code *code, struct map *ret);
void deferred_code_free(struct deferred_code *code);
