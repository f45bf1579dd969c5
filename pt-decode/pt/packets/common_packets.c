#include "pt-decode/pt/packets/token_writer.h"

/* A short TNT, by its byte without the lowest bit: its outcomes, oldest first, and their count. */
struct outcomes {
	uint8_t tokens[7], count;
};

#define TNT_COUNT(n) \
	(((n) >= 2) + ((n) >= 4) + ((n) >= 8) + ((n) >= 16) + ((n) >= 32) + ((n) >= 64))
#define TNT_BIT(n, i) (((n) << ((i) + 1) >> TNT_COUNT(n) & 1) * TOKEN_TAKEN)
#define TNT_1(n)                                                 \
	{                                                        \
		{ TNT_BIT(n, 0), TNT_BIT(n, 1), TNT_BIT(n, 2),   \
		  TNT_BIT(n, 3), TNT_BIT(n, 4), TNT_BIT(n, 5) }, \
			TNT_COUNT(n)                             \
	}
#define TNT_4(n) TNT_1(n), TNT_1((n) + 1), TNT_1((n) + 2), TNT_1((n) + 3)
#define TNT_16(n) TNT_4(n), TNT_4((n) + 4), TNT_4((n) + 8), TNT_4((n) + 12)
#define TNT_64(n) TNT_16(n), TNT_16((n) + 16), TNT_16((n) + 32), TNT_16((n) + 48)

/* Padding is the entry with no outcomes. */
static const struct outcomes short_tnts[128] = { TNT_64(0), TNT_64(64) };

void read_common_packets(struct token_writer *writer, const uint8_t *limit)
{
	struct tokens *tokens = writer->tokens;
	const uint8_t *at = writer->packets.bytes.position;
	uint8_t *list = tokens->list.items;
	uint32_t count = (uint32_t)tokens->list.count;
	const struct timestamps timestamps = tokens->timestamps;
	uint32_t timestamp = (uint32_t)tokens->timestamps.count - 1,
		 dated_token = timestamps.token_index[timestamp];
	uint64_t *target = tokens->targets.items + tokens->targets.count,
		 address = writer->packets.last_address;
	const struct clock clock = writer->clock;
	uint64_t cycles = clock.cycles;

	while (at < limit) {
		uint32_t word = (uint32_t)load_word(at);

		if ((word & 3) == 3) {
			uint32_t is_long = word >> 2 & 1;

			/* Three bytes or more, or what may be an OVF in place of the second
			 * (SKD007). */
			if (unlikely((word & 0x104) == 0x104 || (word & 0xffff04) == 0xf30204))
				break;
			cycles += (word >> 3 & 0x1f) | (word >> 4 & 0xfe0 & -is_long);
			at += 1 + is_long;
			word >>= 8 << is_long;
			timestamp += dated_token != count;
			dated_token = count;
			timestamps.tsc[timestamp] =
				clock.stamp + (cycles * clock.cycle_length >> CYCLE_LENGTH_SHIFT);
			timestamps.token_index[timestamp] = count;
			timestamps.cycles[timestamp] = (uint32_t)(clock.earlier_cycles + cycles);
		}
		uint8_t first = (uint8_t)word;

		if (likely(!(first & 1) && first != 0x02)) {
			const struct outcomes *outcomes = &short_tnts[first >> 1];

			memcpy(list + count, outcomes, sizeof(*outcomes));
			count += outcomes->count;
			at++;
		} else if ((first & 0x1f) == 0x0d && ADDRESS_SIZES[first >> 5]) {
			*target++ = address =
				packet_address(first >> 5, load_word(at + 1), address);
			list[count++] = TOKEN_TARGET;
			at += 1 + ADDRESS_SIZES[first >> 5];
		} else {
			break;
		}
	}
	cursor_take(&writer->packets.bytes, (uint64_t)(at - writer->packets.bytes.position));
	writer->packets.last_address = address;
	writer->clock.cycles = cycles;
	tokens->list.count = count;
	tokens->timestamps.count = timestamp + 1;
	tokens->targets.count = (size_t)(target - tokens->targets.items);
}
