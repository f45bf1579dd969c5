/* A monitor's interface to a source of spans. The source may be probes at the trigger's sites, read
 * by BPF or by the recorder, or a watcher of sockets or idle waits. */
#pragma once

#include "pt-record/perf/breakpoint_sets.h"
#include "pt-record/perf/stoppers.h"
#include "pt-record/recording/engine.h"

struct probes_context {
	const struct engine_context *engine;
	const struct event_scope *scope;
	const thread_list *only_threads; /* or NULL, if new threads and children are watched too */
	/* The trace event that a hit of the thread on that CPU is to pause, or -1. May be NULL. */
	int (*trace_to_pause)(void *monitor, uint32_t tid, uint32_t cpu);
	void *monitor;
};

/* Each kind of probes has this as its first member. */
struct probes {
	const struct probes_operations *operations;
	struct probes_context context;
	struct span_source source;
	struct breakpoint_sets sets;
	struct stoppers *stoppers; /* NULL if the kernel pairs the ends */
	bool are_armed; /* in some process */
};

struct probes_operations {
	/* The code of these processes has changed, or they have begun or ended. May be NULL. */
	int (*follow)(struct error *err, struct probes *probes, const id_list *pids);
	/* A process that is not the target's has mapped code. May be NULL. */
	void (*note_stranger)(struct probes *probes, const struct sideband_record *mapping);
	/* Sees the sideband of the target's threads, and its losses. May be NULL. */
	int (*note_thread)(struct error *err, struct probes *probes,
			   const struct sideband_record *record);
	/* Tells the tracker what has happened. */
	int (*report)(struct error *err, struct probes *probes);
	/* Adapts to the load. Called after `report`, once the sideband has been read. */
	int (*adapt)(struct error *err, struct probes *probes);
	void (*destroy)(struct probes *probes);
};

/* Whether to copy the stack at a hit. Only a snapshot needs it, and without a common clock it could
 * not be dated. */
static inline bool probes_keep_stacks(const struct engine_context *engine,
				      const struct event_scope *scope)
{
	return engine->rings_overwrite && scope_now(scope) &&
	       (!settings_time_calls(engine->settings) ||
		(engine->info->pt_config && !scope->memory_is_scarce));
}
