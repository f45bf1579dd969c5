/* Static, inlined, cold and assembly functions, and calls into the C library. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline, used))

static volatile int total;

OUT_OF_LINE __attribute__((cold)) void complain(void)
{
	total = -1;
}

OUT_OF_LINE void book(int amount) /* line of book */
{
	total += amount;
}

INLINE void check_limit(int amount)
{
	if (total < amount) /* line of the limit */
		total = 0;
}

INLINE void settle(int amount)
{
	book(amount); /* line of the call to book */
	total++;
}

INLINE void process(int amount)
{
	settle(amount); /* line of the call to settle */
	check_limit(amount);
}

OUT_OF_LINE int handle(int amount) /* line of handle */
{
	if (amount == 3) {
		complain();
		book(-amount);
		return 1;
	}
	process(amount); /* line of the call to process */
	return total;
}

/* A label with no type and no size. */
__asm__(".pushsection .text\n"
	"bare_label: nop\n"
	"	ret\n"
	".popsection");
void bare_label(void);

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

int main(int argc, char **argv)
{
	int results[40];
	char *volatile text = malloc(100);

	for (int i = 0; i < 40; i++)
		results[i] = handle(i * argc);
	bare_label();
	qsort(results, 40, sizeof(int), compare);
	snprintf(text, 100, "%d %g %zu", results[0], results[39] / 3.0, strlen(argv[0]));
	puts(text);
	free(text);
	return 0;
}
