/* Calls `handle` 5 times, changes where or what its code is as the argument says, and calls it 10
 * times more. With a second argument it then goes on calling, until it is killed. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define MOVED __attribute__((noipa, section("moved")))
#define PAGE 4096
#define IS(name) (strcmp(argv[1], name) == 0)

static volatile long sink;

MOVED __attribute__((aligned(PAGE))) void parse(void)
{
	for (int i = 0; i < 300; i++)
		sink++;
}

MOVED void replacement(void)
{
	for (int i = 0; i < 300; i++)
		sink--;
}

MOVED void handle(void)
{
	parse();
	sink++;
}

__asm__(".section moved,\"ax\"\n.balign 4096\n.text");
extern char __start_moved[];

static void *checked(void *address)
{
	if (!address || address == MAP_FAILED)
		abort();
	return address;
}

static void protect(void *page, int protection)
{
	if (mprotect(page, PAGE, protection) < 0)
		abort();
}

/* `fd` is -1 for anonymous memory. */
static void map_copy_in_place(int fd)
{
	char saved[PAGE];

	memcpy(saved, __start_moved, PAGE);
	checked(mmap(__start_moved, PAGE, PROT_READ | PROT_WRITE,
		     MAP_FIXED | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED), fd, 0));
	memcpy(__start_moved, saved, PAGE);
	protect(__start_moved, PROT_READ | PROT_EXEC);
}

static void move_copy_into_place(void)
{
	void *copy = checked(
		mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

	memcpy(copy, __start_moved, PAGE);
	protect(copy, PROT_READ | PROT_EXEC);
	checked(mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, __start_moved));
}

/* Makes `parse` jump to `replacement`. */
static void patch(int protection)
{
	int32_t distance = (int32_t)((char *)replacement - ((char *)parse + 5));

	protect(__start_moved, protection);
	*(volatile uint8_t *)parse = 0xe9;
	memcpy((char *)parse + 1, &distance, sizeof(distance));
	protect(__start_moved, PROT_READ | PROT_EXEC);
}

/* Code that has nothing to do with what was at its address. */
static void generate_in_place(void)
{
	checked(mmap(__start_moved, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
		     MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	*(volatile uint8_t *)handle = 0xc3;
}

static void call_from_memfd(const char *library)
{
	int fd = memfd_create("plugin", 0);
	char path[32];

	if (sendfile(fd, open(library, O_RDONLY), NULL, 1 << 20) < 0)
		abort();
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	((void (*)(long))checked(dlsym(checked(dlopen(path, RTLD_NOW)), "plugin_entry")))(7);
}

KEPT void serve(int count)
{
	for (int i = 0; i < count; i++)
		handle();
}

int main(int argc, char **argv)
{
	serve(5);
	if (IS("mremap"))
		move_copy_into_place();
	if (IS("mmap") || IS("fork") || IS("mmap-and-patch"))
		map_copy_in_place(-1);
	if (IS("file")) {
		int fd = open("text", O_RDWR | O_CREAT, 0700);

		if (ftruncate(fd, PAGE) < 0 || unlink("text") < 0)
			abort();
		map_copy_in_place(fd);
	}
	if (IS("patch") || IS("mmap-and-patch"))
		patch(PROT_READ | PROT_WRITE);
	if (IS("patch-executable"))
		patch(PROT_READ | PROT_WRITE | PROT_EXEC);
	if (IS("generate"))
		generate_in_place();
	if (strchr(argv[1], '/'))
		call_from_memfd(argv[1]);
	if (IS("fork") && fork() > 0)
		return wait(NULL) < 0;
	serve(10);
	if (argc <= 2)
		return 0;
	puts("ready");
	fflush(stdout);
	for (;;)
		serve(1000);
}
