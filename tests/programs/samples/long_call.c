/* Serves requests, of which the last runs far longer than a small ring of trace holds. With an
 * argument, its handler ends in a tail call. */
#include <time.h>

#define FRAME __attribute__((noinline, noipa))
#define AFTER_CALL() __asm__ volatile("" ::: "memory")

FRAME static void step(void)
{
	for (int i = 0; i < 20; i++)
		__asm__ volatile("");
}

FRAME static void load(int steps)
{
	while (steps--)
		step();
}

FRAME static void back_off(void)
{
	nanosleep(&(struct timespec){ .tv_nsec = 3000000 }, NULL);
	AFTER_CALL();
}

FRAME static void store(int steps)
{
	while (steps--)
		step();
}

FRAME static void reply(void)
{
	AFTER_CALL();
}

FRAME static void process(int is_slow)
{
	load(is_slow ? 400000 : 10);
	if (is_slow)
		back_off();
	store(is_slow ? 400000 : 10);
	reply();
	AFTER_CALL();
}

FRAME void handle(int is_slow)
{
	process(is_slow);
	AFTER_CALL();
}

FRAME void forward(int is_slow)
{
	process(is_slow);
}

FRAME static void serve(void (*handler)(int))
{
	for (int i = 0; i <= 20; i++)
		handler(i == 20);
	AFTER_CALL();
}

FRAME static void event_loop(void (*handler)(int))
{
	serve(handler);
	AFTER_CALL();
}

int main(int argc, __attribute__((unused)) char **argv)
{
	event_loop(argc > 1 ? forward : handle);
	return 0;
}
