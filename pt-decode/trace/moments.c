#include "pt-decode/trace/moments.h"

#define RECIPROCAL_1(n) (((UINT32_C(1) << 31) + (n)-1) / ((n) + !(n)))
#define RECIPROCAL_4(n) \
	RECIPROCAL_1(n), RECIPROCAL_1((n) + 1), RECIPROCAL_1((n) + 2), RECIPROCAL_1((n) + 3)
#define RECIPROCAL_16(n) \
	RECIPROCAL_4(n), RECIPROCAL_4((n) + 4), RECIPROCAL_4((n) + 8), RECIPROCAL_4((n) + 12)
#define RECIPROCAL_64(n) \
	RECIPROCAL_16(n), RECIPROCAL_16((n) + 16), RECIPROCAL_16((n) + 32), RECIPROCAL_16((n) + 48)

const uint32_t token_count_reciprocals[256] = { RECIPROCAL_64(0), RECIPROCAL_64(64),
						RECIPROCAL_64(128), RECIPROCAL_64(192) };

typedef uint32_t four_marks __attribute__((vector_size(16), aligned(4), may_alias));

int moments_index(struct error *err, struct moments *moments, const struct tokens *tokens)
{
	const struct mark *marks = moments->marks = tokens->marks.items;
	const size_t count = tokens->marks.count - 1;
	four_marks number = { 0 };

	if (ARRAY_RESERVE(err, &moments->mark_of_token, tokens->list.count + 8) < 0)
		return -1;
	uint32_t *index = moments->mark_of_token.items;

	/* What is written past a mark's tokens, the next mark writes over. */
	for (size_t i = 0; i < count; i++, number += 1) {
		size_t at = marks[i].position, end = marks[i + 1].position;

		do {
			*(four_marks *)(index + at) = *(four_marks *)(index + at + 4) = number;
			at += 8;
		} while (at < end);
	}
	return 0;
}

static uint64_t mark_share(const struct mark *mark, uint32_t moment, uint64_t whole)
{
	return (uint64_t)((unsigned __int128)whole * mark_progress(mark, moment) >> 32);
}

uint64_t moments_tsc(const struct moments *moments, uint32_t moment)
{
	const struct mark *mark = moments_mark_before(moments, moment);

	return mark->tsc + mark_share(mark, moment, mark[1].tsc - mark->tsc);
}

uint32_t moments_cycles(const struct moments *moments, uint32_t moment)
{
	const struct mark *mark = moments_mark_before(moments, moment);

	return mark->cycles + (uint32_t)mark_share(mark, moment, mark[1].cycles - mark->cycles);
}
