/* Dropping parts from this very program loses its unwind tables, and no other byte. */
#include "pt-symbolize/unwind_parts.h"
#include "tests/unit_check.h"

static int keep_compressed(struct error *err, void *parts, const struct image_part *part)
{
	AUTO(buffer_free) struct buffer frame = { 0 };
	struct image_part copy = *part;

	CHECK(blob_compress(err, part->data, 1, &frame) == 0);
	copy.data = (struct blob){ buffer_span(&frame), part->data.size, true };
	return image_parts_add(err, parts, &copy);
}

int main(void)
{
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	AUTO(elf_file_closep) struct elf_file *whole = NULL;
	AUTO(elf_file_closep) struct elf_file *lean = NULL;
	AUTO(image_parts_free) struct image_parts parts = { 0 };
	struct error err;
	size_t emptied = 0;

	CHECK(elf_file_open(&err, "/proc/self/exe", &file) == 0);
	CHECK(image_split(&err, file, 1, IMAGE_PART_NAMES, keep_compressed, &parts) == 0);
	CHECK(image_parts_assemble(&err, &parts, IMAGE_PART_NAMES, file->bytes.size, "whole",
				   &whole) == 0);
	unwind_parts_drop(&parts);
	CHECK(image_parts_assemble(&err, &parts, IMAGE_PART_NAMES, file->bytes.size, "lean",
				   &lean) == 0);
	for (struct elf_section section = { 0 }, other; elf_next_section(whole, &section);) {
		if (!section.bytes.size)
			continue;
		CHECK(elf_find_section(lean, section.name, &other));
		if (memcmp(section.bytes.data, other.bytes.data, section.bytes.size) == 0)
			continue;
		CHECK(strcmp(section.name, ".interp") == 0 ||
		      starts_with(section.name, ".eh_frame") ||
		      starts_with(section.name, ".gcc_except_table"));
		emptied++;
	}
	CHECK(emptied > 0);
	return 0;
}
