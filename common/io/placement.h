/* How a new file gets its name. It replaces an existing file only once it is complete, so a failure
 * leaves the old file alone.
 *
 *   most outputs      have no name while they are written
 *   a live output     is FILE from the start, or FILE.partial if there is a FILE */
#pragma once

#include <sys/types.h>

#include "common/util/error.h"

#define OLD_SUFFIX ".old"

/* Zeroed, it stands for an output that is written in place, such as a pipe. */
struct placement {
	char *final_path;
	char *temporary_path; /* the file's name until it is whole, if it needs one */
	bool is_live;
};

/* Returns the descriptor of a new file that is meant for `path`, or -1 with errno set. */
int placement_create(struct placement *placement, const char *path, mode_t mode, bool is_live);
/* Call this before the descriptor is closed. This and placement_commit return false with errno
 * set. */
bool placement_link(const struct placement *placement, int fd);
/* Call this after the descriptor is closed. With `keeps_old`, an earlier file becomes FILE.old,
 * unless it has the same contents as the new one: repeating a command must not overwrite the
 * FILE.old that its first run kept. */
bool placement_commit(struct placement *placement, bool keeps_old);
/* Removes a file that was not committed, unless it is live and `has_contents`. */
void placement_deinit(struct placement *placement, bool has_contents);

/* PATH and SUFFIX, with .2, .3 and so on from the second try. NULL if memory has run out. */
char *path_with_suffix(const char *path, const char *suffix, unsigned try);
