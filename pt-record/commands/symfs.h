/* Writes files into a folder, under paths taken from a recording. The paths are untrusted, so none
 * may lead outside the folder. */
#pragma once

#include "common/util/error.h"

/* Opens `path` beneath `folder` for writing, making folders on the way, and following no link and
 * no "..". Unless it `appends`, an earlier file is replaced. Returns the descriptor. */
int symfs_create(struct error *err, int folder, const char *path, bool appends);
