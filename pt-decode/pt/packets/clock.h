/* Turns timing packets into TSC ticks. It starts afresh at each PSB, so that the times do not
 * depend on how the trace is split between threads. docs/decoding.md gives the rule. */
#pragma once

#include "pt-decode/pt/packets/packet.h"

struct clock_config {
	uint32_t mtc_period;
	uint32_t tsc_ctc_numerator, tsc_ctc_denominator;
	uint32_t nominal_ratio;
};

enum {
	CYCLE_LENGTH_SHIFT = 16
};

/* Set `config`, `reference` and `stamp` (a lower bound), and zero the rest. */
struct clock {
	struct clock_config config;
	uint64_t reference;
	uint64_t stamp; /* the time from the last TSC or MTC */
	uint64_t cycles; /* since that stamp */
	uint64_t earlier_cycles;
	uint64_t cycle_length; /* in ticks, as a fixed-point number */
	bool has_nominal_length;

	uint64_t last_tsc;
	bool has_crystal, follows_tma;
	uint64_t crystal_origin; /* the TSC at the crystal clock's edge that the TMA gives */
	uint64_t crystal_ticks; /* from there to the last MTC; wraps below zero at first */
	uint32_t last_mtc;
};

static inline uint64_t clock_now(const struct clock *clock)
{
	return clock->stamp + (clock->cycles * clock->cycle_length >> CYCLE_LENGTH_SHIFT);
}

/* Accepts any packet. Returns true if the packet states the time, as TSC and MTC do. */
bool clock_take(struct clock *clock, const struct packet *packet);
