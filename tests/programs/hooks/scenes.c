/* usage: scenes SCENE [ARGUMENT...]
 *
 * What a program with hooks may go through. A scene that serves prints "ready", does one round for
 * each line of its input, and answers with a line. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "../stacks/opaque.h"
#include "pt-tools/stop_indicator.h"

#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
#define SET_MDWE 65

static volatile int sink;
static char **words;

static inline __attribute__((always_inline)) uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

OPAQUE static int leaf(int value)
{
	return sink = value;
}

OPAQUE static void spin(long microseconds)
{
	for (uint64_t end = now() + 1000 * (uint64_t)microseconds; now() < end;)
		continue;
}

/* ---- Threads, processes and libraries */

OPAQUE static void *worker(void *count)
{
	for (intptr_t i = 0; i < (intptr_t)count; i++)
		leaf(1);
	return NULL;
}

OPAQUE static void threads(void)
{
	for (long left = strtol(words[0], NULL, 10); left > 0; left--) {
		pthread_t thread;

		pthread_create(&thread, NULL, worker, (void *)10);
		pthread_join(thread, NULL);
		usleep(200);
	}
}

OPAQUE static void *quits(void *count)
{
	for (intptr_t i = 0; i < (intptr_t)count; i++)
		leaf(1);
	pthread_exit(NULL);
}

OPAQUE static void *copies(void *count)
{
	worker(count);
	return strdup("a tail call into code without hooks");
}

/* Each thread gets the stack of the one before, which may have left frames there. */
OPAQUE static void inherits(void)
{
	void *(*const starts[])(void *) = { worker, worker, quits, quits, copies, copies };
	pthread_attr_t attributes;
	static _Alignas(4096) char stack[1 << 18];

	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, sizeof(stack));
	for (size_t i = 0; i < sizeof(starts) / sizeof(*starts); i++) {
		pthread_t thread;
		void *result;

		pthread_create(&thread, &attributes, starts[i], (void *)strtol(words[0], NULL, 10));
		pthread_join(thread, &result);
		free(result);
	}
}

OPAQUE static void in_child(void)
{
	worker((void *)7);
	NO_TAIL_CALL();
}

/* _Fork runs no handlers. */
OPAQUE static void forks(void)
{
	for (int i = 0; i < 2; i++) {
		if ((i ? _Fork() : fork()) == 0) {
			in_child();
			if (words[0])
				execv(words[0], words);
			_exit(0);
		}
		worker((void *)3);
		wait(NULL);
	}
}

/* As a daemon does, before a recorder can have found it. */
OPAQUE static void detaches(void)
{
	if (fork() == 0) {
		usleep(500000);
		in_child();
		puts("detached");
	}
}

OPAQUE static void starts_late(void)
{
	puts("started");
	fflush(stdout);
	usleep(500000);
	in_child();
	NO_TAIL_CALL();
}

OPAQUE static void loads(void)
{
	for (char **path = words; *path; path++) {
		void *library = dlopen(*path, RTLD_NOW);

		((int (*)(int (*)(int)))dlsym(library, "library_entry"))(leaf);
		dlclose(library);
	}
}

static ucontext_t homes[2], traveller;
static int turn;

OPAQUE static void travel(void)
{
	leaf(0);
	swapcontext(&traveller, &homes[0]);
	spin(2000);
	NO_TAIL_CALL();
}

OPAQUE static void journey(void)
{
	travel();
	swapcontext(&traveller, &homes[1]);
}

OPAQUE static void *host(void *unused)
{
	swapcontext(&homes[turn++], &traveller);
	leaf(0);
	return unused;
}

/* A fiber parks on one thread, and goes on in another. */
OPAQUE static void migrates(void)
{
	static char stack[1 << 16];
	pthread_t thread;

	getcontext(&traveller);
	traveller.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&traveller, journey, 0);
	host(NULL);
	pthread_create(&thread, NULL, host, NULL);
	pthread_join(thread, NULL);
}

OPAQUE static void doomed(volatile int *nowhere)
{
	leaf(1);
	*nowhere = 1; /* NOLINT(clang-analyzer-core.NullDereference) */
	NO_TAIL_CALL();
}

