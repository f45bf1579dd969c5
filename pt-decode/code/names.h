/* The names of code that has no ELF file, from perf maps, jitdumps and kallsyms. */
#pragma once

#include "common/util/hash.h"
#include "pt-decode/code/functions.h"

struct code_name {
	uint64_t start, size, time;
	const char *symbol;
	size_t sequence;
};

struct code_names {
	ARRAY(struct code_name) entries;
	size_t sorted_count;
	uint64_t largest_size;
	struct intern symbols;
};

void code_names_deinit(struct code_names *names);

int code_names_add(struct error *err, struct code_names *names, uint64_t start, uint64_t size,
		   uint64_t time, struct span symbol);
/* kallsyms gives no sizes: this makes each name added without one reach to the next. */
void code_names_fill_sizes(struct code_names *names);
/* The newest name that starts at `address`, or NULL. */
const char *code_names_at(const struct code_names *names, uint64_t address);

/* Sorts the entries, and gives the index of the first that starts late enough to reach `address`.
 */
size_t code_names_first_in_reach(struct code_names *names, uint64_t address);
/* The newest name that covers `address`, or NULL. */
const struct code_name *code_names_around(struct code_names *names, uint64_t address);
struct code_function code_name_function(const struct code_name *name);

/* Fills and closes an empty table for code that was put at [start, end) at `time`. Where an
 * address was named twice, the newest name from before then wins, else the first one after. With a
 * time of 0, the newest of all wins. */
int code_names_table(struct error *err, struct code_names *names, uint64_t start, uint64_t end,
		     uint64_t time, function_table *table);
