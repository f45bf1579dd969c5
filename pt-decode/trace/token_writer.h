/* The state of tokens_read, which its two halves share: tokens.c takes any packet, and
 * common_packets.c races through the few kinds that make up nearly all of a trace. */
#pragma once

#include "pt-decode/trace/tokens.h"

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

/* Dates the next token by the clock. There must be room for a mark. */
static inline void writer_mark(struct token_writer *writer)
{
	struct tokens *tokens = writer->tokens;

	tokens->marks.count += ARRAY_LAST(&tokens->marks).position != tokens->list.count;
	ARRAY_LAST(&tokens->marks) =
		(struct mark){ clock_now(&writer->clock), (uint32_t)tokens->list.count,
			       (uint32_t)(writer->clock.earlier_cycles + writer->clock.cycles) };
}
