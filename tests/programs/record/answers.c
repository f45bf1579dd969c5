/* An event loop that answers each line as it is told to, and a client for it.
 *
 *   answers serve ADDRESS...       prints a line with its ports; an address is IPv4, IPv6 or a path
 *   answers ask ADDRESS PORT LINE...   prints how many nanoseconds each answer took
 */
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define MS 1000000L

enum role {
	LISTENER,
	CLIENT,
	TIMER
};

static int events;
static volatile unsigned sink;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static int open_socket(const char *host, const char *port, bool listens)
{
	struct sockaddr_un path = { AF_UNIX, "" };
	struct addrinfo local = { .ai_family = AF_UNIX,
				  .ai_addrlen = sizeof(path),
				  .ai_addr = (void *)&path };
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST }, *found = &local;

	snprintf(path.sun_path, sizeof(path.sun_path), "%s", host);
	if (!strchr(host, '/') && getaddrinfo(host, port, &hints, &found) != 0)
		exit(1);

	int own = socket(found->ai_family, SOCK_STREAM, 0);

	setsockopt(own, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (listens ? bind(own, found->ai_addr, found->ai_addrlen) < 0 || listen(own, 64) < 0
		    : connect(own, found->ai_addr, found->ai_addrlen) < 0)
		exit(1);
	if (found != &local)
		freeaddrinfo(found);
	return own;
}

static void watch(int descriptor, enum role role, int client)
{
	struct epoll_event event = { EPOLLIN,
				     { .u64 = (uint64_t)client << 32 | role << 16 | descriptor } };

	epoll_ctl(events, EPOLL_CTL_ADD, descriptor, &event);
}

static inline __attribute__((always_inline)) void spin(long milliseconds)
{
	for (long end = now() + milliseconds * MS; now() < end;) {
		for (int i = 0; i < 20000; i++)
			sink += i;
	}
}

APART void compute(long milliseconds)
{
	spin(milliseconds);
	sink++;
}

APART void tidy_up(long milliseconds)
{
	spin(milliseconds);
	sink--;
}

APART long ask(int server, const char *line)
{
	char answer[64];
	long start = now();

	dprintf(server, "%s\n", line);
	return read(server, answer, sizeof(answer)) > 0 ? now() - start : -1;
}

struct errand {
	const char *port, *line;
};

static void *forward(void *context)
{
	const struct errand *errand = context;
	int server = open_socket("127.0.0.1", errand->port, false);

	ask(server, errand->line);
	close(server);
	return NULL;
}

static void answer_later(int client, long milliseconds)
{
	struct itimerspec when = { .it_value = { milliseconds / 1000, milliseconds % 1000 * MS } };
	int timer = timerfd_create(CLOCK_MONOTONIC, 0);

	timerfd_settime(timer, 0, &when, NULL);
	watch(timer, TIMER, client);
}

static void answer(int client)
{
	send(client, "ok\n", 3, MSG_NOSIGNAL);
}

/* Far more than a socket or a pipe holds. */
static char download[32 << 20];

static void log_slowly(const char *fifo)
{
	FILE *file = fopen(fifo, "w");

	sink = file ? (long)fwrite(download, 1, sizeof(download), file) + fclose(file) : 0;
}

/* Each but `later` and `part` answers before it returns. */
static void obey(int client, char *line)
{
	const char *verb = strsep(&line, " "), *argument = line ? strsep(&line, " ") : "0";
	long number = strtol(argument, NULL, 10);
	struct errand errand = { argument, line };
	pthread_t helper;

	if (strcmp(verb, "compute") == 0)
		compute(number);
	if (strcmp(verb, "sleep") == 0)
		usleep(number * 1000);
	if (strcmp(verb, "forward") == 0)
		forward(&errand);
	if (strcmp(verb, "delegate") == 0 && pthread_create(&helper, NULL, forward, &errand) == 0)
		pthread_join(helper, NULL);
	if (strcmp(verb, "check") == 0) {
		int server = open_socket("127.0.0.1", argument, false);

		dprintf(server, "%s\n", line);
	}
	if (strcmp(verb, "read") == 0) {
		FILE *file = fopen(argument, "r+");

		sink = file ? fgetc(file) + fclose(file) : 0;
	}
	if (strcmp(verb, "log") == 0)
		log_slowly(argument);
	if (strcmp(verb, "gush") == 0) {
		/* With room for all of it, the send keeps its CPU long after the first byte. */
		setsockopt(client, SOL_SOCKET, SO_SNDBUFFORCE, &(int){ 2 * sizeof(download) },
			   sizeof(int));
		usleep(number * 1000);
	}
	if (strcmp(verb, "download") == 0 || strcmp(verb, "gush") == 0)
		send(client, download, sizeof(download), MSG_NOSIGNAL);
	if (strcmp(verb, "later") == 0 || strcmp(verb, "subscribe") == 0)
		answer_later(client, number);
	if (strcmp(verb, "later") != 0 && strcmp(verb, "part") != 0)
		answer(client);
	if (strcmp(verb, "tidy") == 0)
		tidy_up(number);
}

APART void take_lines(int client)
{
	char text[4096], *rest = text;
	ssize_t size = read(client, text, sizeof(text) - 1);

	if (size <= 0) {
		close(client);
		return;
	}
	text[size] = '\0';
	while (rest && *rest)
		obey(client, strsep(&rest, "\n"));
}

static void serve(char **addresses)
{
	events = epoll_create1(0);
	for (; *addresses; addresses++) {
		struct sockaddr_in6 own = { 0 };
		int listener = open_socket(*addresses, "0", true);

		getsockname(listener, (void *)&own, &(socklen_t){ sizeof(own) });
		printf("%u%c", own.sin6_family == AF_UNIX ? 0 : ntohs(own.sin6_port),
		       addresses[1] ? ' ' : '\n');
		watch(listener, LISTENER, 0);
	}
	fflush(stdout);
	for (struct epoll_event event;;) {
		if (epoll_wait(events, &event, 1, -1) < 1)
			continue;

		int descriptor = (uint16_t)event.data.u64, role = (uint16_t)(event.data.u64 >> 16);

		if (role == LISTENER)
			watch(accept(descriptor, NULL, NULL), CLIENT, 0);
		if (role == CLIENT)
			take_lines(descriptor);
		if (role == TIMER) {
			close(descriptor);
			answer((int)(event.data.u64 >> 32));
		}
	}
}

int main(int count, char **words)
{
	if (count > 2 && strcmp(words[1], "serve") == 0)
		serve(words + 2);
	if (count < 4)
		return 2;

	int server = open_socket(words[2], words[3], false);

	for (int i = 4; i < count; i++)
		printf("%ld\n", ask(server, words[i]));
	return 0;
}
