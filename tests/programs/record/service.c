/* service KIND [WORD...]: a service whose main thread handles a request every millisecond, beside
 * other threads. Once it has read a line, one request takes 40 ms more, in the way that KIND
 * names. It prints that request's length by its own clock, from inside the call and from outside.
 * It ends with its input.
 *
 * Words: "busy" adds a thread that computes all the time, and "chatter" two that pass a byte back
 * and forth as fast as they can. */
#define _GNU_SOURCE 1
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline, noclone))
/* The recorder must act while it lasts, even on a busy machine. */
#define SPIKE 40000000

static volatile uint64_t sink;
static int to_backend[2], from_backend[2], ping[2], pong[2];

static uint64_t time_by(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint64_t now(void)
{
	return time_by(CLOCK_MONOTONIC);
}

/* Work that is measured by this has as many samples on a loaded machine. */
static uint64_t cpu_time(void)
{
	return time_by(CLOCK_THREAD_CPUTIME_ID);
}

static inline __attribute__((always_inline)) void work(int rounds)
{
	for (int i = 0; i < rounds; i++)
		sink = sink * 31 + 7;
}

static void pass_byte(int to, int from)
{
	char byte = 0;

	if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
		abort();
}

FUNCTION void rebuild_index(void)
{
	for (uint64_t end = cpu_time() + SPIKE; cpu_time() < end;)
		work(100000);
}

FUNCTION void back_off(void)
{
	nanosleep(&(struct timespec){ .tv_nsec = SPIKE }, NULL);
	sink++;
}

FUNCTION void ask_backend(void)
{
	pass_byte(to_backend[1], from_backend[0]);
	sink++;
}

FUNCTION void touch_pages(void)
{
	const size_t size = 1 << 20;
	volatile char *pages =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (uint64_t end = cpu_time() + SPIKE; cpu_time() < end;) {
		for (size_t at = 0; at < size; at += 4096)
			pages[at] = 1;
		madvise((void *)pages, size, MADV_DONTNEED);
	}
}

FUNCTION void look_up(const char *kind)
{
	if (strcmp(kind, "compute") == 0)
		rebuild_index();
	else if (strcmp(kind, "sleep") == 0)
		back_off();
	else if (strcmp(kind, "read") == 0)
		ask_backend();
	else if (strcmp(kind, "faults") == 0)
		touch_pages();
	else if (strcmp(kind, "crash") == 0)
		abort();
	sink++;
}

/* Over a second, it takes far longer than any spike. */
FUNCTION void parse(void)
{
	work(100000);
}

FUNCTION uint64_t handle(const char *kind)
{
	uint64_t start = now();

	parse();
	look_up(kind);
	return now() - start;
}

/* The secret stays on the stack and in a register, under every request. */
FUNCTION void serve(const char *kind)
{
	volatile char secret[64];
	const char *given = getenv("SECRET") ?: "";
	char line[16];

	for (size_t i = 0; i < sizeof(secret); i++)
		secret[i] = *given ? *given++ : 0;

	register uint64_t held __asm__("r15") = *(volatile uint64_t *)secret;

	for (;;) {
		int is_spike = poll(&(struct pollfd){ .events = POLLIN }, 1, 1);

		if (is_spike && read(STDIN_FILENO, line, sizeof(line)) <= 0)
			return;

		uint64_t start = now(), inside = handle(is_spike ? kind : "");

		if (is_spike)
			dprintf(STDOUT_FILENO, "%lu %lu\n", inside, now() - start);
		__asm__ volatile("" : "+r"(held));
	}
}

FUNCTION void *backend(void *unused)
{
	for (char byte; read(to_backend[0], &byte, 1) == 1;) {
		nanosleep(&(struct timespec){ .tv_nsec = SPIKE }, NULL);
		if (write(from_backend[1], &byte, 1) != 1)
			break;
	}
	return unused;
}

FUNCTION void *innocent(void *unused)
{
	for (;;)
		work(100000);
	return unused;
}

FUNCTION void *chatter(void *is_first)
{
	for (;;)
		pass_byte(is_first ? ping[1] : pong[1], is_first ? pong[0] : ping[0]);
	return NULL;
}

static void start_thread(const char *name, void *(*function)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, function, argument) != 0)
		abort();
	pthread_setname_np(thread, name);
}

int main(int argc, char **argv)
{
	if (argc < 2 || pipe(to_backend) || pipe(from_backend) || pipe(ping) || pipe(pong))
		return 2;
	start_thread("backend", backend, NULL);
	for (int i = 2; i < argc; i++) {
		if (strcmp(argv[i], "busy") == 0)
			start_thread("innocent", innocent, NULL);
		if (strcmp(argv[i], "chatter") == 0) {
			start_thread("ping", chatter, ping);
			start_thread("pong", chatter, NULL);
		}
	}
	dprintf(STDOUT_FILENO, "ready\n");
	serve(argv[1]);
	return 0;
}
