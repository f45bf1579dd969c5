/* Threads that get in each other's way, in the manner that the first argument names. */
#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define CROWD 6

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static volatile int is_done;

/* A microsecond of modelled time is 31 pauses, which write next to no trace. */
KEPT void compute(long us)
{
	for (long i = 0; i < us * 31; i++)
		__builtin_ia32_pause();
}

KEPT void handle(int signals)
{
	pthread_mutex_lock(&mutex);
	pthread_mutex_unlock(&mutex);
	if (signals)
		pthread_cond_signal(&condition);
}

KEPT void hold(void)
{
	compute(2000);
}

KEPT void *queue_up(void *delay)
{
	usleep((useconds_t)(long)delay);
	pthread_mutex_lock(&mutex);
	hold();
	pthread_mutex_unlock(&mutex);
	return NULL;
}

static void *work_when_signalled(void *unused)
{
	for (;;) {
		pthread_mutex_lock(&mutex);
		pthread_cond_wait(&condition, &mutex);
		pthread_mutex_unlock(&mutex);
		compute(300);
	}
	return unused;
}

static void *keep_busy(void *unused)
{
	while (!is_done)
		compute(100);
	return unused;
}

static void serve(int signals)
{
	for (int i = 0; i < 200; i++) {
		handle(signals && i % 10 == 5);
		usleep(200);
	}
}

KEPT void ask(int fd)
{
	char byte = 0;

	if (write(fd, &byte, 1) != 1 || read(fd, &byte, 1) != 1)
		abort();
}

static void ask_server(int port)
{
	struct sockaddr_in address = { AF_INET, htons((uint16_t)port),
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		abort();
	ask(fd);
}

KEPT void sleep_after(void)
{
	usleep(5000);
}

static void halt_busy_child(int signal)
{
	pid_t child = fork();

	if (child == 0)
		keep_busy(NULL);
	usleep(1000);
	kill(child, signal);
	sleep_after();
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
	pthread_t threads[CROWD];

	if (!strcmp(argv[1], "signal")) {
		pthread_create(threads, NULL, work_when_signalled, NULL);
		serve(1);
	} else if (!strcmp(argv[1], "lock")) {
		pthread_create(threads, NULL, queue_up, (void *)30100L);
		serve(0);
	} else if (!strcmp(argv[1], "crowd")) {
		for (long i = 0; i < CROWD; i++)
			pthread_create(&threads[i], NULL, queue_up, (void *)(100 + 100 * i));
		for (int i = 0; i < CROWD; i++)
			pthread_join(threads[i], NULL);
	} else if (!strcmp(argv[1], "ask") && argc > 2) {
		pthread_create(threads, NULL, keep_busy, NULL);
		ask_server(atoi(argv[2]));
	} else {
		halt_busy_child(strcmp(argv[1], "KILL") ? SIGSTOP : SIGKILL);
	}
	return 0;
}
