#include "pt-record/recording/image_writer.h"

#include <pthread.h>
#include <sched.h>

#include "common/io/truncation.h"
#include "common/ptrec/recording_chunks.h"

#define GROUP_SIZE (4 * MIB)

enum {
	THREAD_LIMIT = 8
};

struct part_job {
	struct image_part part;
	struct buffer frame; /* empty if compression failed */
};

/* Parts that are compressed together, and then written in order. */
struct group {
	struct output *out;
	const struct elf_file *file;
	const atomic_bool *is_hurried;
	ARRAY(struct part_job) jobs;
	size_t size;
	atomic_size_t next_job;
};

static void group_clear(struct group *group)
{
	ARRAY_EACH(job, &group->jobs)
		buffer_free(&job->frame);
	array_free(&group->jobs);
	group->next_job = group->size = 0;
}

static void *compress_parts(void *argument)
{
	struct group *group = argument;
	struct error ignored;

	/* A part that fails stays plain, and fails again where that can be reported. */
	for (size_t i; (i = group->next_job++) < group->jobs.count;) {
		struct part_job *job = &group->jobs.items[i];

		if (blob_compress(&ignored, job->part.data, CODE_LEVEL, &job->frame) == 0)
			job->part.data = (struct blob){ buffer_span(&job->frame),
							job->part.data.size, true };
	}
	return NULL;
}

static size_t thread_count(const struct group *group)
{
	cpu_set_t allowed;

	if (!*group->is_hurried || sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return 1;
	return min_u64(min_u64((uint64_t)CPU_COUNT(&allowed), THREAD_LIMIT), group->jobs.count);
}

static int write_group(struct error *err, struct group *group)
{
	pthread_t helpers[THREAD_LIMIT];
	size_t started = 0, wanted = thread_count(group);

	/* If the system has no more threads to give, fewer do the same work. */
	while (started + 1 < wanted &&
	       pthread_create(&helpers[started], NULL, compress_parts, group) == 0)
		started++;
	compress_parts(group);
	while (started)
		pthread_join(helpers[--started], NULL);
	/* The lost part of a truncated file reads as zeros, which must not be written. */
	bool is_true_copy = truncation_has_spared(group->file->bytes);

	ARRAY_EACH(job, &group->jobs) {
		if (is_true_copy && image_part_write(err, group->out, &job->part, CODE_LEVEL) < 0)
			return -1;
	}
	group_clear(group);
	return 0;
}

static int add_part(struct error *err, void *context, const struct image_part *part)
{
	struct group *group = context;

	if (ARRAY_PUSH(err, &group->jobs, (struct part_job){ .part = *part }) < 0)
		return -1;
	group->size += part->data.size;
	return group->size < GROUP_SIZE ? 0 : write_group(err, group);
}

int image_write(struct error *err, struct output *out, const struct elf_file *file, uint32_t image,
		unsigned kinds, const atomic_bool *is_hurried)
{
	AUTO(group_clear)
	struct group group = { .out = out, .file = file, .is_hurried = is_hurried };

	return image_split(err, file, image, kinds, add_part, &group) < 0
		       ? -1
		       : write_group(err, &group);
}
