/* Does 1,000 pieces of work, on one thread or on a thread each: many THREADS */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	PIECES = 1000,
	WORDS = 100
};

static __attribute__((noinline)) void checkpoint(void)
{
	__asm__ volatile("");
}

static int compare_words(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void *do_piece(void *number)
{
	char words[WORDS][24];

	for (size_t i = 0; i < WORDS; i++)
		snprintf(words[i], sizeof(words[i]), "%zu",
			 (i + (size_t)number) * 2654435761u % 1000003);
	qsort(words, WORDS, sizeof(words[0]), compare_words);
	checkpoint();
	return NULL;
}

int main(int argc, char **argv)
{
	for (size_t piece = 0; piece < PIECES; piece++) {
		pthread_t thread;

		if (argc < 2 || strcmp(argv[1], "1") == 0)
			do_piece((void *)piece);
		else if (pthread_create(&thread, NULL, do_piece, (void *)piece) ||
			 pthread_join(thread, NULL))
			return 1;
	}
	return 0;
}
