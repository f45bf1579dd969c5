/* usage: crash [abort]
 * Uses an entry after its 50th request has dropped it, while another thread waits. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "../stacks/opaque.h"

static volatile int sink;
static int *entry;

OPAQUE static void *idle(void *unused)
{
	while (pause() < 0)
		;
	return unused;
}

OPAQUE static void drop_entry(void)
{
	free(entry);
	entry = NULL;
}

OPAQUE static int use_entry(int checks)
{
	if (checks && !entry)
		abort(); /* the abort */
	return *entry; /* the fault */
}

OPAQUE static void handle(int number, int checks)
{
	if (number == 50)
		drop_entry();
	sink += use_entry(checks); /* the call in handle */
}

int main(int argc, char **argv)
{
	pthread_t thread;

	entry = calloc(1, sizeof(*entry));
	pthread_create(&thread, NULL, idle, argv);
	usleep(1000);
	for (int number = 0;; number++)
		handle(number, argc > 1); /* the call in main */
}
