// A call that waits in libc and then throws, with a long pause after each.
#include <unistd.h>

#include "../stacks/opaque.h"

extern "C" OPAQUE void fails(unsigned microseconds)
{
	usleep(microseconds);
	throw 1;
}

int main()
{
	for (unsigned microseconds : (const unsigned[]){ 0, 30000, 0 }) {
		try {
			fails(microseconds);
		} catch (int) {
			usleep(100000);
		}
	}
	return 0;
}
