/* watch FUNCTION COMMAND...: runs the hardware engine's sideband events and breakpoints without PT,
 * which any kernel allows, and prints what they report. It times the calls of FUNCTION. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "common/cli/tool.h"
#include "pt-record/perf/breakpoint_events.h"
#include "pt-record/perf/sideband_events.h"
#include "pt-record/system/hold.h"
#include "pt-record/trigger/target.h"

struct watch {
	struct settings settings;
	struct program_files files;
	struct target *target;
	site_list sites;
	struct site_table mapped_sites;
	struct child child;
	struct event_scope scope;
	struct sideband_events sideband;
	struct breakpoint_events breakpoints;
	struct call_timer timer;
};

static void watch_free(struct watch *watch)
{
	breakpoint_events_free(&watch->breakpoints);
	sideband_events_free(&watch->sideband);
	scope_free(&watch->scope);
	call_timer_free(&watch->timer);
	child_deinit(&watch->child);
	array_free(&watch->sites);
	site_table_free(&watch->mapped_sites);
	target_destroy(watch->target);
	program_files_free(&watch->files);
}

static int reached(struct error *err, void *context, struct call_event *event)
{
	struct watch *watch = context;
	struct open_call *call;

	printf("entry\t%u\t%" PRIu64 "\n", event->tid, event->registers[GPR_DI]);
	breakpoint_events_watch_return(&watch->breakpoints, event, event->time);
	return call_timer_enter(err, &watch->timer, watch->sites.items, event, &call);
}

static int returned(struct error *err, void *context, const struct call_event *event)
{
	struct call_timer *timer = &((struct watch *)context)->timer;
	struct open_call *open = call_timer_find_return(timer, event), call;

	(void)err;
	if (open && call_timer_end(timer, open, event, &call))
		printf("call\t%u\t%" PRIu64 "\t%" PRIu64 "\n", event->tid, call.arguments.values[0],
		       event->time - call.entry.time);
	return 0;
}

static int handle_mapping(struct error *err, struct watch *watch,
			  const struct sideband_record *record)
{
	struct site site = watch->sites.items[0];
	uint64_t distance = site.address - record->mmap.offset;

	printf("mapping\t%u\t%s\n", record->tid, record->mmap.path);
	if (record->mmap.inode != watch->files.files.items[0].inode ||
	    distance >= record->mmap.size)
		return 0;
	site.address = record->mmap.start + distance;
	if (site_table_put(err, &watch->mapped_sites, &site) < 0)
		return -1;
	return breakpoint_events_arm(err, &watch->breakpoints, record->pid, site.address);
}

/* Returns whether the breakpoint is in place, or -1. */
static int read_sideband(struct error *err, void *context)
{
	static const char *const names[PERF_RECORD_MAX] = { [PERF_RECORD_COMM] = "name",
							    [PERF_RECORD_FORK] = "fork",
							    [PERF_RECORD_EXIT] = "exit",
							    [PERF_RECORD_SWITCH] = "switch" };
	struct watch *watch = context;
	const struct record_list *records = &watch->sideband.merger.ready;

	if (merger_collect(err, &watch->sideband.merger) < 0)
		return -1;
	ARRAY_EACH(listed, &records->records) {
		struct sideband_record record = record_list_get(records, listed);

		if (record.type == PERF_RECORD_COMM && (record.misc & PERF_RECORD_MISC_COMM_EXEC))
			breakpoint_events_forget_process(&watch->breakpoints, record.pid);
		if (!sideband_maps_code(&record))
			printf("%s\t%u\n", names[record.type] ?: "other", record.tid);
		else if (handle_mapping(err, watch, &record) < 0)
			return -1;
	}
	return watch->breakpoints.any_armed;
}

static int set_up(struct error *err, struct watch *watch, const char *function)
{
	struct hit_listener listener = { watch,
					 reached,
					 returned,
					 &watch->timer,
					 &watch->mapped_sites,
					 .stack_size = sizeof(uint64_t) };
	const struct settings *settings = &watch->settings;

	watch->settings.trigger = function;
	watch->scope.starts_at_exec = true;
	if (scope_init(err, &watch->scope, &(struct settings){ .per_thread = true },
		       &(id_list){ 0 }) < 0 ||
	    program_files_load(err, settings, &watch->files) < 0 ||
	    target_create(err, settings, &watch->files, &watch->target) < 0 ||
	    target_search(err, watch->target, watch->files.files.items[0].file, 0, &watch->sites) <
		    0 ||
	    child_fork(err, &watch->child, settings, settings->command.items, NULL, -1) < 0 ||
	    sideband_events_init(err, &watch->sideband, &watch->scope) < 0 ||
	    sideband_events_add_thread(err, &watch->sideband, (uint32_t)watch->child.pid) < 0)
		return -1;
	return breakpoint_events_init(err, &watch->breakpoints, &watch->scope, listener);
}

static int run(struct error *err, int argc, char **argv)
{
	AUTO(watch_free)
	struct watch watch = { .settings.command = { (const char **)argv + 2, (size_t)argc - 2,
						     0 } };
	struct epoll_event woken[16];

	if (set_up(err, &watch, argv[1]) < 0 ||
	    hold_child(err, &watch.child, read_sideband, &watch) < 0)
		return -1;
	do {
		epoll_wait(watch.scope.poll_fd, woken, COUNT_OF(woken), 100);
		child_poll(&watch.child);
		if (breakpoint_events_service(err, &watch.breakpoints) < 0 ||
		    read_sideband(err, &watch) < 0)
			return -1;
	} while (!watch.child.ended);
	printf("untimed\t%" PRIu64 "\n", call_timer_untimed(&watch.timer));
	return child_exit_status(&watch.child);
}

int main(int argc, char **argv)
{
	return argc < 3 ? EXIT_USAGE : tool_main("watch", run, argc, argv);
}
