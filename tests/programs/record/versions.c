/* Waits for 300 ms, once. With -DOBSOLETE, it is bound to glibc's old version of the function. */
#include <pthread.h>
#include <string.h>
#include <time.h>

#ifdef OBSOLETE
__asm__(".symver pthread_cond_timedwait, pthread_cond_timedwait@GLIBC_2.2.5");
#endif

#define WAIT_NS 300000000

int main(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
	void *(*volatile copy)(void *, const void *, size_t) = memcpy;
	struct timespec now, end;

	clock_gettime(CLOCK_REALTIME, &now);
	copy(&end, &now, sizeof(end));
	end.tv_sec += (end.tv_nsec + WAIT_NS) / 1000000000;
	end.tv_nsec = (end.tv_nsec + WAIT_NS) % 1000000000;
	pthread_mutex_lock(&lock);
	pthread_cond_timedwait(&never, &lock, &end);
}
