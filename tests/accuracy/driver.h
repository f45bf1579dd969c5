/*
 * What a generated C service is made of. source.py writes its functions and `service`; driver.c
 * runs them on threads, and reports each call as the kernel saw it. driver.go is the same for Go.
 *
 * What takes time is a macro, so that the time is spent in a generated function, whose name is
 * random.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_ROLES 32
#define LINKS 5
#define PAGE 4096
#define BLOCK (1 << 20)

struct call {
	uint64_t id;
	bool planted;
	uint64_t plant_ns; /* spent at the place of the plant */
};

typedef uint64_t function(uint64_t x, struct call *c);

enum part {
	VICTIM,
	WORKER,
	NEIGHBOUR,
	HELPER,
	RIVAL,
	HANDLER,
	CHILD,
	CALLBACK
};

struct role {
	const char *name;
	enum part part;
	function *run;
	unsigned gap_us; /* between its calls */
};

struct service {
	struct role roles[MAX_ROLES]; /* the victim first */
	const char *schedule; /* the victim's calls: '!' is planted, '.' is not */
	unsigned first_helper; /* the role that starts before a planted call, or 0 */
	unsigned fork_us; /* how long a fork is to take */
	bool modelled;
	void (*prepare)(void), (*serve)(void); /* of jobs.h, in place of the victim's calls */
};

/* One thread waits for another through one of these. */
struct link {
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	pthread_spinlock_t spin;
	int pipe[2];
	bool open;
};

extern const struct service service;
extern struct link links[LINKS];
extern sem_t kicks[MAX_ROLES];
extern pthread_t victim;
extern uint64_t rounds_per_ms;
extern _Atomic bool done;
extern char *fresh, *fresh_end, *block;
extern int scratch;

static inline void require(bool fine, const char *what)
{
	if (!fine) {
		perror(what);
		_exit(1);
	}
}

uint64_t now(void);
uint64_t run_queue_delay(void);
/* Makes and records one call of the role on this thread, and returns when that began. */
uint64_t perform(unsigned role, bool planted);
struct timespec deadline(unsigned us);
void be_child(unsigned role);
bool resumed(void);

#define FOUR(step) step step step step
#define WORK(us)                                                       \
	for (uint64_t n = (us)*rounds_per_ms / 1000 + 1; n > 0; n--) { \
		FOUR(FOUR(x = x * x + 1;))                             \
	}
#define NAP(us) nanosleep(&(struct timespec){ .tv_nsec = (us)*1000L }, NULL)
