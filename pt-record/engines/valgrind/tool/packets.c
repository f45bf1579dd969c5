/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/packets.h"

#include "pt-record/engines/valgrind/tool/channel.h"
#include "pt-record/engines/valgrind/tool/core.h"
#include "pt-record/engines/valgrind/tool/options.h"
#include "pt-record/engines/valgrind/tool/threads.h"

enum {
	TICKS_PER_MTC = MODEL_TICKS_PER_CTC << MODEL_MTC_PERIOD,
	MTC_RUN_LIMIT = 16, /* a longer silence is bridged by one TSC */
	STEP_SIZE_LIMIT = 512, /* more than any one event writes */
	TNT_FULL = 1 << 6,
	RETURN_STACK_SIZE = 64,
};

enum ip_packet {
	PACKET_TIP = 0x0d,
	PACKET_TIP_PGE = 0x11,
	PACKET_TIP_PGD = 0x01,
	PACKET_FUP = 0x1d,
};

struct encoder {
	ULong counted_until; /* the time up to which CYC packets have been written */
	ULong next_mtc;
	ULong bits; /* of an unfinished TNT, behind a stop bit; 0 if there is none */
	Addr last_ip;
	Long bytes_until_psb;
	Bool started, enabled;
	UInt return_top, return_count;
	Addr returns[RETURN_STACK_SIZE];
};

/* The selected thread's is copied to a fixed address, which spares each branch a load. */
static struct encoder encoder, *saved_encoders[THREAD_ID_LIMIT];

/* Only the selected thread has bytes that are not yet sent. */
static UChar buffer[MESSAGE_PAYLOAD_LIMIT];
static UChar *position = buffer;

/* The last call or indirect jump, while it can still be taken back. */
static struct {
	ULong clock;
	Addr from;
	UChar *tip; /* NULL for a direct call */
} last_branch;

static inline void put(ULong value, UInt size)
{
	__builtin_memcpy(position, &value, sizeof(value));
	position += size;
	encoder.bytes_until_psb -= size;
}

void trace_end_packet(void)
{
	if (encoder.bits)
		put(encoder.bits << 1, 1);
	encoder.bits = 0;
}

void trace_send(void)
{
	struct message message = { .type = MESSAGE_TRACE, .time = thread_clock };

	trace_end_packet();
	if (position > buffer)
		channel_send(&message, buffer, position - buffer);
	position = buffer;
	last_branch.clock = 0;
}

void trace_reset(ThreadId id)
{
	if (!saved_encoders[id])
		saved_encoders[id] = VG_(malloc)("encoder", sizeof(encoder));
	*(id == selected->id ? &encoder : saved_encoders[id]) = (struct encoder){ 0 };
}

void trace_select(ThreadId id)
{
	if (id == selected->id)
		return;
	trace_send();
	*saved_encoders[selected->id] = encoder;
	encoder = *saved_encoders[id];
	threads_switch(id);
}

static inline void put_cycles_until(ULong time)
{
	ULong cycles = time - encoder.counted_until;

	encoder.counted_until = time;
	if (!options.cycles || !cycles)
		return;
	put((cycles & 31) << 3 | (cycles > 31) << 2 | 3, 1);
	for (cycles >>= 5; cycles; cycles >>= 7)
		put((cycles & 127) << 1 | (cycles > 127), 1);
}

static void put_tsc_and_tma(void)
{
	ULong crystal = thread_clock / MODEL_TICKS_PER_CTC;

	put(0x19 | thread_clock << 8, 8);
	put(0x7302 | (crystal & 0xffff) << 16 | thread_clock % MODEL_TICKS_PER_CTC << 40, 7);
	encoder.counted_until = thread_clock;
	encoder.next_mtc = (thread_clock / TICKS_PER_MTC + 1) * TICKS_PER_MTC;
}

static void put_due_mtcs(void)
{
	/* Looking here, once for each MTC, spares every branch the test. */
	if (thread_clock >= selected->timeslice_end)
		core_end_timeslice(selected->id);
	if (thread_clock - encoder.next_mtc >= (ULong)MTC_RUN_LIMIT * TICKS_PER_MTC) {
		put_cycles_until(thread_clock);
		put_tsc_and_tma();
	}
	for (; encoder.next_mtc <= thread_clock; encoder.next_mtc += TICKS_PER_MTC) {
		put_cycles_until(encoder.next_mtc);
		put(0x59 | (encoder.next_mtc / TICKS_PER_MTC & 0xff) << 8, 2);
	}
}

/* Dates the packet that follows. */
static inline void put_time(void)
{
	trace_end_packet();
	if (UNLIKELY(position > buffer + sizeof(buffer) - STEP_SIZE_LIMIT))
		trace_send();
	if (UNLIKELY(thread_clock >= encoder.next_mtc))
		put_due_mtcs();
	put_cycles_until(thread_clock);
}

