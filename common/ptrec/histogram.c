#include "common/ptrec/histogram.h"

#define DURATION_LIMIT (UINT64_C(1) << 62)
#define COUNT_LIMIT (UINT64_C(1) << 52)

bool capture_histogram_is_sound(const struct capture_histogram *histogram)
{
	struct capture_list rest = histogram->buckets;
	uint64_t count = 0, previous = 0;

	if (!rest.entries.size)
		return true;
	if (rest.entry_size < sizeof(struct capture_bucket) || rest.entries.size % rest.entry_size)
		return false;
	for (struct capture_bucket bucket; capture_list_next(&rest, &bucket, sizeof(bucket));) {
		if (bucket.shortest < previous || bucket.longest < bucket.shortest ||
		    bucket.count > COUNT_LIMIT - count)
			return false;
		previous = bucket.longest;
		count += bucket.count;
	}
	return histogram->shortest <= histogram->longest && histogram->longest < DURATION_LIMIT;
}

uint64_t capture_histogram_count(const struct capture_histogram *histogram)
{
	struct capture_list rest = histogram->buckets;
	uint64_t count = 0;

	for (struct capture_bucket bucket; capture_list_next(&rest, &bucket, sizeof(bucket));)
		count += bucket.count;
	return count;
}

uint64_t capture_bucket_middle(const struct capture_histogram *histogram,
			       struct capture_bucket bucket)
{
	uint64_t low = min_u64(max_u64(bucket.shortest, histogram->shortest), histogram->longest);
	uint64_t high = max_u64(min_u64(bucket.longest, histogram->longest), low);

	return low + (high - low) / 2;
}

uint64_t capture_histogram_percentile(const struct capture_histogram *histogram, unsigned percent)
{
	struct capture_list rest = histogram->buckets;
	uint64_t rank = (capture_histogram_count(histogram) * percent + 99) / 100, seen = 0;

	for (struct capture_bucket bucket; capture_list_next(&rest, &bucket, sizeof(bucket));) {
		seen += bucket.count;
		if (seen >= rank)
			return capture_bucket_middle(histogram, bucket);
	}
	return 0;
}
