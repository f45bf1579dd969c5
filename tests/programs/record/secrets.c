/* secrets MILLISECONDS [all-executable] [crash]: puts a secret in every kind of memory, and works
 * for that long with pointers to them all on its stack. The secrets come from standard input, so
 * that no file has them. It prints the kinds in that order, and then "ready". */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((weak, noinline))
#define ALL (PROT_READ | PROT_WRITE | PROT_EXEC)

enum {
	SECRET_SIZE = 32,
	PAGE = 4096,
	MOST_KINDS = 32,
};

static char in_data[PAGE] = { 1 }, in_bss[PAGE];
static __thread char in_tls[256];
static char *places[MOST_KINDS];
static size_t place_count;
static pthread_barrier_t planted;
static volatile long sink;
static void (*generated)(void (*callee)(void));
static void (*volatile on_heap)(void);

static void plant(const char *kind, char *place, size_t size)
{
	if (place == MAP_FAILED || !place || read(STDIN_FILENO, place, SECRET_SIZE) != SECRET_SIZE)
		abort();
	for (size_t at = SECRET_SIZE; at < size; at++)
		place[at] = place[at - SECRET_SIZE];
	places[place_count++] = place + SECRET_SIZE;
	printf("%s\n", kind);
}

static char *map(size_t size, int protection, int flags, int fd)
{
	if (fd >= 0 && ftruncate(fd, (off_t)size) < 0)
		abort();
	return mmap(NULL, size, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
}

static char *make_executable(char *place, size_t size)
{
	char *page = place - (uintptr_t)place % PAGE;

	return mprotect(page, size + (size_t)(place - page), ALL) == 0 ? place : NULL;
}

KEPT void spin(void)
{
	for (int i = 0; i < 20000; i++)
		sink++;
}

static void *plant_in_thread(void *kind)
{
	char local[PAGE];

	plant(kind, local, sizeof(local));
	if (strcmp(kind, "stack of a blocked thread") == 0)
		plant("heap of a thread", malloc(PAGE), PAGE);
	pthread_barrier_wait(&planted);
	while (strcmp(kind, "stack of a blocked thread") == 0)
		pause();
	while (strcmp(kind, "stack of a running thread") == 0) {
		spin();
		usleep(500);
	}
	return NULL;
}

static pthread_t start_thread(char *kind)
{
	pthread_t thread;

	pthread_create(&thread, NULL, plant_in_thread, kind);
	pthread_barrier_wait(&planted);
	return thread;
}

static void plant_in_mappings(void)
{
	/* mov $20000,%ecx; 1: dec %ecx; jnz 1b; push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret
	 */
	static const char code[] =
		"\xb9\x20\x4e\0\0\xff\xc9\x75\xfc\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
	char *jit = map((size_t)3 * PAGE, ALL, MAP_PRIVATE, -1);
	char name[64];

	generated = memcpy(jit + PAGE, code, sizeof(code));
	plant("page before generated code", jit, PAGE);
	plant("page after generated code", jit + (size_t)2 * PAGE, PAGE);
	plant("plain mapping", map(PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1), PAGE);
	plant("executable mapping", map(PAGE, ALL, MAP_PRIVATE, -1), PAGE);
	plant("shared executable mapping", map(PAGE, ALL, MAP_SHARED, -1), PAGE);
	plant("executable memfd", map(PAGE, ALL, MAP_SHARED, memfd_create("data", 0)), PAGE);
	snprintf(name, sizeof(name), "data-%d", getpid());
	plant("executable file", map(PAGE, ALL, MAP_SHARED, open(name, O_RDWR | O_CREAT, 0600)),
	      PAGE);
	snprintf(name, sizeof(name), "jit-%d.dump", getpid());
	plant("file named like a jitdump",
	      map(PAGE, ALL, MAP_SHARED, open(name, O_RDWR | O_CREAT, 0600)), PAGE);
}

/* Code runs on the heap, and on an executable stack, right beside the secrets there. */
KEPT void handle(void (*on_stack)(void))
{
	char *volatile pointers[MOST_KINDS];
	register long in_register __asm__("r15");

	for (size_t i = 0; i < place_count; i++)
		pointers[i] = places[i];
	memcpy((void *)&sink, places[0], sizeof(sink));
	in_register = sink;
	generated(spin);
	on_heap();
	if (on_stack)
		on_stack();
	__asm__ volatile("" : : "r"(in_register), "r"(pointers[0]));
}

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int has_word(char **argv, const char *word)
{
	while (*argv && strcmp(*argv, word) != 0)
		argv++;
	return *argv != NULL;
}

int main(int argc, char **argv)
{
	/* mov $20000,%ecx; 1: dec %ecx; jnz 1b; ret */
	static const char loop[] = "\xb9\x20\x4e\0\0\xff\xc9\x75\xfc\xc3";
	char local[PAGE], *heap = make_executable(malloc(PAGE), PAGE);
	void (*on_stack)(void) = NULL;
	const size_t large = 1 << 20;

	if (has_word(argv, "all-executable"))
		personality(READ_IMPLIES_EXEC);
	pthread_barrier_init(&planted, NULL, 2);
	plant("stack", local, sizeof(local));
	plant("heap", heap, PAGE);
	on_heap = memcpy(heap + PAGE / 2, loop, sizeof(loop));
#ifdef EXECUTABLE_STACK
	on_stack = memcpy(local + PAGE / 2, loop, sizeof(loop));
#endif
	plant("large allocation", malloc(large), large);
	plant("data", in_data, sizeof(in_data));
	plant("bss", in_bss, sizeof(in_bss));
	plant("thread-local", in_tls, sizeof(in_tls));
	start_thread("stack of a blocked thread");
	start_thread("stack of a running thread");
	pthread_join(start_thread("stack of an exited thread"), NULL);
	plant_in_mappings();
	printf("ready\n");
	fflush(stdout);
	for (long end = now_ms() + strtol(argv[argc > 1], NULL, 10); now_ms() < end; usleep(200))
		handle(on_stack);
	if (has_word(argv, "crash"))
		abort();
	return 0;
}
