/* The PT engine's parts. setup.c opens them, and pt_engine.c runs them. */
#pragma once

#include "pt-record/engines/pt/address_filters.h"
#include "pt-record/engines/pt/aux_events.h"
#include "pt-record/monitor/monitor.h"

struct pt_engine {
	struct monitor monitor;
	struct address_filters filters;
	struct aux_events aux;
	/* How the kernel ends the trace at a hit, if it does. */
	bool uses_stoppers, uses_pause;
};

static inline struct pt_engine *pt_engine_of(const struct engine *engine)
{
	return (struct pt_engine *)engine;
}

int pt_engine_set_up(struct error *err, struct pt_engine *pt);
/* Implements monitor_hooks.add_thread. */
int pt_engine_add_thread(struct error *err, struct monitor *monitor, struct thread_id thread,
			 bool late);
