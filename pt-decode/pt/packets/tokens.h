/* A slice of trace, from one PSB to the next, read into a form that is quick to follow: one token
 * for each branch outcome or other happening, with times beside them. Both engines work from this,
 * so they share the clock, the errata and the packets that libipt lacks. */
#pragma once

#include "pt-decode/pt/packets/timestamps.h"
#include "pt-decode/pt/packets/trace_config.h"

/* A bit each, with room between for what flow/path.h adds. */
enum token_type {
	TOKEN_NOT_TAKEN = 0,
	TOKEN_ASYNC = 1,
	TOKEN_TARGET = 4,
	TOKEN_TAKEN = 8,
};

enum async_type {
	ASYNC_NOTHING,
	ASYNC_AT_ADDRESS, /* execution is at `to`: from a PSB+, or after an overflow */
	ASYNC_ENABLE, /* at `to` */
	ASYNC_DISABLE, /* by a branch, to `to` if given */
	ASYNC_INTERRUPT, /* before `from`, to `to` if given */
	ASYNC_ABORT, /* likewise */
	ASYNC_WAYPOINT, /* execution passes `from` */
	ASYNC_OVERFLOW,
	ASYNC_BAD_PACKET,
	ASYNC_MODE, /* `value` holds from the next target on */
	ASYNC_TRANSACTION, /* step `detail` at `from` */
	ASYNC_PTWRITE, /* of `value`, at `from` if given */
	ASYNC_FREQUENCY,
	ASYNC_POWER, /* step `detail`, at `from` if given */
	ASYNC_PAGING,
	ASYNC_NEXT_PSB, /* which gives `to` if tracing is on */
	ASYNC_END, /* always the last token */
};

struct async_event {
	uint8_t type;
	bool has_from, has_to;
	bool disables; /* an interrupt or abort that leaves the traced code */
	bool is_synchronous; /* paging that an instruction caused */
	uint8_t detail;
	uint64_t from, to, value;
};

struct psb_segment {
	struct span bytes; /* from the PSB to the end of all that is at hand */
	size_t size; /* up to the next PSB, or all */
	uint64_t offset; /* in the stream */
	uint64_t reference_tsc;
};

struct tokens {
	ARRAY(uint8_t) list; /* eight bytes may be read from any of them */
	struct timestamps timestamps;
	ARRAY(uint64_t) targets; /* one for each TOKEN_TARGET, in order */
	ARRAY(struct async_event) async_events; /* one for each TOKEN_ITEM */
	uint32_t first_ratio; /* the core's, from the opening PSB+ */
	size_t first_long_tnt; /* a position, or SIZE_MAX. Such CPUs may defer their TIPs */
	bool needs_newer_libipt; /* it has packets or errata that libipt 2.0 would stumble on */
};

/* Enough bytes to hold a PSB+ and the packet after it. */
enum {
	PSB_LOOKAHEAD = 256
};

/* `earliest_tsc` dates a slice whose PSB+ has no time. */
int tokens_read(struct error *err, struct tokens *tokens, const struct trace_config *config,
		const struct psb_segment *segment, uint64_t earliest_tsc);
void tokens_deinit(struct tokens *tokens);
