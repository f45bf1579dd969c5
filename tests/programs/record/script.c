/* Does what its arguments say, in order: each is WORD or WORD=VALUE, as the act functions list.
 *
 * A "block" is a numbered PTWRITE packet, padded to take 40 bytes of a ring, that a thread writes
 * to the guest's stand-in device. Its value is the thread's id and a count, so a reader can tell if
 * one is lost, repeated or given to the wrong thread. Where there is no such device, blocks do
 * nothing. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../../../pt-record/include/pt-tools/stop_indicator.h"

/* Weak functions are never inlined, cloned or called with fewer arguments. */
#define KEPT __attribute__((weak, noinline))

static int device = -1;
static __thread uint32_t blocks_written;
static volatile long sink;
static jmp_buf escape;

static void write_blocks(long count)
{
	for (long i = 0; i < count; i++) {
		uint8_t block[25] = { 0x02, 0x32 }; /* the device adds the time */
		uint64_t value = (uint64_t)gettid() << 32 | blocks_written++;

		memcpy(block + 2, &value, 8);
		if (device >= 0 && write(device, block, sizeof(block)) < 0)
			abort();
	}
}

static void spin(long count)
{
	for (long i = 0; i < count; i++)
		sink++;
}

static void sleep_ms(long ms)
{
	usleep((useconds_t)ms * 1000);
}

KEPT void marker(long first, long second)
{
	sink = first + second; /* the marker's line */
}

KEPT void timed(long ms, long work)
{
	if (ms)
		sleep_ms(ms);
	write_blocks(device >= 0 ? work : 0);
	spin(work);
	if (work < 0)
		longjmp(escape, 1);
	sink++;
}

KEPT void busy(long ms)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do {
		spin(10000);
		clock_gettime(CLOCK_MONOTONIC, &now);
	} while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec <
		 ms * 1000000);
}

KEPT void recursive(long depth, long ms)
{
	if (depth) {
		sleep_ms(depth == 2 ? ms : 0);
		recursive(depth - 1, ms);
	}
	sink++;
}

KEPT void ping(long turns, long ms);

KEPT void pong(long turns, long ms)
{
	sleep_ms(ms);
	if (turns)
		ping(turns - 1, ms);
}

KEPT void ping(long turns, long ms)
{
	pong(turns, ms);
}

/* All calls of `timed` come from here, so they share one return address. */
KEPT void call_timed(long ms, long work)
{
	timed(ms, work);
	sink++;
}

static void in_threads(int count, void *(*body)(void *), long argument)
{
	pthread_t threads[8];

	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, body, (void *)argument);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void *write_in_turns(void *count)
{
	pthread_setname_np(pthread_self(), "worker");
	for (long i = 0; i < (long)count; i += 10) {
		write_blocks(10);
		sched_yield();
	}
	return NULL;
}

static void *hit_after_blocks(void *value)
{
	write_blocks(10);
	marker((long)value, 0);
	return NULL;
}

static void *write_until_exit(void *unused)
{
	for (;; sleep_ms(2))
		write_blocks(1);
	return unused;
}

static void *churn_until_exit(void *unused)
{
	for (;;)
		in_threads(2, write_in_turns, 20);
	return unused;
}

