/* Keeps loaded ELF files from one recording for the next ones of the run, with their decompressed
 * pages, their compressed names and the functions found so far. */
#pragma once

#include "pt-decode/code/images.h"

struct image_shelf {
	pthread_mutex_t lock;
	ARRAY(struct code_image *) images; /* the longest unused is first */
	uint64_t size; /* that their code may take in memory */
	uint64_t content_count;
};

#define IMAGE_SHELF_EMPTY ((struct image_shelf){ .lock = PTHREAD_MUTEX_INITIALIZER })
void image_shelf_deinit(struct image_shelf *shelf);

/* Takes over an image whose recording has ended, and keeps it if another may be able to use it. */
void image_shelf_put(struct image_shelf *shelf, struct code_image *image);
/* From any thread. Loads `image` with the code of a kept one, and returns true. That one has the
 * same build id and embedded parts, or is the very file that `image` has opened. Else it only gives
 * `image` a new content number. */
bool image_shelf_lend(struct image_shelf *shelf, struct code_image *image);
