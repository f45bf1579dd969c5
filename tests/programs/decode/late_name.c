/* Runs generated code, then enough other work to fill several pieces of trace, and only then names
 * the code. It prints the path of its perf map. Given a size, it writes a map of that size
 * without a line end. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	unsigned char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];

	if (code == MAP_FAILED)
		return 1;
	code[0] = 0xc3;
	((void (*)(void))code)();
	for (int i = 0; i < 20000; i++)
		snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");

	if (!map)
		return 1;
	for (long size = argc > 1 ? strtol(argv[1], NULL, 10) : 0; size > 29; size--)
		fputc('\n', map);
	fprintf(map, "%016lx 1 named_late%s", (unsigned long)code, argc > 1 ? "" : "\n");
	puts(path);
	return fclose(map);
}
