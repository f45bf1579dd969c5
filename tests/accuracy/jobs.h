/*
 * A generated service whose calls are jobs, which wait for a pool's worker or for an event loop.
 * source.py writes `jobs`; jobs.c serves them, and reports when each passed each point.
 *
 * Each character of the service's schedule is a job, whose id is its index, or else a space for a
 * pause. The jobs take the connections in turn, and each waits for the last reply on its own.
 */
#pragma once

#include "tests/accuracy/driver.h"

#define MAX_CONNECTIONS 16
#define MAX_WORKERS 4
#define MAX_JOBS 1024
#define SOCKET_PATH "socket"

enum transport {
	KEYED, /* no socket: a thread of the service makes the jobs */
	TCP,
	UNIX
};

/* Where the plant runs, for each '!' of the schedule. */
enum origin {
	IN_JOB,
	AFTER_REPLY,
	CHORE /* no request's work: a loop's timer, or an untimed entry in a queue */
};

struct jobs {
	enum transport transport;
	enum origin origin;
	unsigned handler; /* the role that serves a job. Role 0 has the plant */
	unsigned connections, pause_us;
	const char *workers[MAX_WORKERS + 1]; /* their names; an event loop has none */
	bool shares_queue; /* or else each worker has its own */
	/* A loop reads all that is ready before it serves any. A pool's loop sends the replies. */
	bool defers;
	bool connects_early; /* before the recorder attaches */
	function *enqueue, *finish;
	unsigned enqueue_key, finish_key; /* which of their arguments tells the job */
};

extern const struct jobs jobs;

void jobs_prepare(void);
void jobs_serve(void);
