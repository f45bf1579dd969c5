#include "pt-decode/code/moved_code.h"

/* Narrows a range of file offsets to its executable part. Returns the new end, which equals
 * `*offset` if no part is executable. */
static uint64_t narrow_to_code(const struct elf_file *elf, uint64_t *offset, uint64_t size)
{
	ARRAY_EACH(segment, &elf->segments) {
		uint64_t end = min_u64(segment->p_offset + segment->p_filesz, *offset + size);

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    max_u64(segment->p_offset, *offset) < end) {
			*offset = max_u64(segment->p_offset, *offset);
			return end;
		}
	}
	return *offset;
}

int moved_code_matches(struct error *err, const struct mapping *copy, const struct mapping *file,
		       bool is_in_place, bool *is_patched)
{
	struct code_image *image = file->image;
	uint64_t start = file->offset + (copy->start - file->start), offset = start;
	uint64_t file_size = image->identity.size ?: file->offset + (file->end - file->start);
	size_t compared = 0, same = 0;

	if (start >= file_size)
		return 0;
	if (image_load(err, image) < 0)
		return -1;
	if (!image->elf)
		return 0;

	uint64_t end = narrow_to_code(image->elf, &offset, copy->image->bytes.size);
	struct span original = elf_fetch_within(image->elf, image->bytes, offset, end - offset);
	const uint8_t *copied = copy->image->bytes.data + (offset - start);

	*is_patched = false;
	for (size_t i = 0; i < original.size; i++) {
		/* Zeros are no evidence: a JIT's fresh page is full of them. */
		compared += original.data[i] != 0;
		same += original.data[i] != 0 && original.data[i] == copied[i];
		*is_patched |= original.data[i] != copied[i];
	}
	/* Unless the file is still mapped, most bytes must match: after dlclose, a JIT may be given
	 * a library's addresses. */
	return compared && (is_in_place || 2 * same > compared);
}
