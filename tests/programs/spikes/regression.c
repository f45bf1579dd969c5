/* usage: regression COPIES
 * Serves 50 requests, each of which copies its header that many times. The allocator pays. */
#include <stdlib.h>
#include <string.h>

#include "../stacks/opaque.h"

static volatile unsigned sink;

OPAQUE static void checksum(void)
{
	for (int i = 0; i < 1000; i++)
		sink += i;
}

OPAQUE static void parse_header(int copies)
{
	while (copies--) {
		char *volatile copy = malloc(2000);

		free(copy);
	}
}

OPAQUE static void handle(int copies)
{
	parse_header(copies);
	checksum();
	sink++;
}

int main(int argc, char **argv)
{
	for (int i = 0; i < 50; i++)
		handle(atoi(argv[argc - 1]));
	return 0;
}
