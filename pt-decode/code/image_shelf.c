#include "pt-decode/code/image_shelf.h"

#include "common/util/checksum.h"

#define SHELF_SIZE_LIMIT (512 * MIB) /* only the pages that have run take memory */
#define SHELF_IMAGE_LIMIT 256 /* each may hold a file open */

void image_shelf_deinit(struct image_shelf *shelf)
{
	ARRAY_EACH(image, &shelf->images)
		image_destroy(*image);
	array_free(&shelf->images);
	pthread_mutex_destroy(&shelf->lock);
}

/* Counts only the loaded segments of a file on disk, since the rest may be mostly DWARF, which is
 * never read. */
static uint64_t size_of(const struct code_image *image)
{
	uint64_t loaded = 0;

	if (image->parts.kinds)
		return image->bytes.size;
	ARRAY_EACH(segment, &image->elf->segments)
		loaded += segment->p_type == PT_LOAD ? segment->p_filesz : 0;
	return min_u64(loaded, image->bytes.size);
}

static struct code_image *take_image(struct image_shelf *shelf, size_t index)
{
	struct code_image *image = shelf->images.items[index];

	ARRAY_REMOVE(&shelf->images, index, 1);
	shelf->size -= size_of(image);
	return image;
}

static bool can_be_recognised(const struct code_image *image)
{
	return image->parts.kinds ? image->identity.build_id.size : image->elf->version.change_time;
}

void image_shelf_put(struct image_shelf *shelf, struct code_image *image)
{
	struct error ignored;

	if (!image->functions || !can_be_recognised(image) || image_check(&ignored, image) < 0 ||
	    ARRAY_PUSH(&ignored, &shelf->images, image) < 0) {
		image_destroy(image);
		return;
	}
	shelf->size += size_of(image);
	while (shelf->size > SHELF_SIZE_LIMIT || shelf->images.count > SHELF_IMAGE_LIMIT)
		image_destroy(take_image(shelf, 0));
}

/* The checksum of the image's parts as they are stored. 0 if they cannot be read. */
static uint64_t checksum_of(struct code_image *image)
{
	AUTO(buffer_free) struct buffer room = { 0 };
	struct error ignored;
	uint32_t sum = 0;

	if (image->parts_checksum)
		return image->parts_checksum;
	ARRAY_EACH(stored, &image->parts.parts) {
		struct image_part part = *stored;
		uint64_t place[] = { part.kind, part.offset };

		if (image_part_read(&ignored, &part, &room) < 0)
			return 0;
		sum = checksum_bytes(checksum_bytes(sum, SPAN_OF(place)), part.data.bytes);
	}
	return image->parts_checksum = UINT64_C(1) << 32 | sum;
}

/* A build id survives stripping and patching, so the contents are compared too. */
static bool has_same_code(struct code_image *kept, struct code_image *image)
{
	if (image->elf)
		return elf_is_same_file(kept->elf, image->elf);
	if (!build_id_equal(&kept->identity.build_id, &image->identity.build_id) ||
	    kept->identity.size != image->identity.size ||
	    kept->parts.parts.count != image->parts.parts.count)
		return false;
	return checksum_of(image) && checksum_of(image) == checksum_of(kept);
}

/* An elf_file reads from the parts that it was opened with, so the parts move with it. */
static void move_code(struct code_image *kept, struct code_image *image)
{
	image_parts_free(&image->parts);
	image->parts = kept->parts;
	kept->parts = (struct image_parts){ 0 };
	image->names = kept->names;
	kept->names = (struct image_parts){ 0 };
	elf_file_close(image->elf);
	image->elf = TAKE(kept->elf);
	image->functions = TAKE(kept->functions);
	image->bytes = kept->bytes;
	image->content = kept->content;
}

bool image_shelf_lend(struct image_shelf *shelf, struct code_image *image)
{
	pthread_mutex_lock(&shelf->lock);
	size_t number = shelf->images.count;

	while (number && !has_same_code(shelf->images.items[number - 1], image))
		number--;
	if (number) {
		struct code_image *kept = take_image(shelf, number - 1);

		move_code(kept, image);
		image_destroy(kept);
	} else {
		image->content = ++shelf->content_count;
	}
	pthread_mutex_unlock(&shelf->lock);
	return number;
}
