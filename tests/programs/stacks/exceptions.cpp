/* Throw and rethrow, through destructors and through a recursion. */
#include "probe.h"

static volatile int yes = 1;

extern "C" {

OPAQUE static void cleans_up(const char *stack)
{
	probe(stack);
}

struct guard {
	const char *stack;

	__attribute__((always_inline)) ~guard()
	{
		cleans_up(stack);
	}
};

OPAQUE static void throws(void)
{
	guard last{ "main;catches;rethrows;passes;throws;cleans_up" };

	if (yes)
		throw 1;
}

OPAQUE static void passes(void)
{
	throws();
	NO_TAIL_CALL();
}

OPAQUE static void rethrows(void)
{
	guard last{ "main;catches;rethrows;cleans_up" };

	try {
		passes();
	} catch (int) {
		probe("main;catches;rethrows");
		throw;
	}
}

OPAQUE static void catches(void)
{
	for (int round = 0; round < 3; round++) {
		try {
			rethrows();
		} catch (int) {
			probe("main;catches");
		}
	}
}

/* Only the second frame is inside a try block. */
OPAQUE static void recursive(int depth)
{
	if (depth == 5 && yes)
		throw 2;
	if (depth != 2) {
		recursive(depth + 1);
		probe("main;recursive");
		return;
	}
	try {
		recursive(depth + 1);
	} catch (int) {
		probe("main;recursive^2");
	}
}
}

int main() /* NOLINT(bugprone-exception-escape) */
{
	catches();
	recursive(yes);
	probe("main");
	return 0;
}
