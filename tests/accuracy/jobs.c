/* Runs a generated service's queue or event loop. clients.c is at the other end of the sockets. */
#include "tests/accuracy/jobs.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>

#define MAX_EVENTS (MAX_CONNECTIONS + 3)
#define MAX_ROUNDS (4 * MAX_JOBS)
#define TIMER_NS 100000

/* What the recorder times lies between two readings of the clock. */
struct moment {
	uint64_t before, after;
};

struct job {
	struct job *next;
	struct call call; /* its address is the key */
	unsigned connection;
	pid_t tid;
	uint64_t served_ns;
	struct moment read, reply;
};

struct queue {
	pthread_mutex_t mutex;
	pthread_cond_t filled;
	struct job *first, *last;
	bool is_closed;
};

/* From one epoll_wait to the next. */
struct round {
	uint64_t start_ns, end_ns;
	uint64_t delay_ns; /* for a CPU, in the wait before it */
	bool slept; /* in that wait */
};

static struct job all[MAX_JOBS], chores[MAX_JOBS];
static struct round rounds[MAX_ROUNDS];
static struct queue queues[MAX_WORKERS], answered;
static sem_t replies[MAX_CONNECTIONS];
static int sockets[MAX_CONNECTIONS];
static unsigned worker_count, round_count, accepted, hung_up;
static int listener, poller, timer, doorbell;

/* ---- Queues */

static void queue_init(struct queue *queue)
{
	pthread_mutex_init(&queue->mutex, NULL);
	pthread_cond_init(&queue->filled, NULL);
}

static void queue_push(struct queue *queue, struct job *job)
{
	pthread_mutex_lock(&queue->mutex);
	job->next = NULL;
	*(queue->first ? &queue->last->next : &queue->first) = job;
	queue->last = job;
	pthread_mutex_unlock(&queue->mutex);
	pthread_cond_signal(&queue->filled);
}

static struct job *queue_pop(struct queue *queue, bool waits)
{
	pthread_mutex_lock(&queue->mutex);
	while (waits && !queue->first && !queue->is_closed)
		pthread_cond_wait(&queue->filled, &queue->mutex);
	struct job *job = queue->first;
	queue->first = job ? job->next : NULL;
	pthread_mutex_unlock(&queue->mutex);
	return job;
}

static void queue_close(struct queue *queue)
{
	pthread_mutex_lock(&queue->mutex);
	queue->is_closed = true;
	pthread_mutex_unlock(&queue->mutex);
	pthread_cond_broadcast(&queue->filled);
}

/* ---- A job's way */

static bool brings_plant(const struct job *job, enum origin origin)
{
	return jobs.origin == origin && service.schedule[job->call.id] == '!';
}

/* The other argument is the same for every job, so that it cannot serve as the key. */
static void call_with_key(function *run, unsigned key, struct job *job)
{
	static struct call nobody;
	run(key == 0 ? (uintptr_t)&job->call : 0, key == 1 ? &job->call : &nobody);
}

static void handle(struct job *job)
{
	job->tid = gettid();
	job->served_ns = perform(jobs.handler, brings_plant(job, IN_JOB));
}

static void reply(struct job *job)
{
	job->reply.before = now();
	if (jobs.transport == KEYED)
		call_with_key(jobs.finish, jobs.finish_key, job);
	else
		require(write(sockets[job->connection], "+", 1) == 1, "reply");
	job->reply.after = now();
	if (jobs.transport == KEYED)
		sem_post(&replies[job->connection]);
}

static void follow_up(const struct job *job)
{
	if (brings_plant(job, AFTER_REPLY))
		perform(0, true);
	if (brings_plant(job, CHORE) && !worker_count)
		timerfd_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = TIMER_NS },
				NULL);
}

/* ---- The pool */

static void submit(struct job *job)
{
	struct queue *queue = &queues[jobs.shares_queue ? 0 : job->connection % worker_count];
	queue_push(queue, job);
	if (brings_plant(job, CHORE)) {
		chores[job->call.id].call.planted = true;
		queue_push(queue, &chores[job->call.id]);
	}
}

static void *take_jobs(void *argument)
{
	const char *const *name = argument;
	struct queue *queue = &queues[jobs.shares_queue ? 0 : name - jobs.workers];
	prctl(PR_SET_NAME, *name);
	for (struct job *job; (job = queue_pop(queue, true));) {
		if (job->call.planted) {
			perform(0, true);
			continue;
		}
		handle(job);
		if (jobs.defers) {
			queue_push(&answered, job);
			eventfd_write(doorbell, 1);
		} else {
			reply(job);
		}
		follow_up(job);
	}
	return NULL;
}

static void produce(void)
{
	/* A worker that it wakes must not keep it from making the jobs that are to wait. */
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 });
	for (unsigned id = 0, count = 0; service.schedule[id]; id++) {
		struct job *job = &all[id];
		if (service.schedule[id] == ' ') {
			NAP(jobs.pause_us);
			continue;
		}
		job->connection = count++ % jobs.connections;
		while (count > jobs.connections && sem_wait(&replies[job->connection]) != 0)
			;
		job->read.before = now();
		call_with_key(jobs.enqueue, jobs.enqueue_key, job);
		job->read.after = now();
		submit(job);
	}
}

/* ---- The event loop */

