#include "pt-record/session/workers.h"

#include <stdio.h>
#include <sys/stat.h>

#include "common/util/hash.h"
#include "common/util/notice.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/proc.h"

/* Returns 0, or an errno. Reading the link takes the same right as tracing the process. */
static int identify_program(uint32_t pid, struct stat *ret)
{
	if (stat(proc_path(pid, "exe").text, ret) == 0)
		return 0;
	if (errno == ENOENT && stat(proc_path(proc_live_thread(pid), "exe").text, ret) == 0)
		return 0;
	return errno;
}

static int consider(struct error *err, uint32_t master, uint32_t pid, struct workers *workers)
{
	struct stat masters_program, program;

	if (id_list_has(&workers->traced, pid) || id_list_has(&workers->refused, pid) ||
	    identify_program(master, &masters_program))
		return 0;

	int failure = identify_program(pid, &program);

	/* Without the right to trace it, only its name tells what it runs. A process that is just
	 * ending gives EACCES too, but has no memory. */
	if (failure == EACCES && proc_have_same_name(master, pid) && proc_has_memory(pid))
		return ARRAY_PUSH(err, &workers->refused, pid);
	if (failure || program.st_dev != masters_program.st_dev ||
	    program.st_ino != masters_program.st_ino)
		return 0;
	return ARRAY_PUSH(err, &workers->traced, pid);
}

int workers_find(struct error *err, const id_list *masters, struct workers *workers)
{
	AUTO(array_free) id_list all = { 0 };
	AUTO(map_free) struct map parents = { 0 };

	if (proc_list_processes(err, &all) < 0)
		return -1;
	ARRAY_EACH(pid, &all) {
		uint32_t parent = proc_parent(*pid);

		if (parent && *pid != (uint32_t)getpid() &&
		    map_put(err, &parents, *pid, parent) < 0)
			return -1;
	}
	ARRAY_EACH(pid, &all) {
		uint32_t ancestor = id_list_has(masters, *pid) ? 0 : *pid;

		/* Ids that were used again meanwhile could form a circle. */
		for (size_t steps = 0; ancestor && steps < all.count; steps++) {
			ancestor = (uint32_t)map_get(&parents, ancestor);
			if (id_list_has(masters, ancestor) &&
			    consider(err, ancestor, *pid, workers) < 0)
				return -1;
		}
	}
	return 0;
}

void workers_announce(const struct workers *workers, const id_list *masters)
{
	size_t traced = workers->traced.count, refused = workers->refused.count;
	char whose[32] = "these processes";

	if (masters->count == 1)
		snprintf(whose, sizeof(whose), "process %u", masters->items[0]);
	if (traced)
		notice("also tracing %zu worker%s of %s", traced, traced == 1 ? "" : "s", whose);
	if (refused) {
		ledger_lose(LOSS_UNTRACED, refused);
		notice("leaving out %zu worker%s of %s that this user may not trace (%u%s); run as root",
		       refused, refused == 1 ? "" : "s", whose, workers->refused.items[0],
		       refused == 1 ? "" : ", ...");
	}
}

void workers_free(struct workers *workers)
{
	array_free(&workers->traced);
	array_free(&workers->refused);
}
