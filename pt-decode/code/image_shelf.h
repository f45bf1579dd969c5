/* Keeps loaded ELF files for reuse by the later recordings of the same run, together with their
 * decompressed pages, their compressed names and the functions found so far. */
#pragma once

#include "pt-decode/code/code_image.h"

struct image_shelf {
	pthread_mutex_t lock;
	ARRAY(struct code_image *) images; /* least recently used first */
	uint64_t size; /* the most memory that their code may take */
	uint64_t content_count;
};

#define IMAGE_SHELF_EMPTY ((struct image_shelf){ .lock = PTHREAD_MUTEX_INITIALIZER })
void image_shelf_deinit(struct image_shelf *shelf);

/* Takes ownership of an image whose recording has ended. Keeps it if a later recording could
 * recognise it, and destroys it otherwise. */
void image_shelf_put(struct image_shelf *shelf, struct code_image *image);
/* Safe from any thread. Looks for a kept image with the same build id and embedded parts as
 * `image`, or from the same open file. If there is one, moves its code into `image` and returns
 * true. Otherwise only gives `image` a new `content` number. */
bool image_shelf_lend(struct image_shelf *shelf, struct code_image *image);
