/* A tail-calling interpreter, which prints how often each handler ran. */
#include <stdio.h>

#include "opaque.h"

typedef void handler(const unsigned char *code);

static handler add, multiply, stop;
static handler *const handlers[] = { add, multiply, stop };
static volatile long counts[3];

#define HANDLER(name)                                                         \
	OPAQUE static void name(const unsigned char *code)                    \
	{                                                                     \
		counts[*code]++;                                              \
		__attribute__((musttail)) return handlers[code[1]](code + 1); \
	}

HANDLER(add)
HANDLER(multiply)

OPAQUE static void stop(const unsigned char *code)
{
	counts[*code]++;
}

int main(void)
{
	static unsigned char code[201];

	/* A handler often follows itself. */
	for (int i = 0; i < 200; i++)
		code[i] = i % 5 < 2;
	code[200] = 2;
	handlers[code[0]](code);
	printf("add %ld\nmultiply %ld\nstop %ld\n", counts[0], counts[1], counts[2]);
	return 0;
}
