/* Finds the trigger in the perf maps and jitdump files in which JIT compilers name their code. */
#pragma once

#include "common/jit/jitdump.h"
#include "common/util/buffer.h"
#include "pt-record/trigger/target.h"

/* How far one file has been read. A zeroed one is at the start. */
struct jit_search {
	struct jitdump dump;
	struct buffer unfinished; /* the start of a line or a record */
};

struct jit_site {
	uint32_t pid;
	struct site site;
	bool is_gone; /* other code has taken its place */
	bool is_live_java; /* the JVM may discard it without updating its map */
};

/* A zeroed one is empty. */
struct jit_sites {
	ARRAY(struct jit_site) live;
	ARRAY(struct jit_site) changes; /* in order; the engine takes them */
	uint64_t checked_at;
};

/* Reads the next piece of a process's perf map or jitdump. `kind` is an attachment_kind. */
int jit_sites_search(struct error *err, struct jit_sites *sites, struct target *target,
		     struct jit_search *search, uint32_t kind, uint32_t pid, struct span piece);
/* Warns of compiled versions of a Java method that the JVM has discarded since the last check. */
void jit_sites_check(struct jit_sites *sites, uint64_t time);
void jit_sites_forget_process(struct jit_sites *sites, uint32_t pid);
void jit_sites_free(struct jit_sites *sites);
