#include "pt-decode/code/function_starts.h"

#include "common/ptev/events.h"
#include "common/util/cursor.h"
#include "common/util/sort.h"

static int add_plt(struct error *err, struct function_starts *starts,
		   const struct elf_section *section)
{
	struct cursor bytes = cursor_over(elf_fetch(starts->file, section->bytes));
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
		if (ARRAY_PUSH(err, &starts->stubs, stub) < 0)
			return -1;
	}
	return 0;
}

int function_starts_init(struct error *err, struct function_starts *starts,
			 const struct elf_file *file)
{
	uint64_t reach = 0;

	*starts = (struct function_starts){ .file = file };
	if (symbols_load_without_names(err, file, &starts->symbols) < 0 ||
	    ARRAY_RESERVE(err, &starts->reaches, starts->symbols.count) < 0 ||
	    unwind_table_init(err, &starts->unwind, file) < 0)
		return -1;
	ARRAY_EACH(symbol, &starts->symbols)
		starts->reaches.items[starts->reaches.count++] = reach =
			max_u64(reach, symbol->start + symbol->size);
	for (struct elf_section section = { 0 }; elf_next_section(file, &section);) {
		starts->is_go |= starts_with(section.name, ".go.");
		if ((starts_with(section.name, ".plt") || strcmp(section.name, ".iplt") == 0) &&
		    add_plt(err, starts, &section) < 0)
			return -1;
	}
	return ARRAY_SORT_BY_START(err, &starts->stubs);
}

void function_starts_deinit(struct function_starts *starts)
{
	array_free(&starts->symbols);
	array_free(&starts->reaches);
	array_free(&starts->stubs);
	unwind_table_deinit(&starts->unwind);
}

/* Like count_up_to, but faster when the result is close to `*last`, the previous result. */
static size_t count_near(const void *items, size_t count, size_t item_size, uint64_t address,
			 size_t *last)
{
	size_t first = *last - min_u64(*last, 3), window = min_u64(count - first, 6);
	size_t found = window ? count_up_to((const uint8_t *)items + first * item_size, window,
					    item_size, address)
			      : 0;

	if ((found || !first) && (found < window || first + window == count))
		return *last = first + found;
	return *last = count_up_to(items, count, item_size, address);
}

static size_t count_symbols(struct function_starts *starts, uint64_t address)
{
	return count_near(starts->symbols.items, starts->symbols.count,
			  sizeof(*starts->symbols.items), address, &starts->last_symbols);
}

static size_t count_stubs(struct function_starts *starts, uint64_t address)
{
	return count_near(starts->stubs.items, starts->stubs.count, sizeof(*starts->stubs.items),
			  address, &starts->last_stubs);
}

static void consider(struct start_neighbours *found, uint64_t address, uint64_t start)
{
	if (start > address)
		found->after = min_u64(found->after, start);
	else if (found->at_or_before == NO_START || start > found->at_or_before)
		found->at_or_before = start;
}

struct start_neighbours function_starts_around(struct function_starts *starts, uint64_t address)
{
	struct start_neighbours found = { NO_START, NO_START };
	size_t symbols = count_symbols(starts, address);
	size_t stubs = count_stubs(starts, address);
	size_t entries = unwind_count_up_to(&starts->unwind, address);

	for (size_t back = 0; back < 2; back++) {
		if (symbols - back < starts->symbols.count)
			consider(&found, address, starts->symbols.items[symbols - back].start);
		if (stubs - back < starts->stubs.count)
			consider(&found, address, starts->stubs.items[stubs - back].start);
		if (entries - back < starts->unwind.count)
			consider(&found, address, unwind_start(&starts->unwind, entries - back));
	}
	return found;
}

uint64_t function_starts_covering(struct function_starts *starts, uint64_t address)
{
	if (!address)
		return NO_START;
	size_t symbols = count_symbols(starts, address - 1);
	size_t stubs = count_stubs(starts, address - 1);
	const struct code_function *stub = stubs ? &starts->stubs.items[stubs - 1] : NULL;
	struct unwind_entry entry = unwind_find(&starts->unwind, address - 1);

	/* One unwind entry covers a whole PLT. */
	if (entry.start < address && address - entry.start < entry.size)
		return entry.start;
	if ((symbols && starts->reaches.items[symbols - 1] > address) ||
	    (stub && address - stub->start < stub->size))
		return address - 1;
	return NO_START;
}

static void add_size(struct function_start *joined, enum start_origin origin, uint64_t size)
{
	if (origin < joined->origin)
		joined->function.size = 0;
	if (origin <= joined->origin) {
		joined->origin = origin;
		joined->function.size = max_u64(joined->function.size, size);
	}
}

static void add_symbol(const struct function_starts *starts, const struct symbol *symbol,
		       struct function_start *joined)
{
	bool is_local = symbol->binding == STB_LOCAL;

	joined->name = elf_fetch_string(starts->file, symbol->name);
	joined->function.flags |= function_flags_of_symbol(joined->name);
	joined->function.has_symbol = true;
	/* Every Go name has dots, which must not be mistaken for the suffix of a split part, as in
	 * f.cold. */
	if (!starts->is_go && (!joined->function.elf_symbol || !is_local)) {
		joined->function.elf_symbol = joined->name;
		joined->function.is_local = is_local;
	}
	if (symbol->size)
		add_size(joined, FROM_SIZED_SYMBOL, symbol->size);
	else
		add_size(joined,
			 is_local && symbol->type == STT_NOTYPE ? FROM_LOCAL_LABEL : FROM_SYMBOL,
			 0);
}

struct function_start function_starts_at(struct function_starts *starts, uint64_t start)
{
	struct function_start joined = { .function.start = start, .origin = FROM_NOTHING };
	struct code_function *function = &joined.function;
	struct unwind_entry entry = unwind_find(&starts->unwind, start);

	for (size_t i = count_symbols(starts, start);
	     i-- && starts->symbols.items[i].start == start;)
		add_symbol(starts, &starts->symbols.items[i], &joined);
	for (size_t i = count_stubs(starts, start); i-- && starts->stubs.items[i].start == start;) {
		function->flags |= starts->stubs.items[i].flags;
		add_size(&joined, FROM_PLT, starts->stubs.items[i].size);
	}
	if (entry.start != start || !entry.size)
		return joined;
	function->exception_table = entry.exception_table;
	function->unwind_id = entry.id;
	function->next_unwind_id = entry.next_id;
	add_size(&joined, FROM_UNWIND, entry.size);
	/* Code that starts with a frame already set up is a cold part. Hand-written functions may
	 * start that way too, but their names have no suffix. */
	if (entry.starts_in_frame && joined.origin != FROM_PLT &&
	    (!function->has_symbol || (function->is_local && strchr(function->elf_symbol, '.'))))
		function->flags |= FUNCTION_COLD;
	return joined;
}
