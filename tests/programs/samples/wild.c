/* usage: wild KIND [thread] [handler]
 * Crashes where its own registers do not lead to its callers. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../stacks/opaque.h"

#define STACK_SIZE (256 << 10)

static void (*volatile callback)(void);
static volatile long sink;
static const char *kind;
static int has_handler;

OPAQUE static void call(void)
{
	callback();
	sink++;
}

/* Its frame is larger than any copy of the stack. */
OPAQUE static void roomy(void)
{
	volatile char room[100000];

	room[0] = 1;
	call();
	sink += room[0];
}

OPAQUE static void jump(void)
{
	callback();
}

/* Returns to address 0. Above that lies an address which an earlier call could have left. */
void smash(void);
__asm__(".type smash, @function\n"
	"smash: push (%rsp)\n"
	"	push $0\n"
	"	ret\n"
	".size smash, . - smash");

OPAQUE static void pong(void);

OPAQUE static void ping(void)
{
	volatile char room[3000];

	room[0] = 1;
	if (kind)
		pong();
	sink += room[0];
}

OPAQUE static void pong(void)
{
	volatile char room[3000];

	room[0] = 1;
	ping();
	sink += room[0];
}

/* Runs for less than a sample period, and then crashes in the C library or by a wild call. */
OPAQUE static void linger(void)
{
	static const char *volatile nothing;

	for (int i = 0; i < 500000; i++)
		sink++;
	if (kind[strlen("late-")] == 'n')
		callback();
	sink += (long)strlen(nothing);
}

OPAQUE static void handler(int number)
{
	signal(number, SIG_DFL);
	abort();
}

OPAQUE static void *dispatch(void *unused)
{
	stack_t own = { malloc(STACK_SIZE), .ss_size = STACK_SIZE };

	if (has_handler) {
		sigaltstack(&own, NULL);
		sigaction(SIGSEGV,
			  &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
			  NULL);
	}
	if (strcmp(kind, "heap") == 0)
		callback = (void (*)(void))own.ss_sp;
	if (strcmp(kind, "unmapped") == 0)
		callback = (void (*)(void))0x123456780;
	if (strcmp(kind, "overflow") == 0)
		ping();
	else if (strcmp(kind, "jump") == 0)
		jump();
	else if (strcmp(kind, "roomy") == 0)
		roomy();
	else if (strcmp(kind, "late-null") == 0 || strcmp(kind, "late-library") == 0)
		linger();
	else if (strcmp(kind, "smash") == 0)
		smash();
	else
		call();
	sink++;
	return unused;
}

int main(int argc, char **argv)
{
	pthread_attr_t attributes;
	pthread_t thread;

	kind = argv[1];
	has_handler = strcmp(argv[argc - 1], "handler") == 0;
	if (argc < 3 || strcmp(argv[2], "thread") != 0)
		return dispatch(NULL) != NULL;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_create(&thread, &attributes, dispatch, NULL);
	return pthread_join(thread, NULL);
}
