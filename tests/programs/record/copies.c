/* Functions that GCC at -O2 clones, splits, inlines or chooses by the CPU. Where one has a slow
 * call, that sleeps for 300 ms. */
#include <stdio.h>
#include <unistd.h>

#include "../stacks/opaque.h"

#define SLOW_US 300000
#define ROUNDS 20
#define SLOW_ROUND 15

static volatile long sink;

struct connection {
	long unused[8], pause_us;
};

/* Its clone has no `flags`, and takes `pause_us` in place of `connection`. */
__attribute__((noinline)) static void cloned(int flags, double weight,
					     const struct connection *connection, long id)
{
	usleep((useconds_t)connection->pause_us);
	sink = id + flags + (long)weight;
}

/* Its callers get the test, and call the rest as a part. */
void split(long id, long pause_us)
{
	if (__builtin_expect(!pause_us, 1))
		return;
	for (long i = 0; i < sink % 3; i++)
		fprintf(stdout, "%ld %ld %ld %ld\n", id, i, sink, sink * id);
	usleep((useconds_t)pause_us);
	for (long i = 0; i < sink % 5; i++)
		fprintf(stdout, "%ld %ld %ld %ld\n", i, id, sink, sink / id);
	fflush(stdout);
	sink++;
}

void inlined(long id)
{
	sink += id;
}

static inline void vanished(long id)
{
	sink -= id;
}

OPAQUE void whole(long id)
{
	sink ^= id;
}

extern typeof(whole) second_name __attribute__((alias("whole")));

__attribute__((target_clones("avx2", "default"))) void chosen(long id)
{
	sink |= id;
}

OPAQUE void serve(long id, long pause_us)
{
	struct connection connection = { .pause_us = pause_us };

	cloned(7, (double)id, &connection, id);
	split(id, pause_us);
	inlined(id);
	vanished(id);
	whole(id);
	chosen(id);
}

int main(void)
{
	for (long round = 0; round < ROUNDS; round++) {
		usleep(1000);
		serve(5000 + round, round == SLOW_ROUND ? SLOW_US : 0);
	}
	split(1, sink == -1);
}
