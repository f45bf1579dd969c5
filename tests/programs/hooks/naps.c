/* Sleeps many times, and prints how often the kernel says that it blocked meanwhile. */
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../stacks/opaque.h"

OPAQUE static long blockings(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw;
}

OPAQUE static void naps(void)
{
	for (int i = 0; i < 20000; i++)
		usleep(100);
}

int main(void)
{
	long before = blockings();

	naps();
	printf("%ld\n", blockings() - before);
	return 0;
}
