#include "pt-decode/pt/packets/clock.h"

#include "common/pt/psb.h"

static void set_stamp(struct clock *clock, uint64_t tsc)
{
	/* A TSC can lag the MTC before it by a little. */
	clock->stamp = max_u64(clock->stamp, tsc);
	clock->earlier_cycles += clock->cycles;
	clock->cycles = 0;
}

static void take_tma(struct clock *clock, const struct packet *packet)
{
	uint32_t period = clock->config.mtc_period;

	clock->has_crystal = clock->last_tsc && clock->config.tsc_ctc_numerator &&
			     clock->config.tsc_ctc_denominator;
	clock->follows_tma = true;
	clock->crystal_origin = clock->last_tsc - packet->detail;
	clock->crystal_ticks = -(packet->payload & ((UINT64_C(1) << period) - 1));
	clock->last_mtc = (packet->payload >> period) & 0xff;
}

static void take_mtc(struct clock *clock, uint32_t mtc)
{
	uint32_t period = clock->config.mtc_period;
	/* A TMA has only 16 bits of the crystal clock. With a long MTC period, those do not cover
	 * all 8 bits of an MTC. */
	uint32_t lap = clock->follows_tma && period > 8 ? 1u << (16 - period) : 256;
	uint32_t steps = (mtc - clock->last_mtc) & (lap - 1) ?: lap;

	clock->crystal_ticks += (uint64_t)steps << period;
	uint64_t scaled = clock->crystal_ticks * clock->config.tsc_ctc_numerator;
	uint64_t tsc = clock->crystal_origin + scaled / clock->config.tsc_ctc_denominator;

	if (!clock->has_nominal_length && !clock->follows_tma && steps == 1 && clock->cycles &&
	    tsc > clock->stamp)
		clock->cycle_length = ((tsc - clock->stamp) << CYCLE_LENGTH_SHIFT) / clock->cycles;
	clock->last_mtc = mtc;
	clock->follows_tma = false;
	set_stamp(clock, tsc);
}

bool clock_take(struct clock *clock, const struct packet *packet)
{
	switch (packet->type) {
	case PACKET_CYC:
		clock->cycles += packet->payload;
		return false;
	case PACKET_CBR:
		if (packet->payload && clock->config.nominal_ratio) {
			set_stamp(clock, clock_now(clock));
			clock->cycle_length =
				((uint64_t)clock->config.nominal_ratio << CYCLE_LENGTH_SHIFT) /
				packet->payload;
			clock->has_nominal_length = true;
		}
		return false;
	case PACKET_TSC:
		clock->last_tsc = tsc_widen(packet->payload, clock->reference);
		clock->has_crystal = false;
		set_stamp(clock, clock->last_tsc);
		return true;
	case PACKET_TMA:
		take_tma(clock, packet);
		return false;
	case PACKET_MTC:
		if (clock->has_crystal)
			take_mtc(clock, (uint32_t)packet->payload);
		return clock->has_crystal;
	default:
		return false;
	}
}
