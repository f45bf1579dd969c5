#include "pt-decode/code/functions.h"

#include "common/elf/symbols.h"
#include "common/ptev/events.h"
#include "common/util/cursor.h"
#include "common/util/sort.h"
#include "pt-decode/code/retpoline.h"
#include "pt-decode/code/unwind.h"

/* Where candidates start at one address, the lowest origin gives the size. */
enum origin {
	FROM_PLT,
	FROM_SIZED_SYMBOL,
	FROM_UNWIND,
	FROM_LABEL
};

enum {
	LOOK_AHEAD = 8
};

struct candidate {
	struct code_function function;
	enum origin origin;
};

typedef ARRAY(struct candidate) candidate_list;

static uint64_t end_of(const struct code_function *function)
{
	return function->start + function->size;
}

static uint64_t table_end(const function_table *table)
{
	return table->count ? end_of(&ARRAY_LAST(table)) : 0;
}

static int fill_up_to(struct error *err, function_table *table, uint64_t address)
{
	uint64_t end = table_end(table);

	if (address <= end)
		return 0;
	return ARRAY_PUSH(err, table,
			  (struct code_function){ .start = end,
						  .size = address - end,
						  .flags = FUNCTION_UNBOUNDED });
}

int functions_add(struct error *err, function_table *table, struct code_function function)
{
	uint64_t end = table_end(table);

	function.size = min_u64(function.size, UINT64_MAX - function.start);
	if (function.start < end) {
		if (function.start <= ARRAY_LAST(table).start)
			return 0;
		ARRAY_LAST(table).size = function.start - ARRAY_LAST(table).start;
		function.size = max_u64(function.size, end - function.start);
	}
	return fill_up_to(err, table, function.start) < 0 ? -1 : ARRAY_PUSH(err, table, function);
}

int functions_close(struct error *err, function_table *table)
{
	return fill_up_to(err, table, UINT64_MAX);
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
	if (*bare == 'x' &&
	    (starts_with(bare, "x86_indirect_") || starts_with(bare, "x86_return_thunk")))
		return FUNCTION_STUB;
	if (*bare == 'l' && starts_with(bare, "llvm_retpoline_"))
		return FUNCTION_STUB;
	return symbol_cold_parent_length(symbol) ? FUNCTION_COLD : 0;
}

static int add_plt(struct error *err, const struct elf_section *section, candidate_list *candidates)
{
	struct cursor bytes = cursor_over(section->bytes);
	uint64_t first_word = cursor_u64(&bytes);
	/* A lazy PLT opens by pushing the link map; a short entry is a jump and a two-byte nop. */
	bool has_header = (first_word & 0xffff) == 0x35ff || (first_word & 0xffff) == 0xb3ff ||
			  (first_word & 0xffffffffffff) == 0x5341fa1e0ff3;
	uint64_t entry_size =
		first_word >> 48 == 0x9066 || section->header.sh_entsize == 8 ? 8 : 16;

	for (uint64_t offset = 0; offset < section->bytes.size; offset += entry_size) {
		struct code_function stub = { .start = section->header.sh_addr + offset,
					      .size = entry_size,
					      .flags = FUNCTION_STUB };

		if (has_header && !offset)
			stub.flags |= FUNCTION_LAZY_STUB;
		if (ARRAY_PUSH(err, candidates, (struct candidate){ stub, FROM_PLT }) < 0)
			return -1;
	}
	return 0;
}

static int list_candidates(struct error *err, const struct elf_file *file,
			   candidate_list *candidates)
{
	AUTO(array_free) symbol_list symbols = { 0 };
	AUTO(array_free) unwind_list unwind = { 0 };

	if (symbols_load(err, file, &symbols) < 0 || unwind_load(err, file, &unwind) < 0 ||
	    ARRAY_RESERVE(err, candidates, symbols.count + unwind.count + KIB) < 0)
		return -1;
	ARRAY_EACH(symbol, &symbols) {
		/* The names lie in another order. */
		if (&ARRAY_LAST(&symbols) - symbol > LOOK_AHEAD)
			__builtin_prefetch(symbol[LOOK_AHEAD].name);
		struct code_function function = { .start = symbol->start,
						  .size = symbol->size,
						  .flags = function_flags_of_symbol(symbol->name),
						  .has_symbol = true };

		if (ARRAY_PUSH(err, candidates,
			       (struct candidate){ function, symbol->size ? FROM_SIZED_SYMBOL
									  : FROM_LABEL }) < 0)
			return -1;
	}
	ARRAY_EACH(entry, &unwind) {
		struct code_function function = { .start = entry->start,
						  .size = entry->size,
						  .exception_table = entry->exception_table,
						  .flags = entry->starts_in_frame ? FUNCTION_COLD
										  : 0,
						  .unwind_order = entry - unwind.items + 1 };

		if (ARRAY_PUSH(err, candidates, (struct candidate){ function, FROM_UNWIND }) < 0)
			return -1;
	}
	for (struct elf_section section = { 0 }; elf_next_section(file, &section);) {
		if ((starts_with(section.name, ".plt") || strcmp(section.name, ".iplt") == 0) &&
		    add_plt(err, &section, candidates) < 0)
			return -1;
	}
	return ARRAY_SORT_BY_START(err, candidates);
}

