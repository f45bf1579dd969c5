#include "pt-record/session/describe.h"

#include "pt-record/system/clock.h"
#include "pt-record/system/proc.h"

static void append_quoted(struct buffer *line, const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789_-+=.,/:@%";

	if (line->size)
		buffer_printf(line, " ");
	if (*word && !word[strspn(word, plain)]) {
		buffer_printf(line, "%s", word);
		return;
	}
	buffer_printf(line, "'");
	for (; *word; word++)
		buffer_append(line, *word == '\'' ? "'\"'\"'" : word, *word == '\'' ? 5 : 1);
	buffer_printf(line, "'");
}

static int describe_processes(struct error *err, const id_list *pids, struct buffer *line)
{
	ARRAY_EACH(pid, pids) {
		AUTO(buffer_free) struct buffer arguments = { 0 };

		if (proc_read_arguments(err, *pid, &arguments) < 0)
			return -1;
		if (line->size)
			buffer_printf(line, " &");
		for (size_t at = 0; at < arguments.size;
		     at += strlen((char *)arguments.data + at) + 1)
			append_quoted(line, (char *)arguments.data + at);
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
	ARRAY_EACH(word, &settings->command)
		append_quoted(&ret->command, *word);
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
