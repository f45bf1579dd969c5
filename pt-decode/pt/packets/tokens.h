/* A PSB segment (the trace from one PSB to the next), read into a form that is quick to follow.
 *
 * Each TNT bit, each TIP and each asynchronous event becomes one token, a byte in `list`. What does
 * not fit in a byte is kept beside the list, in the same order: the TIPs' addresses, the events'
 * details, and the timestamps.
 *
 *	packets       TNT(TTN)  CYC  TIP(0x4010)  FUP(0x4018) TIP.PGD
 *	list          T T N          TARGET       ASYNC
 *	targets                      0x4010
 *	async_events                              interrupt before 0x4018
 *
 * Both engines work from this, so they share the clock, the errata and the packets that libipt
 * lacks. */
#pragma once

#include "pt-decode/pt/packets/timestamps.h"
#include "pt-decode/pt/packets/trace_config.h"

/* Each is one bit. The bits between them are used by flow/block_path.h. */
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
	ASYNC_MAINTENANCE,
	ASYNC_NEXT_PSB, /* which gives `to` if tracing is on */
	ASYNC_END, /* always the last token */
};

struct async_event {
	uint8_t type;
	bool has_from, has_to;
	bool disables; /* an interrupt or abort that leaves the traced code */
	bool is_synchronous; /* a change of CR3 that an instruction caused */
	uint8_t detail;
	uint64_t from, to, value;
};

struct psb_segment {
	struct span bytes; /* from the PSB to the end of all the available trace */
	size_t size; /* up to the next PSB, or all of `bytes` if there is none */
	uint64_t offset; /* in the stream */
	uint64_t reference_tsc;
};

struct tokens {
	ARRAY(uint8_t) list; /* padded, so that eight bytes may be read at any index */
	struct timestamps timestamps;
	ARRAY(uint64_t) targets; /* one for each TOKEN_TARGET, in order */
	ARRAY(struct async_event) async_events; /* one for each TOKEN_ASYNC, in order */
	uint32_t first_ratio; /* the core:bus clock ratio, from the opening PSB+ */
	/* The first token from a long TNT, or SIZE_MAX. CPUs that write long TNTs may defer their
	 * TIPs. */
	size_t first_long_tnt;
	bool needs_newer_libipt; /* it has packets or errata that libipt 2.0 would stumble on */
};

/* Enough bytes to hold a PSB+ and the packet after it. */
enum {
	PSB_LOOKAHEAD = 256
};
