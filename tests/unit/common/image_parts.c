/* An image read page by page, from several threads, has the bytes of the file. A damaged recording
 * may repeat a part, and the copies must not be decompressed over each other. */
#include <pthread.h>

#include "common/framing/image_pager.h"
#include "tests/unit_check.h"

#define KINDS (IMAGE_PART_NAMES | IMAGE_PART_CODE)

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

/* It makes this program's code long enough for many pages. */
__asm__(".pushsection .text\n.set n, 1\n.rept 200000\n.set n, (n * 1103515245 + 12345) & 0x7fffffff\n"
	".long 0x90909090, n >> 8 & 0x0f070f03\n.endr\n.popsection");

static struct elf_file *original, *copy;

static void *compare_code(void *unused)
{
	struct elf_section wanted, got;

	CHECK(elf_locate_section(original, ".text", &wanted) &&
	      elf_locate_section(copy, ".text", &got));
	for (size_t at = 0; at < wanted.bytes.size; at += 1000) {
		struct span piece = elf_fetch_within(copy, got.bytes, at, 1000);

		CHECK(piece.size && memcmp(piece.data, wanted.bytes.data + at, piece.size) == 0);
	}
	return unused;
}

static size_t count_loaded_pages(void)
{
	size_t count = 0;

	for (size_t page = 0; page * ELF_PAGE_SIZE < copy->bytes.size; page++)
		count += copy->pager->has_page[page];
	return count;
}

int main(void)
{
	AUTO(image_parts_free) struct image_parts parts = { 0 };
	pthread_t threads[4];
	struct error err;

	CHECK(elf_file_open(&err, "/proc/self/exe", &original) == 0);
	CHECK(image_split(&err, original, 1, KINDS, add_four_times, &parts) == 0);
	CHECK(image_parts_open(&err, &parts, KINDS, original->bytes.size, "copy", &copy) == 0);
	CHECK(count_loaded_pages() <= 3);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		CHECK(pthread_create(&threads[i], NULL, compare_code, NULL) == 0);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
	CHECK(count_loaded_pages() > 20 && elf_check_pages(&err, copy) == 0);
	elf_file_close(copy);
	elf_file_close(original);
	return 0;
}
