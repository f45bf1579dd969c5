/* The code that a recording's mappings refer to. An image lives as long as its recording, but
 * may hand its code on to the next (image_shelf.h). */
#pragma once

#include <pthread.h>

#include "common/ptev/events.h"
#include "common/ptrec/capture.h"
#include "common/util/hash.h"
#include "pt-decode/code/function_finder.h"

struct image_shelf;

struct code_image {
	enum image_kind kind;
	char *path;
	struct capture_image identity; /* of an ELF file */
	struct image_parts parts;
	uint64_t parts_checksum; /* 0 until the shelf has needed it */
	struct image_parts names; /* of a file on disk, as the stream has them */
	const char *symfs;
	struct image_shelf *shelf;
	struct code_image *same_path; /* the previous image with this path */
	uint32_t catalog_id; /* the main thread's */

	/* An ELF file is loaded by the first thread that needs its code. */
	pthread_mutex_t lock;
	bool loaded;
	struct elf_file *elf;
	struct buffer own_bytes; /* of any other kind */
	uint64_t address; /* where those lie */
	struct span bytes; /* empty if the code could not be had; an ELF file's need fetching */
	char *problem; /* why not, and the remedy */
	struct function_finder *functions; /* of an ELF file */
	uint64_t content; /* unless 0, an image of an earlier recording with this number had the
			     same code */
};

void image_destroy(struct code_image *image);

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

/* Safe from any thread. Fails only for want of memory: missing code leaves a `problem`. */
int image_load(struct error *err, struct code_image *image);
/* A loaded image is still read piece by piece, by functions that cannot fail. These fail if one of
 * those has, so that what was decoded from it is not taken for the truth. */
int image_check(struct error *err, const struct code_image *image);
int image_store_check(struct error *err, const struct image_store *store);
