/* usage: waits CAUSE STEPS
 *
 * Calls `handle` many times. One call waits for a planted cause, whose work takes STEPS turns of a
 * loop. An innocent thread is busy all the while. The cause `chatter` is STEPS short waits. */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used)) static
/* Keeps the call before it from becoming a jump. */
#define STAY() __asm__ volatile("")
#define SPIN(count)                          \
	for (long i = 0; i < (count); i++) { \
		__builtin_ia32_pause();      \
	}

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t filled = PTHREAD_COND_INITIALIZER;
static sem_t ready, begun;
static atomic_bool is_filled, is_done;
static int requests[2], answers[2];
static const char *cause;
static long steps, round_trips = 1;

static bool cause_is(const char *name)
{
	return strcmp(cause, name) == 0;
}

FRAME void sort_keys(void)
{
	SPIN(steps);
}

FRAME void compact_index(void)
{
	sort_keys();
	STAY();
}

FRAME void flush_log(void)
{
	SPIN(steps + 1);
}

FRAME void innocent_work(void)
{
	SPIN(1000);
}

static void start(const char *name, void *(*run)(void *))
{
	pthread_t thread;

	pthread_create(&thread, NULL, run, NULL);
	pthread_setname_np(thread, name);
}

/* Lets the main thread go on to its slow call, and returns once that has begun. */
static void meet_the_call(void)
{
	sem_post(&ready);
	sem_wait(&begun);
}

FRAME void *innocent(void *unused)
{
	while (!is_done)
		innocent_work();
	return unused;
}

FRAME void *compactor(void *unused)
{
	pthread_mutex_lock(&index_lock);
	meet_the_call();
	compact_index();
	pthread_mutex_unlock(&index_lock);
	return unused;
}

FRAME void *filler(void *unused)
{
	meet_the_call();
	compact_index();
	pthread_mutex_lock(&index_lock);
	is_filled = true;
	pthread_mutex_unlock(&index_lock);
	pthread_cond_signal(&filled);
	return unused;
}

/* Holds the index while it waits for the log. */
FRAME void *middleman(void *unused)
{
	pthread_mutex_lock(&index_lock);
	sem_post(&ready);
	pthread_mutex_lock(&log_lock);
	pthread_mutex_unlock(&log_lock);
	pthread_mutex_unlock(&index_lock);
	return unused;
}

FRAME void *logger(void *unused)
{
	pthread_mutex_lock(&log_lock);
	meet_the_call();
	flush_log();
	pthread_mutex_unlock(&log_lock);
	return unused;
}

/* Queues for the index before the slow call does, and so holds it next. */
FRAME void *successor(void *unused)
{
	sem_post(&ready);
	pthread_mutex_lock(&index_lock);
	flush_log();
	pthread_mutex_unlock(&index_lock);
	return unused;
}

FRAME void *deadlocker(void *unused)
{
	pthread_mutex_lock(&index_lock);
	meet_the_call();
	pthread_mutex_lock(&log_lock);
	return unused;
}

FRAME void *hog(void *unused)
{
	meet_the_call();
	while (!is_done)
		compact_index();
	return unused;
}

FRAME void serve_requests(void)
{
	char byte;

	pthread_setname_np(pthread_self(), "backend");
	close(requests[1]);
	while (read(requests[0], &byte, 1) == 1) {
		compact_index();
		if (write(answers[1], &byte, 1) != 1)
			break;
	}
	_exit(0);
}

FRAME void look_up(void)
{
	pthread_mutex_lock(&index_lock);
	pthread_mutex_unlock(&index_lock);
	STAY();
}

FRAME void await_cache(void)
{
	pthread_mutex_lock(&index_lock);
	while (!is_filled)
		pthread_cond_wait(&filled, &index_lock);
	pthread_mutex_unlock(&index_lock);
}

FRAME void ask_backend(void)
{
	char byte = 0;

	for (long i = 0; i < round_trips; i++) {
		if (write(requests[1], &byte, 1) != 1 || read(answers[0], &byte, 1) != 1)
			abort();
	}
}

FRAME void back_off(void)
{
	poll(NULL, 0, 40);
	STAY();
}

FRAME void handle(bool is_slow)
{
	SPIN(100);
	if (!is_slow)
		return;
	sem_post(&begun);
	if (cause_is("condition"))
		await_cache();
	else if (cause_is("pipe"))
		ask_backend();
	else if (cause_is("timer"))
		back_off();
	else if (cause_is("hog"))
		flush_log();
	else
		look_up();
	STAY();
}

/* One place calls it, so that the recorder watches for the slow call's return from its start. */
FRAME void serve(bool is_slow)
{
	handle(is_slow);
	STAY();
}

static void start_and_await(const char *name, void *(*run)(void *))
{
	start(name, run);
	sem_wait(&ready);
	usleep(20000);
}

static void stay_on_this_cpu(void)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(sched_getcpu(), &only);
	sched_setaffinity(0, sizeof(only), &only);
}

static void plant(void)
{
	if (cause_is("mutex") || cause_is("hands"))
		start_and_await("compactor", compactor);
	if (cause_is("hands"))
		start_and_await("successor", successor);
	if (cause_is("condition"))
		start_and_await("filler", filler);
	if (cause_is("chain")) {
		start_and_await("logger", logger);
		start_and_await("middleman", middleman);
	}
	if (cause_is("deadlock")) {
		pthread_mutex_lock(&log_lock);
		start_and_await("deadlocker", deadlocker);
	}
	if (cause_is("hog")) {
		stay_on_this_cpu();
		start_and_await("hog", hog);
	}
}

int main(int argc, char **argv)
{
	if (argc != 3 || pipe(requests) < 0 || pipe(answers) < 0)
		return 2;
	cause = argv[1];
	steps = atol(argv[2]);
	if (cause_is("chatter")) {
		cause = "pipe";
		round_trips = steps;
		steps = 10;
	}
	sem_init(&ready, 0, 0);
	sem_init(&begun, 0, 0);
	/* A deadlock must not outlive its test. */
	alarm(cause_is("deadlock") ? 3 : 0);
	if (cause_is("pipe") && fork() == 0)
		serve_requests();
	serve(false);
	usleep(200000);
	plant();
	start("innocent", innocent);
	for (int i = 0; i < 100; i++)
		serve(false);
	serve(true);
	usleep(20000);
	is_done = true;
	close(requests[1]);
	wait(NULL);
	return 0;
}
