#include "pt-decode/pt/jobs/job.h"

int job_create(struct error *err, struct job **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_memory(err);
	(*ret)->references = 1;
	return 0;
}

void job_release(struct job *job)
{
	if (!job || --job->references)
		return;
	ARRAY_EACH(context, &job->input.contexts) {
		space_release(context->user);
		space_release(context->kernel);
	}
	buffer_free(&job->input.trace);
	array_free(&job->input.contexts);
	array_free(&job->result.runs);
	array_free(&job->result.events);
	array_free(&job->result.values);
	array_free(&job->result.counts);
	buffer_free(&job->result.text);
	free(job);
}
