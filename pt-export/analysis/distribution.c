#include "pt-export/analysis/distribution.h"

/* 64 buckets for each power of two: a bucket's middle is within 0.8% of all that it holds. */
#define BUCKET_BITS 6

void distribution_free(struct distribution *distribution)
{
	array_free(&distribution->exact);
	array_free(&distribution->buckets);
}

static size_t bucket_of(uint64_t duration)
{
	unsigned shift = 63 - __builtin_clzll(duration | 1 << BUCKET_BITS) - BUCKET_BITS;

	return ((size_t)shift << BUCKET_BITS) + (duration >> shift);
}

static uint64_t bucket_middle(size_t bucket)
{
	unsigned shift = bucket >> BUCKET_BITS ? (bucket >> BUCKET_BITS) - 1 : 0;

	return ((bucket - ((size_t)shift << BUCKET_BITS)) << shift) + (UINT64_C(1) << shift) / 2;
}

static int count_in_bucket(struct error *err, struct distribution *distribution, uint64_t duration,
			   uint64_t count)
{
	size_t bucket = bucket_of(duration);

	if (ARRAY_EXTEND(err, &distribution->buckets, bucket + 1) < 0)
		return -1;
	distribution->buckets.items[bucket] += count;
	return 0;
}

static void note_added(struct distribution *distribution, uint64_t duration, uint64_t count)
{
	distribution->min = distribution->count ? min_u64(distribution->min, duration) : duration;
	distribution->max = max_u64(distribution->max, duration);
	distribution->count += count;
	distribution->sorted = false;
}

int distribution_add_many(struct error *err, struct distribution *distribution, uint64_t duration,
			  uint64_t count)
{
	note_added(distribution, duration, count);
	if (distribution->exact.count) {
		ARRAY_EACH(earlier, &distribution->exact)
			if (count_in_bucket(err, distribution, *earlier, 1) < 0)
				return -1;
		array_free(&distribution->exact);
	}
	return count_in_bucket(err, distribution, duration, count);
}

int distribution_add(struct error *err, struct distribution *distribution, uint64_t duration)
{
	if (distribution->buckets.count || distribution->count >= EXACT_DURATIONS)
		return distribution_add_many(err, distribution, duration, 1);
	note_added(distribution, duration, 1);
	return ARRAY_PUSH(err, &distribution->exact, duration);
}

static int compare_durations(const void *a, const void *b)
{
	return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

uint64_t distribution_percentile(struct distribution *distribution, unsigned percent)
{
	uint64_t rank = max_u64((distribution->count * percent + 99) / 100, 1), seen = 0;

	if (distribution->exact.count) {
		if (!distribution->sorted)
			ARRAY_SORT(&distribution->exact, compare_durations);
		distribution->sorted = true;
		return distribution->exact.items[rank - 1];
	}
	for (size_t i = 0; i < distribution->buckets.count; i++) {
		seen += distribution->buckets.items[i];
		if (seen >= rank)
			return min_u64(max_u64(bucket_middle(i), distribution->min),
				       distribution->max);
	}
	return 0;
}

uint64_t distribution_count_below(const struct distribution *distribution, uint64_t limit)
{
	uint64_t count = 0;

	ARRAY_EACH(duration, &distribution->exact)
		count += *duration < limit;
	for (size_t i = 0; i < min_u64(bucket_of(limit), distribution->buckets.count); i++)
		count += distribution->buckets.items[i];
	return count;
}
