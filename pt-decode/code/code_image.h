/* One piece of code that can be mapped: an ELF file, or bytes from memory. */
#pragma once

#include <pthread.h>

#include "common/ptev/events.h"
#include "common/ptrec/capture.h"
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
/* A loaded image is still read piece by piece, by functions that cannot fail. This fails if one of
 * those has, so that what was decoded from it is not taken for the truth. */
int image_check(struct error *err, const struct code_image *image);
