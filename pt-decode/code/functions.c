#include "pt-decode/code/functions.h"

#include "common/elf/symbols.h"
#include "common/ptev/events.h"

static uint64_t end_of(const struct code_function *function)
{
	return function->start + function->size;
}

uint64_t functions_end(const function_table *table)
{
	return table->count ? end_of(&ARRAY_LAST(table)) : 0;
}

int functions_fill_up_to(struct error *err, function_table *table, uint64_t address)
{
	uint64_t end = functions_end(table);

	if (address <= end)
		return 0;
	return ARRAY_PUSH(err, table,
			  (struct code_function){ .start = end,
						  .size = address - end,
						  .flags = FUNCTION_UNBOUNDED });
}

int functions_add(struct error *err, function_table *table, struct code_function function)
{
	uint64_t end = functions_end(table);

	function.size = min_u64(function.size, UINT64_MAX - function.start);
	if (function.start < end) {
		if (function.start <= ARRAY_LAST(table).start)
			return 0;
		ARRAY_LAST(table).size = function.start - ARRAY_LAST(table).start;
		function.size = max_u64(function.size, end - function.start);
	}
	return functions_fill_up_to(err, table, function.start) < 0
		       ? -1
		       : ARRAY_PUSH(err, table, function);
}

int functions_close(struct error *err, function_table *table)
{
	return functions_fill_up_to(err, table, UINT64_MAX);
}

const struct code_function *functions_find(const function_table *table, uint64_t address)
{
	const struct code_function *first = table->items;

	for (size_t count = table->count; count > 1; count -= count / 2)
		first += first[count / 2].start <= address ? count / 2 : 0;
	return first;
}

uint32_t function_flags_of_symbol(const char *symbol)
{
	static const char *const switchers[] = {
		"swapcontext",	     "setcontext",    "gogo",		"runtime.gogo",
		"runtime.gogo.abi0", "jump_fcontext", "ontop_fcontext", "caml_runstack",
		"caml_resume",	     "caml_perform",  "runtime.mcall",	"runtime.mcall.abi0",
	};
	const char *bare = symbol + strspn(symbol, "_");

	for (size_t i = 0; i < COUNT_OF(switchers); i++) {
		if (*bare == *switchers[i] && strcmp(bare, switchers[i]) == 0)
			return FUNCTION_SWITCHES_STACKS;
	}
	if (strcmp(bare, "runtime.goschedImpl") == 0 || strcmp(bare, "runtime.preemptPark") == 0)
		return FUNCTION_PARKS_CALLERS;
	if (*bare == 'x' &&
	    (starts_with(bare, "x86_indirect_") || starts_with(bare, "x86_return_thunk")))
		return FUNCTION_STUB;
	if (*bare == 'l' && starts_with(bare, "llvm_retpoline_"))
		return FUNCTION_STUB;
	return symbol_cold_parent_length(symbol) ? FUNCTION_COLD : 0;
}
