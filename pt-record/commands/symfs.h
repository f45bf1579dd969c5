/* A folder of files named by a recording. Those names are data: none can lead outside it. */
#pragma once

#include "common/util/error.h"

/* Opens `path` beneath `folder` for writing, making folders on the way, and following no link and
 * no "..". Unless it `appends`, an earlier file is replaced. Returns the descriptor. */
int symfs_create(struct error *err, int folder, const char *path, bool appends);
