/* The images that a recording has defined so far. An image's parts come together, but they may
 * come long after its definition. */
#pragma once

#include "common/ptrec/capture.h"
#include "common/util/hash.h"

/* Zeroed, it is empty. */
struct image_index {
	ARRAY(struct capture_image) images;
	struct map numbers; /* by id, from 1 */
	struct intern paths;
};

int image_index_add(struct error *err, struct image_index *index, struct capture_image image);
/* The result is valid until the next image is added. NULL if the definition was lost to damage. */
const struct capture_image *image_index_find(const struct image_index *index, uint32_t id);
void image_index_free(struct image_index *index);
