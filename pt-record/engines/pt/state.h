/* The hardware engine's parts. setup.c opens them, and hardware.c runs them. */
#pragma once

#include "pt-record/engines/pt/address_filters.h"
#include "pt-record/engines/pt/aux_events.h"
#include "pt-record/perf/breakpoint_events.h"
#include "pt-record/perf/crashes.h"
#include "pt-record/perf/memory_code.h"
#include "pt-record/perf/sideband_events.h"
#include "pt-record/recording/engine.h"

struct call_rate {
	uint64_t calls, since;
	bool has_warned;
};

struct pt_engine {
	struct engine engine;
	struct recorder *recorder;
	struct child *child;
	thread_list threads; /* that have a ring of their own */
	struct address_filters filters;

	struct event_scope scope;
	struct sideband_events sideband;
	struct aux_events aux;
	struct breakpoint_events breakpoints;
	struct crashes crashes;
	struct memory_code memory_code;

	uint64_t last_record_time, last_exit_time, last_snapshot_end;
	bool has_new_exits;
	struct call_rate rate;
};

struct hit_listener hardware_listener(struct pt_engine *pt);
int pt_engine_set_up(struct error *err, struct pt_engine *pt, const struct program_files *files);
void pt_engine_close_events(struct pt_engine *pt);
