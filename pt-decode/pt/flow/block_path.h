/* A block path is the way that the code first took from a node: a few conditional branches that are
 * no event, and the branch that ends them. It fills one cache line, and the hot loop takes it in
 * one step, by comparing all of its tokens with the trace's at once. The lowest bit that differs
 * says how far the trace follows the path, and why no further.
 *
 * Say that the path is "taken, not taken, then a direct call". Its token bytes are 08 00 02: the 02
 * is a bit that no real token has, so the comparison always stops there.
 *
 *	trace     XOR       lowest bit  meaning                    exit
 *	08 00 08  00 00 0a  byte 2, 1   followed to the call       2: the callee
 *	08 08 00  00 08 02  byte 1, 3   the second branch differs  1: its target
 *	08 01 00  00 01 02  byte 1, 0   an asynchronous event      none: slow walk
 *
 * Odd bits have an exit, so one test tells the hot loop whether it can go on. */
#pragma once

#include "pt-decode/pt/packets/tokens.h"

/* What each bit of a token's byte means when it is the first to differ. The odd ones are exits. */
enum path_stop {
	STOP_AT_ASYNC = 0,
	/* The path ends with a direct branch, which the token only confirms. */
	STOP_ENDS_BEFORE_TOKEN = 1,
	STOP_AT_OTHER_TYPE = 2,
	STOP_TURNS_OFF = 3,
	STOP_ENDS_WITH_TOKEN = 5,
};
_Static_assert(TOKEN_ASYNC == 1 << STOP_AT_ASYNC && TOKEN_TARGET == 1 << STOP_AT_OTHER_TYPE &&
		       TOKEN_TAKEN == 1 << STOP_TURNS_OFF,
	       "the stops are the tokens' bits");

enum {
	PATH_EXITS = 6
};

struct path_exit {
	uint32_t next; /* The next node. 0 if it is not known yet, or if a mask below selects it. */
	int8_t from_stack, from_target; /* masks: take the return stack's top, or the TIP's node */
	int8_t depth_change;
	uint8_t is_event;
};

struct block_path {
	uint64_t tokens; /* a byte each, with the bit that ends the path */
	uint32_t last; /* the node whose branch ends the path; 0 until the path is learnt */
	union {
		uint32_t pushed; /* where a call returns to */
		uint32_t function; /* the function that an indirect jump is in */
	};
	/* Indexed by the number of tokens that agree. The exit for the path's own end comes
	 * last. */
	struct path_exit exits[PATH_EXITS];
};
_Static_assert(sizeof(struct block_path) == 64, "a path fills a cache line");

/* How many instructions lie before each exit of a path. */
struct path_counts {
	uint16_t instructions[PATH_EXITS];
};

/* A path that stops at once at an unknown exit, which makes the hot loop call path_learn. */
#define PATH_UNLEARNT ((struct block_path){ .tokens = 1 << STOP_ENDS_BEFORE_TOKEN })

/* Returns the lowest bit that differs: eight times the number of tokens that agree, plus an enum
 * path_stop. */
static inline size_t path_compare(const struct block_path *path, const uint8_t *tokens)
{
	uint64_t ahead;

	memcpy(&ahead, tokens, sizeof(ahead));
	return (unsigned)__builtin_ctzll(ahead ^ path->tokens);
}

static inline size_t path_exit_number(size_t difference)
{
	return (difference + 8 - STOP_ENDS_WITH_TOKEN) / 8;
}
