/* Scratch storage of any size that uses a fixed amount of memory: the newest bytes stay in a
 * window, and the rest go to a temporary file. Errors are sticky: use it freely, then call
 * spool_check. Zero it to start. */
#pragma once

#include "common/util/error.h"

#define SPOOL_WINDOW_SIZE MIB
#define SPOOL_CACHE_SIZE 2048

struct spool {
	uint8_t *window;
	size_t used;
	uint64_t spilled; /* bytes in the file */
	bool has_file, failed;
	int fd;
	struct error failure;
	/* Small reads come in clusters, and would each cost a system call. */
	uint64_t cache_offset, cache_size;
	uint8_t cache[SPOOL_CACHE_SIZE];
};

void spool_free(struct spool *spool);
int spool_check(struct error *err, const struct spool *spool);

/* Returns the offset of the bytes. */
uint64_t spool_append(struct spool *spool, const void *data, size_t size);
void spool_overwrite(struct spool *spool, uint64_t offset, const void *data, size_t size);
/* Gives zeros after a failure. */
void spool_read(struct spool *spool, uint64_t offset, void *data, size_t size);
