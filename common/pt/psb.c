#include "common/pt/psb.h"

#include "common/util/cursor.h"

static const uint8_t psb_bytes[PSB_SIZE] = { 0x02, 0x82, 0x02, 0x82, 0x02, 0x82, 0x02, 0x82,
					     0x02, 0x82, 0x02, 0x82, 0x02, 0x82, 0x02, 0x82 };

bool psb_is_at(struct span trace, size_t offset)
{
	return offset <= trace.size && trace.size - offset >= PSB_SIZE &&
	       memcmp(trace.data + offset, psb_bytes, PSB_SIZE) == 0;
}

typedef uint32_t four_words __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t two_halves __attribute__((vector_size(16)));

/* Passes over blocks in which no word could be part of a PSB. */
static size_t skip_plain_blocks(struct span trace, size_t at)
{
	for (; at + 8 * sizeof(four_words) <= trace.size; at += 8 * sizeof(four_words)) {
		const four_words *words = (const four_words *)(trace.data + at);
		two_halves found = { 0 };

#pragma GCC unroll 8
		for (size_t i = 0; i < 8; i++)
			found |= (two_halves)((words[i] & 0x7f7f7f7f) == 0x02020202);
		if (found[0] | found[1])
			break;
	}
	return at;
}

size_t psb_find(struct span trace, size_t from)
{
	/* Every PSB covers one of the words tried here, so most bytes are never compared. */
	for (size_t probe = from; probe + 8 <= trace.size; probe += 8) {
		uint64_t word;

		if ((probe - from) % (8 * sizeof(four_words)) == 0 &&
		    (probe = skip_plain_blocks(trace, probe)) + 8 > trace.size)
			break;
		memcpy(&word, trace.data + probe, sizeof(word));
		if (likely(word != UINT64_C(0x8202820282028202) &&
			   word != UINT64_C(0x0282028202820282)))
			continue;
		for (size_t at = probe - min_u64(probe - from, 8); at <= probe; at++) {
			if (!psb_is_at(trace, at))
				continue;
			/* The previous packet may end in the PSB's two-byte pattern, but the next
			 * cannot begin with it. So take the latest match. */
			while (psb_is_at(trace, at + 2) && !psb_is_at(trace, at + PSB_SIZE))
				at += 2;
			return at;
		}
	}
	return trace.size;
}

size_t psb_find_last(struct span trace)
{
	for (size_t window = 16 * KIB;; window *= 4) {
		size_t from = trace.size - min_u64(window, trace.size), last = trace.size;

		for (size_t at = from; (at = psb_find(trace, at)) < trace.size; at += PSB_SIZE)
			last = at;
		if (last < trace.size || !from)
			return last;
	}
}

uint64_t tsc_widen(uint64_t low_bits, uint64_t reference)
{
	const uint64_t lap = UINT64_C(1) << 56;
	uint64_t tsc = (reference & ~(lap - 1)) | low_bits;

	if (!reference)
		return low_bits;
	if (tsc > reference && tsc - reference > lap / 2 && tsc >= lap)
		return tsc - lap;
	return tsc < reference && reference - tsc > lap / 2 ? tsc + lap : tsc;
}

/* How many more bytes a packet has, if it may appear in a PSB+. SIZE_MAX for any other packet. */
static size_t status_packet_rest(struct cursor *packets, uint8_t first)
{
	static const uint8_t address_sizes[8] = { 0, 2, 4, 6, 6, 0, 8, 0 };

	if (first == 0x00)
		return 0;
	if (first == 0x99 || first == 0x59) /* MODE, MTC */
		return 1;
	if ((first & 0x1f) == 0x1d) /* FUP */
		return address_sizes[first >> 5];
	if ((first & 3) == 3) { /* CYC */
		for (bool more = first & 4; more;)
			more = cursor_u8(packets) & 1;
		return 0;
	}
	switch (first == 0x02 ? cursor_u8(packets) : 0) {
	case 0x03: /* CBR */
		return 2;
	case 0x43: /* PIP */
		return 6;
	case 0x73: /* TMA */
	case 0xc8: /* VMCS */
		return 5;
	default:
		return SIZE_MAX;
	}
}

uint64_t psb_tsc(struct span trace, size_t offset, uint64_t reference)
{
	struct cursor packets = cursor_over(trace);

	cursor_take(&packets, offset + PSB_SIZE);
	while (cursor_left(&packets)) {
		uint8_t first = cursor_u8(&packets);

		if (first == 0x19) {
			uint64_t low_bits = cursor_number(&packets, 7);

			return packets.overrun ? 0 : tsc_widen(low_bits, reference);
		}
		cursor_take(&packets, status_packet_rest(&packets, first));
	}
	return 0;
}
