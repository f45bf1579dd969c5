/* Opens the files of another process. It may be in a container, and chooses its own paths, links
 * and even inode numbers. None of those may lead the recorder to a file outside that container. */
#pragma once

#include "common/perf/sideband.h"
#include "pt-record/settings/settings.h"

/* Opens the very file that is mapped, deleted or not. If its process has gone, one of the
 * `neighbours` may see the same file. Returns -1 if it cannot. */
int target_open_mapped_file(const struct sideband_record *mapping, const id_list *neighbours);
/* An O_PATH descriptor of the process's /tmp, which stays in reach after it has gone; or -1. */
int target_open_tmp(uint32_t pid);
/* Opens for reading what an O_PATH descriptor stands for, if that is a regular file. Merely opening
 * some devices has effects. Takes over `handle`, which may be -1. */
int target_open_regular(int handle);
