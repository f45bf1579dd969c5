/* SPDX-License-Identifier: GPL-2.0-or-later */
/* This process's threads and their clocks. One of them is "selected": the one that last held
 * Valgrind's lock. Times are in ticks. */
#pragma once

#include "pt-record/engines/valgrind/tool/slots.h"

/* pt-record gives this to Valgrind as --max-threads. No thread has the id 0. */
#define THREAD_ID_LIMIT (THREAD_LIMIT + 1)
/* Keeps news about code apart in time from the trace before and after it. */
#define STAMP_MARGIN_TICKS (4ULL * MODEL_TICKS_PER_NS)

struct thread {
	ThreadId id; /* Valgrind's, which a later thread may get too */
	UInt tid; /* the kernel's; 0 until the thread has begun to run */
	UInt parent_tid;
	Bool is_live;
	struct clock_slot *slot;
	Addr cleared_word; /* the kernel clears it at the thread's exit, and wakes its waiters */
	ULong saved_clock; /* while another thread is selected */
	ULong timeslice_end, next_sample;
	ULong stamp_seen; /* the last of threads_stamp_code that its trace has caught up with */
};

extern struct thread *selected;
/* The selected thread's. Translated code adds to it. */
extern ULong thread_clock;

/* Adds the main thread, and selects it. */
void threads_init(ULong start_time);
/* Adds a thread that the selected one is about to make. */
struct thread *threads_add(ThreadId id);
/* For trace_select alone, which also switches the trace. */
void threads_switch(ThreadId id);
/* In a forked child, only the selected thread is left. It takes `slot`. */
void threads_after_fork(struct clock_slot *slot);
/* The live threads in order, starting with NULL. NULL after the last. */
struct thread *threads_next_live(const struct thread *previous);
UInt threads_pid(void);

/* The earliest clock of a live thread, and the latest that any thread has had. */
ULong threads_earliest_time(void);
ULong threads_latest_time(void);

/* Gives the time for a message about new code. The decoder must learn of code before any trace that
 * ran it, so each thread's clock is moved past this "stamp" before it next runs. Code that replaces
 * other code is also stamped later than every thread's trace so far. */
ULong threads_stamp_code(Bool replaces_code);
ULong threads_last_stamp(void);
