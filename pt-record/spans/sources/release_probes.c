#include "pt-record/spans/sources/release_probes.h"

#include "common/arch/calls.h"
#include "common/elf/go_table.h"
#include "pt-record/system/clock.h"

/* After the probes have cost too much: the time until they are tried for a parked span, and for
 * none. */
#define SHORT_REST NS_PER_SECOND
#define LONG_REST (10 * NS_PER_SECOND)

struct go_runtime {
	struct probed_file *file;
	struct elf_file *elf;
	symbol_list functions;
};

static void go_runtime_free(struct go_runtime *runtime)
{
	array_free(&runtime->functions);
	elf_file_close(runtime->elf);
}

static const struct symbol *function_named(const struct go_runtime *runtime, const char *name)
{
	ARRAY_EACH(function, &runtime->functions) {
		if (strcmp(function->name, name) == 0)
			return function;
	}
	return NULL;
}

/* runtime.casgstatus makes every change of a goroutine's state, so a probe in it would be hit far
 * too often. These are on its calls in one function. The kernel need not single-step a call. */
static int probe_state_changes(struct error *err, struct uprobes *uprobes,
			       const struct go_runtime *runtime, const struct symbol *caller,
			       const struct symbol *witness, bool is_in_scheduler)
{
	const struct symbol *callee = function_named(runtime, "runtime.casgstatus");

	for (uint64_t end = LONGEST_CALL; caller && witness && callee && end <= caller->size;
	     end++) {
		uint64_t next = caller->start + end, call = next - DIRECT_CALL_SIZE, offset;
		struct probe probe = { .witness_offset = (int32_t)(witness->start - call),
				       .witness_size = (uint32_t)witness->size,
				       .is_in_scheduler = is_in_scheduler };
		int32_t distance;

		if (ends_in_direct_call(
			    elf_bytes_at(runtime->elf, next - LONGEST_CALL, LONGEST_CALL),
			    &distance) &&
		    next + (uint64_t)distance == callee->start &&
		    elf_address_to_offset(runtime->elf, call, &offset) &&
		    uprobes_add(err, uprobes, runtime->file, UPROBES_RELEASES, offset, &probe,
				NULL) < 0)
			return -1;
	}
	return 0;
}

/* Goroutines and timers release by runtime.ready. The scheduler takes what the poller has found
 * either for itself, or to runtime.injectglist. Second names are those of older versions. */
static int add_to_file(struct error *err, struct uprobes *uprobes, struct probed_file *file)
{
	AUTO(go_runtime_free) struct go_runtime runtime = { .file = file };
	struct error not_elf;

	if (elf_file_from_fd(&not_elf, file->fd, "", &runtime.elf) < 0)
		return 0;
	if (go_table_load(err, runtime.elf, &runtime.functions) < 0)
		return -1;

	const struct symbol *timers = function_named(&runtime, "runtime.(*timer).unlockAndRun")
					      ?: function_named(&runtime, "runtime.runOneTimer");
	const struct symbol *scheduler =
		function_named(&runtime, "runtime.findRunnable")
			?: function_named(&runtime, "runtime.findrunnable");
	const struct symbol *ready = function_named(&runtime, "runtime.ready");
	const struct symbol *inject = function_named(&runtime, "runtime.injectglist");
	const struct symbol *network = function_named(&runtime, "runtime.netpollblock");

	if (probe_state_changes(err, uprobes, &runtime, ready, timers, false) < 0 ||
	    probe_state_changes(err, uprobes, &runtime, scheduler, network, true) < 0)
		return -1;
	return probe_state_changes(err, uprobes, &runtime, inject, network, true);
}

int release_probes_add(struct error *err, struct release_probes *probes)
{
	struct uprobes *uprobes = probes->uprobes;

	while (uprobes->programs->settings.watches_releases &&
	       probes->examined_files < uprobes->files.count) {
		if (add_to_file(err, uprobes, uprobes->files.items[probes->examined_files++]) < 0)
			return -1;
	}
	return 0;
}

static bool has_rested(const struct release_probes *probes, bool is_awaited, uint64_t now)
{
	uint64_t spent_until = probes->uprobes->programs->state->release_budget;

	if (!is_awaited)
		return !probes->removed_at || now >= probes->removed_at + LONG_REST;
	return (!probes->was_awaited || now >= probes->removed_at + SHORT_REST) &&
	       spent_until < now + RELEASE_INTERVAL * AWAITED_RELEASE_BURST / 2;
}

void release_probes_adapt(struct release_probes *probes, bool may_use_uprobes, bool is_awaited,
			  uint64_t now)
{
	struct uprobes *uprobes = probes->uprobes;
	struct kernel_state *shared = uprobes->programs->state;
	bool is_in = uprobes->is_wanted[UPROBES_RELEASES];

	if (is_in && shared->has_too_many_releases) {
		probes->removed_at = now;
		probes->was_awaited = shared->awaits_release;
		is_in = false;
	} else if (!is_in && has_rested(probes, is_awaited, now)) {
		shared->has_too_many_releases = false;
		is_in = true;
	}
	shared->awaits_release = is_awaited;
	uprobes_want(uprobes, UPROBES_RELEASES, is_in && may_use_uprobes);
}
