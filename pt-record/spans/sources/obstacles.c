#include "pt-record/spans/sources/obstacles.h"

#include <sys/mman.h>

#include "pt-record/system/clock.h"
#include "pt-record/system/proc.h"

#define YOUTH (2 * NS_PER_SECOND)

static bool makes_code(struct process *process)
{
	struct code_ranges code = process_code_ranges(process);

	for (size_t i = 0; i < code.count; i++) {
		const struct process_mapping *mapping = code.ranges[i].mapping;

		if (mapping->is_data || is_kernel_address(mapping->start) ||
		    strcmp(mapping->path, "[vdso]") == 0)
			continue;
		if (!mapping->inode || (mapping->protection & PROT_WRITE) ||
		    (mapping->flags & MAP_SHARED))
			return true;
	}
	return false;
}

enum obstacle obstacle_in(const struct engine_context *context, uint32_t pid,
			  const site_list *sites, bool is_proven)
{
	if (capture_has_trace(context->info))
		return OBSTACLE_TRACE;
	if (context->settings->no_uprobes)
		return OBSTACLE_OPTION;
	if (makes_code(processes_find(recorder_processes(context->recorder), pid)))
		return OBSTACLE_GENERATED_CODE;
	ARRAY_EACH(site, sites) {
		if (!site->may_be_patched)
			return OBSTACLE_SITE;
	}
	if (proc_is_debugged(pid))
		return OBSTACLE_DEBUGGER;
	return !is_proven && recorder_may_copy_code(context->recorder, pid) &&
			       clock_ns(CLOCK_REALTIME) < proc_start_time(pid) + YOUTH
		       ? OBSTACLE_YOUTH
		       : OBSTACLE_NONE;
}

const char *obstacle_describe(enum obstacle obstacle)
{
	static const char *const reasons[] = {
		[OBSTACLE_NONE] = "",
		[OBSTACLE_YOUTH] = "the program has only just started",
		[OBSTACLE_DEBUGGER] = "a debugger is attached",
		[OBSTACLE_GENERATED_CODE] = "the program makes code, and could copy them",
		[OBSTACLE_SITE] = "the trigger is not at a known instruction of 64-bit code",
		[OBSTACLE_REFUSAL] = "the kernel would not put them there",
		[OBSTACLE_OPTION] = "--no-uprobes was given",
		[OBSTACLE_TRACE] = "they would falsify the trace",
	};

	return reasons[obstacle];
}
