/* usage: causes MICROSECONDS
 * Serves 200 requests. Fourteen grow a table for that long, and five wait ten times as long for a
 * lock that the compactor holds. A busier function that is not to blame runs between requests. */
#define _GNU_SOURCE 1
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "../stacks/opaque.h"

static volatile unsigned sink;
static long spike_ns;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t may_lock, has_locked;

/* About 32 ns a round on the software engine's clock, with hardly any trace. */
static inline __attribute__((always_inline)) void spin(int rounds)
{
	while (rounds--)
		__builtin_ia32_pause();
}

static long cpu_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

OPAQUE static void hash_key(void)
{
	spin(1000);
}

OPAQUE static void move_entry(void)
{
	spin(1000);
}

OPAQUE static void grow_table(int rounds)
{
	for (long start = cpu_time(); rounds ? rounds-- > 1 : cpu_time() - start < spike_ns;) {
		hash_key();
		move_entry();
	}
}

OPAQUE static void parse(void)
{
	spin(300);
}

OPAQUE static void store(int grows, int rounds)
{
	if (grows)
		grow_table(rounds);
	sink++;
}

OPAQUE static void look_up(void)
{
	pthread_mutex_lock(&mutex);
	sink++;
	pthread_mutex_unlock(&mutex);
}

OPAQUE static void handle(int number, int rounds)
{
	parse();
	look_up();
	store(number > 50 && number % 10 == 5 && number < 190, rounds);
	sink++;
}

OPAQUE static void innocent(void)
{
	spin(10000);
}

static void *compact(void *unused)
{
	while (sem_wait(&may_lock) == 0) {
		pthread_mutex_lock(&mutex);
		sem_post(&has_locked);
		usleep(spike_ns / 100);
		pthread_mutex_unlock(&mutex);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t compactor;

	spike_ns = 1000 * atol(argv[1]);
	pthread_create(&compactor, NULL, compact, NULL);
	pthread_setname_np(compactor, "compactor");
	for (int number = 0; number < 200; number++) {
		if (number >= 100 && number % 20 == 0) {
			sem_post(&may_lock);
			sem_wait(&has_locked);
		}
		/* A further word asks for counted rounds, for a clock that is modelled. */
		handle(number, argc > 2 ? spike_ns / 64000 : 0);
		innocent();
	}
	return 0;
}
