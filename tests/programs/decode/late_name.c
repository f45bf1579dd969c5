/* Runs generated code, then enough other work to fill several pieces of trace, and only then names
 * the code. It prints the path of its perf map. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void)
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
	fprintf(map, "%lx 1 named_late\n", (unsigned long)code);
	puts(path);
	return fclose(map);
}
