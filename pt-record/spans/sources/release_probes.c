#include "pt-record/spans/sources/release_probes.h"

#include "common/arch/disassembly.h"
#include "common/elf/go_table.h"
#include "pt-record/system/clock.h"
#include "pt-record/trigger/go_functions.h"

/* After the probe has cost too much: the time until it is tried for a parked span, and for none. */
#define SHORT_REST NS_PER_SECOND
#define LONG_REST (10 * NS_PER_SECOND)

static const struct symbol *function_named(const symbol_list *functions, const char *name)
{
	ARRAY_EACH(function, functions) {
		if (strcmp(function->name, name) == 0)
			return function;
	}
	return NULL;
}

/* The probe goes on the jump of the function's stack check, which the kernel need not single-step.
 * The goroutine is still in its argument's register there. */
static int add_to_file(struct error *err, struct uprobes *uprobes, struct probed_file *file)
{
	AUTO(elf_file_closep) struct elf_file *elf = NULL;
	AUTO(array_free) symbol_list functions = { 0 };
	struct error not_elf;
	uint64_t offset;

	if (elf_file_from_fd(&not_elf, file->fd, "", &elf) < 0)
		return 0;
	if (go_table_load(err, elf, &functions) < 0)
		return -1;

	const struct symbol *ready = function_named(&functions, "runtime.ready");
	const struct symbol *timers = function_named(&functions, "runtime.(*timer).unlockAndRun")
					      ?: function_named(&functions, "runtime.runOneTimer");

	if (!ready || !go_stack_check_length(elf, ready->start))
		return 0;

	struct straight_run run = straight_run_from(elf_bytes_at(elf, ready->start, LONGEST_RUN));
	uint64_t address = ready->start + run.length;
	struct probe probe = { .timers_offset = timers ? (int32_t)(timers->start - address) : 0,
			       .timers_size = timers ? (uint32_t)timers->size : 0 };

	if (run.end != RUN_TO_EMULATED || run.holders[GPR_AX] != GPR_AX ||
	    !elf_address_to_offset(elf, address, &offset))
		return 0;
	return uprobes_add(err, uprobes, file, UPROBES_RELEASES, offset, &probe, NULL);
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
