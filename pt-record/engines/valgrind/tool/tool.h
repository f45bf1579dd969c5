/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The software engine's Valgrind tool. It runs inside each traced process, with no C library, and
 * stands in for both the CPU and the kernel's perf subsystem. It has three jobs:
 *
 *   Trace     Valgrind translates the program block by block. The tool adds a call at each branch,
 *             which writes the PT packet that a CPU would.
 *   Sideband  It tells pt-record of mappings, threads, signals, trigger hits and samples. These
 *             and the packets travel as messages over a socket (protocol.h).
 *   Time      The program runs some 20 times slower here, so real time would mislead. Each thread
 *             has a modelled clock instead, which ticks once for each instruction. A thread that
 *             blocks resumes at the modelled time of what woke it (waits.h, wakes.h). For that to
 *             make sense, the clocks of all traced threads are kept close together (turns.h).
 *
 * Valgrind runs one thread of a process at a time: the one that holds its "big lock". Its callbacks
 * carry no context, so modules keep their state in globals. Each callback starts with trace_select,
 * after which `selected` and `thread_clock` (threads.h) are those of the calling thread.
 *
 * A module uses only those that are listed after it. `make lint` fails on a circle.
 *
 *   Where Valgrind calls in
 *     main             start-up
 *     overrides        exit and exec, and keeping Valgrind out of the program's sight
 *     failures         Valgrind's own errors, as one line each
 *     kernel_calls     the steps of each system call
 *     lifecycle        threads that start and exit; fork, exec and the end of the process
 *     timeslices       each entry to and exit from translated code
 *     instrument       the translation of a block
 *     stack_switches   fibers and goroutines, called from translated code
 *     signals          signal handlers, and those among them that may be crash handlers
 *   Time in the kernel
 *     waits            a thread's way through a system call, and the time that it takes
 *     wakes            which thread ended a wait
 *     syscalls         what a call waits for, and whom it can wake
 *     timeouts         its deadline
 *     descriptors      what is behind each file descriptor
 *     turns            holding back a thread that is ahead of the others
 *   What pt-record is told
 *     code             mappings, and the bytes of code that is in no file
 *     triggers         hits of the trigger, and its returns
 *     names, stacks    thread names; copies of registers and stack
 *     packets          the PT encoder
 *     channel          the socket
 *   State that the others share
 *     code_ranges      which addresses hold code, and whether it can change
 *     threads          this process's threads and their clocks
 *     slots            every traced thread's clock, in memory that all processes share
 *     options, core, host   the command line; Valgrind's internals; the real kernel
 *
 * For example, a read() from an empty pipe goes like this. kernel_calls hears of it, and packets
 * pauses the trace. waits holds the thread until its turn, and marks its slot as waiting for the
 * key that syscalls gives the pipe. Later another thread writes to the pipe, and wakes leaves that
 * thread's time in the reader's slot. When read() returns, waits moves the reader's clock to that
 * time and tells pt-record who woke it. timeslices then resumes the trace.
 *
 * This header also includes what every module needs of Valgrind's. */
#pragma once

#include <pub_tool_basics.h>

#include <pub_tool_libcbase.h>
#include <pub_tool_machine.h>
#include <pub_tool_mallocfree.h>
#include <pub_tool_tooliface.h>
#include <pub_tool_vki.h>
#include <pub_tool_vkiscnums.h>

#include "pt-record/engines/valgrind/tool/protocol.h"
