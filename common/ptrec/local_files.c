#include "common/ptrec/local_files.h"

#include <limits.h>
#include <stdio.h>

#include "common/io/files.h"

#define JIT_FILE_LIMIT (2048 * MIB)

unsigned local_jit_file_read(const struct sideband_record *mapping, const char *symfs,
			     unsigned already_read, struct buffer *contents)
{
	const char *name = path_last_part(mapping->mmap.path);
	char path[2 * PATH_MAX];
	struct error ignored;
	unsigned kind;

	/* A JIT maps its dump as code, only so that the path is recorded. */
	if (starts_with(name, "jit-") && ends_with(name, ".dump")) {
		kind = ATTACHMENT_JITDUMP;
		snprintf(path, sizeof(path), "%s%s", symfs ?: "", mapping->mmap.path);
	} else if (!mapping_path_is_image(mapping->mmap.path) && mapping->pid != UNKNOWN_ID) {
		kind = ATTACHMENT_PERF_MAP;
		snprintf(path, sizeof(path), "%s/tmp/perf-%u.map", symfs ?: "", mapping->pid);
	} else {
		return 0;
	}
	if ((already_read >> kind & 1) ||
	    file_read_all(&ignored, path, JIT_FILE_LIMIT, contents) < 0)
		return 0;
	if (kind == ATTACHMENT_PERF_MAP)
		buffer_append(contents, "\n", 1);
	return kind;
}
