/* How a new file comes to have its name. It takes an existing file's place only once it is whole,
 * so a failure leaves what was there.
 *
 *   most outputs      have no name while they are written
 *   a live output     is FILE from the start, or FILE.partial if there is a FILE
 */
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
/* Before the descriptor is closed. These two return false with errno set. */
bool placement_link(const struct placement *placement, int fd);
/* After it is closed. With `keeps_old`, an earlier file becomes FILE.old, unless it is the same as
 * the new one: a command that is repeated must not push out what its first run kept. */
bool placement_commit(struct placement *placement, bool keeps_old);
/* Removes a file that was not committed, unless it is live and `has_contents`. */
void placement_deinit(struct placement *placement, bool has_contents);

/* PATH and SUFFIX, with .2, .3 and so on from the second try. NULL if memory has run out. */
char *path_with_suffix(const char *path, const char *suffix, unsigned try);
