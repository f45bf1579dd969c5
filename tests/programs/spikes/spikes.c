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

struct request {
	int number, stale_entries, attempts, logs, log_delay, traps;
};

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

OPAQUE static void lookup(int stale_entries)
{
	if (stale_entries) /* the branch that is looked for */
		rebuild_index(stale_entries);
	mix(50);
}

OPAQUE static void retry(void)
{
	mix(20);
}

OPAQUE static void send_reply(int attempts)
{
#pragma GCC unroll 1
	while (attempts--)
		retry();
}

OPAQUE static void write_log(int delay)
{
	usleep(delay);
}

OPAQUE static void update_statistics(void)
{
	pthread_mutex_lock(&mutex);
	sink++;
	pthread_mutex_unlock(&mutex);
}

OPAQUE static void on_signal(int number)
{
	mix(1000000 * number);
}

OPAQUE static void validate(int traps)
{
	if (traps)
		__asm__ volatile("int3");
}

/* The kinds that only compute make no system call, so that a busy machine changes nothing. */
OPAQUE static void handle(const struct request *request)
{
	parse(request->number);
	validate(request->traps);
	lookup(request->stale_entries);
	send_reply(request->attempts);
	update_statistics();
	if (request->logs)
		write_log(request->log_delay);
	sink++;
}

static int is_kind(const char *name)
{
	return strcmp(kind, name) == 0;
}

static struct request make_request(int number)
{
	struct request request = { number, .attempts = 2,
				   .logs = is_kind("sleep") && number % 4 == 0 };

	if (number != SLOW_REQUEST)
		return request;
	request.stale_entries = is_kind("rare") ? 1000 : is_kind("long") ? 300000 : 0;
	request.attempts = is_kind("repeat") ? 500 : 2;
	request.log_delay = 300000;
	request.traps = is_kind("signal");
	if (is_kind("mutex")) {
		sem_post(&may_lock);
		sem_wait(&has_locked);
	}
	return request;
}

static void *hold_mutex(void *unused)
{
	sem_wait(&may_lock);
	pthread_mutex_lock(&mutex);
	sem_post(&has_locked);
	usleep(500000);
	pthread_mutex_unlock(&mutex);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t holder;

	kind = argv[argc - 1];
	signal(SIGTRAP, on_signal);
	if (is_kind("mutex"))
		pthread_create(&holder, NULL, hold_mutex, NULL);
	for (int number = 0; number < 60; number++) {
		struct request request = make_request(number);

		handle(&request);
	}
	return 0;
}