static void watch(int fd)
{
	struct epoll_event event = { EPOLLIN, { .fd = fd } };
	require(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) == 0, "epoll_ctl");
}

static void accept_client(void)
{
	require(accepted < jobs.connections, "too many clients");
	sockets[accepted] = accept(listener, NULL, NULL);
	watch(sockets[accepted++]);
}

/* NULL if the client has hung up. */
static struct job *read_request(int fd)
{
	uint32_t id;
	uint64_t before = now();
	if (read(fd, &id, sizeof(id)) != sizeof(id)) {
		close(fd);
		hung_up++;
		return NULL;
	}
	require(id < MAX_JOBS, "request");
	struct job *job = &all[id];
	job->read = (struct moment){ before, now() };
	while (sockets[job->connection] != fd)
		job->connection++;
	return job;
}

static void serve_batch(struct job **batch, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		handle(batch[i]);
	for (unsigned i = 0; i < count; i++)
		reply(batch[i]);
	for (unsigned i = 0; i < count; i++)
		follow_up(batch[i]);
}

static void serve_events(const struct epoll_event *events, int count)
{
	struct job *batch[MAX_EVENTS], *job;
	unsigned batch_size = 0;
	uint64_t ticks = 0, rings;

	for (int i = 0; i < count; i++) {
		int fd = events[i].data.fd;
		if (fd == listener) {
			accept_client();
		} else if (fd == timer) {
			require(read(timer, &ticks, sizeof(ticks)) > 0, "timer");
		} else if (fd == doorbell) {
			eventfd_read(doorbell, &rings);
			while ((job = queue_pop(&answered, false)))
				reply(job);
		} else if ((job = read_request(fd))) {
			if (worker_count)
				submit(job);
			else if (jobs.defers)
				batch[batch_size++] = job;
			else
				serve_batch(&job, 1);
		}
	}
	serve_batch(batch, batch_size);
	if (ticks)
		perform(0, true);
}

static long sleep_count(void)
{
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static void run_loop(void)
{
	struct epoll_event events[MAX_EVENTS];
	while (hung_up < jobs.connections) {
		require(round_count < MAX_ROUNDS, "too many rounds");
		uint64_t delay = run_queue_delay();
		long sleeps = sleep_count();
		if (round_count)
			rounds[round_count - 1].end_ns = now();
		int count = epoll_wait(poller, events, MAX_EVENTS, -1);
		struct round *round = &rounds[round_count++];
		round->start_ns = now();
		round->delay_ns = run_queue_delay() - delay;
		round->slept = sleep_count() != sleeps;
		serve_events(events, count);
	}
	rounds[round_count - 1].end_ns = now();
}

/* ---- Start and end */

static void listen_for_clients(void)
{
	struct sockaddr_in tcp = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	struct sockaddr_un local = { AF_UNIX, SOCKET_PATH };
	bool is_tcp = jobs.transport == TCP;
	struct sockaddr *address = is_tcp ? (void *)&tcp : (void *)&local;
	socklen_t size = is_tcp ? sizeof(tcp) : sizeof(local);

	unlink(SOCKET_PATH);
	listener = socket(address->sa_family, SOCK_STREAM, 0);
	require(listener >= 0 && bind(listener, address, size) == 0 &&
			listen(listener, MAX_CONNECTIONS) == 0 &&
			getsockname(listener, address, &size) == 0,
		"listen");
	dprintf(1, "port %u\n", ntohs(tcp.sin_port));
}

void jobs_prepare(void)
{
	require(strlen(service.schedule) <= MAX_JOBS, "too many jobs");
	for (unsigned id = 0; id < MAX_JOBS; id++)
		all[id].call.id = id;
	while (jobs.workers[worker_count])
		queue_init(&queues[worker_count++]);
	queue_init(&answered);
	for (unsigned i = 0; i < jobs.connections; i++)
		sem_init(&replies[i], 0, 0);
	if (jobs.transport == KEYED)
		return;
	listen_for_clients();
	poller = epoll_create1(0);
	timer = timerfd_create(CLOCK_MONOTONIC, 0);
	doorbell = eventfd(0, 0);
	watch(listener);
	watch(timer);
	watch(doorbell);
	while (jobs.connects_early && accepted < jobs.connections)
		accept_client();
}

static void report_jobs(void)
{
	for (const struct job *job = all; job < all + MAX_JOBS; job++)
		if (job->tid)
			printf("job %" PRIu64 " %d %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64
			       " %" PRIu64 "\n",
			       job->call.id, job->tid, job->read.before, job->read.after,
			       job->served_ns, job->reply.before, job->reply.after);
	for (const struct round *round = rounds; round < rounds + round_count; round++)
		printf("round %d %" PRIu64 " %" PRIu64 " %" PRIu64 " %d\n", gettid(),
		       round->start_ns, round->end_ns, round->delay_ns, round->slept);
}

void jobs_serve(void)
{
	pthread_t threads[MAX_WORKERS];
	unsigned count = worker_count;

	for (unsigned i = 0; i < count; i++)
		require(pthread_create(&threads[i], NULL, take_jobs, (void *)&jobs.workers[i]) == 0,
			"thread");
	if (jobs.transport == KEYED)
		produce();
	else
		run_loop();
	for (unsigned i = 0; i < count; i++)
		queue_close(&queues[i]);
	for (unsigned i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	report_jobs();
}
