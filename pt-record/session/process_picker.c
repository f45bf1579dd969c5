#include "pt-record/session/process_picker.h"

#include <pwd.h>
#include <stdio.h>

#include "pt-record/system/clock.h"
#include "pt-record/system/picker.h"
#include "pt-record/system/proc.h"

/* From /etc/passwd alone: getpwuid may wait for the network, and a static program lacks it. */
static void append_user(struct buffer *label, uint32_t uid)
{
	FILE *users = fopen("/etc/passwd", "re");
	const struct passwd *user = NULL;

	while (users && (user = fgetpwent(users)) && user->pw_uid != uid)
		continue;
	if (user)
		buffer_printf(label, "%-10s ", user->pw_name);
	else
		buffer_printf(label, "%-10u ", uid);
	if (users)
		fclose(users);
}

/* This process, or a later one of its pipeline. */
static bool is_ours(uint32_t pid)
{
	return pid >= (uint32_t)getpid() && getpgid((pid_t)pid) == getpgrp();
}

static int offer(struct error *err, struct picker *picker, uint32_t pid)
{
	AUTO(buffer_free) struct buffer label = { 0 };
	char key[16];

	/* To be seen as live, it must be ours to trace and run a program, as no kernel thread does.
	 */
	if (is_ours(pid) || !proc_is_live(proc_live_thread(pid)))
		return 0;
	snprintf(key, sizeof(key), "%u", pid);
	buffer_printf(&label, "%7u ", pid);
	append_user(&label, proc_effective_user(pid));
	if (proc_append_command_line(err, pid, &label) < 0)
		return -1;
	picker_add(picker, key, buffer_text(&label));
	return 0;
}

int process_pick(struct error *err, id_list *pids)
{
	AUTO(picker_free)
	struct picker picker = { .subject = "process", .header = "    PID USER       COMMAND" };
	AUTO(array_free) id_list all = { 0 };
	AUTO(free_memory) char *key = NULL;

	if (!picker_has_user())
		return error_usage(
			err,
			"attach needs a process: pt-record attach -p PID (or --all, --cpu or --cgroup)");
	if (proc_list_processes(err, &all) < 0)
		return -1;
	/* The highest ids come first, since they are mostly the newest. */
	while (all.count) {
		if (offer(err, &picker, all.items[--all.count]) < 0)
			return -1;
	}

	uint64_t listed_at = clock_ns(CLOCK_REALTIME);

	if (picker_choose(
		    err, &picker,
		    "install fzf to pick from a list, or name the process: pt-record attach -p PID",
		    &key) < 0) {
		if (err->errno_value == ENOENT)
			err->status = EXIT_USAGE;
		return -1;
	}

	uint32_t pid = (uint32_t)strtoul(key, NULL, 10);

	/* The list may have been open for long enough that another process has the id by now. */
	if (!proc_is_live(proc_live_thread(pid)) || proc_start_time(pid) > listed_at)
		return error_set(err, "process %u has exited since the list was made", pid);
	return ARRAY_PUSH(err, pids, pid);
}
