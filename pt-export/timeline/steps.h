/* How a timeline lies in its spool. Each thread is a linked list of extents, so that frames that
 * are learned late can be spliced in where they began.
 *
 * A step is a code and a time. Nearly every step is one word, with the delay since the previous
 * step in the high bits and the code in the low bits. */
#pragma once

#include "common/util/base.h"

enum step_kind {
	STEP_ENTER, /* payload: a label */
	STEP_LEAVE, /* payload: call flags */
	STEP_MARK, /* payload: a label. Then the number of values, and the values */
	STEP_OTHER, /* payload: enum other_step */
};

enum other_step {
	STEP_COUNTS, /* then the thread's instructions and cycles so far */
	STEP_BUNDLE, /* then a struct bundle */
};

#define STEP_KIND_BITS 2
#define STEP_PAYLOAD_MAX (UINT32_MAX >> STEP_KIND_BITS)
#define SHORT_CODE_BITS 20
#define SHORT_DELAY_BITS (32 - SHORT_CODE_BITS)
/* The first word of a step that does not fit in one; the code and the time follow. No short step
 * looks like it, since the payloads of STEP_OTHER are small. */
#define WIDE_STEP UINT32_MAX
#define VALUE_WORDS 2
#define WIDE_STEP_WORDS (2 + VALUE_WORDS)
#define EXTENT_WORDS 16384

struct extent_link {
	uint64_t offset;
	uint64_t size; /* 0 at the end of the list */
};

struct extent_header {
	struct extent_link next;
	uint64_t time; /* the first step's delay counts from this */
	uint32_t snapshot;
	uint32_t running_on; /* the track of the thread that ran the steps; see whole_calls.h */
};

struct extent {
	struct extent_header header;
	uint32_t words[EXTENT_WORDS];
};

static inline uint32_t step_code(enum step_kind kind, uint32_t payload)
{
	return payload << STEP_KIND_BITS | kind;
}

/* Takes a code, or a step's first word. The first word of a wide step reads as STEP_OTHER. */
static inline enum step_kind step_kind_of(uint32_t code)
{
	return code & ((1 << STEP_KIND_BITS) - 1);
}

static inline uint32_t short_step_code(uint32_t word)
{
	return word & ((1 << SHORT_CODE_BITS) - 1);
}

static inline uint32_t short_step_delay(uint32_t word)
{
	return word >> SHORT_CODE_BITS;
}

/* The writers return the end of what they wrote. */
static inline uint32_t *step_write_value(uint32_t *at, uint64_t value)
{
	memcpy(at, &value, sizeof(value));
	return at + VALUE_WORDS;
}

/* `clock` is the time of the step before. */
static inline uint32_t *step_write(uint32_t *at, uint64_t clock, uint64_t time, uint32_t code)
{
	if (likely(!((time - clock) >> SHORT_DELAY_BITS) && !(code >> SHORT_CODE_BITS))) {
		*at = (uint32_t)(time - clock) << SHORT_CODE_BITS | code;
		return at + 1;
	}
	at[0] = WIDE_STEP;
	at[1] = code;
	return step_write_value(at + 2, time);
}

static inline uint64_t step_read_value(const uint32_t **at)
{
	uint64_t value;

	memcpy(&value, *at, sizeof(value));
	*at += VALUE_WORDS;
	return value;
}

/* Returns the code, and moves `clock` on to the step's time. */
static inline uint32_t step_read(const uint32_t **at, uint64_t *clock)
{
	uint32_t word = *(*at)++;

	if (word != WIDE_STEP) {
		*clock += short_step_delay(word);
		return short_step_code(word);
	}
	word = *(*at)++;
	*clock = step_read_value(at);
	return word;
}
