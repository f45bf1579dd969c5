/* Finds the Go programs among those whose requests are timed, and keeps release_probes.h in them
 * while no obstacle stands in the way. */
#pragma once

#include "pt-record/spans/sources/go_programs.h"
#include "pt-record/spans/sources/kernel_source.h"
#include "pt-record/spans/sources/release_probes.h"

/* Zero it, then call go_servers_init. It must not move. */
struct go_servers {
	struct kernel_source *source;
	struct uprobes uprobes;
	struct release_probes releases;
	struct go_programs programs;
	struct map obstacles; /* by the pid of each Go process: its enum obstacle, plus one */
};

void go_servers_init(struct go_servers *servers, struct kernel_source *source);
/* Call this when the process has changed its code, begun, ended or got a debugger. */
int go_servers_follow(struct error *err, struct go_servers *servers, uint32_t pid);
/* Set `is_due` now and then, to check whether obstacles have passed. */
int go_servers_adapt(struct error *err, struct go_servers *servers, bool is_due, uint64_t now);
void go_servers_free(struct go_servers *servers);
