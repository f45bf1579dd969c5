/* Work whose slowness is in no single call. It takes a mode, and prints how long the slow part
 * took.
 *
 *   queue     one thread queues jobs and another answers them; one job stands behind an export
 *   tailgate  the same, but that job is queued right after the export
 *   drowsy    as queue, but the export sleeps, in the very instruction that waits for jobs
 *   overlap   one thread has many jobs open; one stays open while others come and go
 *   flood     jobs begin and never end
 *   poll      a loop of polls, in which one turn is long
 */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline, noipa))
#define MS 1000000L
#define JOBS 120
#define SLOW_JOB 80
#define FLOOD 100000

static int queue[2];
static volatile long sink;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

APART void submit(long job)
{
	sink = job;
}

APART void finish(const char *status, long job)
{
	sink = job + *status;
}

APART void export_report(void)
{
	long start = now();

	while (now() < start + 200 * MS) {
		for (int i = 0; i < 20000; i++)
			sink += i;
	}
	printf("slow %ld\n", now() - start);
}

static void *work(void *unused)
{
	for (long job; read(queue[0], &job, sizeof(job)) > 0;) {
		if (job)
			finish("ok", job);
		else
			export_report();
	}
	return unused;
}

static void *work_drowsily(void *unused)
{
	for (long job; syscall(SYS_read, queue[0], &job, sizeof(job)) > 0;) {
		long start = now();

		if (!job && syscall(SYS_nanosleep, &(struct timespec){ 0, 200 * MS }, NULL) == 0)
			printf("slow %ld\n", now() - start);
	}
	return unused;
}

static void push(long job)
{
	if (write(queue[1], &job, sizeof(job)) < 0)
		exit(1);
}

static void run_queue(void *(*serve)(void *), long head_start)
{
	pthread_t worker;

	if (pipe(queue) < 0 || pthread_create(&worker, NULL, serve, NULL) != 0)
		exit(1);
	for (long job = 1; job <= JOBS; job++) {
		if (job == SLOW_JOB) {
			push(0);
			if (head_start)
				usleep(head_start / 1000);
		}
		submit(job);
		push(job);
		usleep(job == SLOW_JOB ? 300000 : 5000);
	}
	close(queue[1]);
	pthread_join(worker, NULL);
}

static void run_overlap(void)
{
	long start = now();

	submit(SLOW_JOB);
	/* A count of sleeps lasts as long in modelled time as by the real clock. */
	for (long job = JOBS; job < JOBS + 200; job++) {
		submit(job);
		usleep(1000);
		finish("ok", job);
	}
	finish("ok", SLOW_JOB);
	printf("slow %ld\n", now() - start);
}

int main(int count, char **words)
{
	const char *mode = count > 1 ? words[1] : "";

	setlinebuf(stdout);
	if (strcmp(mode, "queue") == 0)
		run_queue(work, 20 * MS);
	if (strcmp(mode, "drowsy") == 0)
		run_queue(work_drowsily, 20 * MS);
	if (strcmp(mode, "tailgate") == 0)
		run_queue(work, 0);
	if (strcmp(mode, "overlap") == 0)
		run_overlap();
	for (long job = 1; strcmp(mode, "flood") == 0 && job <= FLOOD; job++)
		submit(job);
	for (long job = 1; strcmp(mode, "poll") == 0 && job <= JOBS; job++) {
		poll(NULL, 0, 5);
		if (job == SLOW_JOB)
			export_report();
	}
	return 0;
}
