/* Turns the sites of a running process into calls and back, through /proc/PID/mem. The process is
 * never stopped and its code is never writable. Each step changes only bytes that no thread can
 * run, or one byte of an instruction whose length stays the same:
 *
 *     a9 xx xx xx xx   test   <-- the distance to the stub is filled in here
 *     e8 xx xx xx xx   call
 */
#pragma once

#include "pt-record/engines/instrument/hooked_file.h"

/* A hooked file, as one process has loaded it. */
struct loaded_module {
	struct hooked_file *file;
	uint64_t bias;
	size_t switched_off; /* how many of the file's `switched_off` are off in this process */
};

typedef ARRAY(struct loaded_module) module_list;

struct patcher {
	uint32_t pid;
	int memory; /* /proc/PID/mem; reads as empty after an exec or an exit */
	uint64_t control; /* the address of the runtime's hook_control, once known */
	uint64_t ticks_per_second, held_until;
	uint64_t armed_at; /* a child forked later than this has every site on; or UINT64_MAX */
	module_list modules; /* those that have been armed */
};

/* Checks that the kernel allows such writes, on a page of our own. */
int patcher_check_kernel(struct error *err);
/* Fails if another recorder has the process. errno_value is ESRCH if the process has gone. */
int patcher_open(struct error *err, struct patcher *patcher, uint32_t pid,
		 uint64_t ticks_per_second);
void patcher_close(struct patcher *patcher);
bool patcher_is_current(const struct patcher *patcher);

/* Whether the module's constructor has run, and its destructor has not. Finds `control`. */
bool patcher_sees_module(struct patcher *patcher, const struct loaded_module *module);
/* False if the process has gone. */
bool patcher_read_control(const struct patcher *patcher, struct hook_control *ret);
/* Makes the process write to that arena, or to none, from its next hook on. */
int patcher_set_session(struct error *err, const struct patcher *patcher, hook_session session);

/* Turns the module's sites on, unless that was done for this session already, here or before a
 * fork. */
int patcher_arm(struct error *err, struct patcher *patcher, struct loaded_module module,
		hook_session session);
/* Turns off the functions that have been added to each file's `switched_off`. */
int patcher_catch_up(struct error *err, struct patcher *patcher);
/* False if some site may still be on. */
bool patcher_disarm(struct patcher *patcher);
