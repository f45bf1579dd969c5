/* The two short cuts of a symbol table, against asking for each address and scanning each name. */
#include "pt-symbolize/symbols/symbol_table.h"
#include "tests/unit_check.h"

#define ADDRESSES 64

static uint64_t below(uint64_t limit)
{
	static uint64_t state = 1;

	state = state * UINT64_C(6364136223846793005) + 1;
	return (state >> 33) % limit;
}

static void fill(struct symbol_table *table)
{
	static const char *const names[] = { "a", "b", "ab", "c", "a.cold", "ab.cold.1", "d.cold" };
	struct error err;

	for (uint64_t start = below(8); start < ADDRESSES; start += below(12)) {
		struct symbol symbol = { .start = start,
					 .size = below(3) ? below(20) : 0,
					 .name = names[below(COUNT_OF(names))] };

		CHECK(ARRAY_PUSH(&err, &table->symbols, symbol) == 0);
	}
}

/* Returns how many other addresses the answers held for. */
static size_t check_ranges(const struct symbol_table *table)
{
	struct function function = { .start = below(ADDRESSES), .size = below(ADDRESSES) };
	size_t others = 0;

	for (uint64_t address = 0; address < ADDRESSES; address++) {
		struct address_range alike = { 0, ADDRESSES };
		const struct symbol *found = symbol_table_at(table, address, &function, &alike);

		CHECK(alike.first <= address && address <= alike.last);
		for (uint64_t other = alike.first; other <= alike.last; other++)
			CHECK(symbol_table_at(table, other, &function, &ALL_ADDRESSES) == found);
		others += alike.last - alike.first;
	}
	return others;
}

/* Returns how many parents the index found. */
static size_t check_parents(struct symbol_table *table)
{
	const struct symbol *parent, *scanned;
	struct error err;
	size_t found = 0;

	ARRAY_EACH(cold, &table->symbols) {
		struct symbol_table fresh = { .symbols = table->symbols };
		size_t length = symbol_cold_parent_length(cold->name);

		if (!length)
			continue;
		do
			CHECK(symbol_table_parent(&err, table, cold, length, &parent) == 0);
		while (!table->earlier_with_hash.count);
		CHECK(symbol_table_parent(&err, &fresh, cold, length, &scanned) == 0);
		CHECK(parent == scanned && !fresh.earlier_with_hash.count);
		found += parent != NULL;
	}
	return found;
}

int main(void)
{
	size_t others = 0, parents = 0;

	for (int round = 0; round < 2000; round++) {
		AUTO(symbol_table_deinit) struct symbol_table table = { 0 };

		fill(&table);
		others += check_ranges(&table);
		parents += check_parents(&table);
	}
	CHECK(others > 100000 && parents > 100);
	return 0;
}
