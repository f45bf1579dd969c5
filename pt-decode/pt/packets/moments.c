#include "pt-decode/pt/packets/moments.h"

/* With more tokens between two marks, a float could round one of them up to the second. */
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

void moments_deinit(struct moments *moments)
{
	array_free(&moments->mark_times);
	array_free(&moments->token_times);
	array_free(&moments->token_lengths);
}

void moments_begin(struct moments *moments, const struct marks *marks,
		   struct tsc_conversion conversion)
{
	moments->conversion = conversion;
	moments->marks = marks;
	moments->last_found = 0;
	moments->has_low_times = moments->times_fall = false;
}

/* The last mark at or before the token. It is mostly near the one before, so strides grow. */
static size_t mark_of_token(struct moments *moments, size_t position)
{
	const uint32_t *positions = moments->marks->position;
	size_t last = moments->marks->count - 2, found = moments->last_found, stride = 1;

	for (size_t back = 1; positions[found] > position; back *= 2)
		found -= min_u64(found, back);
	for (; found + stride <= last && positions[found + stride] <= position; stride *= 2)
		found += stride;
	while (stride /= 2) {
		if (found + stride <= last && positions[found + stride] <= position)
			found += stride;
	}
	return moments->last_found = found;
}

static uint64_t mark_time(const struct moments *moments, size_t mark)
{
	return tsc_to_ns(&moments->conversion, moments->marks->tsc[mark]);
}

/* In floats, to be the same as spread_times gives. */
static uint64_t token_time(struct moments *moments, size_t position)
{
	size_t mark = mark_of_token(moments, position);
	const uint32_t *positions = moments->marks->position + mark;
	uint64_t start = mark_time(moments, mark), whole = mark_time(moments, mark + 1) - start;
	float share = (float)whole / (float)(positions[1] - positions[0]) *
		      (float)(position - positions[0]);

	return start + (share < (float)whole ? (uint64_t)share : whole);
}

uint64_t moments_time(struct moments *moments, uint32_t moment)
{
	uint64_t time = token_time(moments, moment / 2);

	return moment % 2 ? time + (token_time(moments, moment / 2 + 1) - time) / 2 : time;
}

uint32_t moments_cycles(struct moments *moments, uint32_t moment)
{
	size_t mark = mark_of_token(moments, moment / 2);
	const uint32_t *positions = moments->marks->position + mark;
	const uint32_t *cycles = moments->marks->cycles + mark;

	return cycles[0] +
	       (uint32_t)((uint64_t)(cycles[1] - cycles[0]) * (moment - 2 * positions[0]) /
			  (2 * (uint64_t)(positions[1] - positions[0])));
}

static inline __attribute__((always_inline)) bool times_fall(const struct marks *marks)
{
	typedef uint64_t four_ticks __attribute__((vector_size(32), aligned(1), may_alias));
	const uint64_t *tsc = marks->tsc, *last = tsc + marks->count - 1;
	four_ticks steps = { 0 };

	for (; last - tsc >= 4; tsc += 4)
		steps |= *(const four_ticks *)(tsc + 1) - *(const four_ticks *)tsc;
	uint64_t any_step = steps[0] | steps[1] | steps[2] | steps[3];

	for (; tsc < last; tsc++)
		any_step |= tsc[1] - tsc[0];
	return any_step > INT64_MAX;
}

/* Gives every token its time. Where marks are 2^31 ns apart or more, that is of no use. */
static inline __attribute__((always_inline)) void spread_times(struct moments *moments)
{
	const struct tsc_conversion conversion = moments->conversion;
	const struct marks marks = *moments->marks;
	uint32_t *mark_times = moments->mark_times.items, *token_times = moments->token_times.items;
	float *lengths = moments->token_lengths.items;

	moments->times_fall = times_fall(&marks);
	for (size_t i = 0; i < marks.count; i += LANES) {
		ticks_vector scaled = *(ticks_vector *)(marks.tsc + i) * (uint64_t)conversion.mult;

		*(unsigned_vector *)(mark_times + i) =
			__builtin_convertvector(scaled >> conversion.shift, unsigned_vector) +
			(uint32_t)conversion.zero;
	}
	for (size_t i = 0; i + 1 < marks.count; i += LANES) {
		unsigned_vector whole = *(unsigned_vector *)(mark_times + i + 1) -
					*(unsigned_vector *)(mark_times + i);
		unsigned_vector count = *(unsigned_vector *)(marks.position + i + 1) -
					*(unsigned_vector *)(marks.position + i);

		*(float_vector *)(lengths + i) =
			__builtin_convertvector((signed_vector)whole, float_vector) /
			__builtin_convertvector((signed_vector)count, float_vector);
	}
	/* What is written past a mark's tokens, the next mark writes over. */
	for (size_t i = 0; i + 1 < marks.count; i++) {
		float_vector steps = { 0, 1, 2, 3, 4, 5, 6, 7 };
		size_t at = marks.position[i], end = marks.position[i + 1];
		const uint32_t start = mark_times[i];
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

static __attribute__((target("avx2"))) void spread_times_with_avx2(struct moments *moments)
{
	spread_times(moments);
}

int moments_prepare(struct error *err, struct moments *moments, uint32_t first, uint32_t last)
{
	const struct marks *marks = moments->marks;
	size_t token_count = marks->position[marks->count - 1];
	size_t from = mark_of_token(moments, first / 2), to = mark_of_token(moments, last / 2) + 1;

	if (token_count >= FLOAT_TOKEN_LIMIT || moments->conversion.shift > 32 ||
	    marks->tsc[to] - marks->tsc[from] > INT32_MAX ||
	    mark_time(moments, to) - mark_time(moments, from) > INT32_MAX)
		return 0;
	if (moments->has_low_times)
		return !moments->times_fall;
	if (ARRAY_RESERVE(err, &moments->mark_times, marks->count + LANES) < 0 ||
	    ARRAY_RESERVE(err, &moments->token_lengths, marks->count + LANES) < 0 ||
	    ARRAY_RESERVE(err, &moments->token_times, token_count + LANES) < 0)
		return -1;
	if (__builtin_cpu_supports("avx2"))
		spread_times_with_avx2(moments);
	else
		spread_times(moments);
	moments->has_low_times = true;
	return !moments->times_fall;
}
