// A small program with a PLT, a cold part and an exception table.
#include <cstdio>

int main(int argc, char **argv)
{
	try {
		if (argc > 1)
			throw argc;
		std::puts(argv[0]);
	} catch (int count) {
		return count;
	}
}
