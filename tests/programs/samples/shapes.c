/* Spends the same CPU time in each of the shapes of stack named on the command line. */
#include <alloca.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Neither inlined nor cloned, and the barrier after each call keeps it from being a tail call. */
#define FRAME __attribute__((noinline, noipa))
#define AFTER_CALL() __asm__ volatile("" ::: "memory")

static uint64_t budget_ns;
static volatile sig_atomic_t is_handled;

static uint64_t cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

#define FOR_THE_BUDGET for (uint64_t end = cpu_time() + budget_ns; cpu_time() < end;)

FRAME static void leaf(void)
{
	for (int i = 0; i < 200000; i++)
		__asm__ volatile("");
}

FRAME static void spin(void)
{
	FOR_THE_BUDGET
	leaf();
}

static inline __attribute__((always_inline)) void inlined_step(void)
{
	spin(); /* line: inlined_step */
	AFTER_CALL();
}

FRAME static void plain(void)
{
	inlined_step(); /* line: plain */
}

/* The frame is then found through %rbp, and through an expression once the stack is realigned. */
#define REALIGN()                      \
	_Alignas(64) char aligned[64]; \
	__asm__ volatile("" ::"r"(aligned), "r"(alloca(budget_ns % 7 + 1)))

FRAME static void realigned(void)
{
	REALIGN();
	spin();
	AFTER_CALL();
}

FRAME static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

FRAME static void callback(void)
{
	static int numbers[5000];

	FOR_THE_BUDGET
	{
		for (unsigned i = 0; i < 5000; i++)
			numbers[i] = (int)(i * 7919 % 5003);
		qsort(numbers, 5000, sizeof(int), compare);
	}
}

FRAME static void handler(int number)
{
	spin();
	is_handled = number;
}

FRAME static void interrupted(void)
{
	signal(SIGALRM, handler);
	ualarm(1000, 0);
	while (!is_handled)
		continue;
}

FRAME static void vdso(void)
{
	struct timespec now;

	FOR_THE_BUDGET
	{
		for (int i = 0; i < 2000; i++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	}
}

FRAME static void *start_thread_here(void *work)
{
	((void (*)(void))work)();
	return work;
}

FRAME static void thread(void)
{
	pthread_t other;

	pthread_create(&other, NULL, start_thread_here, spin);
	pthread_join(other, NULL);
}

FRAME static void recurse(int depth)
{
	char room[256];

	__asm__ volatile("" ::"r"(room));
	depth ? recurse(depth - 1) : spin();
	AFTER_CALL();
}

FRAME static void deep(void)
{
	recurse(300);
	AFTER_CALL();
}

/* Most pages of its frame are never touched. */
FRAME static void with_large_frame(void (*work)(void))
{
	char room[100000];

	__asm__ volatile("" ::"r"(room));
	work();
	AFTER_CALL();
}

FRAME static void large(void)
{
	with_large_frame(spin);
	AFTER_CALL();
}

FRAME static void large_thread(void)
{
	pthread_t other;

	pthread_create(&other, NULL, start_thread_here, large);
	pthread_join(other, NULL);
}

FRAME static void large_realigned(void)
{
	REALIGN();
	large();
	AFTER_CALL();
}

/* The frame is smaller than a copy, and has untouched pages too. */
FRAME static void sparse(void)
{
	char room[20000];

	__asm__ volatile("" ::"r"(room));
	spin();
	AFTER_CALL();
}

FRAME static void block(void)
{
	poll(NULL, 0, (int)(budget_ns / 1000000));
	AFTER_CALL();
}

FRAME static void large_wait(void)
{
	with_large_frame(block);
	AFTER_CALL();
}

FRAME static int compare_at_length(const void *a, const void *b)
{
	large();
	return compare(a, b);
}

FRAME static void large_callback(void)
{
	qsort((int[]){ 2, 1 }, 2, sizeof(int), compare_at_length);
	AFTER_CALL();
}

/* Calls `work` with %rbp set to `pointer`, as code without frame pointers may. */
void with_rbp(void (*work)(void), void *pointer);
__asm__(".type with_rbp, @function\n"
	"with_rbp: .cfi_startproc\n"
	"	push %rbp; .cfi_adjust_cfa_offset 8; .cfi_offset rbp, -16\n"
	"	mov %rsi, %rbp\n"
	"	call *%rdi\n"
	"	pop %rbp; .cfi_adjust_cfa_offset -8\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size with_rbp, . - with_rbp");

/* Its data looks like a chain of frames: an old return address, and then a secret. */
FRAME static void misleading(void)
{
	uint64_t last[] = { 0, budget_ns + 0x5ec2e70000000000 };
	void *first[] = { last, __builtin_return_address(0) };

	with_rbp(large, first);
	AFTER_CALL();
}

FRAME static void faults(void)
{
	const size_t size = 1 << 20;

	FOR_THE_BUDGET
	{
		volatile char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
					    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		for (size_t i = 0; i < size; i += 4096)
			pages[i] = 1;
		munmap((void *)pages, size);
	}
}

FRAME static void nap(void)
{
	nanosleep(&(struct timespec){ budget_ns / 1000000000, budget_ns % 1000000000 }, NULL);
	AFTER_CALL();
}

FRAME __attribute__((noreturn)) static void never_returns(void)
{
	spin();
	_exit(0);
}

/* The call is its last instruction, so the return address is outside it. */
FRAME static void last_call(void)
{
	never_returns();
}

/* Usage: shapes MILLISECONDS SHAPE... */
int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} shapes[] = {
		{ "plain", plain },
		{ "realigned", realigned },
		{ "callback", callback },
		{ "vdso", vdso },
		{ "interrupted", interrupted },
		{ "thread", thread },
		{ "deep", deep },
		{ "large", large },
		{ "large_realigned", large_realigned },
		{ "large_thread", large_thread },
		{ "large_wait", large_wait },
		{ "large_callback", large_callback },
		{ "sparse", sparse },
		{ "misleading", misleading },
		{ "faults", faults },
		{ "nap", nap },
		{ "last_call", last_call },
	};

	budget_ns = strtoull(argv[1], NULL, 10) * 1000000;
	for (int i = 2; i < argc; i++) {
		for (size_t j = 0; j < sizeof(shapes) / sizeof(shapes[0]); j++) {
			if (strcmp(argv[i], shapes[j].name) == 0)
				shapes[j].run();
		}
	}
	return 0;
}
