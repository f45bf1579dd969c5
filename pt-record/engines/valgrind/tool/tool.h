/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The software engine's half that runs inside Valgrind. Valgrind runs one thread at a time and its
 * callbacks carry no context, so each file keeps its state in globals. */
#pragma once

#include <pub_tool_basics.h>

#include <pub_tool_libcbase.h>
#include <pub_tool_machine.h>
#include <pub_tool_mallocfree.h>
#include <pub_tool_tooliface.h>
#include <pub_tool_vki.h>
#include <pub_tool_vkiscnums.h>

#include "pt-record/engines/valgrind/tool/protocol.h"

/* ---- main.c */

struct options {
	Long connection, clock_table; /* descriptors, or -1 */
	Long start_time, sample_period, slower_than; /* in ticks */
	Long psb_period, stack_size; /* in bytes */
	Bool cycles, compress_returns, time_calls;
};

extern struct options options;

/* Makes the program that replaces this one carry on the same connection and clock. */
void options_pass_on(Int connection, Int table, ULong time);

/* ---- channel.c: the connection to pt-record */

void channel_open(void);
/* The descriptor of the clock table, which the first process makes. */
Int channel_clock_table(void);
Bool channel_is_open(void);
/* Fills in the horizon, and the running thread's ids. */
void channel_send(struct message *message, const void *payload, SizeT size);
/* Safe at any time. False if nobody is listening. */
Bool channel_send_failure(const HChar *reason);
void channel_receive(struct mapping_reply *reply);
void channel_before_exec(ULong time, Bool traced);
void channel_after_syscall(void);

/* ---- packets.c: the running thread's PT encoder */

#define RETURN_STACK_SIZE 64

struct encoder {
	ULong clock;
	ULong counted_until; /* by CYC packets */
	ULong next_mtc;
	ULong timeslice_end; /* looked at with each MTC, which spares every branch the test */
	ULong bits; /* of an unfinished TNT, behind a stop bit; 0 if there is none */
	Addr last_ip;
	Addr goroutine; /* whose stack the thread is on, or 0 */
	Addr handler_bottom, handler_top; /* the stack of a fault's handler that is running, or 0 */
	Long bytes_until_psb;
	Bool started, enabled;
	UInt return_top, return_count;
	Addr returns[RETURN_STACK_SIZE];
};

extern struct encoder encoder;

/* Generated code calls these, with the instructions that have run since the last call. */
void trace_conditional(ULong instructions, Addr from, ULong taken);
void trace_direct_call(ULong instructions, Addr from, Addr return_address);
void trace_indirect_call(ULong instructions, Addr from, Addr to, Addr return_address);
void trace_indirect_jump(ULong instructions, Addr from, Addr to);
void trace_return(ULong instructions, Addr from, Addr to);

void trace_maintenance(ULong payload);
void trace_enter_kernel(void);
/* Stops the trace before the instruction at `ip`, as a signal or a fault does. */
void trace_interrupt(Addr ip);
void trace_resume(Addr ip);
/* Writes a PSB+, which gives the decoder the exact time. */
void trace_synchronize(Addr ip, ULong earliest_time);
/* Ends an unfinished TNT, so that the next branch gets a time of its own. */
void trace_end_packet(void);
void trace_send(void);

/* ---- threads.c: the program's threads */

void threads_init(void);
/* Makes `encoder` that thread's. */
void threads_select(ThreadId id);
UInt threads_current_pid(void);
UInt threads_current_tid(void);
ULong threads_earliest_time(void);
/* A time for news about code, before all trace that needs it. Every thread goes on after it. */
ULong threads_stamp_code(Bool replaces_code);
/* Another thread can change the name, through /proc, so it is asked for now and then. */
void threads_check_name(void);
/* Makes generated code return to Valgrind's scheduler soon. */
void threads_end_timeslice(void);
void threads_before_exec(Bool traced);
void threads_process_ending(ThreadId id, Bool is_killed);
void threads_process_killed(Int signal);
/* Wakes the threads that wait for their turn, to see that the process is ending. */
void threads_release_all(void);
/* Needs no lock. NULL for a new thread that the core has not told of yet. */
struct waiter *threads_waiter(ThreadId id);

/* ---- stacks.c */

void stacks_send(enum message_type type, ThreadId id, ULong time, Addr ip, Bool with_stack);
/* The same, for a message that has more fields. */
void stacks_send_with(struct message *message, ThreadId id, Addr ip, Bool with_stack);
/* The trigger function is entered. */
void stacks_note_entry(Addr stack_pointer);
/* Sends the running thread's stack, unless this is the return of a call that was surely fast. */
void stacks_send_at_hit(Addr ip, Bool is_return);

/* ---- code.c: mappings, and code that has no file */

void code_init(void);
/* Sends the bytes of a block that is being translated, if pt-record cannot have them. */
void code_will_run(Addr start, SizeT size);
void code_after_fork(void);
/* Whether the code there is in memory that the program could write to. */
Bool code_may_change(Addr address);

/* ---- faults.c: signals that may be crashes, and their handlers */

/* The running thread is about to enter a handler. */
void faults_note_signal(ThreadId id, Int signal, Bool on_alternate_stack);
/* Its stack pointer has jumped, as at the return from a handler or a longjmp out of one. */
void faults_note_stack_pointer(Addr stack_pointer);

/* ---- triggers.c */

void triggers_init(void);
void triggers_take_reply(const struct mapping_reply *reply);
void triggers_remove_range(Addr start, SizeT size);
Bool triggers_contain(Addr address);
/* One of Go's threads runs many goroutines, and only its stack tells which of them wakes a thread.
 */
void triggers_send_waking_goroutine(ThreadId id);
void trigger_reached(ULong instructions, Addr address);
/* Stands in for trace_return while calls are timed. */
void trigger_check_return(ULong instructions, Addr from, Addr to);

/* ---- stack_switches.c */

/* Whether the instruction moves to RSP from memory, or from a register other than RBP. */
Bool loads_stack_pointer(const UChar *code, UInt size);
void stack_pointer_loaded(ULong instructions, Addr from, Addr to, Addr r14);
/* Whether it is the load by which OCaml 5 enters a fiber, which is a switch however short. */
Bool enters_fiber(const UChar *code, UInt size);
void fiber_entered(ULong instructions, Addr from, Addr to);

/* ---- instrument.c */

IRSB *instrument(VgCallbackClosure *closure, IRSB *block, const VexGuestLayout *layout,
		 const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
		 IRType host_word);

/* ---- overrides.c */

void environment_remove_preload(void);
/* Let other threads run, and come back. */
void core_unlock(ThreadId id);
void core_lock(ThreadId id);
extern Bool VG_(is_exiting)(ThreadId id);
