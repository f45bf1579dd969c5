#include "pt-record/trigger/go_releases.h"

#include "common/arch/calls.h"
#include "common/elf/go_table.h"

struct finder {
	const struct elf_file *file;
	symbol_list functions;
	release_site_list *sites;
};

static void finder_free(struct finder *finder)
{
	array_free(&finder->functions);
}

static const struct symbol *function_named(const struct finder *finder, const char *name)
{
	ARRAY_EACH(function, &finder->functions) {
		if (strcmp(function->name, name) == 0)
			return function;
	}
	return NULL;
}

static int add_state_changes(struct error *err, const struct finder *finder,
			     const struct symbol *caller, const struct symbol *witness,
			     bool is_in_scheduler)
{
	const struct symbol *callee = function_named(finder, "runtime.casgstatus");

	for (uint64_t end = LONGEST_CALL; caller && witness && callee && end <= caller->size;
	     end++) {
		uint64_t next = caller->start + end, call = next - DIRECT_CALL_SIZE;
		struct release_site site = { 0, (int32_t)(witness->start - call),
					     (uint32_t)witness->size, is_in_scheduler };
		int32_t distance;

		if (ends_in_direct_call(
			    elf_bytes_at(finder->file, next - LONGEST_CALL, LONGEST_CALL),
			    &distance) &&
		    next + (uint64_t)distance == callee->start &&
		    elf_address_to_offset(finder->file, call, &site.offset) &&
		    ARRAY_PUSH(err, finder->sites, site) < 0)
			return -1;
	}
	return 0;
}

/* Goroutines and timers release through runtime.ready. The scheduler either runs a goroutine that
 * the poller has found, or hands it to runtime.injectglist. Each fallback name is that of older
 * versions. */
int go_releases_find(struct error *err, const struct elf_file *file, release_site_list *sites)
{
	AUTO(finder_free) struct finder finder = { file, .sites = sites };

	if (go_table_load(err, file, &finder.functions) < 0)
		return -1;

	const struct symbol *timers = function_named(&finder, "runtime.(*timer).unlockAndRun")
					      ?: function_named(&finder, "runtime.runOneTimer");
	const struct symbol *scheduler = function_named(&finder, "runtime.findRunnable")
						 ?: function_named(&finder, "runtime.findrunnable");
	const struct symbol *ready = function_named(&finder, "runtime.ready");
	const struct symbol *inject = function_named(&finder, "runtime.injectglist");
	const struct symbol *network = function_named(&finder, "runtime.netpollblock");

	if (add_state_changes(err, &finder, ready, timers, false) < 0 ||
	    add_state_changes(err, &finder, scheduler, network, true) < 0)
		return -1;
	return add_state_changes(err, &finder, inject, network, true);
}
