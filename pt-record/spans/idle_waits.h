/* The rules that tell a thread's idle waits from those that are part of its work. A busy span runs
 * from the end of one idle wait to the start of the next. The rules are compiled twice: into the
 * BPF programs, and into the source that reads context switches.
 *
 * A poll is always idle. Any other wait is idle if its PLACE, which stands for its system call and
 * its stack, is a usual one: the thread comes there in a fair share of its rounds, and for about as
 * long as anywhere. A ROUND is the time from one idle wait to the next. A place counts once in a
 * round, and a wait weighs no more than the threshold, so that one slow job does not teach the
 * wrong place. */
#pragma once

#include "common/arch/system_calls.h"
#include "pt-record/spans/table.h"

#define KEPT_PLACES 4
#define FEWEST_USUAL_WAITS 3
#define USUAL_SHARE 16
/* A runtime's thread may poll at one time and park at another. It takes some rounds to see both. */
#define ROUNDS_TO_KNOW_A_POLLER 32
#define ROUNDS_REMEMBERED 1024
/* After so many waits without an idle one, the thread has moved on to another loop. */
#define MOST_WAITS_IN_ROUND 256
/* Sleeps weigh 1/N as much, since a job is more likely to sleep than an idle loop is. */
#define SLEEP_DISCOUNT 8
/* What glibc and Rust store in a mutex that has waiters. */
#define CONTENDED_MUTEX 2

enum wait_class {
	CLASS_WORK, /* never idle: a mutex, a disk, a page fault */
	CLASS_POLL,
	CLASS_UNKNOWN, /* taken for idle, so that no span is made up */
	CLASS_FUTEX,
	CLASS_INPUT,
	CLASS_SLEEP,
};

struct usual_wait {
	uint64_t place, weight;
	uint32_t count, last_round;
};

struct idle_waits {
	struct usual_wait places[KEPT_PLACES];
	uint64_t unlearnt; /* the open span's time in waits that may yet prove to be idle */
	uint32_t round, known_rounds, waits_in_round;
	/* The index, plus one, of the place that the current wait adds weight to. */
	uint8_t counted;
	uint8_t class; /* of the current wait */
	bool polls;
};

static inline enum wait_class wait_class_of(uint64_t call, uint64_t third_argument)
{
	if (is_poll_call(call) || call == __NR_io_uring_enter)
		return CLASS_POLL;
	/* After a stop, this call continues a wait whose kind is not known. */
	if (call == __NR_restart_syscall)
		return CLASS_UNKNOWN;
	if (call == __NR_futex)
		return (uint32_t)third_argument == CONTENDED_MUTEX ? CLASS_WORK : CLASS_FUTEX;
	if (call == __NR_nanosleep || call == __NR_clock_nanosleep)
		return CLASS_SLEEP;
	return is_receiving_call(call) || call == __NR_accept || call == __NR_accept4 ||
			       call == __NR_msgrcv || call == __NR_mq_timedreceive ||
			       call == __NR_semop || call == __NR_semtimedop ||
			       call == __NR_rt_sigtimedwait || call == __NR_rt_sigsuspend ||
			       call == __NR_pause || call == __NR_wait4 || call == __NR_waitid ||
			       call == __NR_io_getevents
		       ? CLASS_INPUT
		       : CLASS_WORK;
}

/* The call's number is hashed too, because glibc 2.41 and musl make every blocking system call from
 * the same address. */
static inline uint64_t wait_place(uint64_t call, uint64_t stack_pointer, uint64_t address)
{
	return (stack_pointer * 0x9e3779b97f4a7c15 ^ address ^ call << 48) | 1;
}

static inline void idle_waits_end_round(struct idle_waits *waits, bool is_known)
{
	waits->round++;
	waits->waits_in_round = 0;
	waits->known_rounds += is_known;
	if (waits->known_rounds < ROUNDS_REMEMBERED)
		return;
	waits->known_rounds /= 2;
	UNROLLED
	for (int i = 0; i < KEPT_PLACES; i++) {
		waits->places[i].count /= 2;
		waits->places[i].weight /= 2;
	}
}

