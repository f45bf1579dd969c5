/* The program behind tests/samples/. It has no C library, so that its recordings are small. */

#define NOT_INLINED __attribute__((noinline))

static volatile int sink;

static NOT_INLINED void leaf(int value)
{
	sink += value;
}

static NOT_INLINED void branch(int count)
{
	for (int i = 0; i < count; i++)
		leaf(i);
	sink = 0;
}

void _start(void);

void _start(void)
{
	branch(3);
	branch(2);
	__asm__ volatile("syscall" : : "a"(60), "D"(0));
}
