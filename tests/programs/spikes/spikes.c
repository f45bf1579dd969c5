/* usage: spikes KIND
 * Serves 60 requests. One is slow, for a reason that KIND chooses, and busier functions that are
 * not to blame run in all of them. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "../stacks/opaque.h"

#define SLOW_REQUEST 40

static volatile unsigned sink;
static const char *kind;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t may_lock, has_locked;

OPAQUE static void mix(unsigned rounds)
{
	while (rounds--)
		sink = sink * 31 + rounds;
}

OPAQUE static void parse(int request)
{
	for (int i = 0; i < 100 + request % 5; i++)
		mix(100);
}

OPAQUE static void rebuild_index(unsigned rounds)
{
	while (rounds--)
		mix(10);
}

OPAQUE static void lookup(int stale, unsigned rounds)
{
	if (stale) /* the branch that is looked for */
		rebuild_index(rounds);
	mix(50);
}

OPAQUE static void retry(void)
{
	mix(20);
}

OPAQUE static void send_reply(int attempts)
{
	while (attempts--)
		retry();
}

OPAQUE static void write_log(int slow)
{
	usleep(slow ? 200000 : 0);
}

OPAQUE static void update_statistics(void)
{
	pthread_mutex_lock(&mutex);
	sink++;
	pthread_mutex_unlock(&mutex);
}

OPAQUE static void on_signal(int number)
{
	mix(5000 * number);
}

OPAQUE static void notify(int slow)
{
	raise(slow ? SIGUSR1 : SIGURG);
}

static int is_kind(const char *name)
{
	return strcmp(kind, name) == 0;
}

/* The kinds that only compute make no system call, so that a busy machine changes nothing. */
OPAQUE static void handle(int request)
{
	int slow = request == SLOW_REQUEST;

	parse(request);
	lookup(slow && (is_kind("rare") || is_kind("long")), is_kind("long") ? 300000 : 1000);
	send_reply(slow && is_kind("repeat") ? 500 : 2);
	update_statistics();
	if (is_kind("sleep") && request % 4 == 0)
		write_log(slow);
	if (is_kind("signal"))
		notify(slow);
	sink++;
}

static void *hold_mutex(void *unused)
{
	sem_wait(&may_lock);
	pthread_mutex_lock(&mutex);
	sem_post(&has_locked);
	usleep(300000);
	pthread_mutex_unlock(&mutex);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t holder;

	kind = argv[argc - 1];
	signal(SIGUSR1, on_signal);
	if (is_kind("mutex"))
		pthread_create(&holder, NULL, hold_mutex, NULL);
	for (int request = 0; request < 60; request++) {
		if (request == SLOW_REQUEST && is_kind("mutex")) {
			sem_post(&may_lock);
			sem_wait(&has_locked);
		}
		handle(request);
	}
	return 0;
}
