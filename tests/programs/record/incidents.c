/* Each line of input, "COUNT HOLD_MS GAP_MS", has COUNT threads wait in query() for one holder,
 * which lets them go GAP_MS apart. It answers with the time at which each was done. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define MOST_VICTIMS 64

struct victim {
	pthread_t thread;
	char text[32];
	sem_t released;
	long done_at;
};

static sem_t entered;

__attribute__((noipa)) void query(const char *text, sem_t *released)
{
	sem_post(&entered);
	sem_wait(released);
	__asm__ volatile("" : : "r"(text));
}

static void *ask(void *argument)
{
	struct victim *victim = argument;
	struct timespec now;

	query(victim->text, &victim->released);
	clock_gettime(CLOCK_MONOTONIC, &now);
	victim->done_at = now.tv_sec * 1000000000L + now.tv_nsec;
	return NULL;
}

static void hold_up(int round, long count, long hold_ms, long gap_ms)
{
	static struct victim victims[MOST_VICTIMS];

	for (int i = 0; i < count; i++) {
		snprintf(victims[i].text, sizeof(victims[i].text), "q%d.%d", round, i);
		sem_init(&victims[i].released, 0, 0);
		pthread_create(&victims[i].thread, NULL, ask, &victims[i]);
		sem_wait(&entered);
	}
	usleep(hold_ms * 1000);
	for (int i = 0; i < count; i++) {
		sem_post(&victims[i].released);
		usleep(gap_ms * 1000);
	}
	for (int i = 0; i < count; i++) {
		pthread_join(victims[i].thread, NULL);
		printf("%ld ", victims[i].done_at);
	}
	puts("");
}

int main(void)
{
	char line[64];

	setlinebuf(stdout);
	sem_init(&entered, 0, 0);
	puts("ready");
	for (int round = 0; fgets(line, sizeof(line), stdin); round++) {
		char *rest = line;
		long count = strtol(rest, &rest, 10), hold_ms = strtol(rest, &rest, 10);

		if (count > MOST_VICTIMS)
			return 2;
		hold_up(round, count, hold_ms, strtol(rest, NULL, 10));
	}
	return 0;
}
