/* replay PROGRAM TRACE: maps a static program's code where it was linked, and writes a trace of it
 * to the guest's stand-in device, from one PSB to the next at a time. */
#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char psb_and_tsc[] = "\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\202\x19";

static char *map_whole(int fd, size_t *size)
{
	*size = (size_t)lseek(fd, 0, SEEK_END);
	return mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
}

static void map_code(int fd)
{
	size_t size;
	const char *file = map_whole(fd, &size);
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)file;
	const Elf64_Phdr *segments = (const Elf64_Phdr *)(file + header->e_phoff);

	for (int i = 0; i < header->e_phnum; i++) {
		const Elf64_Phdr *segment = &segments[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    mmap((void *)segment->p_vaddr, segment->p_filesz, PROT_READ | PROT_EXEC,
			 MAP_PRIVATE | MAP_FIXED, fd, (off_t)segment->p_offset) == MAP_FAILED)
			abort();
	}
}

int main(int argc, char **argv)
{
	const size_t prefix = sizeof(psb_and_tsc) - 1;
	int device = open("/dev/stand_in_pt", O_WRONLY);
	size_t size;

	if (argc != 3 || device < 0)
		return 2;
	map_code(open(argv[1], O_RDONLY));

	char *trace = map_whole(open(argv[2], O_RDONLY), &size), *end = trace + size;

	while (trace < end) {
		char *next =
			memmem(trace + 1, (size_t)(end - trace - 1), psb_and_tsc, prefix) ?: end;

		if (write(device, trace, (size_t)(next - trace)) != next - trace)
			return 1;
		trace = next;
	}
	return 0;
}
