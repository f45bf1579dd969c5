/* A library with hooks, to link with or to load. -DNAME gives its inner function's name. */
#include "../stacks/opaque.h"

int library_entry(int (*callback)(int));

OPAQUE static int NAME(int (*callback)(int))
{
	return callback(1) + 1;
}

int library_entry(int (*callback)(int))
{
	return NAME(callback) + 1;
}
