/* Prints how many nanoseconds one rdtsc takes. */
#include <stdio.h>
#include <time.h>

#define READS 5000000

int main(void)
{
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < READS; i++)
		__asm__ volatile("rdtsc" ::: "rax", "rdx");
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%f\n",
	       (1e9 * (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec)) /
		       READS);
	return 0;
}
