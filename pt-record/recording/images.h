/* Embeds each ELF file once, when it is first mapped, and looks for the trigger in it. */
#pragma once

#include "common/util/hash.h"
#include "pt-record/recording/deferred_code.h"
#include "pt-record/trigger/target.h"

struct embedded_image {
	uint32_t id; /* 0 if the file cannot be had, or is not ELF */
	uint64_t size, modified;
	bool was_searched;
	site_list sites; /* of the trigger, by file offset */
};

/* A zeroed table is empty. */
struct images {
	struct intern names; /* device, inode and path */
	ARRAY(struct embedded_image) latest; /* by the number of the name */
	uint32_t count;
	bool defers_code; /* so the files go to `deferred`, and not yet to the writer */
	struct deferred_code deferred;
};

/* Sets `ret` to the mapping's image, which holds until the next call, or to NULL if its code must
 * be copied from memory. `target` may be NULL. `neighbours` are for proc_open_mapped_file. */
int images_find(struct error *err, struct images *images, struct writer *writer,
		struct target *target, const struct sideband_record *mapping,
		const id_list *neighbours, const struct embedded_image **ret);
void images_free(struct images *images);
