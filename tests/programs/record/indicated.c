/* usage: indicated KIND MS
 * Sleeps for that long, and calls the stop indicator with a first argument of that kind. Prints the
 * least and the most that the span can have taken, and waits for the end of its input. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "../../../pt-record/include/pt-tools/stop_indicator.h"

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* As a heap is, at some point of a machine's uptime. */
static uint64_t pointer_like(uint64_t tsc)
{
	void *page = (void *)(tsc & ~(uint64_t)4095);

	if (mmap(page, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) !=
	    page)
		exit(77);
	return tsc;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	uint64_t before = now();

	__builtin_ia32_lfence();

	uint64_t value = __builtin_ia32_rdtsc();

	__builtin_ia32_lfence();

	uint64_t after = now();

	if (strcmp(argv[1], "pointer") == 0)
		value = pointer_like(value);
	else if (strcmp(argv[1], "monotonic") == 0)
		value = after;
	else if (strcmp(argv[1], "tsc") != 0)
		value = strtoull(argv[1], NULL, 0);
	usleep(strtoul(argv[2], NULL, 10) * 1000);

	uint64_t least = now() - after;

	magic_trace_stop_indicator(value, 7);
	printf("%lu %lu\n", least, now() - before);
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return 0;
}
