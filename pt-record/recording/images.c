#include "pt-record/recording/images.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "common/io/truncation.h"
#include "common/util/notice.h"
#include "common/util/timespec.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/proc.h"
#include "pt-record/system/target_files.h"
#include "pt-record/trigger/site_plan.h"
#include "pt-record/trigger/target_search.h"

#define COPIED_SIZE_LIMIT MIB

/* Loaders map a library in a memfd privately. JIT compilers share theirs, to write to it. */
static bool may_be_elf(const struct sideband_record *mapping)
{
	return mapping_path_is_image(mapping->mmap.path) ||
	       (starts_with(mapping->mmap.path, "/memfd:") && !(mapping->mmap.flags & MAP_SHARED));
}

static struct embedded_image *find(const struct images *images, uint32_t id)
{
	return (struct embedded_image *)map_get(&images->by_id, id);
}

const struct embedded_image *images_get(const struct images *images, uint32_t id)
{
	return find(images, id);
}

static void close_file(struct embedded_image *image)
{
	if (image->file)
		truncation_forget(image->file->bytes);
	elf_file_close(TAKE(image->file));
}

static void destroy_image(struct embedded_image *image)
{
	if (!image)
		return;
	close_file(image);
	array_free(&image->sites);
	free((char *)image->identity.path);
	free(image);
}

/* Hashes only the file's two ends, which have the build id and the place of every section. */
static uint64_t fingerprint_of(const struct elf_file *file)
{
	size_t size = min_u64(file->bytes.size, 4 * KIB);

	return XXH3_64bits_withSeed(file->bytes.data, size,
				    XXH3_64bits(file->bytes.data + file->bytes.size - size, size));
}

/* The file is mapped, so our view of it changes if it is rewritten. */
static bool is_unchanged(const struct embedded_image *image)
{
	return fingerprint_of(image->file) == image->fingerprint &&
	       truncation_has_spared(image->file->bytes);
}

/* ---- Finding */

/* Takes ownership of the file. */
static int add_image(struct error *err, struct images *images,
		     const struct sideband_record *mapping, uint64_t key, struct elf_file *file,
		     struct embedded_image **ret)
{
	struct embedded_image *image = calloc(1, sizeof(*image));

	if (!image) {
		elf_file_close(file);
		return error_memory(err);
	}
	*image = (struct embedded_image){ { ++images->last_id, mapping->time, mapping->mmap.device,
					    mapping->mmap.inode, file->bytes.size, file->build_id,
					    strdup(mapping->mmap.path) },
					  key,
					  .file = file,
					  .fingerprint = fingerprint_of(file) };
	if (!image->identity.path ||
	    map_put(err, &images->by_id, image->identity.id, (uintptr_t)image) < 0) {
		destroy_image(image);
		return error_memory(err);
	}
	*ret = image;
	return map_put(err, &images->latest, key, image->identity.id);
}

/* Returns NULL if the file cannot be opened, or if it is the one that `known` stands for and is not
 * `needed_anyway`. `known` may be NULL. */
static struct elf_file *open_if_new(const struct sideband_record *mapping,
				    const id_list *neighbours, const struct embedded_image *known,
				    bool needed_anyway, bool *is_new, uint64_t *modified)
{
	struct elf_file *file = NULL;
	struct error ignored;
	struct stat status;

	*is_new = !known;
	if (strcmp(mapping->mmap.path, "[vdso]") == 0)
		return *is_new || needed_anyway ? proc_copy_vdso(mapping) : NULL;

	AUTO(close_fd) int fd = target_open_mapped_file(mapping, neighbours);

	if (fd < 0 || fstat(fd, &status) < 0)
		return NULL;
	/* A file that was rebuilt often gets its old inode back. */
	*modified = timespec_ns(status.st_mtim);
	*is_new = !known || known->identity.size != (uint64_t)status.st_size ||
		  known->modified != *modified;
	if (!*is_new && !needed_anyway)
		return NULL;
	return elf_file_from_fd(&ignored, fd, mapping->mmap.path, &file) < 0 ? NULL : file;
}

static uint64_t key_of(const struct sideband_record *mapping)
{
	uint64_t numbers[] = { mapping->mmap.device, mapping->mmap.inode };

	return XXH3_64bits_withSeed(mapping->mmap.path, strlen(mapping->mmap.path),
				    XXH3_64bits(numbers, sizeof(numbers)));
}