static void *sleep_until_exit(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static void start_thread(void *(*body)(void *))
{
	pthread_t thread;

	pthread_create(&thread, NULL, body, NULL);
}

static void pin(long cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static void write_in_child(long count)
{
	if (fork() == 0) {
		blocks_written = 0;
		write_blocks(count);
		_exit(0);
	}
	wait(NULL);
}

/* Puts `mov $value, %eax; nop...; ret` at one address each time, names it, and calls it. */
static void run_generated(long value)
{
	static uint8_t *page;
	char path[64];

	if (!page)
		page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	page[0] = 0xb8;
	memcpy(page + 1, &value, 4);
	memset(page + 5, 0x90, (size_t)value);
	page[5 + value] = 0xc3;
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *names = fopen(path, "a");

	fprintf(names, "%lx 40 generated_%ld\n", (unsigned long)page, value);
	fclose(names);
	sink = ((int (*)(void))page)();
}

static void call_library(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	sleep_ms(device >= 0 ? 1500 : 0); /* for the hardware engine to place its breakpoint */
	((void (*)(long))dlsym(library, "plugin_entry"))(7);
	dlclose(library);
}

static void abandon_calls(long count)
{
	for (volatile long i = 0; i < count; i++) {
		if (!setjmp(escape))
			timed(0, -1);
	}
}

#define REPEAT(count) for (long i = 0; i < (count); i++)

static void act_on_threads(const char *word, long number)
{
	if (!strcmp(word, "threads"))
		in_threads(4, write_in_turns, number);
	if (!strcmp(word, "churn"))
		REPEAT(number) in_threads(4, write_in_turns, 20);
	if (!strcmp(word, "background"))
		start_thread(write_until_exit);
	if (!strcmp(word, "background-churn"))
		start_thread(churn_until_exit);
	if (!strcmp(word, "sleepers"))
		REPEAT(number) start_thread(sleep_until_exit);
	if (!strcmp(word, "thread-hit"))
		in_threads(1, hit_after_blocks, number);
	if (!strcmp(word, "fork"))
		write_in_child(number);
	if (!strcmp(word, "pin"))
		pin(number);
}

static void act_on_triggers(const char *word, long number)
{
	if (!strcmp(word, "hit"))
		marker(number, number + 1);
	if (!strcmp(word, "hot"))
		REPEAT(number) hit_after_blocks((void *)i);
	if (!strcmp(word, "indicate"))
		magic_trace_stop_indicator((uint64_t)number, 2);
	if (!strcmp(word, "calls"))
		REPEAT(number) call_timed(0, 1);
	if (!strcmp(word, "slow"))
		call_timed(number, 1);
	if (!strcmp(word, "busy"))
		busy(number);
	if (!strcmp(word, "long"))
		call_timed(0, number);
	if (!strcmp(word, "recurse"))
		recursive(3, number);
	if (!strcmp(word, "tail"))
		ping(3, number);
	if (!strcmp(word, "abandon"))
		abandon_calls(number);
}

static void act(const char *word, const char *value)
{
	long number = strtol(value, NULL, 10);

	act_on_threads(word, number);
	act_on_triggers(word, number);
	if (!strcmp(word, "blocks"))
		write_blocks(number);
	if (!strcmp(word, "bursts"))
		REPEAT(number) write_blocks(10), sleep_ms(20);
	if (!strcmp(word, "spin"))
		spin(number);
	if (!strcmp(word, "sleep"))
		sleep_ms(number);
	if (!strcmp(word, "touch"))
		close(creat(value, 0644));
	while (!strcmp(word, "await") && access(value, F_OK) != 0)
		sleep_ms(5);
	if (!strcmp(word, "signal-parent"))
		kill(getppid(), (int)number);
	if (!strcmp(word, "generate"))
		run_generated(number);
	if (!strcmp(word, "plugin"))
		call_library(value);
	if (!strcmp(word, "crash"))
		*(volatile int *)number = 0;
	if (!strcmp(word, "exit"))
		exit((int)number);
}

/* The words between "{" and "}" run in a thread of their own, beside those that follow. */
static void *act_on_all(void *words)
{
	for (char **rest = words; *rest && strcmp(*rest, "}") != 0; rest++) {
		char *value = strdupa(*rest);
		const char *word = strsep(&value, "=");
		pthread_t thread;

		if (!strcmp(word, "exec"))
			execv(value, rest);
		act(word, value ?: "0");
		if (strcmp(word, "{") != 0)
			continue;
		pthread_create(&thread, NULL, act_on_all, rest + 1);
		while (strcmp(*rest, "}") != 0)
			rest++;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	device = open("/dev/stand_in_pt", O_WRONLY | O_CLOEXEC);
	act_on_all(argv + (argc > 0));
	return 0;
}
