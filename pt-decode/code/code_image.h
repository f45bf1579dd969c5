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
	/* For a file on disk: its NAMES parts, compressed as the stream has them. */
	struct image_parts names;
	const char *symfs;
	struct image_shelf *shelf;
	struct code_image *same_path; /* the previous image with this path */
	uint32_t catalog_id; /* used only by the main thread */

	/* An ELF file is loaded by the first thread that needs its code. */
	pthread_mutex_t lock;
	bool loaded;
	struct elf_file *elf;
	struct buffer own_bytes; /* the code, for any kind but ELF */
	uint64_t address; /* where `own_bytes` were mapped */
	struct span bytes; /* empty if the code was not found; an ELF file's bytes need elf_fetch */
	char *problem; /* why the code was not found, and the remedy */
	struct function_finder *functions; /* of an ELF file */
	/* If not 0, images with the same number have the same code, across recordings. */
	uint64_t content;
};

void image_destroy(struct code_image *image);
/* A loaded image is still read piece by piece, by functions that cannot report a failure. This
 * fails if one of those reads failed, so that what was decoded from the image is not trusted. */
int image_check(struct error *err, const struct code_image *image);
