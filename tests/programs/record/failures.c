/* Comes to the kind of end that its first argument names. The second is a count. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define IS(name) (strcmp(manner, name) == 0)

static const char *manner;
static long count;
static volatile long sink;
static sigjmp_buf recovery;
static sem_t has_begun;

KEPT void test_page(void)
{
	sink++;
}

/* Each call writes trace. */
KEPT void work(long calls)
{
	void (*volatile test)(void) = test_page;

	for (long i = 0; i < calls; i++)
		test();
}

KEPT void boom(volatile int *at)
{
	*at = 1; /* NOLINT(clang-analyzer-core.NullDereference): the planted crash */
}

static void on_fault(int number)
{
	if (IS("sleep-and-raise") || IS("sleep-and-abort"))
		usleep(300000); /* NOLINT(bugprone-signal-handler): as real crash handlers do */
	work(count);
	if (IS("recover") || IS("recover-and-abort"))
		siglongjmp(recovery, 1);
	if (IS("exit"))
		_exit(7);
	signal(number, SIG_DFL);
	if (IS("abort") || IS("sleep-and-abort"))
		abort();
	if (!IS("return"))
		raise(number);
}

static void *end_at_once(void *unused)
{
	return unused;
}

static void *wait_for_ever(void *unused)
{
	sem_post(&has_begun);
	pause();
	return unused;
}

static void start_threads(int joins)
{
	pthread_attr_t small_stack;
	pthread_t thread;

	sem_init(&has_begun, 0, 0);
	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, 65536);
	for (long i = 0; i < count; i++) {
		if (pthread_create(&thread, &small_stack, joins ? end_at_once : wait_for_ever,
				   NULL))
			exit(9);
		if (joins)
			pthread_join(thread, NULL);
		else
			sem_wait(&has_begun);
	}
}

static void truncate_plugin(void)
{
	void *library = dlopen("./plugin.so", RTLD_NOW);

	((void (*)(long))dlsym(library, "plugin_entry"))(7);
	dlclose(library);
	if (truncate("plugin.so", 0) < 0 || truncate("go-on", 1) < 0)
		abort();
}

static void map_too_often(void)
{
	for (long i = 0; i < count; i++)
		if (mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			 0) == MAP_FAILED)
			exit(9);
}

static void fault(void)
{
	signal(SIGSEGV, on_fault);
	for (volatile int i = 0; i < (IS("recover") ? 20 : 1); i++)
		if (!sigsetjmp(recovery, 1))
			boom(NULL);
	if (IS("recover-and-abort") && usleep(300000) == 0)
		abort();
}

int main(int argc, char **argv)
{
	manner = argv[1];
	count = argc > 2 ? atol(argv[2]) : 0;
	if (IS("joined-threads") || IS("live-threads")) {
		start_threads(IS("joined-threads"));
		boom(NULL);
	} else if (IS("truncate")) {
		truncate_plugin();
	} else if (IS("mappings")) {
		map_too_often();
	} else if (IS("daemon")) {
		/* It lives until its standard input ends. */
		return fork() == 0 && close(STDOUT_FILENO) == 0 && close(STDERR_FILENO) == 0 &&
		       read(STDIN_FILENO, &(char){ 0 }, 1) < 0;
	} else if (IS("child") && fork() > 0) {
		return wait(NULL) < 0;
	} else {
		fault();
	}
	return 0;
}
