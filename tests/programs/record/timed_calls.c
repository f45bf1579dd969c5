/* Calls that are hard to time. The first argument names a case, as the table at the end lists.
 * A planted slow call prints "slow NS", by the program's own clock. */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#include <x86intrin.h>

#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

/* Weak functions are never inlined, cloned or called with fewer arguments. */
#define KEPT __attribute__((weak, noinline))
#define SEMAPHORE __attribute__((section(".probes"))) volatile unsigned short
#define MS 1000000L

SEMAPHORE shop_order__start_semaphore, shop_order__done_semaphore;
static volatile long sink;
static const long slow_ms = 40;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static void spin(long ns)
{
	for (long end = now() + ns; now() < end;)
		sink++;
}

/* Its arguments live across a call, so that it begins with a push. */
KEPT void handle(long ms, const char *name, long number)
{
	if (ms)
		usleep((useconds_t)ms * 1000);
	sink += ms + number + (name != NULL);
}

/* A jump leads to the return address of `handle`, which stays on the stack after the call. */
KEPT void maybe_handle(int is_wanted, long ms, const char *name)
{
	if (__builtin_expect(is_wanted, 1))
		handle(ms, name, -7);
	sink++;
}

static void call_slowly(void)
{
	char name[] = "GET /\"a\"\t<b>";
	long start = now();

	maybe_handle(1, slow_ms, name);
	printf("slow %ld\n", now() - start);
	fflush(stdout);
}

static void call_often(long ms)
{
	for (long end = now() + ms * MS; now() < end; spin(20000))
		maybe_handle(1, 0, "quick");
}

static void once(void)
{
	maybe_handle(1, 0, "quick");
	call_slowly();
}

static void hot(void)
{
	call_often(500);
	/* The call is over, and the thread passes its return address much later. */
	maybe_handle(1, 0, "over");
	for (unsigned long long end = __rdtsc() + 200000000; __rdtsc() < end;)
		sink++;
	maybe_handle(0, 0, NULL);
	call_often(50);
	call_slowly();
}

/* Nearly all of its time is then the recorder's traps, however fast the machine is. */
static void only_calls(void)
{
	while (clock() < CLOCKS_PER_SEC) {
		for (int i = 0; i < 100; i++)
			maybe_handle(1, 0, "quick");
	}
}

static void *call_slowly_in_thread(void *unused)
{
	call_slowly();
	return unused;
}

static void hot_then_new_thread(void)
{
	pthread_t thread;

	call_often(500);
	pthread_create(&thread, NULL, call_slowly_in_thread, NULL);
	pthread_join(thread, NULL);
}

/* Only the child is busy, and it has only the breakpoints that it inherited. */
static void hot_child(void)
{
	if (fork()) {
		wait(NULL);
		return;
	}
	call_often(500);
	call_slowly();
}

KEPT void other_handler(long ms, const char *name, long number)
{
	usleep((useconds_t)ms * 1000);
	sink += number + (name != NULL);
}

KEPT void dispatch(void (*handler)(long, const char *, long), long ms)
{
	handler(ms, "", 0);
	sink++;
}

/* The slow call is of another function, from the same place. */
static void hot_through_pointer(void)
{
	for (long end = now() + 500 * MS; now() < end; spin(20000))
		dispatch(handle, 0);
	dispatch(handle, 0);
	dispatch(other_handler, 10 * slow_ms);
	dispatch(handle, slow_ms + 1);
}

/* Says when a uprobe has been put into `handle`. Then says, once its input ends, if that is gone.
 */
static void patched(void)
{
	const volatile unsigned char *code = (const void *)handle;

	for (int i = 0; i < 500 && *code != 0xcc; i++)
		call_often(20);
	puts(*code == 0xcc ? "int3" : "unchanged");
	fflush(stdout);
	getchar();
	call_often(1);
	puts(*code == 0xcc ? "int3" : "restored");
}