OPAQUE static void crashes(void)
{
	doomed(NULL);
	NO_TAIL_CALL();
}

/* ---- Code without hooks */

OPAQUE static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

OPAQUE static void tidies(void *memory)
{
	free(memory);
}

/* The first call has returned, unseen, before the callbacks come. */
OPAQUE static void calls_back(void)
{
	int numbers[] = { 2, 1 };

	tidies(malloc(1));
	qsort(numbers, 2, sizeof(*numbers), compare);
	NO_TAIL_CALL();
}

/* ---- Spans. Each takes the number of its round, and is slow in round 50. */

static jmp_buf escape;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

OPAQUE static void stall(long round)
{
	if (round == 50)
		spin(30000);
	NO_TAIL_CALL();
}

OPAQUE static void plain(long round, const char *text)
{
	stall(round + !text);
	NO_TAIL_CALL();
}

OPAQUE static void hands_over(long round)
{
	sink++;
	stall(round);
}

static void (*volatile next)(long) = stall;

OPAQUE static void hands_over_indirectly(long round)
{
	next(round);
}

OPAQUE static void hands_over_to_libc(long round)
{
	usleep(round == 50 ? 30000 : 0);
}

OPAQUE static void recurses(long round, int depth)
{
	if (depth)
		recurses(round, depth - 1);
	else
		stall(round);
	NO_TAIL_CALL();
}

OPAQUE static void jumps_out(long round)
{
	stall(round);
	longjmp(escape, 1);
}

OPAQUE static void sleeps_and_jumps_out(long round)
{
	if (round == 50)
		usleep(30000);
	longjmp(escape, 1);
}

OPAQUE static void sleeps(long round)
{
	if (round == 50)
		usleep(30000);
	NO_TAIL_CALL();
}

OPAQUE static void fills(long round)
{
	static char memory[1 << 20];

	for (uint64_t end = now() + (round == 50 ? 60000000 : 0); now() < end;) {
		memset(memory, sink, sizeof(memory));
		__asm__ volatile("" : : "r"(memory) : "memory");
	}
}

OPAQUE static void *holds(void *unused)
{
	pthread_mutex_lock(&lock);
	sink = -1;
	/* glibc sets the word to 2 once a thread waits, however late that thread comes. */
	while (__atomic_load_n(&lock.__data.__lock, __ATOMIC_RELAXED) != 2)
		spin(100);
	spin(40000);
	pthread_mutex_unlock(&lock);
	NO_TAIL_CALL();
	return unused;
}

OPAQUE static void locks(long round)
{
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
	sink = (int)round;
}

OPAQUE static void begins(long round)
{
	sink = (int)round;
}

OPAQUE static void ends(long round)
{
	sink = (int)-round;
}

static inline __attribute__((always_inline)) void do_round(const char *name, long round)
{
	/* Clang would clone the callee for a constant, and a clone's arguments are not shown. */
	const char *volatile text = "some text";
	pthread_t thread;

	if (!strcmp(name, "plain")) {
		plain(round, text);
	} else if (!strcmp(name, "hands_over")) {
		hands_over(round);
	} else if (!strcmp(name, "hands_over_indirectly")) {
		hands_over_indirectly(round);
	} else if (!strcmp(name, "hands_over_to_libc")) {
		hands_over_to_libc(round);
	} else if (!strcmp(name, "recurses")) {
		recurses(round, 3);
	} else if (!strcmp(name, "jumps_out")) {
		jumps_out(round);
	} else if (!strcmp(name, "sleeps_and_jumps_out")) {
		sleeps_and_jumps_out(round);
	} else if (!strcmp(name, "sleeps")) {
		sleeps(round);
	} else if (!strcmp(name, "fills")) {
		fills(round);
	} else if (!strcmp(name, "locks")) {
		if (round == 50 && pthread_create(&thread, NULL, holds, NULL) == 0) {
			while (sink != -1)
				usleep(100);
		}
		locks(round);
	} else {
		uint64_t start = __builtin_ia32_rdtsc();

		begins(round);
		stall(round);
		ends(round);
		if (round == 50)
			magic_trace_stop_indicator(start, (uint64_t)round);
	}
}

