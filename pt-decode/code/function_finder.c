#include "pt-decode/code/function_finder.h"

#include <pthread.h>

#include "common/ptev/events.h"
#include "pt-decode/code/function_starts.h"
#include "pt-decode/code/local_labels.h"
#include "pt-decode/code/retpoline.h"

#define BUCKET_SIZE 512
#define BUCKET_LIMIT (UINT32_C(1) << 20)
#define SHORTEST_RETPOLINE 12

struct region {
	uint64_t start, end;
	function_table functions;
};

/* An entry in a bucket's list: a region in which some address of the bucket has been looked up. */
struct region_link {
	uint64_t start, size;
	const struct region *region;
	const struct region_link *next;
};

struct function_finder {
	struct function_starts starts;
	/* Links are only ever added, at the front, so that readers need no lock. */
	const struct region_link *_Atomic *buckets;
	size_t bucket_mask;
	atomic_bool failed;

	pthread_mutex_t lock; /* guards the fields below */
	struct map region_by_start;
	ARRAY(void *) allocations;
	function_table scratch;
};

int function_finder_create(struct error *err, const struct elf_file *file,
			   struct function_finder **ret)
{
	AUTO(function_finder_destroyp) struct function_finder *finder = calloc(1, sizeof(*finder));
	size_t count = 1;

	if (!finder)
		return error_memory(err);
	pthread_mutex_init(&finder->lock, NULL);
	while (count < min_u64(file->bytes.size / BUCKET_SIZE, BUCKET_LIMIT))
		count *= 2;
	finder->bucket_mask = count - 1;
	finder->buckets = calloc(count, sizeof(*finder->buckets));
	if (!finder->buckets)
		return error_memory(err);
	if (function_starts_init(err, &finder->starts, file) < 0)
		return -1;
	*ret = TAKE(finder);
	return 0;
}

void function_finder_destroy(struct function_finder *finder)
{
	if (!finder)
		return;
	ARRAY_EACH(allocation, &finder->allocations)
		free(*allocation);
	array_free(&finder->allocations);
	array_free(&finder->scratch);
	map_free(&finder->region_by_start);
	function_starts_deinit(&finder->starts);
	pthread_mutex_destroy(&finder->lock);
	free((void *)finder->buckets);
	free(finder);
}

/* Clang's thunks have no unwind entry, so in a stripped file they lie between functions. */
static int add_retpolines_before(struct error *err, const struct elf_file *file,
				 function_table *table, uint64_t limit)
{
	uint64_t start = functions_end(table);

	if (limit == NO_START)
		limit = start + KIB;
	if (limit <= start + SHORTEST_RETPOLINE || limit - start >= 4 * KIB)
		return 0;
	struct span code = elf_bytes_at(file, start, limit - start);

	for (size_t at = 0; at < code.size; at++) {
		size_t size =
			code.data[at] == 0xe8
				? retpoline_size((struct span){ code.data + at, code.size - at })
				: 0;

		if (size && functions_add(err, table,
					  (struct code_function){ .start = start + at,
								  .size = size,
								  .flags = FUNCTION_STUB }) < 0)
			return -1;
	}
	return 0;
}

/* Whether an unnamed function is only a retpoline. A named one is not counted as a stub, so it
 * keeps its frame. */
static bool is_thunk(const struct elf_file *file, const struct code_function *function)
{
	if (function->has_symbol || function->size > RETPOLINE_MOST_BYTES ||
	    function->size < SHORTEST_RETPOLINE)
		return false;
	size_t size = retpoline_size(elf_bytes_at(file, function->start, 2 * RETPOLINE_MOST_BYTES));

	return size && size + 1 >= function->size;
}

static bool begins_region(struct function_starts *starts, uint64_t start)
{
	if (function_starts_covering(starts, start) != NO_START)
		return false;
	return function_starts_at(starts, start).origin < FROM_LOCAL_LABEL;
}

static uint64_t region_start(struct function_starts *starts, uint64_t address)
{
	for (;;) {
		uint64_t start = function_starts_around(starts, address).at_or_before;

		if (start == NO_START || !start)
			return 0;
		if (begins_region(starts, start))
			return start;
		address = min_u64(function_starts_covering(starts, start), start - 1);
	}
}

static uint64_t region_end(struct function_starts *starts, uint64_t start)
{
	do
		start = function_starts_around(starts, start).after;
	while (start != NO_START && !begins_region(starts, start));
	return start;
}

struct region_builder {
	struct function_starts *starts;
	function_table *table;
	struct label_run labels;
	const char *sizeless_name; /* of the last function, if its symbol has no size */
};

