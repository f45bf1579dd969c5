// boost.context fibers that end, that are destroyed while parked, and that run a function on top.
#include <boost/context/fiber.hpp>

#include "probe.h"

using boost::context::fiber;

OPAQUE static void pass(fiber &other)
{
	other = std::move(other).resume();
	NO_TAIL_CALL();
}

OPAQUE static void task(fiber &caller, int rounds)
{
	for (int i = 0; i < rounds; i++) {
		probe("task");
		pass(caller);
	}
	NO_TAIL_CALL();
}

static fiber make_task(int rounds)
{
	return fiber([rounds](fiber &&caller) {
		task(caller, rounds);
		return std::move(caller);
	});
}

OPAQUE static void runs_to_the_end(void)
{
	fiber first = make_task(2), second = make_task(3);

	while (first || second) {
		if (first)
			pass(first);
		if (second)
			pass(second);
		probe("main;runs_to_the_end");
	}
}

OPAQUE static void abandons(void)
{
	{
		fiber unfinished = make_task(9);

		pass(unfinished);
	}
	probe("main;abandons");
	NO_TAIL_CALL();
}

OPAQUE static void interposes(void)
{
	fiber other = make_task(2);

	pass(other);
	other = std::move(other).resume_with([](fiber &&caller) { return std::move(caller); });
	pass(other);
	probe("main;interposes");
}

int main(void)
{
	runs_to_the_end();
	abandons();
	interposes();
	probe("main");
	return 0;
}
