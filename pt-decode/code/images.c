#include "pt-decode/code/images.h"

#include <stdio.h>

#include "common/elf/debuginfod.h"
#include "common/framing/image_pager.h"
#include "pt-decode/code/image_shelf.h"

void image_store_deinit(struct image_store *store)
{
	ARRAY_EACH(image, &store->all) {
		if (store->shelf)
			image_shelf_put(store->shelf, *image);
		else
			image_destroy(*image);
	}
	array_free(&store->all);
	array_free(&store->last_by_path);
	map_free(&store->by_id);
	intern_free(&store->paths);
}

static int add_image(struct error *err, struct image_store *store, enum image_kind kind,
		     const char *path, struct code_image **ret)
{
	AUTO(free_memory) struct code_image *image = calloc(1, sizeof(*image));

	if (!image || ARRAY_PUSH(err, &store->all, image) < 0)
		return error_memory(err);
	*ret = TAKE(image);
	pthread_mutex_init(&(*ret)->lock, NULL);
	(*ret)->kind = kind;
	(*ret)->symfs = store->symfs;
	(*ret)->shelf = store->shelf;
	(*ret)->path = strdup(path);
	return (*ret)->path ? 0 : error_memory(err);
}

static int add_elf(struct error *err, struct image_store *store,
		   const struct capture_image *identity, struct code_image **ret)
{
	uint32_t path_id;

	if (add_image(err, store, IMAGE_ELF, identity->path, ret) < 0 ||
	    intern_add(err, &store->paths, identity->path, strlen(identity->path), &path_id) < 0 ||
	    ARRAY_EXTEND(err, &store->last_by_path, path_id + 1) < 0)
		return -1;
	(*ret)->identity = *identity;
	(*ret)->identity.path = (*ret)->path;
	(*ret)->same_path = store->last_by_path.items[path_id];
	store->last_by_path.items[path_id] = *ret;
	return 0;
}

int image_store_define(struct error *err, struct image_store *store,
		       const struct capture_image *identity)
{
	struct code_image *image;

	if (add_elf(err, store, identity, &image) < 0)
		return -1;
	return map_put(err, &store->by_id, identity->id, (uintptr_t)image);
}

int image_store_add_part(struct error *err, struct image_store *store,
			 const struct image_part *part)
{
	struct code_image *image = (struct code_image *)map_get(&store->by_id, part->image);
	int result = 0;

	if (!image)
		return 0;
	pthread_mutex_lock(&image->lock);
	if (!image->loaded)
		result = image_parts_add(err, &image->parts, part);
	pthread_mutex_unlock(&image->lock);
	return result;
}

static bool may_be_mapped_file(const struct capture_image *identity,
			       const struct sideband_record *record)
{
	if (record->mmap.build_id.size)
		return build_id_equal(&identity->build_id, &record->mmap.build_id);
	return !identity->inode || !record->mmap.inode ||
	       (identity->inode == record->mmap.inode && identity->device == record->mmap.device);
}

bool image_store_has_path(const struct image_store *store, const char *path)
{
	return intern_find(&store->paths, path, strlen(path)) != 0;
}

int image_store_resolve(struct error *err, struct image_store *store,
			const struct sideband_record *record, struct code_image **ret)
{
	uint32_t path_id = intern_find(&store->paths, record->mmap.path, strlen(record->mmap.path));

	*ret = NULL;
	for (struct code_image *image = path_id ? store->last_by_path.items[path_id] : NULL; image;
	     image = image->same_path) {
		if (!may_be_mapped_file(&image->identity, record))
			continue;
		*ret = image;
		if (image->identity.time <= record->time)
			break;
	}
	if (*ret)
		return 0;
	return add_elf(err, store,
		       &(struct capture_image){ .device = record->mmap.device,
						.inode = record->mmap.inode,
						.build_id = record->mmap.build_id,
						.path = record->mmap.path },
		       ret);
}

int image_store_add_code(struct error *err, struct image_store *store, enum image_kind kind,
			 const char *path, struct blob code, struct code_image **ret)
{
	if (add_image(err, store, kind, path, ret) < 0 ||
	    blob_append(err, code, &(*ret)->own_bytes) < 0)
		return -1;
	(*ret)->bytes = buffer_span(&(*ret)->own_bytes);
	(*ret)->loaded = true;
	return 0;
}

static bool borrow_code(struct code_image *image)
{
	return image->shelf && image_shelf_lend(image->shelf, image);
}

static int load_elf(struct error *err, struct code_image *image)
{
	const struct capture_image *identity = &image->identity;
	struct error problem = { 0 };
	int result = -1;

	if (image->parts.kinds & IMAGE_PART_CODE) {
		if (borrow_code(image))
			return 0;
		result = image_parts_open(&problem, &image->parts,
					  IMAGE_PART_NAMES | IMAGE_PART_CODE, identity->size,
					  image->path, &image->elf);
	}
	if (result < 0 && !error_is_memory(&problem)) {
		image_parts_free(&image->parts);
		result = local_image_open(&problem, image->path, &identity->build_id, image->symfs,
					  &image->elf);
	}
	if (result < 0 && !error_is_memory(&problem)) {
		image->elf =
			debuginfod_fetch(&(struct resolver){ 0 },
					 &(struct wanted_file){ WANTS_CODE, image->path,
								identity->build_id, .link = NULL });
		result = image->elf ? 0 : -1;
	}
	if (result == 0) {
		/* A file on disk can be borrowed only now, since only the search shows which file a
		 * path and a build id lead to. */
		if (!image->parts.kinds && borrow_code(image))
			return 0;
		image->bytes = image->elf->bytes;
		return function_finder_create(err, image->elf, &image->functions);
	}
	/* Fail outright: the code exists, so gaps that say it is missing would mislead the user. */
	if (error_is_memory(&problem))
		return error_set(err, "out of memory for the code of %s", image->path);
	if (asprintf(
		    &image->problem,
		    "no code for %s (build id %s): %s; put that build at its path under a folder, and name the folder with --symfs",
		    image->path,
		    identity->build_id.size ? build_id_format(&identity->build_id).text : "unknown",
		    problem.message) >= 0)
		return 0;
	image->problem = NULL;
	return error_memory(err);
}

int image_load(struct error *err, struct code_image *image)
{
	int result = 0;

	pthread_mutex_lock(&image->lock);
	if (!image->loaded && (result = load_elf(err, image)) < 0)
		image->bytes = NO_BYTES;
	image->loaded = true;
	pthread_mutex_unlock(&image->lock);
	return result;
}

int image_store_check(struct error *err, const struct image_store *store)
{
	ARRAY_EACH(image, &store->all) {
		if (image_check(err, *image) < 0)
			return -1;
	}
	return 0;
}
