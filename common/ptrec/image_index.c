#include "common/ptrec/image_index.h"

int image_index_add(struct error *err, struct image_index *index, struct capture_image image)
{
	uint32_t path;

	if (intern_add(err, &index->paths, image.path, strlen(image.path), &path) < 0)
		return -1;
	image.path = intern_key(&index->paths, path);
	if (ARRAY_PUSH(err, &index->images, image) < 0)
		return -1;
	return map_put(err, &index->numbers, image.id, index->images.count);
}

const struct capture_image *image_index_find(const struct image_index *index, uint32_t id)
{
	uint64_t number = map_get(&index->numbers, id);

	return number ? &index->images.items[number - 1] : NULL;
}

void image_index_free(struct image_index *index)
{
	array_free(&index->images);
	map_free(&index->numbers);
	intern_free(&index->paths);
}
