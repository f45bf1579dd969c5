/* Narrows the search in a large table of functions, where each step would miss the CPU's cache. */
#pragma once

#include "pt-decode/code/functions.h"

/* Divides the addresses from `start` on into equal stretches. */
struct function_index {
	uint64_t start;
	unsigned stretch_bits;
	ARRAY(uint32_t) firsts; /* the function that each stretch begins in */
};

/* The table must be closed. */
int function_index_init(struct error *err, struct function_index *index,
			const function_table *table);

/* The same as functions_find. */
const struct code_function *function_index_find(const struct function_index *index,
						const function_table *table, uint64_t address);
