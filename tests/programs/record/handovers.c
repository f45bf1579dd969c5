/* Hands over from one thread or process to another, by each of the means that its arguments name.
 *
 * `wait_for` waits while `wake_up`, elsewhere, computes and then ends the wait. An innocent thread
 * keeps busy throughout, and makes calls of the same kinds on objects of its own. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define IS(name) (strcmp(means, name) == 0)

static const char *means;
static int ends[2], semaphore_set;
static pid_t waiter_pid, waker_pid;
static pthread_t waker_thread;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t *semaphore;
static volatile int is_done;

static void check(long result)
{
	if (result < 0) {
		perror(means);
		exit(1);
	}
}

/* A millisecond of modelled time is 31,250 pauses, which write next to no trace. */
KEPT void compute(long ms)
{
	for (long i = 0; i < ms * 31250; i++)
		__builtin_ia32_pause();
}

KEPT void *innocent(void *unused)
{
	int own[2];
	char byte = 0;

	check(socketpair(AF_UNIX, SOCK_STREAM, 0, own));
	while (!is_done) {
		for (int i = 0; i < 3000; i++)
			__builtin_ia32_pause();
		check(write(own[0], &byte, 1));
		check(read(own[1], &byte, 1));
	}
	return unused;
}

static void connect_ends(int family)
{
	struct sockaddr_storage address = { .ss_family = (sa_family_t)family };
	socklen_t size = family == AF_UNIX ? sizeof(sa_family_t) : sizeof(struct sockaddr_in);
	int listener = socket(family, SOCK_STREAM, 0);

	if (family == AF_INET)
		((struct sockaddr_in *)&address)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	check(bind(listener, (struct sockaddr *)&address, size));
	check(listen(listener, 1));
	size = sizeof(address);
	check(getsockname(listener, (struct sockaddr *)&address, &size));
	ends[1] = socket(family, SOCK_STREAM, 0);
	check(connect(ends[1], (struct sockaddr *)&address, size));
	check(ends[0] = accept(listener, NULL, NULL));
}

static void prepare(void)
{
	if (IS("unix") || IS("select"))
		connect_ends(AF_UNIX);
	else if (IS("tcp"))
		connect_ends(AF_INET);
	else if (IS("eventfd"))
		ends[0] = ends[1] = eventfd(0, 0);
	else if (IS("sysv"))
		check(semaphore_set = semget(IPC_PRIVATE, 1, 0600));
	else
		check(pipe(ends));
}

/* Its real timeouts pass long before the waker has done. */
static void await_input(int fd)
{
	struct epoll_event event = { EPOLLIN, { .u64 = 77 } };
	char bytes[sizeof(struct signalfd_siginfo)];
	fd_set set;

	if (IS("poll")) {
		check(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 6) - 1);
	} else if (IS("select")) {
		FD_ZERO(&set);
		FD_SET(fd, &set);
		check(select(fd + 1, &set, NULL, NULL, &(struct timeval){ .tv_usec = 6000 }) - 1);
	} else if (IS("eventfd") || IS("signalfd") || IS("tcp")) {
		int epoll = epoll_create1(0);

		check(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
		check(epoll_wait(epoll, &event, 1, IS("tcp") ? -1 : 6) - 1);
	}
	check(read(fd, bytes, sizeof(bytes)));
}

static void await_condition(void)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_nsec += IS("timeout") ? 2000000 : 6000000;
	deadline.tv_sec += deadline.tv_nsec / 1000000000;
	deadline.tv_nsec %= 1000000000;
	pthread_mutex_lock(&mutex);
	check((pthread_cond_timedwait(&condition, &mutex, &deadline) != 0) == IS("timeout") ? 0
											    : -1);
	pthread_mutex_unlock(&mutex);
}

KEPT void wait_for(void)
{
	sigset_t set;

	sigemptyset(&set);
	if (IS("mutex")) {
		pthread_mutex_lock(&mutex);
		pthread_mutex_unlock(&mutex);
	} else if (IS("condition") || IS("timeout")) {
		await_condition();
	} else if (IS("sleep")) {
		usleep(2000);
	} else if (IS("join")) {
		pthread_join(waker_thread, NULL);
	} else if (IS("exit")) {
		check(waitpid(waker_pid, NULL, 0));
	} else if (IS("semaphore")) {
		check(sem_wait(semaphore));
	} else if (IS("sysv")) {
		check(semop(semaphore_set, &(struct sembuf){ .sem_op = -1 }, 1));
		semctl(semaphore_set, 0, IPC_RMID);
	} else if (IS("flock")) {
		check(flock(open("lock", O_RDONLY), LOCK_SH));
	} else if (IS("signal")) {
		sigsuspend(&set);
	} else if (IS("signalfd")) {
		sigaddset(&set, SIGUSR1);
		await_input(signalfd(-1, &set, 0));
	} else {
		await_input(ends[0]);
	}
}

KEPT void *wake_up(void *unused)
{
	long one = 1;

	if (IS("mutex"))
		pthread_mutex_lock(&mutex);
	if (IS("flock"))
		check(flock(creat("lock", 0600), LOCK_EX));
	compute(4);
	if (IS("mutex"))
		pthread_mutex_unlock(&mutex);
	else if (IS("condition"))
		pthread_cond_signal(&condition);
	else if (IS("semaphore"))
		sem_post(semaphore);
	else if (IS("sysv"))
		semop(semaphore_set, &(struct sembuf){ .sem_op = 1 }, 1);
	else if (IS("signal") || IS("signalfd"))
		kill(waiter_pid, SIGUSR1);
	else if (!IS("hangup") && !IS("flock"))
		check(write(ends[1], &one, sizeof(one)));
	return unused;
}

static void hand_over(void)
{
	int is_thread = IS("mutex") || IS("condition") || IS("timeout") || IS("sleep") ||
			IS("join") || IS("eventfd") || IS("poll");

	prepare();
	if (is_thread) {
		pthread_create(&waker_thread, NULL, wake_up, NULL);
	} else if ((waker_pid = fork()) == 0) {
		wake_up(NULL);
		_exit(0);
	}
	if (IS("hangup"))
		close(ends[1]);
	usleep(500);
	wait_for();
	if (!is_thread)
		waitpid(waker_pid, NULL, 0);
	else if (!IS("join"))
		pthread_join(waker_thread, NULL);
}

static void on_signal(int number)
{
	(void)number;
}

int main(int argc, char **argv)
{
	pthread_t bystander;
	sigset_t set;

	waiter_pid = getpid();
	signal(SIGUSR1, on_signal);
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigprocmask(SIG_BLOCK, &set, NULL);
	semaphore = mmap(NULL, sizeof(*semaphore), PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	sem_init(semaphore, 1, 0);
	means = "start";
	pthread_create(&bystander, NULL, innocent, NULL);
	for (int i = 1; i < argc; i++) {
		means = argv[i];
		hand_over();
	}
	is_done = 1;
	pthread_join(bystander, NULL);
	return 0;
}
