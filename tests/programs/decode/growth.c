/* "calls N" makes N calls of work(). "jit N" writes, names and runs N small functions, one at a
 * time. "reuse" changes what code that has run does, without changing any byte but zeros. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NOT_INLINED __attribute__((noipa))
#define SPACING 32

static volatile long sink;
static FILE *map;

NOT_INLINED void leaf(void)
{
	sink++;
}

NOT_INLINED void work(void)
{
	for (int i = 0; i < 100; i++)
		leaf();
}

static void name_and_run(unsigned char *code, const char *name, int number)
{
	fprintf(map, "%lx %x %s_%d\n", (long)code, SPACING, name, number);
	fflush(map);
	((void (*)(void))code)();
}

static void add_function(unsigned char *code, const char *name, int number)
{
	void (*target)(void) = leaf;

	/* push; mov rax, leaf; call rax; pop; ret */
	static const unsigned char calls_leaf[] = {
		0x50, 0x48, 0xb8, [11] = 0xff, 0xd0, 0x58, 0xc3
	};

	memcpy(code, calls_leaf, sizeof(calls_leaf));
	memcpy(code + 3, &target, sizeof(target));
	name_and_run(code, name, number);
}

static void reuse(unsigned char *code)
{
	/* jmp +0; ret */
	static const unsigned char jumps[] = { 0xe9, 0, 0, 0, 0, 0xc3 };

	memcpy(code, jumps, sizeof(jumps));
	name_and_run(code, "stub", 0);
	add_function(code + SPACING, "jit", 0);
	code[1] = SPACING - 5;
	((void (*)(void))code)();
}

int main(int argc, char **argv)
{
	int count = argc > 2 ? atoi(argv[2]) : 2;
	char path[64];

	if (strcmp(argv[1], "calls") == 0) {
		while (count--)
			work();
		return 0;
	}
	unsigned char *code =
		mmap(NULL, (size_t)count * SPACING, PROT_READ | PROT_WRITE | PROT_EXEC,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	if (strcmp(argv[1], "reuse") == 0)
		reuse(code);
	for (int i = 0; strcmp(argv[1], "jit") == 0 && i < count; i++)
		add_function(code + i * SPACING, "jit", i);
	return unlink(path);
}
