/* The program behind tests/samples/sampled-* and named-stacks-*. It has no C library, so that they
 * are small. Build it with -O1 -static -nostdlib. */

#define NOT_INLINED __attribute__((noinline, noipa))

static volatile int sink;

static NOT_INLINED void compute(int rounds)
{
	for (int i = 0; i < rounds; i++)
		sink++;
}

static NOT_INLINED void nap(void)
{
	const long two_milliseconds[] = { 0, 2000000 };
	long number = 35;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(two_milliseconds), "S"(0)
			 : "rcx", "r11", "memory");
}

static NOT_INLINED void handle(int is_slow)
{
	if (is_slow)
		nap();
	compute(is_slow ? 3000000 : 10);
	sink = 0;
}

void _start(void);

void _start(void)
{
	__asm__ volatile(".cfi_undefined rip");
	for (int i = 0; i < 4; i++)
		handle(i == 3);
	__asm__ volatile("syscall" : : "a"(60), "D"(0));
}
