#include "pt-decode/code/function_index.h"

int function_index_init(struct error *err, struct function_index *index,
			const function_table *table)
{
	/* The first and the last mostly stand for all that is no code. */
	*index = (struct function_index){ .start = table->items[table->count > 1].start };
	uint64_t extent = ARRAY_LAST(table).start - index->start;

	while (extent >> index->stretch_bits > table->count)
		index->stretch_bits++;
	if (ARRAY_EXTEND(err, &index->firsts, (extent >> index->stretch_bits) + 1) < 0)
		return -1;
	for (size_t i = 0, function = 0; i < index->firsts.count; i++) {
		while (function + 1 < table->count &&
		       table->items[function + 1].start <=
			       index->start + (i << index->stretch_bits))
			function++;
		index->firsts.items[i] = (uint32_t)function;
	}
	return 0;
}

const struct code_function *function_index_find(const struct function_index *index,
						const function_table *table, uint64_t address)
{
	uint64_t stretch = (address - index->start) >> index->stretch_bits;

	if (address < index->start || stretch >= index->firsts.count - 1)
		return functions_find(table, address);
	const uint32_t *firsts = index->firsts.items + stretch;
	function_table part = { table->items + firsts[0], .count = firsts[1] - firsts[0] + 1 };

	return functions_find(&part, address);
}