static void odd_strings(void)
{
	char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memset(pages, 'x', 4096);
	mprotect(pages + 4096, 4096, PROT_NONE);
	maybe_handle(1, 0, NULL);
	maybe_handle(1, 0, pages);
	maybe_handle(1, 0, pages + 4090);
}

/* ---- A fiber that returns on another thread */

static ucontext_t fiber, scheduler;

KEPT void parking(void)
{
	swapcontext(&fiber, &scheduler);
	sink++;
}

static void run_fiber(void)
{
	long start = now();

	parking();
	printf("slow %ld\n", now() - start);
}

static void *resume_fiber(void *unused)
{
	usleep((useconds_t)slow_ms * 1000);
	swapcontext(&scheduler, &fiber);
	return unused;
}

static void migrate(void)
{
	static char stack[1 << 16];
	pthread_t thread;

	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	fiber.uc_link = &scheduler;
	makecontext(&fiber, run_fiber, 0);
	swapcontext(&scheduler, &fiber);
	pthread_create(&thread, NULL, resume_fiber, NULL);
	pthread_join(thread, NULL);
}

/* ---- Calls that do not return */

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;
static jmp_buf escape;

KEPT void transfer(pthread_mutex_t *from, pthread_mutex_t *to, const char *name)
{
	pthread_mutex_lock(from);
	pthread_barrier_wait(&both_hold_one);
	pthread_mutex_lock(to);
	sink += name != NULL;
}

KEPT void *audit(void *unused)
{
	pthread_mutex_lock(&second);
	pthread_barrier_wait(&both_hold_one);
	pthread_mutex_lock(&first);
	sink++;
	return unused;
}

static void deadlock(void)
{
	char account[] = "savings";
	pthread_t thread;

	pthread_barrier_init(&both_hold_one, NULL, 2);
	pthread_create(&thread, NULL, audit, NULL);
	transfer(&first, &second, account);
	sink++;
}

KEPT void loop_for_ever(void)
{
	sink = 0;
	usleep(1);
	for (;;)
		sink++;
}

KEPT void failing(void)
{
	longjmp(escape, 1);
}

/* Neither call is stuck, though no return of either may be seen. */
static void leave_and_rest(void)
{
	maybe_handle(1, 0, "quick");
	if (!setjmp(escape))
		failing();
	usleep(400000);
}

/* ---- Probes */

KEPT void order(int number, const char *item, long ms)
{
	if (shop_order__start_semaphore)
		DTRACE_PROBE3(shop, order__start, number, item, 5);
	if (ms < 0)
		return; /* an error path, which skips the second probe */
	usleep((useconds_t)ms * 1000);
	if (shop_order__done_semaphore)
		DTRACE_PROBE(shop, order__done);
}

/* Waits until the recorder has gone, and tells how it has left the semaphores. */
static void orders(void)
{
	order(1, "tea", 0);
	order(2, "mud", -1);
	usleep((useconds_t)slow_ms * 1000);
	order(3, "jam", 0);
	order(-4, "pie", slow_ms);
	for (int i = 0; i < 500 && (shop_order__start_semaphore || shop_order__done_semaphore); i++)
		usleep(10000);
	printf("semaphores %d\n", shop_order__start_semaphore + shop_order__done_semaphore);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{ "once", once },
		{ "hot", hot },
		{ "hot-then-new-thread", hot_then_new_thread },
		{ "hot-child", hot_child },
		{ "hot-through-pointer", hot_through_pointer },
		{ "only-calls", only_calls },
		{ "patched", patched },
		{ "odd-strings", odd_strings },
		{ "migrate", migrate },
		{ "deadlock", deadlock },
		{ "loop", loop_for_ever },
		{ "leave-and-rest", leave_and_rest },
		{ "orders", orders },
	};

	for (size_t i = 0; argc > 1 && i < sizeof(cases) / sizeof(cases[0]); i++) {
		if (strcmp(argv[1], cases[i].name) == 0) {
			cases[i].run();
			return 0;
		}
	}
	return 2;
}
