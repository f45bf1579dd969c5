/* Half of what a stream carries of a file can be unwind tables, which naming never reads. */
#pragma once

#include "common/framing/image_parts.h"

/* Frees the parts that hold nothing else, so that they are not decompressed. If the file's headers
 * are in any way unusual, it keeps them all. */
void unwind_parts_drop(struct image_parts *parts);
