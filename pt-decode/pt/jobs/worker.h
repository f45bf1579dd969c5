/* Decodes jobs. Each thread has a worker of its own, which keeps its graph from job to job. */
#pragma once

#include "pt-decode/output/definitions.h"
#include "pt-decode/pt/jobs/job.h"

struct worker;

int worker_create(struct error *err, const struct settings *settings,
		  struct definitions *definitions, struct worker **ret);
void worker_destroy(struct worker *worker);

/* A failure is left in the job. */
void worker_run(struct worker *worker, struct job *job);
