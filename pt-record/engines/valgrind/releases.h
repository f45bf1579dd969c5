/* Records who makes a parked goroutine runnable, as pt-record/bpf/kernel/releases.h does for the
 * other engines. The program waits at each site while its memory is read, which takes no modelled
 * time. So no release is left out. */
#pragma once

#include "pt-record/engines/valgrind/tool/protocol.h"
#include "pt-record/recording/engine.h"
#include "pt-record/trigger/go_releases.h"

#define REMEMBERED_RELEASES 256

/* Set `context` and zero the rest. */
struct releases {
	const struct engine_context *context;
	release_site_list sites;
	struct map site_numbers; /* by run-time address: the index of the site, plus 1 */
	struct remembered_release {
		uint64_t goroutine, time;
		enum wait_cause cause;
	} latest[REMEMBERED_RELEASES]; /* by a hash of the goroutine */
};

/* Adds the sites of a mapping of Go code to the reply. */
int releases_add_sites(struct error *err, struct releases *releases, const struct message *mapping,
		       const char *path, struct mapping_reply *reply);
/* For a MESSAGE_RELEASE. */
int releases_record(struct error *err, struct releases *releases, const struct message *message);
void releases_free(struct releases *releases);
