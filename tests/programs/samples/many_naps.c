/* The program behind tests/samples/summed-*. It waits so often that the kernel sums its waits.
 * Build it as tiny_spike.c. */

#define NOT_INLINED __attribute__((noinline, noipa))

static NOT_INLINED void nap(long ns)
{
	const long time[] = { 0, ns };
	long number = 35;

	__asm__ volatile("syscall" : "+a"(number) : "D"(time), "S"(0) : "rcx", "r11", "memory");
}

static NOT_INLINED void handle(int naps)
{
	for (int i = 0; i < naps; i++)
		nap(1000);
}

void _start(void);

void _start(void)
{
	__asm__ volatile(".cfi_undefined rip");
	for (int i = 0; i < 100; i++)
		handle(60);
	handle(200);
	__asm__ volatile("syscall" : : "a"(60), "D"(0));
}
