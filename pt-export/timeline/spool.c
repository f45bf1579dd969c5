#include "pt-export/timeline/spool.h"

#include "common/io/files.h"

void spool_free(struct spool *spool)
{
	free(spool->window);
	if (spool->has_file)
		close(spool->fd);
	*spool = (struct spool){ 0 };
}

int spool_check(struct error *err, const struct spool *spool)
{
	if (!spool->failed)
		return 0;
	*err = spool->failure;
	return -1;
}

static void fail_in_file(struct spool *spool)
{
	error_errno(&spool->failure, "cannot keep the calls in a temporary file");
	error_append(&spool->failure, "; set TMPDIR to a folder with more room");
	spool->failed = true;
}

static void spill(struct spool *spool)
{
	if (!spool->has_file) {
		spool->fd = file_create_temporary(&spool->failure);
		spool->has_file = spool->fd >= 0;
		spool->failed = !spool->has_file;
	}
	if (spool->has_file && !file_write_all(spool->fd, spool->window, spool->used))
		fail_in_file(spool);
	spool->spilled += spool->used;
	spool->used = 0;
}

uint64_t spool_append(struct spool *spool, const void *data, size_t size)
{
	if (!spool->window && !(spool->window = malloc(SPOOL_WINDOW_SIZE))) {
		error_memory(&spool->failure);
		spool->failed = true;
		return 0;
	}
	for (size_t done = 0, part; done < size && !spool->failed; done += part) {
		part = min_u64(size - done, SPOOL_WINDOW_SIZE - spool->used);
		memcpy(spool->window + spool->used, (const uint8_t *)data + done, part);
		spool->used += part;
		if (spool->used == SPOOL_WINDOW_SIZE)
			spill(spool);
	}
	return spool->spilled + spool->used - size;
}

static size_t part_in_file(const struct spool *spool, uint64_t offset, size_t size)
{
	return offset < spool->spilled ? min_u64(size, spool->spilled - offset) : 0;
}

void spool_overwrite(struct spool *spool, uint64_t offset, const void *data, size_t size)
{
	size_t in_file = part_in_file(spool, offset, size);

	if (in_file)
		spool->cache_size = 0;
	if (!spool->failed && in_file && !file_write_at(spool->fd, data, in_file, offset))
		fail_in_file(spool);
	if (!spool->failed && in_file < size)
		memcpy(spool->window + (offset + in_file - spool->spilled),
		       (const uint8_t *)data + in_file, size - in_file);
}

static bool read_file(struct spool *spool, uint64_t offset, void *data, size_t size)
{
	if (size > SPOOL_CACHE_SIZE / 2)
		return file_read_at(spool->fd, data, size, offset);
	if (offset < spool->cache_offset ||
	    offset + size > spool->cache_offset + spool->cache_size) {
		spool->cache_offset = offset;
		spool->cache_size = min_u64(SPOOL_CACHE_SIZE, spool->spilled - offset);
		if (!file_read_at(spool->fd, spool->cache, spool->cache_size, offset))
			return false;
	}
	memcpy(data, spool->cache + (offset - spool->cache_offset), size);
	return true;
}

void spool_read(struct spool *spool, uint64_t offset, void *data, size_t size)
{
	size_t in_file = part_in_file(spool, offset, size);

	if (!spool->failed && in_file && !read_file(spool, offset, data, in_file))
		fail_in_file(spool);
	if (spool->failed)
		memset(data, 0, size);
	else if (in_file < size)
		memcpy((uint8_t *)data + in_file,
		       spool->window + (offset + in_file - spool->spilled), size - in_file);
}
