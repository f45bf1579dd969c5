/* The folder that `unpack` fills. Its perf.data and symfs are made in a hidden folder inside it,
 * and move up once they are whole. Earlier ones may be the user's own, so they are never removed.
 */
#pragma once

#include "common/io/output.h"

struct unpack_folder {
	const char *path;
	char *staging; /* NULL in a zeroed struct */
	char *data_path;
	int symfs;
};

/* Opens `data` too, for the perf.data. */
int unpack_folder_open(struct error *err, struct unpack_folder *folder, const char *path,
		       struct output *data);
/* `data` must be finished. An earlier perf.data and symfs get the first free suffix of .old, .old.2
 * and so on. */
int unpack_folder_commit(struct error *err, struct unpack_folder *folder);
/* Removes what was not committed. */
void unpack_folder_deinit(struct unpack_folder *folder);
