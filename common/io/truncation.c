#include "common/io/truncation.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "common/util/error.h"

#define PAGE_BYTES 4096
#define REMEMBERED_PAGES 256

static const char *tool;
static _Atomic uintptr_t zeroed_pages[REMEMBERED_PAGES];
static _Atomic size_t zeroed_count;

/* The path in a line of /proc/self/maps, if its range holds the address. */
static const char *path_if_within(const char *line, uintptr_t address)
{
	char *rest;
	uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, NULL, 16);

	return address - start < end - start ? strchr(line, '/') : NULL;
}

/* It runs in a signal handler, so it does without stdio and malloc. */
static const char *mapped_path(uintptr_t address, char *line, size_t size)
{
	int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
	size_t length = 0;

	for (char byte; read(fd, &byte, 1) == 1;) {
		if (byte != '\n') {
			line[length] = (unsigned char)byte < ' ' ? '?' : byte;
			length += length < size - 1;
			continue;
		}
		line[length] = 0;
		length = 0;

		const char *path = path_if_within(line, address);

		if (path)
			return path;
	}
	return "a file";
}

static void report_and_exit(uintptr_t address)
{
	char line[1024];
	const char *const texts[] = {
		tool, ": ", mapped_path(address, line, sizeof(line)),
		" was truncated, or its disk failed, while it was being read; try again with a copy\n"
	};
	struct iovec parts[COUNT_OF(texts)];

	for (size_t i = 0; i < COUNT_OF(texts); i++)
		parts[i] = (struct iovec){ (void *)texts[i], strlen(texts[i]) };
	writev(STDERR_FILENO, parts, COUNT_OF(parts));
	_exit(EXIT_FAILED);
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
	uintptr_t page = (uintptr_t)info->si_addr & -(uintptr_t)PAGE_BYTES;
	int saved_errno = errno;

	(void)context;
	if (info->si_code == BUS_ADRERR && tool)
		report_and_exit(page);
	if (info->si_code == BUS_ADRERR) {
		zeroed_pages[zeroed_count++ % REMEMBERED_PAGES] = page;
		if (mmap((void *)page, PAGE_BYTES, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
			errno = saved_errno;
			return;
		}
	}
	signal(number, SIG_DFL);
	raise(number);
}

void truncation_is_fatal(const char *tool_name)
{
	tool = tool_name;
	sigaction(SIGBUS,
		  &(struct sigaction){ .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO },
		  NULL);
}

void truncation_gives_zeros(void)
{
	truncation_is_fatal(NULL);
}

bool truncation_has_spared(struct span mapping)
{
	/* Any truncation removes the last page, so reading that page detects one. */
	if (mapping.size)
		(void)*(const volatile uint8_t *)(mapping.data + mapping.size - 1);
	for (size_t i = 0; i < min_u64(zeroed_count, REMEMBERED_PAGES); i++) {
		if (zeroed_pages[i] - (uintptr_t)mapping.data < mapping.size)
			return false;
	}
	return true;
}

void truncation_forget(struct span mapping)
{
	for (size_t i = 0; i < min_u64(zeroed_count, REMEMBERED_PAGES); i++) {
		if (zeroed_pages[i] - (uintptr_t)mapping.data < mapping.size)
			zeroed_pages[i] = 0;
	}
}
