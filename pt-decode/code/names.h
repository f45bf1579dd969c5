/* The names of code that has no ELF file, from perf maps, jitdumps and kallsyms. */
#pragma once

#include "common/util/hash.h"
#include "pt-decode/code/functions.h"
#include "pt-decode/code/name_lifetimes.h"

struct code_name {
	uint64_t start, size;
	const char *symbol;
	size_t sequence; /* its index in `lifetimes` */
};

struct code_names {
	ARRAY(struct code_name) entries;
	size_t sorted_count;
	uint64_t largest_size;
	struct intern symbols;
	struct name_lifetimes lifetimes;
};

void code_names_deinit(struct code_names *names);

int code_names_add(struct error *err, struct code_names *names, uint64_t start, uint64_t size,
		   struct name_arrival arrival, struct span symbol);
/* kallsyms gives no sizes: this makes each name added without one reach to the next. */
void code_names_fill_sizes(struct code_names *names);
/* The newest name that starts at `address`, or NULL. */
const char *code_names_at(const struct code_names *names, uint64_t address);

/* The name that `address` had at `time`, or NULL. */
const struct code_name *code_names_around(struct code_names *names, uint64_t address,
					  uint64_t time);
struct code_function code_name_function(const struct code_name *name);

/* Fills and closes an empty table with the names that [start, end) had at `time`. Returns 1 if the
 * range has a name at any time, 0 if not, or -1. */
int code_names_table(struct error *err, struct code_names *names, uint64_t start, uint64_t end,
		     uint64_t time, function_table *table);