/* Prints the slow round's length. The rounds are far apart, so an end that is seen late shows. */
OPAQUE static void spans(void)
{
	for (volatile long round = 1; round <= 60; round++) {
		volatile uint64_t start = now();

		if (!setjmp(escape))
			do_round(words[0], round);
		if (round == 50)
			printf("%lu\n", now() - start);
		usleep(round % 25 ? 1000 : 40000);
	}
}

/* ---- Serving */

OPAQUE static long double mixes(long a, long b, long c, long d, long e, long f, long g, double x,
				double y, long double z)
{
	return (long double)(a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g) + x * y + z;
}

OPAQUE static unsigned __int128 widens(uint64_t low, uint64_t high)
{
	return (unsigned __int128)high << 64 | low;
}

/* Fails if a hook changes an argument, a result or errno. */
OPAQUE static void *checks(void *count)
{
	for (long i = 0; i < (intptr_t)count; i++) {
		errno = EDOM;
		if (mixes(i, 1, 2, 3, 4, 5, 6, 0.5, 4, 1) != (long double)(i + 115) ||
		    widens((uint64_t)i, 9) >> 64 != 9 || errno != EDOM)
			abort();
	}
	return NULL;
}

/* Overwrites the memory that it shares with the recorder, as a broken program could. */
static void scribble(unsigned seed)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[256];

	while (maps && fgets(line, sizeof(line), maps)) {
		char *end;
		uint64_t *start = (uint64_t *)strtoul(line, &end, 16);
		uint64_t *limit = (uint64_t *)strtoul(end + 1, NULL, 16);

		/* The header would only end the recording. */
		for (uint64_t *at = start + 512; strstr(line, "SYSV") && at < limit; at++) {
			if (rand_r(&seed) % 4 == 0)
				*at = (uint64_t)rand_r(&seed) * (uint64_t)rand_r(&seed) >>
				      seed % 64;
		}
	}
	if (maps)
		fclose(maps);
}

/* It takes the next line's first character. */
OPAQUE static void lingers(void)
{
	puts("done");
	fflush(stdout);
	stall(getchar());
}

OPAQUE static void serves(void)
{
	char line[256];

	if (words[0] && !strcmp(words[0], "hardened") && prctl(SET_MDWE, 1, 0, 0, 0) < 0)
		puts("unsupported");
	for (puts("ready"), fflush(stdout); fgets(line, sizeof(line), stdin); fflush(stdout)) {
		pthread_t thread;

		line[strlen(line) - 1] = '\0';
		if (!strcmp(line, "check") &&
		    pthread_create(&thread, NULL, checks, (void *)20000) == 0) {
			checks((void *)20000);
			pthread_join(thread, NULL);
		} else if (!strcmp(line, "scribble")) {
			scribble((unsigned)++sink);
		} else if (!strcmp(line, "lock")) {
			mlockall(MCL_CURRENT | MCL_FUTURE);
		} else if (*line == '/') {
			words = (char *[]){ line, NULL };
			loads();
		} else if (!strcmp(line, "fork")) {
			words = (char *[]){ NULL };
			forks();
		} else if (!strcmp(line, "linger")) {
			lingers();
		} else if (!strncmp(line, "spawn ", 6)) {
			words = (char *[]){ "/proc/self/exe", line + 6, NULL };
			forks();
		} else {
			plain(strtol(line, NULL, 10), line);
		}
		puts("done");
	}
	words = NULL;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = { { "threads", threads },	     { "forks", forks },
		       { "loads", loads },	     { "migrates", migrates },
		       { "crashes", crashes },	     { "spans", spans },
		       { "calls_back", calls_back }, { "serves", serves },
		       { "detaches", detaches },     { "starts_late", starts_late },
		       { "inherits", inherits } };

	words = argv + 2;
	for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(*scenes); i++) {
		if (!strcmp(argv[1], scenes[i].name))
			scenes[i].play();
	}
	return 0;
}
