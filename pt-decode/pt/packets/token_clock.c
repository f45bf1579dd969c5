#include "pt-decode/pt/packets/token_clock.h"

/* With more tokens between two timestamps, a float could round a token's time up to the later
 * timestamp. */
#define FLOAT_TOKEN_LIMIT (UINT32_C(1) << 22)

enum {
	LANES = 8
};

#define VECTOR_OF(type) \
	type __attribute__((vector_size(LANES * sizeof(type)), aligned(1), may_alias))
typedef VECTOR_OF(uint64_t) ticks_vector;
typedef VECTOR_OF(uint32_t) unsigned_vector;
typedef VECTOR_OF(int32_t) signed_vector;
typedef VECTOR_OF(float) float_vector;

void token_clock_deinit(struct token_clock *token_clock)
{
	array_free(&token_clock->timestamp_times);
	array_free(&token_clock->token_times);
	array_free(&token_clock->token_lengths);
}

void token_clock_begin(struct token_clock *token_clock, const struct timestamps *timestamps,
		       struct tsc_conversion conversion)
{
	token_clock->conversion = conversion;
	token_clock->timestamps = timestamps;
	token_clock->last_found = 0;
	token_clock->has_low_times = token_clock->times_fall = false;
}

/* The last timestamp at or before the token. It is mostly near the last one found, so the search
 * gallops outwards from there. */
static size_t timestamp_of_token(struct token_clock *token_clock, size_t token_index)
{
	const uint32_t *token_indexes = token_clock->timestamps->token_index;
	size_t last = token_clock->timestamps->count - 2, found = token_clock->last_found,
	       stride = 1;

	for (size_t back = 1; token_indexes[found] > token_index; back *= 2)
		found -= min_u64(found, back);
	for (; found + stride <= last && token_indexes[found + stride] <= token_index; stride *= 2)
		found += stride;
	while (stride /= 2) {
		if (found + stride <= last && token_indexes[found + stride] <= token_index)
			found += stride;
	}
	return token_clock->last_found = found;
}

static uint64_t timestamp_time(const struct token_clock *token_clock, size_t timestamp)
{
	return tsc_to_ns(&token_clock->conversion, token_clock->timestamps->tsc[timestamp]);
}

/* Computed in floats, so that it equals what spread_times gives. */
static uint64_t token_time(struct token_clock *token_clock, size_t token_index)
{
	size_t timestamp = timestamp_of_token(token_clock, token_index);
	const uint32_t *token_indexes = token_clock->timestamps->token_index + timestamp;
	uint64_t start = timestamp_time(token_clock, timestamp),
		 whole = timestamp_time(token_clock, timestamp + 1) - start;
	float share = (float)whole / (float)(token_indexes[1] - token_indexes[0]) *
		      (float)(token_index - token_indexes[0]);

	return start + (share < (float)whole ? (uint64_t)share : whole);
}

uint64_t token_clock_time(struct token_clock *token_clock, uint32_t position)
{
	uint64_t time = token_time(token_clock, position / 2);

	return position % 2 ? time + (token_time(token_clock, position / 2 + 1) - time) / 2 : time;
}

uint32_t token_clock_cycles(struct token_clock *token_clock, uint32_t position)
{
	return timestamps_cycles_at(token_clock->timestamps,
				    timestamp_of_token(token_clock, position / 2), position);
}

static inline __attribute__((always_inline)) bool times_fall(const struct timestamps *timestamps)
{
	typedef uint64_t four_ticks __attribute__((vector_size(32), aligned(1), may_alias));
	const uint64_t *tsc = timestamps->tsc, *last = tsc + timestamps->count - 1;
	four_ticks steps = { 0 };

	for (; last - tsc >= 4; tsc += 4)
		steps |= *(const four_ticks *)(tsc + 1) - *(const four_ticks *)tsc;
	uint64_t any_step = steps[0] | steps[1] | steps[2] | steps[3];

	for (; tsc < last; tsc++)
		any_step |= tsc[1] - tsc[0];
	return any_step > INT64_MAX;
}

