#include "pt-record/spans/sources/go_servers.h"

#include "pt-record/spans/sources/obstacles.h"

void go_servers_init(struct go_servers *servers, struct kernel_source *source)
{
	servers->source = source;
	servers->uprobes.programs = source->programs;
	servers->releases.uprobes = &servers->uprobes;
}

static int add_probes(struct error *err, struct go_servers *servers, struct process *process,
		      uint64_t inode)
{
	struct code_ranges code = process_code_ranges(process);
	struct probed_file *file;

	for (size_t i = 0; i < code.count; i++) {
		if (code.ranges[i].mapping->inode == inode &&
		    uprobes_file(err, &servers->uprobes, process->pid, code.ranges[i].mapping,
				 &file) < 0)
			return -1;
	}
	return uprobes_note_process(err, &servers->uprobes, process->pid, process) < 0
		       ? -1
		       : release_probes_add(err, &servers->releases);
}

int go_servers_follow(struct error *err, struct go_servers *servers, uint32_t pid)
{
	const struct engine_context *engine = servers->source->probes.context.engine;
	struct process *process = processes_find(recorder_processes(engine->recorder), pid);
	uint64_t inode = 0;

	if (process && go_programs_find(err, &servers->programs, pid, &inode) < 0)
		return -1;
	map_remove(&servers->obstacles, pid);
	if (!inode)
		return uprobes_note_process(err, &servers->uprobes, pid, NULL);
	kernel_source_expect_goroutines(servers->source);
	recorder_expect_goroutines(engine->recorder);
	if (map_put(err, &servers->obstacles, pid,
		    1 + obstacle_in(engine, pid, &(site_list){ 0 }, false)) < 0)
		return -1;
	return servers->source->programs->settings.watches_releases
		       ? add_probes(err, servers, process, inode)
		       : 0;
}

int go_servers_adapt(struct error *err, struct go_servers *servers, bool is_due, uint64_t now)
{
	AUTO(array_free) id_list hindered = { 0 };
	const struct kernel_source *source = servers->source;

	MAP_EACH(slot, &servers->obstacles) {
		if (slot->value - 1 && ARRAY_PUSH(err, &hindered, (uint32_t)slot->key) < 0)
			return -1;
	}
	release_probes_adapt(&servers->releases,
			     source->programs->state->times_requests && servers->obstacles.count &&
				     !hindered.count,
			     now < source->parked.has_slow_until, now);
	if (uprobes_apply(err, &servers->uprobes) < 0)
		return -1;
	ARRAY_EACH(pid, &hindered) {
		if (is_due && go_servers_follow(err, servers, *pid) < 0)
			return -1;
	}
	return 0;
}

void go_servers_free(struct go_servers *servers)
{
	uprobes_free(&servers->uprobes);
	go_programs_free(&servers->programs);
	map_free(&servers->obstacles);
}