int images_find(struct error *err, struct images *images, struct target *target,
		const struct sideband_record *mapping, const id_list *neighbours,
		const struct embedded_image **ret)
{
	*ret = NULL;
	if (!may_be_elf(mapping))
		return 0;

	uint64_t key = key_of(mapping), modified = 0;
	struct embedded_image *image = find(images, (uint32_t)map_get(&images->latest, key));
	bool is_new;
	AUTO(elf_file_closep)
	struct elf_file *opened =
		open_if_new(mapping, neighbours, image, target && !(image && image->was_searched),
			    &is_new, &modified);
	struct elf_file *file = opened;

	if (file && is_new) {
		if (add_image(err, images, mapping, key, TAKE(opened), &image) < 0)
			return -1;
		image->modified = modified;
	}
	*ret = image;
	if (!file || !image || !target)
		return 0;
	image->was_searched = true;
	image->may_copy_code = mapping->mmap.inode && file_may_copy_code(file);
	return target_search(err, target, file, mapping->mmap.inode, &image->sites) < 0
		       ? -1
		       : site_plan(err, target, file, &image->sites);
}

/* ---- Storing */

/* A plugin is often rebuilt in place as soon as it is unloaded. */
void images_touch(struct images *images, uint32_t id)
{
	struct embedded_image *image = find(images, id);
	AUTO(elf_file_closep) struct elf_file *copy = NULL;
	struct error ignored;

	if (!image || !image->file || image->was_touched)
		return;
	image->was_touched = true;
	if (image->file->bytes.size > COPIED_SIZE_LIMIT ||
	    elf_file_from_copy(&ignored, image->file->bytes, image->file->name, &copy) < 0 ||
	    !is_unchanged(image))
		return;
	close_file(image);
	image->file = TAKE(copy);
}

/* The item takes ownership of the file, which may be NULL. */
static int submit(struct error *err, struct writer *writer, const struct embedded_image *image,
		  struct elf_file *file)
{
	AUTO(write_batch_free) struct write_batch batch = { 0 };
	char *path = strdup(image->identity.path);
	struct batch_item entry = { { CAPTURE_IMAGE, .image = image->identity },
				    path,
				    .file = file };

	entry.item.image.path = path;
	if (write_batch_add(err, &batch, entry) < 0)
		return -1;
	return path ? writer_submit(err, writer, &batch) : error_memory(err);
}

int images_announce(struct error *err, struct images *images, struct writer *writer)
{
	while (images->last_announced < images->last_id) {
		const struct embedded_image *image = find(images, ++images->last_announced);

		if (image && submit(err, writer, image, NULL) < 0)
			return -1;
	}
	return 0;
}

int images_store(struct error *err, struct images *images, struct writer *writer, uint32_t id)
{
	struct embedded_image *image = find(images, id);

	if (!image || !image->file)
		return 0;
	if (images_announce(err, images, writer) < 0)
		return -1;
	images_touch(images, id);
	if (is_unchanged(image))
		return submit(err, writer, image, TAKE(image->file));
	ledger_lose(LOSS_CODE, 1);
	notice("%s was truncated or rewritten before its code could be saved; decode with a copy of it under --symfs",
	       image->identity.path);
	close_file(image);
	return 0;
}

/* ---- Forgetting */

static bool is_unneeded(const struct map_slot *slot, const struct map *needed)
{
	return ((const struct embedded_image *)slot->value)->file && !map_get(needed, slot->key);
}

bool images_has_unneeded(const struct images *images, const struct map *needed)
{
	MAP_EACH(slot, &images->by_id) {
		if (is_unneeded(slot, needed))
			return true;
	}
	return false;
}

int images_release(struct error *err, struct images *images, const struct map *needed)
{
	AUTO(array_free) id_list unneeded = { 0 };

	MAP_EACH(slot, &images->by_id) {
		if (is_unneeded(slot, needed) &&
		    ARRAY_PUSH(err, &unneeded, (uint32_t)slot->key) < 0)
			return -1;
	}
	ARRAY_EACH(id, &unneeded) {
		struct embedded_image *image = find(images, *id);

		if (map_get(&images->latest, image->key) == *id)
			map_remove(&images->latest, image->key);
		map_remove(&images->by_id, *id);
		destroy_image(image);
	}
	return 0;
}

void images_free(struct images *images)
{
	MAP_EACH(slot, &images->by_id)
		destroy_image((struct embedded_image *)slot->value);
	map_free(&images->by_id);
	map_free(&images->latest);
}
