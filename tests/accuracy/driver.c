/* Runs a generated service. recorder.py has the other side of what is said on stdin and stdout. */
#include "tests/accuracy/driver.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define MAX_RECORDS 4096
/* A round of WORK is 34 instructions, of 0.25 ns each on the software engine's clock. */
#define MODELLED_ROUNDS_PER_MS (4000000 / 34)
#define FRESH_SIZE (1UL << 30)
#define PAGE_TABLE_SPAN (2UL << 20)

struct record {
	_Atomic bool whole;
	unsigned role;
	pid_t tid;
	uint64_t start_ns, wall_ns, cpu_ns, delay_ns;
	struct call call;
};

struct link links[LINKS];
sem_t kicks[MAX_ROLES];
pthread_t victim;
uint64_t rounds_per_ms = MODELLED_ROUNDS_PER_MS;
_Atomic bool done;
char *fresh, *fresh_end, *block;
int scratch;

static struct record records[MAX_RECORDS];
static _Atomic unsigned record_count;
static _Atomic uint64_t sink;
static struct call *victims_call;
static function *handler;
static int shared_cpu = -1; /* of the victim and its rival */

static uint64_t read_clock(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000UL + time.tv_nsec;
}

uint64_t now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

struct timespec deadline(unsigned us)
{
	uint64_t ns = read_clock(CLOCK_REALTIME) + us * 1000UL;
	return (struct timespec){ ns / 1000000000, ns % 1000000000 };
}

bool resumed(void)
{
	char byte;
	return poll(&(struct pollfd){ .fd = 0, .events = POLLIN }, 1, 0) > 0 &&
	       read(0, &byte, 1) >= 0;
}

/* How long this thread has waited for a CPU, in all. */
uint64_t run_queue_delay(void)
{
	char text[96] = "";
	int fd = open("/proc/thread-self/schedstat", O_RDONLY);
	require(fd >= 0 && read(fd, text, sizeof(text) - 1) > 0, "schedstat");
	close(fd);
	return strtoull(text + strcspn(text, " "), NULL, 10);
}

static struct record *measure(unsigned role, bool planted)
{
	unsigned id = record_count++;
	require(id < MAX_RECORDS, "too many calls");
	struct record *record = &records[id];
	*record = (struct record){ .role = role, .tid = gettid(), .call = { id, planted, 0 } };
	if (role == 0)
		victims_call = &record->call;

	uint64_t delay = run_queue_delay(), cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
	record->start_ns = now();
	sink = service.roles[role].run(id, &record->call);
	record->wall_ns = now() - record->start_ns;
	record->cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu;
	record->delay_ns = run_queue_delay() - delay;
	record->whole = true;
	return record;
}

/* A call that the recorder timed, and a holder's turn, must be in the records when the service
 * ends. */
static pthread_rwlock_t working = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void work(unsigned role, bool planted)
{
	pthread_rwlock_rdlock(&working);
	measure(role, planted);
	pthread_rwlock_unlock(&working);
}

static void report(const struct record *r)
{
	printf("call %u %d %d %d %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
	       r->role, r->call.planted, r->tid, r->tid, r->start_ns, r->wall_ns, r->cpu_ns,
	       r->delay_ns, r->call.plant_ns);
}

void be_child(unsigned role)
{
	report(measure(role, true));
	fflush(stdout);
	_exit(0);
}

static void dispatch(int number)
{
	sink = handler(number, victims_call);
	done = true;
}

static void await_kick(unsigned role)
{
	while (sem_wait(&kicks[role]) != 0)
		;
}

uint64_t perform(unsigned role, bool planted)
{
	if (planted && service.first_helper) {
		sem_post(&kicks[service.first_helper]);
		await_kick(0);
	}
	done = false;
	return measure(role, planted)->start_ns;
}

static void pin(void)
{
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(shared_cpu, &cpus);
	require(sched_setaffinity(0, sizeof(cpus), &cpus) == 0, "sched_setaffinity");
}

