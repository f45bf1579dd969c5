/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/timeslices.h"

#include "pt-record/engines/valgrind/tool/core.h"
#include "pt-record/engines/valgrind/tool/options.h"
#include "pt-record/engines/valgrind/tool/packets.h"
#include "pt-record/engines/valgrind/tool/stacks.h"
#include "pt-record/engines/valgrind/tool/threads.h"
#include "pt-record/engines/valgrind/tool/waits.h"

/* A timeslice is no longer than this, so that other threads learn how far the thread has got. */
#define LONGEST_TIMESLICE (50 * TICKS_PER_US)
#define BLOCKS_BETWEEN_SENDS 100000

static ULong blocks_at_last_send;

void timeslices_plan(void)
{
	ULong end = thread_clock + LONGEST_TIMESLICE;

	if (!clock_table->has_ended)
		end = earlier(end, turns_limit(selected->slot));
	if (options.sample_period)
		end = earlier(end, selected->next_sample);
	selected->timeslice_end = later(end, thread_clock + 1);
}

static void sample_if_due(ThreadId id)
{
	ULong *next = &selected->next_sample;

	if (!options.sample_period || thread_clock < *next)
		return;
	stacks_send(MESSAGE_TIMER_SAMPLE, id, thread_clock, VG_(get_IP)(id), True);
	*next += options.sample_period;
}

static void before_running(ThreadId id, ULong blocks)
{
	(void)blocks;
	trace_select(id);
	if (UNLIKELY(waits_is_waiting(id))) {
		waits_interrupt(id, 0);
		timeslices_plan();
	}
	if (UNLIKELY(selected->stamp_seen != threads_last_stamp())) {
		selected->stamp_seen = threads_last_stamp();
		trace_synchronize(VG_(get_IP)(id), selected->stamp_seen + STAMP_MARGIN_TICKS);
	}
	trace_resume(VG_(get_IP)(id));
	if (thread_clock >= selected->timeslice_end)
		core_end_timeslice(id);
}

static void after_running(ThreadId id, ULong blocks)
{
	/* Keeps a snapshot of a busy thread recent. */
	if (blocks - blocks_at_last_send >= BLOCKS_BETWEEN_SENDS) {
		blocks_at_last_send = blocks;
		trace_send();
	}
	if (!core_timeslice_has_ended(id))
		return;
	sample_if_due(id);
	waits_take_turn(id, TURN_WITH_LEAD);
	turns_pass();
	timeslices_plan();
}

void timeslices_init(void)
{
	VG_(track_start_client_code)(before_running);
	VG_(track_stop_client_code)(after_running);
}
