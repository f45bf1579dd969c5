/* Recursion, tail calls, cold parts, indirect calls and calls through the PLT. */
#include <stdlib.h>

#include "probe.h"

static volatile int yes = 1, sink;

OPAQUE static void direct(int depth)
{
	if (depth > 1)
		direct(depth - 1);
	else
		probe("main;direct^1000");
	if (depth == 1000)
		probe("main;direct");
	NO_TAIL_CALL();
}

static void odd(int depth);

OPAQUE static void even(int depth)
{
	odd(depth - 1);
	NO_TAIL_CALL();
}

OPAQUE static void odd(int depth)
{
	if (depth > 1)
		even(depth - 1);
	else
		probe("main;even,odd^500");
	NO_TAIL_CALL();
}

OPAQUE static void tail_c(void)
{
	probe("main;tail_a;tail_b;tail_c");
}

OPAQUE static void tail_b(void)
{
	sink++;
	tail_c();
}

OPAQUE static void tail_a(void)
{
	sink++;
	tail_b();
}

static void pong(int left);

OPAQUE static void ping(int left)
{
	pong(left - 1);
}

OPAQUE static void pong(int left)
{
	if (left > 1)
		ping(left - 1);
	else
#ifdef __OPTIMIZE__
		probe("main;ping;pong");
#else
		probe("main;ping,pong^50");
#endif
}

OPAQUE __attribute__((cold)) static void rare(void)
{
	probe("main;has_cold_part;rare");
}

OPAQUE static void has_cold_part(void)
{
	for (int i = 0; i < 2 * yes; i++) {
		if (sink++ >= 0) {
			rare();
			sink += i;
			rare();
		}
		probe("main;has_cold_part");
	}
}

OPAQUE static void pointed_to(const char *stack)
{
	probe(stack);
}

static void (*volatile pointer)(const char *) = pointed_to;

OPAQUE static void indirect(void)
{
	pointer("main;indirect;pointed_to");
	pointer("main;indirect;pointed_to");
}

OPAQUE static void jump_table(int which)
{
	switch (which) {
	case 0:
		jump_table(3 * yes);
		break;
	case 1:
		sink *= 3;
		break;
	case 2:
		sink ^= 5;
		break;
	case 3:
		probe("main;jump_table^2");
		break;
	case 4:
		sink -= 7;
		break;
	case 5:
		sink <<= 1;
		break;
	default:
		break;
	}
	probe(which ? "main;jump_table^2" : "main;jump_table");
}

OPAQUE static void implementation(void)
{
	probe("main;implementation");
}

static __attribute__((used)) void (*resolve(void))(void)
{
	return implementation;
}

void chosen_at_load(void) __attribute__((ifunc("resolve")));

OPAQUE static int compare(const void *a, const void *b)
{
	probe("main;sorts;*;compare");
	return *(const int *)a - *(const int *)b;
}

OPAQUE static void sorts(void)
{
	static int numbers[] = { 3, 1, 2 };

	qsort(numbers, 3, sizeof(*numbers), compare);
}

int main(void)
{
	void (*const steps[])(void) = { tail_a, has_cold_part, indirect, sorts, sorts };

	direct(1000 * yes);
	even(1000 * yes);
	ping(100 * yes);
	jump_table(1 - yes);
	chosen_at_load();
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		steps[i]();
		probe("main");
	}
	return 0;
}