static void follow_schedule(void)
{
	if (shared_cpu >= 0) {
		pin();
		setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 15);
	}
	for (const char *next = service.schedule; *next; next++) {
		perform(0, *next == '!');
		NAP(service.roles[0].gap_us);
	}
}

static void *play(void *argument)
{
	const struct role *role = argument;
	unsigned index = role - service.roles;
	prctl(PR_SET_NAME, role->name);
	if (role->part == RIVAL)
		pin();
	/* Neighbours take only the time that nobody else wants, or they would be guilty. */
	if (role->part == NEIGHBOUR && !service.modelled)
		sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 });

	await_kick(index);
	while (role->part != VICTIM) {
		if (role->part == NEIGHBOUR)
			sink = role->run(index, &(struct call){ .id = sink });
		else
			work(index, role->part != WORKER);
		if (role->gap_us)
			NAP(role->gap_us);
		else
			await_kick(index);
	}
	victim = pthread_self();
	(service.serve ?: follow_schedule)();
	return NULL;
}

static void calibrate(void)
{
	uint64_t x = sink, least = UINT64_MAX;
	for (int i = 0; i < 5; i++) {
		uint64_t start = now();
		WORK(100)
		sink = x;
		uint64_t took = now() - start;
		least = took < least ? took : least;
	}
	rounds_per_ms = rounds_per_ms * 100000 / least;
}

static char *map(size_t size)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	require(memory != MAP_FAILED, "mmap");
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

/* A page table with one page in it takes a fork about as long to copy as it takes to make. */
static void grow_page_tables(void)
{
	for (uint64_t start = now(); now() - start < service.fork_us * 1000UL;) {
		volatile char *memory = map(256 * PAGE_TABLE_SPAN);
		memory[0] = 1; /* a fork skips a mapping that was never written */
		for (size_t table = 1; table < 256; table++)
			(void)memory[table * PAGE_TABLE_SPAN];
	}
}

static void set_up(void)
{
	if (!service.modelled)
		calibrate();
	for (struct link *link = links; link < links + LINKS; link++) {
		pthread_mutex_init(&link->mutex, NULL);
		pthread_cond_init(&link->changed, NULL);
		pthread_spin_init(&link->spin, PTHREAD_PROCESS_PRIVATE);
		require(pipe(link->pipe) == 0, "pipe");
	}
	fresh = map(FRESH_SIZE);
	fresh_end = fresh + FRESH_SIZE;
	block = map(BLOCK);
	scratch = open("scratch", O_WRONLY | O_CREAT | O_DIRECT | O_DSYNC, 0600);
	grow_page_tables();
	for (unsigned i = 0; service.roles[i].run; i++) {
		sem_init(&kicks[i], 0, 0);
		if (service.roles[i].part == RIVAL)
			shared_cpu = sched_getcpu();
		if (service.roles[i].part == HANDLER)
			handler = service.roles[i].run;
	}
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = dispatch, .sa_flags = SA_RESTART },
		  NULL);
}

int main(void)
{
	pthread_t threads[MAX_ROLES] = { 0 };
	char byte;

	set_up();
	if (service.prepare)
		service.prepare();
	for (unsigned i = 0; service.roles[i].run; i++)
		if (service.roles[i].part < HANDLER)
			require(pthread_create(&threads[i], NULL, play,
					       (void *)&service.roles[i]) == 0,
				"thread");
	dprintf(1, "pid %d\n", getpid());
	require(read(0, &byte, 1) == 1, "stdin");

	for (unsigned i = 0; service.roles[i].run; i++)
		if (service.roles[i].part <= NEIGHBOUR)
			sem_post(&kicks[i]);
	pthread_join(threads[0], NULL);
	pthread_rwlock_wrlock(&working);

	for (unsigned i = 0; i < record_count && i < MAX_RECORDS; i++)
		if (records[i].whole)
			report(&records[i]);
	puts("end");
	fflush(stdout);
	_exit(0);
}
