/* The runtime library of the instrument engine. MIT licence. protocol.h has the overview.
 *
 *   loading.c   what a module calls as it is loaded and unloaded
 *   hooks.c     what a site calls, and the ring that it writes to
 *   spans.c     times the trigger
 *   session.c   attaches the arena, and switches the hooks off if the recorder dies
 *
 * It starts no thread, takes no signal and opens no file. Until a recorder comes, all that runs is
 * one constructor and one destructor for each module. A hook may interrupt any code, libc's too, so
 * it calls no library function, and leaves errno and every register as they were. */
#pragma once

#include <stddef.h>

#include "pt-record/engines/instrument/runtime/protocol.h"

#define NO_SLOT (UINT64_C(1) << 63)
/* A stack pointer that rises further at once is taken to be another fiber's. */
#define LONGEST_UNWINDING 32768

/* In thread-local storage. */
struct thread {
	uint64_t epoch; /* all the other fields belong to this epoch */
	uint64_t head, limit; /* numbers of the next record, and of the first for the slow path */
	uint64_t watched; /* the slot of the trigger's call that is being timed, or NO_SLOT */
	const uint64_t *tail_slot; /* of the last tail call */
	uint64_t tail_return_address;
	struct hook_ring *ring; /* NULL if none was free */
	struct hook_arena arena;

	uint32_t index, pid, chunk_count;
	uint64_t ready; /* the chunks before this number have their memory */
	uint64_t frozen_for, frozen_from; /* `hits_handled` plus one, and the first record kept */
	uint64_t busy_since; /* keeps a signal handler out of a half-done slow path */
	uint64_t deepest; /* the lowest slot of the trigger's recursive calls */
	bool has_lost, is_in_tail_call;
};

/* Returns the current epoch, or 0 if nothing is being recorded. The epoch changes with each
 * recording, and in a forked child. */
uint64_t session_join(struct hook_arena *ret);
/* False if the recorder is gone, and then the hooks are switched off. */
bool session_is_alive(const struct hook_header *header);
/* Whether the recorder has shown a sign of life within that time. */
bool session_is_fresh(const struct hook_header *header, int64_t seconds);
void session_add_module(struct hook_module *module);
void session_remove_module(struct hook_module *module);
extern struct hook_control control;
extern uint64_t epoch_page[];

/* Gives the thread its ring in this epoch. NULL if it can have none. */
struct thread *thread_join(void);

/* Sees each record of the trigger, and those at or above the watched slot, before it is written.
 * True if it has reported a hit. */
bool spans_follow(struct thread *thread, enum hook hook, struct hook_record *record,
		  const uint64_t *arguments);

static inline uint64_t now(void)
{
	return __builtin_ia32_rdtsc();
}

static inline long system_call4(long number, long first, long second, long third, long fourth)
{
	register long in_r10 __asm__("r10") = fourth;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(first), "S"(second), "d"(third), "r"(in_r10)
			 : "rcx", "r11", "memory");
	return number;
}

static inline long system_call(long number, long first, long second, long third)
{
	return system_call4(number, first, second, third, 0);
}

void nap(void);
