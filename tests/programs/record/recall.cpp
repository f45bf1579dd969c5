/* recall SHAPE THREADS RATE THRESHOLD_NS SPIKES: a service that knows its own slow calls.
 *
 * It calls handle(id, cause) RATE times a second. After a line of input it plants SPIKES calls of
 * twice the threshold. Then it prints "calls COUNT NS", and "ID CAUSE NS" for each call that
 * reached the threshold by the caller's clock, planted or not. */
#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

/* Weak functions are never inlined, cloned or called with fewer arguments. */
#define KEPT extern "C" __attribute__((weak, noinline))

enum cause {
	NONE,
	COMPUTE,
	SLEEP,
	FORK
};

static const long MS = 1000000, WARM_UP = 500 * MS, LOG_SIZE = 1 << 20;

/* Forked workers share it. */
struct board {
	std::atomic<long> next_spike, planted, finished, calls, logged;
	struct {
		long id, cause, duration;
	} log[LOG_SIZE];
};

static board *shared;
static std::string shape;
static bool throws;
static long threshold, spikes;
static thread_local volatile long sink;

static long now()
{
	timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static void doze(long ns)
{
	timespec time = { ns / (1000 * MS), ns % (1000 * MS) };

	nanosleep(&time, nullptr);
}

KEPT void crunch()
{
	for (long end = now() + 2 * threshold; now() < end;)
		sink = sink + 1;
}

KEPT void back_off()
{
	doze(2 * threshold);
	sink = sink + 1;
}

/* The kernel copies the page tables under the lock that reading our memory needs. */
KEPT void save_in_background()
{
	for (long end = now() + 2 * threshold; now() < end;) {
		if (!fork())
			_exit(0);
	}
}

KEPT long finish(long id, long cause)
{
	if (cause == COMPUTE)
		crunch();
	if (cause == SLEEP)
		back_off();
	if (cause == FORK)
		save_in_background();
	if (cause && throws)
		throw id;
	return id + 1;
}

KEPT long handle(long id, long cause)
{
	return finish(id, cause) + cause;
}

/* It has no return instruction of its own. */
KEPT long handle_by_tail_call(long id, long cause)
{
	return finish(id, cause);
}

KEPT long other_handler(long id, long)
{
	doze(2 * threshold);
	return id;
}

static long (*volatile handler)(long, long) = handle;

template <int site> __attribute__((noinline)) static void call_from(long id, long cause)
{
	sink = sink + site * handle(id, cause);
}

KEPT void dispatch(long (*function)(long, long), long id, long cause)
{
	sink = sink + function(id, cause);
}

static void call_through_pointer(long id, long cause)
{
	dispatch(handler, id, cause);
}

static void call_with_tail(long id, long cause)
{
	sink = sink + handle_by_tail_call(id, cause);
}

static std::vector<void (*)(long, long)> callers = { call_from<1> };

static void serve_one(long id, long cause)
{
	long start = now();

	try {
		callers[id % callers.size()](id, cause);
	} catch (long) {
	}

	long duration = now() - start;
	long entry = duration >= threshold ? shared->logged++ : LOG_SIZE;

	if (entry < LOG_SIZE)
		shared->log[entry] = { id, cause, duration };
	shared->finished += cause != NONE;
}

static long due_cause(long time)
{
	long due = shared->next_spike;

	if (time < due ||
	    !shared->next_spike.compare_exchange_strong(due, time + 10 * MS + 4 * threshold))
		return NONE;

	long number = shared->planted++;

	return number >= spikes ? NONE : shape == "fork" ? FORK : number % 2 ? SLEEP : COMPUTE;
}

static void plant(long id, long cause)
{
	if (shape == "workers") {
		pid_t worker = fork();

		if (!worker) {
			serve_one(id, cause);
			_exit(0);
		}
		waitpid(worker, nullptr, 0);
		return;
	}
	serve_one(id, cause);
	/* A slow call of another function, from the same place, is none of the trigger's. */
	if (shape == "pointer")
		dispatch(other_handler, id, NONE);
}

static void serve(long thread, long threads, long rate)
{
	long period = std::max({ MS, threads * MS / 20, 1000 * MS * threads / rate });
	long batch = rate * period / (1000 * MS) / threads, id = thread << 32;

	for (long next = now() + period * thread / threads; shared->finished < spikes;) {
		doze(std::max(next - now(), 0L));
		next = std::max(next + period, now() - period);
		for (long i = 0; i < batch; i++)
			serve_one(++id, NONE);
		if (long cause = due_cause(now()))
			plant(++id, cause);
		shared->calls += batch;
	}
}

int main(int argc, char **argv)
{
	if (argc != 6)
		return 2;

	long threads = atol(argv[2]), rate = atol(argv[3]);
	std::vector<char> ballast(argv[1] == std::string("fork") ? 256 << 20 : 0, 1);
	std::vector<std::thread> pool;

	shape = argv[1];
	threshold = atol(argv[4]);
	spikes = atol(argv[5]);
	throws = shape == "exception";
	shared = (board *)mmap(nullptr, sizeof(board), PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	shared->next_spike = __LONG_MAX__;
	if (shape == "sites")
		callers = { call_from<1>, call_from<2>, call_from<3>, call_from<4>, call_from<5>,
			    call_from<6>, call_from<7>, call_from<8>, call_from<9>, call_from<10> };
	if (shape == "pointer" || shape == "tail")
		callers = { shape == "tail" ? call_with_tail : call_through_pointer };
	if (shape == "fork")
		signal(SIGCHLD, SIG_IGN);
	for (long thread = 0; thread < threads; thread++)
		pool.emplace_back(serve, thread, threads, rate);
	puts("ready");
	fflush(stdout);
	if (getchar() == EOF)
		_exit(0);

	long start = now();

	shared->calls = 0;
	shared->next_spike = start + WARM_UP;
	for (std::thread &thread : pool)
		thread.join();
	printf("calls %ld %ld\n", shared->calls.load(), now() - start);
	for (long i = 0; i < std::min(shared->logged.load(), LOG_SIZE); i++)
		printf("%ld %ld %ld\n", shared->log[i].id, shared->log[i].cause,
		       shared->log[i].duration);
}
