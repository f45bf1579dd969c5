/* Decodes jobs. Each thread has a worker of its own, which keeps its graph from job to job,
 * and from recording to recording. */
#pragma once

#include "pt-decode/output/definitions.h"
#include "pt-decode/pt/jobs/job.h"

struct worker;

/* Workers that wait for the run's next recording. Its options must be the same. */
typedef ARRAY(struct worker *) idle_workers;

void idle_workers_free(idle_workers *idle);

/* Takes an idle worker, or makes one. In both of these, `idle` may be NULL. */
int worker_hire(struct error *err, idle_workers *idle, const struct settings *settings,
		struct definitions *definitions, struct worker **ret);
void worker_dismiss(struct worker *worker, idle_workers *idle);

/* A failure is left in the job. */
void worker_run(struct worker *worker, struct job *job);
