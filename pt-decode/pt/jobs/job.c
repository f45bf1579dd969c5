#include "pt-decode/pt/jobs/job.h"

void outages_free(struct outages *outages)
{
	array_free(&outages->holes);
	array_free(&outages->pauses);
}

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
	ARRAY_EACH(context, &job->contexts) {
		space_release(context->user);
		space_release(context->kernel);
	}
	news_free(&job->news);
	outages_free(&job->outages);
	buffer_free(&job->trace);
	array_free(&job->contexts);
	array_free(&job->runs);
	array_free(&job->events);
	array_free(&job->values);
	array_free(&job->counts);
	buffer_free(&job->text);
	free(job);
}
