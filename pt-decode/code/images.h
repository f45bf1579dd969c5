/* The code that a recording's mappings refer to. An image lives as long as its recording, but
 * may hand its code on to the next (image_shelf.h). */
#pragma once

#include "common/util/hash.h"
#include "pt-decode/code/code_image.h"

struct image_store {
	const char *symfs;
	struct image_shelf *shelf; /* or NULL */
	ARRAY(struct code_image *) all;
	struct map by_id;
	struct intern paths;
	ARRAY(struct code_image *) last_by_path;
};

void image_store_deinit(struct image_store *store);

int image_store_define(struct error *err, struct image_store *store,
		       const struct capture_image *identity);
int image_store_add_part(struct error *err, struct image_store *store,
			 const struct image_part *part);
/* The image that an MMAP record maps. One that the recording does not define is sought on disk. */
int image_store_resolve(struct error *err, struct image_store *store,
			const struct sideband_record *record, struct code_image **ret);
bool image_store_has_path(const struct image_store *store, const char *path);
int image_store_add_code(struct error *err, struct image_store *store, enum image_kind kind,
			 const char *path, struct blob code, struct code_image **ret);

/* Safe from any thread. Fails only if memory runs out. If the code is missing, it sets the image's
 * `problem`. */
int image_load(struct error *err, struct code_image *image);
/* Calls image_check on every image. */
int image_store_check(struct error *err, const struct image_store *store);
