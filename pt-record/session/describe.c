#include "pt-record/session/describe.h"

#include "common/util/command_line.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/proc.h"

static int describe_processes(struct error *err, const id_list *pids, struct buffer *line)
{
	ARRAY_EACH(pid, pids) {
		if (line->size)
			buffer_printf(line, " & ");
		if (proc_append_command_line(err, *pid, line) < 0)
			return -1;
	}
	return 0;
}

int describe_recording(struct error *err, struct recorder *recorder, const id_list *named,
		       struct description *ret)
{
	const struct settings *settings = recorder->settings;
	struct capture_info *info = &recorder->info;

	if (!info->anchor_monotonic) {
		info->anchor_realtime = clock_ns(CLOCK_REALTIME);
		info->anchor_monotonic = clock_ns(CLOCK_MONOTONIC);
	}
	command_line_from_words(&ret->command, settings->command.items, settings->command.count);
	if ((!settings->command.count && describe_processes(err, named, &ret->command) < 0) ||
	    buffer_check(err, &ret->command) < 0)
		return -1;
	uname(&ret->system);
	info->command = buffer_text(&ret->command);
	info->host = ret->system.nodename;
	info->kernel = ret->system.release;
	info->writer = "pt-record " PT_TOOLS_VERSION;
	info->traces_user = settings->traces_user;
	info->traces_kernel |= settings->traces_kernel;
	info->slower_than = settings->slower_than;
	if (recorder->target)
		info->trigger = recorder->target->symbol ?: recorder->target->name;
	if (recorder->trigger.subject > SUBJECT_CODE) {
		info->trigger = recorder->trigger.subject == SUBJECT_REQUESTS ? REQUEST_TRIGGER
				: recorder->trigger.subject == SUBJECT_BUSY   ? BUSY_TRIGGER
									      : UNDECIDED_TRIGGER;
		info->times_spans = true;
	}
	if (recorder->target && recorder->target->until) {
		buffer_printf(&ret->span_name, "%s..%s", recorder->target->name,
			      recorder->target->until->name);
		info->trigger = buffer_text(&ret->span_name);
		info->times_spans = true;
	}
	return buffer_check(err, &ret->span_name);
}

void description_free(struct description *description)
{
	buffer_free(&description->command);
	buffer_free(&description->span_name);
}
