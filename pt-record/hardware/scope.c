#include "pt-record/hardware/scope.h"

#include <sys/epoll.h>

#include "common/hash.h"
#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/proc.h"

/* Under steady churn every listing has new threads, but by then they all inherit. */
#define LISTING_LIMIT 4

int threads_visit(struct error *err, uint32_t pid,
		  int (*visit)(struct error *err, void *context, struct thread_id thread,
			       bool late),
		  void *context)
{
	AUTO(map_free) struct map seen = { 0 };

	for (size_t listing = 0, known = SIZE_MAX; listing < LISTING_LIMIT && seen.count != known;
	     listing++) {
		AUTO(array_free) id_list tids = { 0 };

		known = seen.count;
		if (proc_list_threads(err, pid, &tids) < 0)
			return -1;
		ARRAY_EACH(tid, &tids) {
			if (!map_get(&seen, *tid) &&
			    (map_put(err, &seen, *tid, 1) < 0 ||
			     visit(err, context, (struct thread_id){ pid, *tid }, listing > 0) < 0))
				return -1;
		}
	}
	return 0;
}

int scope_init(struct error *err, struct scope *scope, bool starts_at_exec)
{
	scope->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (scope->poll_fd < 0)
		return error_errno(err, "cannot wait on the rings");
	if (kernel_online_cpus(err, &scope->cpus) < 0)
		return -1;
	scope->starts_at_exec = starts_at_exec;
	scope->memory_is_ample = lockable_memory(scope->cpus.count) == UINT64_MAX;
	return 0;
}

void scope_free(struct scope *scope)
{
	array_free(&scope->cpus);
	close_fd(&scope->poll_fd);
}
