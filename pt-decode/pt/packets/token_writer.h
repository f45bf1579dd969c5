/* The state of tokens_read, which three files share. token_reader.c handles any packet.
 * common_packets.c and wide_packets.c are fast paths for the few kinds that make up nearly all of a
 * trace. */
#pragma once

#include "pt-decode/pt/packets/tokens.h"

/* How many bytes are read between two checks of the arrays' capacity. */
enum {
	ROUND_BYTES = 4096
};

struct token_writer {
	struct tokens *tokens;
	const struct trace_config *config;
	const struct psb_segment *segment;
	struct packet_reader packets;
	struct clock clock;

	bool is_enabled, follows_overflow;
	uint32_t ratio;
	struct async_event awaits_fup; /* the event that the next FUP completes, if any */
	struct async_event
		awaits_target; /* the interrupt or abort that the next TIP completes, if any */
	bool follows_mode;
};

/* Reads packets up to `limit`, and stops before the first that is not a short TNT, a short CYC, a
 * TIP or padding. At least 16 bytes must follow `limit`. */
void read_common_packets(struct token_writer *writer, const uint8_t *limit);
/* read_common_packets with AVX-512. It reads whole blocks of 64 bytes, and leaves the rest. */
void read_wide_packets(struct token_writer *writer, const uint8_t *limit);

/* No bounds check is needed, because 16 bytes follow the readers' `limit`. */
static inline uint64_t load_word(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* Dates the next token by the clock. There must be room for a timestamp. */
static inline void writer_add_timestamp(struct token_writer *writer)
{
	struct timestamps *timestamps = &writer->tokens->timestamps;
	size_t token_index = writer->tokens->list.count;
	size_t at =
		timestamps->count - (timestamps->token_index[timestamps->count - 1] == token_index);

	timestamps->tsc[at] = clock_now(&writer->clock);
	timestamps->token_index[at] = (uint32_t)token_index;
	timestamps->cycles[at] = (uint32_t)(writer->clock.earlier_cycles + writer->clock.cycles);
	timestamps->count = at + 1;
}

static inline void writer_take_timing(struct token_writer *writer, const struct packet *packet)
{
	struct timestamps *timestamps = &writer->tokens->timestamps;

	/* The two readers above count cycles even in an untimed trace, so this must too. */
	if (writer->config->is_untimed && packet->type != PACKET_CYC)
		return;
	bool is_stamp = clock_take(&writer->clock, packet);

	/* Cycles give only an estimate, which may have run past the time that the CPU now
	 * states. */
	for (size_t i = timestamps->count;
	     is_stamp && i-- && timestamps->tsc[i] > writer->clock.stamp;)
		timestamps->tsc[i] = writer->clock.stamp;
	if (is_stamp || packet->type == PACKET_CYC)
		writer_add_timestamp(writer);
}
