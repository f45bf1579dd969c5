/* A damaged file may repeat a part, and threads must not decompress the copies over each other. */
#include "common/framing/image_parts.h"
#include "tests/unit_check.h"

static int add_four_times(struct error *err, void *parts, const struct image_part *part)
{
	AUTO(buffer_free) struct buffer frame = { 0 };
	struct image_part packed = *part;

	CHECK(blob_compress(err, part->data, 1, &frame) == 0);
	packed.data = (struct blob){ buffer_span(&frame), part->data.size, true };
	for (int i = 0; i < 4; i++)
		CHECK(image_parts_add(err, parts, &packed) == 0);
	return 0;
}

/* It makes this program's code long enough for several threads. */
__asm__(".pushsection .text\n.set n, 1\n.rept 200000\n.set n, (n * 1103515245 + 12345) & 0x7fffffff\n"
	".long 0x90909090, n >> 8 & 0x0f070f03\n.endr\n.popsection");

static struct elf_file *assemble(const struct image_parts *parts, const struct elf_file *file)
{
	struct elf_file *copy;
	struct error err;

	CHECK(image_parts_assemble(&err, parts, parts->kinds, file->bytes.size, "copy", &copy) ==
	      0);
	return copy;
}

int main(void)
{
	AUTO(image_parts_free) struct image_parts parts = { 0 };
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	struct error err;

	CHECK(elf_file_open(&err, "/proc/self/exe", &file) == 0);
	CHECK(image_split(&err, file, 1, IMAGE_PART_NAMES | IMAGE_PART_CODE, add_four_times,
			  &parts) == 0);
	AUTO(elf_file_closep) struct elf_file *wanted = assemble(&parts, file);

	parts.thread_count = 4;
	for (int round = 0; round < 20; round++) {
		AUTO(elf_file_closep) struct elf_file *got = assemble(&parts, file);

		CHECK(memcmp(got->bytes.data, wanted->bytes.data, file->bytes.size) == 0);
	}
	return 0;
}
