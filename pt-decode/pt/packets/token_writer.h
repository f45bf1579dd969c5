/* The state of tokens_read, which its parts share: tokens.c takes any packet, and common_packets.c
 * and wide_packets.c race through the few kinds that make up nearly all of a trace. */
#pragma once

#include "pt-decode/pt/packets/tokens.h"

/* What one round may read, so that room for its tokens can be set aside beforehand. */
enum {
	ROUND_BYTES = 4096
};

struct token_writer {
	struct tokens *tokens;
	const struct trace_config *config;
	const struct slice *slice;
	struct packet_reader packets;
	struct clock clock;

	bool is_enabled, follows_overflow;
	uint32_t ratio;
	struct item awaits_fup; /* the item that the next FUP completes, if any */
	struct item awaits_target; /* the interrupt or abort that the next TIP completes, if any */
	bool follows_mode;
};

/* Reads packets up to `limit`, and stops before the first that is not a short TNT, a short CYC, a
 * TIP or padding. At least 16 bytes must follow `limit`. */
void read_common_packets(struct token_writer *writer, const uint8_t *limit);
/* The same for a CPU that can, but it leaves the last bytes, short of 64. */
void read_wide_packets(struct token_writer *writer, const uint8_t *limit);

/* For those two, whose limit keeps it in bounds. */
static inline uint64_t load_word(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* Dates the next token by the clock. There must be room for a mark. */
static inline void writer_mark(struct token_writer *writer)
{
	struct marks *marks = &writer->tokens->marks;
	size_t position = writer->tokens->list.count;
	size_t at = marks->count - (marks->position[marks->count - 1] == position);

	marks->tsc[at] = clock_now(&writer->clock);
	marks->position[at] = (uint32_t)position;
	marks->cycles[at] = (uint32_t)(writer->clock.earlier_cycles + writer->clock.cycles);
	marks->count = at + 1;
}

static inline void writer_take_timing(struct token_writer *writer, const struct packet *packet)
{
	struct marks *marks = &writer->tokens->marks;

	/* The quick readers count cycles in any trace, so this must too. */
	if (writer->config->is_untimed && packet->type != PACKET_CYC)
		return;
	bool is_stamp = clock_take(&writer->clock, packet);

	/* Cycles only give an estimate, which may have run past what the CPU now states. */
	for (size_t i = marks->count; is_stamp && i-- && marks->tsc[i] > writer->clock.stamp;)
		marks->tsc[i] = writer->clock.stamp;
	if (is_stamp || packet->type == PACKET_CYC)
		writer_mark(writer);
}
