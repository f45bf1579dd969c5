/* The TENANTS are the processes whose hooks are on. This keeps them, their arenas, and which thread
 * each ring belongs to. */
#pragma once

#include "pt-record/engines/instrument/arena.h"
#include "pt-record/engines/instrument/patcher.h"
#include "pt-record/engines/instrument/tsc_clock.h"
#include "pt-record/monitor/monitor.h"

struct tenant {
	struct patcher patcher;
	struct arena *arena;
	uint32_t inner_pid; /* its pid in its own namespace */
	uint64_t since;
	bool has_joined; /* it has attached the arena */
	bool is_stale; /* it has called exec since */
};

/* Set `monitor`, `clock` and `ring_size`, and zero the rest. */
struct tenants {
	struct monitor *monitor;
	const struct tsc_clock *clock;
	uint64_t ring_size;

	struct hook_header rules; /* the recorder's part of each arena's header */
	bool times_trigger; /* the hooks do; else the monitor's probes, if there is a trigger */
	struct intern file_keys;
	ARRAY(struct hooked_file *) files; /* by key; NULL for a file without hooks */
	ARRAY(struct arena *) arenas;
	ARRAY(struct tenant) all;
	uint32_t last_stream;
	bool had_any, has_told_failure;
};

/* Creates the arena that the command of `run` inherits. */
int tenants_share_arena(struct error *err, struct tenants *tenants, struct arena **ret);
/* Reads the file, and gives the trigger its hooks. `ret` is NULL if the file has no hooks. Returns
 * the worst enum trigger_fit of the trigger's places in it, or -1. */
int tenants_read_file(struct error *err, struct tenants *tenants, const struct elf_file *file,
		      int fd, struct hooked_file **ret);
/* Does the slow part of tenants_add in advance, since it would keep the recorder from its
 * probes. */
int tenants_prepare(struct error *err, struct tenants *tenants, uint32_t pid);
/* Switches on the hooks of every module that the process has by now. Returns 1, 0 if it has none or
 * has gone, or -1. */
int tenants_add(struct error *err, struct tenants *tenants, uint32_t pid);
/* The same for a process that the recording can do without: a refusal is only a notice. */
int tenants_try_to_add(struct error *err, struct tenants *tenants, uint32_t pid);
/* An exec may not show in the open /proc/PID/mem: after a vfork, that memory lives on as the
 * parent's. */
void tenants_note_exec(struct tenants *tenants, uint32_t pid, uint64_t time);
/* Whether a child that the process forked at that time began with its hooks on. */
bool tenants_had_armed(const struct tenants *tenants, uint32_t pid, uint64_t time);

/* Writes the heartbeat that shows that the recorder is alive. False if it has been taken for
 * dead. */
bool tenants_beat(struct tenants *tenants);
/* Takes up new rings, and arms the modules that threads wait for. */
int tenants_follow(struct error *err, struct tenants *tenants);
/* Forgets the processes that have gone, and reports those that could not attach. */
int tenants_check(struct error *err, struct tenants *tenants);
/* Switches off, in every process, the functions that were added to each file's `switched_off`. */
int tenants_catch_up(struct error *err, struct tenants *tenants);

/* NULL if the address is in no hooked function. Sets `module` otherwise. */
struct hooked_function *tenants_function_at(const struct tenant *tenant, uint64_t address,
					    const struct loaded_module **module);
/* The process of the ring, or else one that it was forked from; or NULL. */
const struct tenant *tenants_of_ring(const struct tenants *tenants, const struct arena *arena,
				     const struct ring_state *ring);

/* Switches all hooks off. The rings stay as they are. */
void tenants_disarm(struct tenants *tenants);
void tenants_free(struct tenants *tenants);
