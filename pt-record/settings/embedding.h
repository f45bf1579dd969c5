/* --embed, which recording and packing share. */
#pragma once

#include "common/framing/image_parts.h"

#define EMBEDDING_CHOICES "code|full|none"

enum embedding {
	EMBED_CODE,
	EMBED_FULL,
	EMBED_NONE
};

/* The kinds of image part that are stored, as a mask. */
static inline unsigned embedding_parts(enum embedding embedding)
{
	if (embedding == EMBED_NONE)
		return 0;
	return IMAGE_PART_NAMES | IMAGE_PART_CODE |
	       (embedding == EMBED_FULL ? IMAGE_PART_DEBUG : 0);
}
