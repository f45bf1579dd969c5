/* Puts the slots of a breakpoint_set into the threads of its process, and moves them. Only the
 * files that implement breakpoint_events.h use this. */
#pragma once

#include "pt-record/perf/breakpoint_events.h"

/* The process's own set, or NULL. */
struct breakpoint_set *breakpoint_set_find(const struct breakpoint_events *breakpoints,
					   uint32_t pid);
void breakpoint_set_close(struct breakpoint_set *set);

/* How many slots of each set may be used. */
size_t breakpoint_slot_count(const struct breakpoint_events *breakpoints);
/* Whether the process's breakpoints belong to CPUs, and not to its threads. */
bool breakpoints_are_cpu_wide(const struct breakpoint_events *breakpoints, uint32_t pid);
/* Sets `refusal` to the errno of a thread that did not get them, or to 0. */
int breakpoint_slots_install(struct error *err, struct breakpoint_events *breakpoints, uint32_t pid,
			     struct breakpoint *slots, size_t count, int *refusal);
/* False, after a warning, if some thread has not got the new address. */
bool breakpoint_slot_move(struct breakpoint_events *breakpoints, const struct breakpoint_set *set,
			  struct breakpoint *slot, uint64_t address);

PRINTF_LIKE(2)
void breakpoints_warn_once(struct breakpoint_events *breakpoints, const char *format, ...);
void breakpoints_warn_of_refusal(struct breakpoint_events *breakpoints, uint32_t pid, int refusal);
