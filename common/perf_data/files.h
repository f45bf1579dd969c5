/* The files of one run of `perf record`, mapped into memory. There is one file, unless --threads
 * has made a folder. Then `data` has the header, and `data.0`, `data.1` and so on have each
 * thread's records. */
#pragma once

#include "common/io/input.h"
#include "common/util/array.h"
#include "common/util/buffer.h"

struct perf_file {
	char *name;
	struct span bytes;
	struct buffer inflated; /* what `perf record -z` compressed */
};

/* Zero it to start. */
struct perf_files {
	ARRAY(struct perf_file) all; /* the one with the header is first */
	bool is_folder;
	bool lacks_some; /* the numbers of the folder's files have a hole */
};

/* If the input is the file `data` of a folder, `folder` names that folder. Otherwise it is NULL. */
int perf_files_map(struct error *err, struct perf_files *files, struct input *in,
		   const char *folder);
void perf_files_deinit(struct perf_files *files);
/* Drops the mapped pages, so that memory stays flat. They are read again if they are needed. */
void perf_files_release_pages(const struct perf_files *files);
