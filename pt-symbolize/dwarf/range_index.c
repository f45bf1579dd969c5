#include "pt-symbolize/dwarf/range_index.h"

#include "common/util/sort.h"

static int add_range(struct error *err, struct range_index *index, uint64_t start, uint64_t end,
		     uint32_t value)
{
	if (start == 0)
		index->discarded_end = max_u64(index->discarded_end, end);
	else if (start < end)
		return ARRAY_PUSH(err, &index->ranges,
				  (struct indexed_range){ start, end, value, 0 });
	return 0;
}

int range_index_add(struct error *err, struct range_index *index, Dwarf_Die *die, uint32_t value)
{
	size_t count_before = index->ranges.count;
	Dwarf_Addr base, start, end;
	ptrdiff_t offset = 0;

	while ((offset = dwarf_ranges(die, offset, &base, &start, &end)) > 0) {
		if (add_range(err, index, start, end, value) < 0)
			return -1;
	}
	return index->ranges.count > count_before;
}

int range_index_add_lines(struct error *err, struct range_index *index, Dwarf_Die *unit_die,
			  uint32_t value)
{
	size_t count_before = index->ranges.count, row_count;
	Dwarf_Addr start = 0, address;
	bool ends_sequence = true;
	Dwarf_Lines *rows;

	if (dwarf_getsrclines(unit_die, &rows, &row_count) != 0)
		return 0;
	for (size_t i = 0; i < row_count; i++) {
		Dwarf_Line *row = dwarf_onesrcline(rows, i);

		dwarf_lineaddr(row, &address);
		if (ends_sequence)
			start = address;
		dwarf_lineendsequence(row, &ends_sequence);
		if (ends_sequence && add_range(err, index, start, address, value) < 0)
			return -1;
	}
	return index->ranges.count > count_before;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct indexed_range *a = left, *b = right;

	return compare_u64(a->start, b->start) ?: compare_u64(a->value, b->value);
}

/* From the range numbered `number` (index + 1) outwards to the first that reaches `address`. */
static uint32_t first_reaching(const struct range_index *index, uint32_t number, uint64_t address)
{
	while (number && index->ranges.items[number - 1].end <= address)
		number = index->ranges.items[number - 1].enclosing;
	return number;
}

void range_index_sort(struct range_index *index)
{
	ARRAY_SORT(&index->ranges, compare_ranges);
	for (size_t i = 0; i < index->ranges.count; i++)
		index->ranges.items[i].enclosing =
			first_reaching(index, i, index->ranges.items[i].start);
}

uint32_t range_index_find(const struct range_index *index, uint64_t address)
{
	size_t low = BISECT(i, 0, index->ranges.count, index->ranges.items[i].start <= address);
	uint32_t number = first_reaching(index, low, address);

	return number ? index->ranges.items[number - 1].value : 0;
}

void range_index_free(struct range_index *index)
{
	array_free(&index->ranges);
}