/* Gives every token the low 32 bits of its time. These are wrong between timestamps that are 2^31
 * ns apart or more, which token_clock_prepare rules out. */
static inline __attribute__((always_inline)) void spread_times(struct token_clock *token_clock)
{
	const struct tsc_conversion conversion = token_clock->conversion;
	const struct timestamps timestamps = *token_clock->timestamps;
	uint32_t *timestamp_times = token_clock->timestamp_times.items,
		 *token_times = token_clock->token_times.items;
	float *lengths = token_clock->token_lengths.items;

	token_clock->times_fall = times_fall(&timestamps);
	for (size_t i = 0; i < timestamps.count; i += LANES) {
		ticks_vector scaled =
			*(ticks_vector *)(timestamps.tsc + i) * (uint64_t)conversion.mult;

		*(unsigned_vector *)(timestamp_times + i) =
			__builtin_convertvector(scaled >> conversion.shift, unsigned_vector) +
			(uint32_t)conversion.zero;
	}
	for (size_t i = 0; i + 1 < timestamps.count; i += LANES) {
		unsigned_vector whole = *(unsigned_vector *)(timestamp_times + i + 1) -
					*(unsigned_vector *)(timestamp_times + i);
		unsigned_vector count = *(unsigned_vector *)(timestamps.token_index + i + 1) -
					*(unsigned_vector *)(timestamps.token_index + i);

		*(float_vector *)(lengths + i) =
			__builtin_convertvector((signed_vector)whole, float_vector) /
			__builtin_convertvector((signed_vector)count, float_vector);
	}
	/* A store may reach past one timestamp's tokens; the next timestamp's overwrites that. */
	for (size_t i = 0; i + 1 < timestamps.count; i++) {
		float_vector steps = { 0, 1, 2, 3, 4, 5, 6, 7 };
		size_t at = timestamps.token_index[i], end = timestamps.token_index[i + 1];
		const uint32_t start = timestamp_times[i];
		const float length = lengths[i];

		do {
			*(unsigned_vector *)(token_times + at) =
				start + (unsigned_vector) __builtin_convertvector(steps * length,
										  signed_vector);
			steps += (float)LANES;
			at += LANES;
		} while (at < end);
	}
}

static __attribute__((target("avx2"))) void spread_times_with_avx2(struct token_clock *token_clock)
{
	spread_times(token_clock);
}

int token_clock_prepare(struct error *err, struct token_clock *token_clock, uint32_t first,
			uint32_t last)
{
	const struct timestamps *timestamps = token_clock->timestamps;
	size_t token_count = timestamps->token_index[timestamps->count - 1];
	size_t from = timestamp_of_token(token_clock, first / 2),
	       to = timestamp_of_token(token_clock, last / 2) + 1;

	if (token_count >= FLOAT_TOKEN_LIMIT || token_clock->conversion.shift > 32 ||
	    timestamps->tsc[to] - timestamps->tsc[from] > INT32_MAX ||
	    timestamp_time(token_clock, to) - timestamp_time(token_clock, from) > INT32_MAX)
		return 0;
	if (token_clock->has_low_times)
		return !token_clock->times_fall;
	if (ARRAY_RESERVE(err, &token_clock->timestamp_times, timestamps->count + LANES) < 0 ||
	    ARRAY_RESERVE(err, &token_clock->token_lengths, timestamps->count + LANES) < 0 ||
	    ARRAY_RESERVE(err, &token_clock->token_times, token_count + LANES) < 0)
		return -1;
	if (__builtin_cpu_supports("avx2"))
		spread_times_with_avx2(token_clock);
	else
		spread_times(token_clock);
	token_clock->has_low_times = true;
	return !token_clock->times_fall;
}
