/* Decodes jobs. Each thread has a worker of its own, which keeps its graph from job to job,
 * and from recording to recording. */
#pragma once

#include "pt-decode/output/definitions.h"
#include "pt-decode/pt/jobs/job.h"

struct worker;

/* Workers that wait for the run's next recording, which must be decoded with the same options. */
typedef ARRAY(struct worker *) idle_workers;

void idle_workers_free(idle_workers *idle);

/* worker_hire takes an idle worker, or makes one. In both functions, `idle` may be NULL. */
int worker_hire(struct error *err, idle_workers *idle, const struct settings *settings,
		struct definitions *definitions, struct worker **ret);
void worker_dismiss(struct worker *worker, idle_workers *idle);

/* Reports a failure in job->result. */
void worker_run(struct worker *worker, struct job *job);
