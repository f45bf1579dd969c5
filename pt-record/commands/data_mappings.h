/* The mappings that perf needs for samples, besides those of code. perf reads unwind tables through
 * a file's data mappings. A recording does not keep those, so they are worked out from the ELF
 * headers. Also, perf names kernel frames only if the kernel has a mapping. */
#pragma once

#include "common/perf/sideband.h"
#include "common/util/hash.h"

typedef ARRAY(GElf_Phdr) segment_list;

/* Zero it to start. */
struct data_mappings {
	struct buffer code_mappings; /* records with SIDEBAND_SAMPLE_TYPE */
	struct intern paths;
	ARRAY(segment_list) segments; /* by path */
	bool has_kernel;
};

void data_mappings_free(struct data_mappings *mappings);

/* These two may be called in either order. */
void data_mappings_note_sideband(struct data_mappings *mappings, uint64_t sample_type,
				 struct span records);
int data_mappings_note_file(struct error *err, struct data_mappings *mappings, const char *path,
			    const struct elf_file *file);

/* Appends the mappings as records with SIDEBAND_SAMPLE_TYPE. */
int data_mappings_encode(struct error *err, const struct data_mappings *mappings,
			 struct buffer *records);
