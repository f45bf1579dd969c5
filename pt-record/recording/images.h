/* The ELF files that are mapped. Each is opened at its first mapping, since it may be gone later,
 * and searched for the trigger. It then waits here until the recording is known to need it:
 *
 *   found --images_announce--> announced --images_store--> stored
 *     '----------------------------'-----images_release--> forgotten
 */
#pragma once

#include "common/util/hash.h"
#include "pt-record/recording/writer.h"
#include "pt-record/trigger/target.h"

struct embedded_image {
	struct capture_image identity; /* it owns the path */
	uint64_t key, modified;
	struct elf_file *file; /* NULL once it is stored */
	uint64_t fingerprint; /* a hash of the file as it was opened */
	bool was_touched, was_searched, may_copy_code;
	site_list sites; /* of the trigger, by file offset */
};

/* A zeroed table is empty. */
struct images {
	struct map by_id;
	struct map latest; /* by a hash of device, inode and path */
	uint32_t last_id, last_announced;
};

/* Sets `ret` to the mapping's image, or to NULL if no ELF file can be opened for it. `target` may
 * be NULL. `neighbours` are for target_open_mapped_file. */
int images_find(struct error *err, struct images *images, struct target *target,
		const struct sideband_record *mapping, const id_list *neighbours,
		const struct embedded_image **ret);
/* NULL if it was released. */
const struct embedded_image *images_get(const struct images *images, uint32_t id);
/* Call this when the image is likely to be stored. It copies a small file, in case the file is
 * rewritten. */
void images_touch(struct images *images, uint32_t id);
/* Writes the definitions of new images, which must come before the records of their mappings. */
int images_announce(struct error *err, struct images *images, struct writer *writer);
/* Writes the contents, unless that has been done. */
int images_store(struct error *err, struct images *images, struct writer *writer, uint32_t id);
/* Forgets the waiting images whose ids are not keys of `needed`. An open file would keep its file
 * system busy, and its disk space taken after it is deleted. */
int images_release(struct error *err, struct images *images, const struct map *needed);
/* Whether images_release would forget any. */
bool images_has_unneeded(const struct images *images, const struct map *needed);
void images_free(struct images *images);