static int add_start(struct error *err, struct region_builder *builder, uint64_t start,
		     uint64_t next)
{
	struct function_start found = function_starts_at(builder->starts, start);
	const struct elf_file *file = builder->starts->file;
	function_table *table = builder->table;
	bool is_sizeless = found.origin >= FROM_SYMBOL;

	if (found.origin == FROM_NOTHING ||
	    (start < functions_end(table) &&
	     (is_sizeless || (found.origin == FROM_UNWIND && ARRAY_LAST(table).has_symbol))))
		return 0;
	if (is_sizeless)
		found.function.size =
			min_u64(next - start, max_u64(1, elf_segment_left(file, start)));
	if (found.origin == FROM_LOCAL_LABEL && builder->sizeless_name &&
	    start == functions_end(table)) {
		builder->labels.end = builder->labels.end ?: region_end(builder->starts, start);
		int is_inside = label_is_inside_function(err, &builder->labels,
							 builder->sizeless_name, found.name, start);

		if (is_inside) {
			ARRAY_LAST(table).size += found.function.size;
			return is_inside < 0 ? -1 : 0;
		}
	}
	if (found.origin != FROM_LOCAL_LABEL) {
		label_run_deinit(&builder->labels);
		builder->labels = (struct label_run){ .file = file, .start = start };
	}
	builder->sizeless_name = is_sizeless ? found.name : NULL;
	if (is_thunk(file, &found.function))
		found.function.flags |= FUNCTION_STUB;
	return add_retpolines_before(err, file, table, start) < 0
		       ? -1
		       : functions_add(err, table, found.function);
}

/* Fills `table` for every address below `end`. Its entry for the addresses below `start` is only a
 * filler. */
static int list_functions(struct error *err, struct function_starts *starts, uint64_t start,
			  uint64_t end, function_table *table)
{
	struct region_builder builder = { .starts = starts,
					  .table = table,
					  .labels = { .file = starts->file, start } };
	int result = functions_fill_up_to(err, table, start);

	for (uint64_t next; result == 0 && start < end; start = next) {
		next = function_starts_around(starts, start).after;
		result = add_start(err, &builder, start, next);
	}
	label_run_deinit(&builder.labels);
	if (result < 0 || add_retpolines_before(err, starts->file, table, end) < 0)
		return -1;
	return functions_fill_up_to(err, table, end);
}

int function_finder_list(struct error *err, struct function_finder *finder, function_table *table)
{
	return list_functions(err, &finder->starts, 0, NO_START, table);
}

static void *allocate(struct error *err, struct function_finder *finder, size_t size)
{
	AUTO(free_memory) void *memory = malloc(size);

	return memory && ARRAY_PUSH(err, &finder->allocations, memory) == 0 ? TAKE(memory) : NULL;
}

static const struct region *region_at(struct error *err, struct function_finder *finder,
				      uint64_t address)
{
	uint64_t start = region_start(&finder->starts, address);
	struct region *region = (struct region *)map_get(&finder->region_by_start, start);
	function_table *found = &finder->scratch;

	if (region)
		return region;
	uint64_t end = region_end(&finder->starts, start);

	found->count = 0;
	if (list_functions(err, &finder->starts, start, end, found) < 0)
		return NULL;
	size_t skipped = start != 0, count = found->count - skipped;

	region = allocate(err, finder, sizeof(*region) + count * sizeof(*found->items));
	if (!region || map_put(err, &finder->region_by_start, start, (uintptr_t)region) < 0)
		return NULL;
	*region = (struct region){ start,
				   end,
				   { (struct code_function *)(region + 1), .count = count } };
	memcpy(region->functions.items, found->items + skipped, count * sizeof(*found->items));
	return region;
}

static __attribute__((noinline)) const struct code_function *
find_first_time(struct function_finder *finder, const struct region_link *_Atomic *bucket,
		uint64_t address)
{
	static const struct code_function unknown = { .size = UINT64_MAX,
						      .flags = FUNCTION_UNBOUNDED };
	struct error ignored;

	pthread_mutex_lock(&finder->lock);
	const struct region *region = region_at(&ignored, finder, address);
	struct region_link *link = region ? allocate(&ignored, finder, sizeof(*link)) : NULL;

	if (link) {
		/* The region can miss the address only if the unwind table is unsorted. */
		bool is_inside = address >= region->start && address < region->end;

		*link = (struct region_link){ is_inside ? region->start : address,
					      is_inside ? region->end - region->start : 1, region,
					      *bucket };
		*bucket = link;
	}
	pthread_mutex_unlock(&finder->lock);
	if (link)
		return functions_find(&region->functions, address);
	finder->failed = true;
	return &unknown;
}

const struct code_function *function_finder_find(struct function_finder *finder, uint64_t address)
{
	const struct region_link *_Atomic *bucket =
		&finder->buckets[address / BUCKET_SIZE & finder->bucket_mask];

	for (const struct region_link *link = *bucket; link; link = link->next) {
		if (address - link->start < link->size)
			return functions_find(&link->region->functions, address);
	}
	return find_first_time(finder, bucket, address);
}

int function_finder_check(struct error *err, const struct function_finder *finder)
{
	return finder->failed ? error_memory(err) : 0;
}