/* Joins the candidates that start where `*next` does, and moves `*next` past them. */
static struct candidate join_candidates(const struct candidate **next, const struct candidate *end)
{
	struct candidate joined = **next;
	uint32_t symbol_flags = 0, unwind_flags = 0;

	for (const struct candidate *other = *next;
	     other < end && other->function.start == joined.function.start; other++) {
		if (other->origin < joined.origin)
			joined = *other;
	}
	for (; *next < end && (*next)->function.start == joined.function.start; ++*next) {
		const struct code_function *other = &(*next)->function;

		if ((*next)->origin == FROM_UNWIND) {
			joined.function.exception_table = other->exception_table;
			joined.function.unwind_order = other->unwind_order;
			unwind_flags = other->flags;
		} else {
			symbol_flags |= other->flags;
			joined.function.has_symbol |= other->has_symbol;
		}
		if ((*next)->origin == joined.origin)
			joined.function.size = max_u64(joined.function.size, other->size);
	}
	joined.function.flags = joined.function.has_symbol || joined.origin == FROM_PLT
					? symbol_flags
					: unwind_flags;
	return joined;
}

/* Clang's thunks have no unwind entry, so in a stripped file they lie between functions. */
static int add_retpolines_before(struct error *err, const struct elf_file *file,
				 function_table *table, uint64_t limit)
{
	uint64_t start = table_end(table);
	struct span code = limit > start + 12 && limit - start < 4 * KIB ? elf_bytes_at(file, start)
									 : NO_BYTES;

	code.size = min_u64(code.size, limit - start);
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

static bool is_thunk(const struct elf_file *file, const struct code_function *function)
{
	if (function->size > RETPOLINE_MOST_BYTES || function->size < 12)
		return false;
	size_t size = retpoline_size(elf_bytes_at(file, function->start));

	/* A function that is nothing but an inlined thunk keeps its frame if it has a name. */
	return size && size + 1 >= function->size && !function->has_symbol;
}

int functions_from_elf(struct error *err, const struct elf_file *file, function_table *table)
{
	AUTO(array_free) candidate_list candidates = { 0 };

	if (list_candidates(err, file, &candidates) < 0 ||
	    ARRAY_RESERVE(err, table, 2 * candidates.count) < 0)
		return -1;
	for (const struct candidate *next = candidates.items,
				    *end = next ? next + candidates.count : NULL;
	     next < end;) {
		/* Every function's first bytes, or those before it, are looked at for a thunk. */
		if (end - next > LOOK_AHEAD)
			__builtin_prefetch(
				elf_bytes_at(file, next[LOOK_AHEAD].function.start - 1).data);
		struct candidate found = join_candidates(&next, end);
		bool is_inside_last = found.function.start < table_end(table);

		if (is_inside_last &&
		    (found.origin == FROM_LABEL ||
		     (found.origin == FROM_UNWIND && ARRAY_LAST(table).has_symbol)))
			continue;
		if (found.origin == FROM_LABEL)
			found.function.size =
				min_u64(next < end ? next->function.start - found.function.start
						   : UINT64_MAX,
					max_u64(1, elf_bytes_at(file, found.function.start).size));
		if (is_thunk(file, &found.function))
			found.function.flags |= FUNCTION_STUB;
		if (add_retpolines_before(err, file, table, found.function.start) < 0 ||
		    functions_add(err, table, found.function) < 0)
			return -1;
	}
	if (add_retpolines_before(err, file, table, table_end(table) + KIB) < 0)
		return -1;
	return functions_close(err, table);
}