/* Returns the place's index. A new place replaces the rarest. */
SHARED_APART uint32_t idle_waits_find(struct idle_waits *waits, uint64_t place)
{
	uint32_t rarest = 0, fewest = UINT32_MAX;

	if (!waits)
		return 0;
	UNROLLED
	for (uint32_t i = 0; i < KEPT_PLACES; i++) {
		if (waits->places[i].place == place)
			return i;
		rarest = waits->places[i].count < fewest ? i : rarest;
		fewest = waits->places[i].count < fewest ? waits->places[i].count : fewest;
	}
	waits->places[masked(rarest, KEPT_PLACES)] =
		(struct usual_wait){ place, .last_round = waits->round - 1 };
	return rarest;
}

/* The greatest weight among the places that are common enough; 0 if there is none. */
SHARED_APART uint64_t idle_waits_heaviest(const struct idle_waits *waits)
{
	uint64_t heaviest = 0;

	UNROLLED
	for (int i = 0; waits && i < KEPT_PLACES; i++) {
		if (waits->places[i].count >= FEWEST_USUAL_WAITS &&
		    waits->places[i].count * USUAL_SHARE >= waits->known_rounds &&
		    waits->places[i].weight >= heaviest)
			heaviest = waits->places[i].weight | 1;
	}
	return heaviest;
}

enum wait_verdict {
	WAIT_IS_WORK,
	WAIT_IS_IDLE,
	WAIT_IS_IDLE_IN_DOUBT, /* and the span that it ends may have been idle too */
};

/* Call this when a thread blocks, or enters a poll. `busy` is how long its open span has lasted.
 * Returns an enum wait_verdict. */
SHARED_APART uint32_t idle_waits_begin(struct idle_waits *waits, uint32_t class, uint64_t place,
				       uint64_t busy)
{
	if (!waits)
		return WAIT_IS_WORK;
	waits->polls |= class == CLASS_POLL;
	waits->class = (uint8_t) class;
	waits->counted = 0;
	if (class == CLASS_WORK || (waits->polls && class > CLASS_FUTEX))
		return WAIT_IS_WORK;

	bool is_lost = ++waits->waits_in_round > MOST_WAITS_IN_ROUND;

	if (class >= CLASS_FUTEX && !is_lost) {
		uint32_t index = idle_waits_find(waits, place);
		struct usual_wait *own = &waits->places[masked(index, KEPT_PLACES)];
		uint64_t heaviest = idle_waits_heaviest(waits);
		bool is_usual = own->count >= FEWEST_USUAL_WAITS &&
				own->count * USUAL_SHARE >= waits->known_rounds &&
				own->weight >= heaviest / 2;

		waits->counted = own->last_round == waits->round ? 0 : (uint8_t)(index + 1);
		own->count += own->last_round != waits->round;
		own->last_round = waits->round;
		if (!is_usual && (heaviest || waits->polls))
			return WAIT_IS_WORK;
	}

	bool is_in_doubt = is_lost || 2 * waits->unlearnt > busy;

	if (is_lost)
		*waits = (struct idle_waits){ 0 };
	waits->unlearnt = 0;
	idle_waits_end_round(waits, class != CLASS_UNKNOWN);
	return is_in_doubt ? WAIT_IS_IDLE_IN_DOUBT : WAIT_IS_IDLE;
}

static inline void idle_waits_end(struct idle_waits *waits, bool was_idle, uint64_t length,
				  uint64_t threshold)
{
	uint64_t weight = length < threshold ? length : threshold;

	if (waits->counted)
		waits->places[masked(waits->counted - 1, KEPT_PLACES)].weight +=
			waits->class == CLASS_SLEEP ? weight / SLEEP_DISCOUNT : weight;
	if (!was_idle && waits->polls && waits->class == CLASS_FUTEX &&
	    waits->round < ROUNDS_TO_KNOW_A_POLLER)
		waits->unlearnt += length;
	waits->counted = 0;
}
