/* Which files on disk get the code that an earlier recording left on the shelf. */
#include "pt-decode/code/image_shelf.h"
#include "pt-decode/code/images.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/io/files.h"
#include "tests/unit_check.h"

/* Loads the file as a recording without build ids would, and gives its content number. */
static uint64_t content_of(struct image_shelf *shelf, const char *path)
{
	AUTO(image_store_deinit) struct image_store store = { .shelf = shelf };
	struct sideband_record record = { .mmap.path = path };
	struct code_image *image;
	struct error err;

	CHECK(image_store_resolve(&err, &store, &record, &image) == 0);
	CHECK(image_load(&err, image) == 0 && image->functions);
	return image->content;
}

/* Waits until the file's last change is long enough ago for it to be kept. */
static uint64_t lasting_content_of(struct image_shelf *shelf, const char *path)
{
	for (int tries = 0; tries < 500; tries++) {
		uint64_t content = content_of(shelf, path);

		if (content_of(shelf, path) == content)
			return content;
		usleep(10000);
	}
	return 0;
}

int main(void)
{
	AUTO(image_shelf_deinit) struct image_shelf shelf = IMAGE_SHELF_EMPTY;
	AUTO(buffer_free) struct buffer program = { 0 };
	char path[] = "/tmp/pt-shelf-XXXXXX";
	AUTO(close_fd) int fd = mkstemp(path);
	struct stat status;
	struct error err;

	CHECK(file_read_all(&err, "/proc/self/exe", 256 * MIB, &program) == 0);
	CHECK(file_write_all(fd, program.data, program.size) && fstat(fd, &status) == 0);
	uint64_t content = lasting_content_of(&shelf, path);

	CHECK(content && content != content_of(&shelf, "/proc/self/exe"));
	/* Changes that follow each other within a tick of the clock, and keep the size and mtime.
	 */
	for (uint8_t mark = 1; mark < 20; mark++) {
		uint64_t before = content;

		CHECK(file_write_at(fd, &mark, 1, EI_PAD));
		CHECK(futimens(fd, (struct timespec[]){ status.st_atim, status.st_mtim }) == 0);
		content = content_of(&shelf, path);
		CHECK(content > before);
	}
	unlink(path);
	return 0;
}
