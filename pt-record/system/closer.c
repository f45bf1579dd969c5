#include "pt-record/system/closer.h"

/* Each close waits in the kernel, and those waits can overlap. So several threads finish sooner
 * than one. */
#define THREADS_FOR_A_RUN 16

static void close_all(descriptor_list *descriptors)
{
	ARRAY_EACH(fd, descriptors)
		close(*fd);
	array_free(descriptors);
}

static void *close_share(void *share)
{
	close_all(share);
	free(share);
	return NULL;
}

void closer_add(struct closer *closer, descriptor_list *descriptors)
{
	struct error no_memory;

	ARRAY_EACH(fd, descriptors) {
		if (ARRAY_PUSH(&no_memory, &closer->waiting, *fd) < 0)
			close(*fd);
	}
	array_free(descriptors);
}

/* False if it could not be done, and the descriptors are still waiting. */
static bool start_thread(struct closer *closer, size_t count)
{
	AUTO(free_memory) descriptor_list *share = calloc(1, sizeof(*share));
	struct error no_memory;

	if (!share || ARRAY_RESERVE(&no_memory, &closer->threads, closer->threads.count + 1) < 0 ||
	    ARRAY_EXTEND(&no_memory, share, count) < 0)
		return false;
	for (size_t i = 0; i < count; i++)
		share->items[i] = closer->waiting.items[closer->waiting.count - 1 - i];
	if (pthread_create(&closer->threads.items[closer->threads.count], NULL, close_share,
			   share)) {
		array_free(share);
		return false;
	}
	share = NULL;
	closer->threads.count++;
	closer->waiting.count -= count;
	return true;
}

void closer_run(struct closer *closer)
{
	size_t share = 1 + closer->waiting.count / THREADS_FOR_A_RUN;

	for (size_t i = closer->threads.count; i-- > 0;) {
		if (pthread_tryjoin_np(closer->threads.items[i], NULL) == 0)
			ARRAY_REMOVE(&closer->threads, i, 1);
	}
	while (closer->waiting.count && start_thread(closer, min_u64(share, closer->waiting.count)))
		continue;
	close_all(&closer->waiting);
}

void closer_finish(struct closer *closer)
{
	closer_run(closer);
	ARRAY_EACH(thread, &closer->threads)
		pthread_join(*thread, NULL);
	array_free(&closer->threads);
}
