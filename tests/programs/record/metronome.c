/* For two seconds, spends the first fifth of every millisecond in on_beat, and the rest in
 * off_beat. */
#include <time.h>

#define MS 1000000L
#define KEPT __attribute__((weak, noinline))

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

KEPT void on_beat(void)
{
	while (now() % MS < MS / 5)
		continue;
}

KEPT void off_beat(void)
{
	while (now() % MS >= MS / 5)
		continue;
}

int main(void)
{
	for (long end = now() + 2000 * MS; now() < end;) {
		on_beat();
		off_beat();
	}
	return 0;
}
