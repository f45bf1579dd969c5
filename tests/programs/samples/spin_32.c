/* A 32-bit program that needs no C library. It computes for some milliseconds. */
static volatile int sink;

static void spin(void)
{
	for (int i = 0; i < 10000000; i++)
		sink++;
}

void _start(void);
void _start(void)
{
	spin();
	__asm__ volatile("int $0x80" : : "a"(1), "b"(0)); /* exit */
}