/* The first address after a PSB is written in full, because perf does not reset the last one. */
static void put_ip(enum ip_packet packet, Addr ip)
{
	Addr difference = encoder.last_ip ? ip ^ encoder.last_ip : ~(Addr)0;

	encoder.last_ip = ip;
	if (difference >> 16 == 0) {
		put(packet | 1 << 5 | ip << 8, 3);
	} else if (difference >> 32 == 0) {
		put(packet | 2 << 5 | ip << 8, 5);
	} else if ((Addr)((Long)(ip << 16) >> 16) == ip) {
		put(packet | 3 << 5 | ip << 8, 7);
	} else {
		put(packet | 6 << 5, 1);
		put(ip, 8);
	}
}

static void put_64_bit_mode(void)
{
	put(0x0199, 2);
}

static void synchronize(Addr ip)
{
	if (encoder.started)
		put_time();
	encoder.started = True;
	encoder.bytes_until_psb = options.psb_period;
	encoder.last_ip = 0;
	encoder.return_count = 0;
	put(0x8202820282028202, 8); /* PSB */
	put(0x8202820282028202, 8);
	put_tsc_and_tma();
	put(0x0302 | MODEL_BUS_RATIO << 16, 4); /* CBR */
	if (encoder.enabled) {
		put_64_bit_mode();
		put_ip(PACKET_FUP, ip);
	}
	put(0x2302, 2); /* PSBEND */
}

static inline void synchronize_if_due(Addr ip)
{
	if (UNLIKELY(encoder.bytes_until_psb <= 0))
		synchronize(ip);
}

/* New code is noticed only once a branch has led to it. The branch is written again after the PSB+,
 * so that it too is decoded with the new code and its name. */
void trace_synchronize(Addr ip, ULong earliest_time)
{
	Bool has_just_branched = encoder.enabled && last_branch.clock == thread_clock;
	Bool repeats_tip = has_just_branched && last_branch.tip;
	Addr from = has_just_branched ? last_branch.from : ip;

	if (repeats_tip)
		position = last_branch.tip;
	last_branch.clock = 0;
	if (thread_clock < earliest_time)
		thread_clock = earliest_time;
	synchronize(from);
	if (repeats_tip)
		put_ip(PACKET_TIP, ip);
}

static inline void put_bit(ULong taken)
{
	/* A CYC dates only the first branch of a TNT. */
	if (!encoder.bits || UNLIKELY(thread_clock >= encoder.next_mtc)) {
		put_time();
		encoder.bits = 1;
	}
	encoder.bits = encoder.bits << 1 | taken;
	if (encoder.bits >= TNT_FULL)
		trace_end_packet();
}

static inline void push_return(Addr address)
{
	encoder.returns[++encoder.return_top % RETURN_STACK_SIZE] = address;
	encoder.return_count += encoder.return_count < RETURN_STACK_SIZE;
}

void trace_conditional(ULong instructions, Addr from, ULong taken)
{
	thread_clock += instructions;
	synchronize_if_due(from);
	put_bit(taken);
}

void trace_direct_call(ULong instructions, Addr from, Addr return_address)
{
	thread_clock += instructions;
	last_branch = (typeof(last_branch)){ thread_clock, from, NULL };
	push_return(return_address);
}

void trace_indirect_jump(ULong instructions, Addr from, Addr to)
{
	thread_clock += instructions;
	synchronize_if_due(from);
	put_time();
	last_branch = (typeof(last_branch)){ thread_clock, from, position };
	put_ip(PACKET_TIP, to);
}

void trace_indirect_call(ULong instructions, Addr from, Addr to, Addr return_address)
{
	trace_indirect_jump(instructions, from, to);
	push_return(return_address);
}

void trace_return(ULong instructions, Addr from, Addr to)
{
	thread_clock += instructions;
	synchronize_if_due(from);
	if (options.compress_returns && encoder.return_count &&
	    encoder.returns[encoder.return_top % RETURN_STACK_SIZE] == to) {
		encoder.return_top--;
		encoder.return_count--;
		put_bit(1);
		return;
	}
	/* perf pops its stack here and libipt does not. Relying on neither suits both. */
	encoder.return_count = 0;
	put_time();
	put_ip(PACKET_TIP, to);
}

void trace_maintenance(ULong payload)
{
	put_time();
	put(0x88c302, 3); /* MNT */
	put(payload, 8);
	last_branch.clock = 0;
}

void trace_enter_kernel(void)
{
	if (!encoder.enabled)
		return;
	put_time();
	put(PACKET_TIP_PGD, 1);
	last_branch.clock = 0;
	encoder.enabled = False;
}

void trace_interrupt(Addr ip)
{
	if (!encoder.enabled)
		return;
	put_time();
	put_ip(PACKET_FUP, ip);
	trace_enter_kernel();
}

void trace_resume(Addr ip)
{
	if (encoder.enabled)
		return;
	synchronize_if_due(ip);
	put_time();
	if (!encoder.last_ip)
		put_64_bit_mode();
	put_ip(PACKET_TIP_PGE, ip);
	encoder.enabled = True;
}
