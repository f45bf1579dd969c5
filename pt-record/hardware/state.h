/* The hardware engine's parts. setup.c opens them, and hardware.c runs them. */
#pragma once

#include "pt-record/engine.h"
#include "pt-record/hardware/crashes.h"
#include "pt-record/hardware/filters.h"
#include "pt-record/hardware/memory_code.h"
#include "pt-record/hardware/observer.h"
#include "pt-record/hardware/tracer.h"
#include "pt-record/hardware/watcher.h"

struct call_rate {
	uint64_t calls, since;
	bool has_warned;
};

struct hardware {
	struct engine engine;
	struct recorder *recorder;
	struct child *child;
	thread_list threads; /* that have a ring of their own */
	struct filters filters;

	struct scope scope;
	struct observer observer;
	struct tracer tracer;
	struct watcher watcher;
	struct crashes crashes;
	struct memory_code memory_code;

	uint64_t last_record_time, last_exit_time, last_snapshot_end;
	bool has_new_exits;
	struct call_rate rate;
};

struct watch_listener hardware_listener(struct hardware *hardware);
int hardware_set_up(struct error *err, struct hardware *hardware,
		    const struct program_files *files);
void hardware_close_events(struct hardware *hardware);
