#include "pt-decode/code/names.h"

#include "common/util/sort.h"

/* A kernel symbol that is further than this from the next one is the last of its section, not a
 * function of that size. */
#define LARGEST_GUESSED_SIZE (256 * KIB)

void code_names_deinit(struct code_names *names)
{
	array_free(&names->entries);
	intern_free(&names->symbols);
	name_lifetimes_deinit(&names->lifetimes);
}

int code_names_add(struct error *err, struct code_names *names, uint64_t start, uint64_t size,
		   struct name_arrival arrival, struct span symbol)
{
	uint32_t id;

	if (intern_add(err, &names->symbols, symbol.data, symbol.size, &id) < 0)
		return -1;
	size = min_u64(size, UINT64_MAX - start);
	names->largest_size = max_u64(names->largest_size, size);

	struct code_name name = { start, size, intern_key(&names->symbols, id),
				  names->entries.count };

	if (name_lifetimes_add(err, &names->lifetimes, start, start + size, name.symbol, arrival) <
	    0)
		return -1;
	return ARRAY_PUSH(err, &names->entries, name);
}

static int compare_names(const void *a, const void *b)
{
	const struct code_name *left = a, *right = b;

	return compare_u64(left->start, right->start)
		       ?: compare_u64(left->sequence, right->sequence);
}

static void sort_names(struct code_names *names)
{
	for (size_t i = max_u64(names->sorted_count, 1); i < names->entries.count; i++) {
		if (compare_names(&names->entries.items[i - 1], &names->entries.items[i]) > 0) {
			ARRAY_SORT(&names->entries, compare_names);
			break;
		}
	}
	names->sorted_count = names->entries.count;
}

void code_names_fill_sizes(struct code_names *names)
{
	uint64_t next_start = UINT64_MAX, start = UINT64_MAX;

	sort_names(names);
	for (size_t i = names->entries.count; i--;) {
		struct code_name *name = &names->entries.items[i];

		if (name->start != start)
			next_start = start;
		start = name->start;
		if (!name->size)
			name->size = min_u64(next_start - start, LARGEST_GUESSED_SIZE);
	}
	names->largest_size = max_u64(names->largest_size, LARGEST_GUESSED_SIZE);
}

const char *code_names_at(const struct code_names *names, uint64_t address)
{
	const struct code_name *newest = NULL;

	ARRAY_EACH(name, &names->entries) {
		if (name->start == address && (!newest || name->sequence > newest->sequence))
			newest = name;
	}
	return newest ? newest->symbol : NULL;
}

struct code_function code_name_function(const struct code_name *name)
{
	return (struct code_function){ .start = name->start,
				       .size = name->size,
				       .symbol = name->symbol,
				       .flags = function_flags_of_symbol(name->symbol),
				       .has_symbol = true };
}

static int add_function(struct error *err, function_table *table, const struct code_name *name)
{
	return name ? functions_add(err, table, code_name_function(name)) : 0;
}

/* Sorts the entries, and returns the index of the first that starts late enough to reach
 * `address`. */
static size_t first_in_reach(struct code_names *names, uint64_t address)
{
	sort_names(names);
	return BISECT(i, 0, names->entries.count,
		      names->entries.items[i].start <
			      address - min_u64(address, names->largest_size));
}

const struct code_name *code_names_around(struct code_names *names, uint64_t address, uint64_t time)
{
	const struct code_name *newest = NULL;

	for (size_t i = first_in_reach(names, address);
	     i < names->entries.count && names->entries.items[i].start <= address; i++) {
		const struct code_name *name = &names->entries.items[i];

		if (address - name->start < name->size &&
		    name_lifetimes_holds(&names->lifetimes, name->sequence, time) &&
		    (!newest || name->sequence > newest->sequence))
			newest = name;
	}
	return newest;
}

int code_names_table(struct error *err, struct code_names *names, uint64_t start, uint64_t end,
		     uint64_t time, function_table *table)
{
	const struct code_name *chosen = NULL;
	size_t low = first_in_reach(names, start);
	bool is_ever_named = false;

	for (; low < names->entries.count && names->entries.items[low].start < end; low++) {
		const struct code_name *name = &names->entries.items[low];

		if (name->start + name->size <= start || !name->size)
			continue;
		is_ever_named = true;
		if (!name_lifetimes_holds(&names->lifetimes, name->sequence, time))
			continue;
		if (!chosen || name->start >= chosen->start + chosen->size) {
			if (add_function(err, table, chosen) < 0)
				return -1;
			chosen = name;
		} else if (name->sequence > chosen->sequence) {
			chosen = name;
		}
	}
	if (add_function(err, table, chosen) < 0 || functions_close(err, table) < 0)
		return -1;
	return is_ever_named;
}
