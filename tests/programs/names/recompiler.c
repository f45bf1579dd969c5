/* A JIT compiler that uses one address for three functions in turn, and names them in a perf map.
 * `run_NAME` alone calls `jit_NAME`, so a sample's stack shows which name is right. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define RUN_NS 500000000

typedef void function(void);

/* push %rbp; mov %rsp,%rbp; mov $0x10000,%ecx; 1: dec %ecx; jnz 1b; pop %rbp; ret */
static const uint8_t loop[] = "\x55\x48\x89\xe5\xb9\x00\x00\x01\x00\xff\xc9\x75\xfc\x5d\xc3";
static FILE *map;
static int writes_anew; /* as the JVM does */

static int64_t cpu_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static function *compile(uint8_t *address, const char *name)
{
	memcpy(address, loop, sizeof(loop));
	if (writes_anew && ftruncate(fileno(map), 0) == 0)
		rewind(map);
	fprintf(map, "%lx %zx %s\n", (unsigned long)address, sizeof(loop), name);
	fflush(map);
	return (function *)address;
}

#define RUNNER(name)                                                       \
	KEPT void run_##name(uint8_t *address)                             \
	{                                                                  \
		function *code = compile(address, "jit_" #name);           \
                                                                           \
		for (int64_t end = cpu_time() + RUN_NS; cpu_time() < end;) \
			code();                                            \
	}

RUNNER(first)
RUNNER(same_bytes)
RUNNER(shifted)

int main(int argc, char **argv)
{
	uint8_t *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	if (page == MAP_FAILED || !map)
		return 1;
	writes_anew = argc > 1 && strcmp(argv[1], "anew") == 0;
	puts(path);
	run_first(page);
	run_same_bytes(page);
	run_shifted(page + 2);
	return 0;
}
