#include "pt-record/trigger/inlined_copies.h"

#include "common/elf/demangle.h"

enum verdict {
	NOT_JUDGED,
	IS_OTHER,
	IS_WANTED
};

struct search {
	const struct elf_file *file;
	const struct function_copies *own;
	struct name_list *callers;
	struct function_name name;
	struct buffer short_name, qualified;
	struct map verdicts; /* by the place of the abstract origin in memory */
};

static void search_free(struct search *search)
{
	function_name_free(&search->name);
	buffer_free(&search->short_name);
	buffer_free(&search->qualified);
	map_free(&search->verdicts);
}

/* Without type arguments, as DEMANGLE_SHORT has it. */
static void append_own_name(struct buffer *text, Dwarf_Die *entry)
{
	const char *name = dwarf_diename(entry) ?: "(anonymous namespace)";

	buffer_append(text, name,
		      starts_with(name, "operator") ? strlen(name) : strcspn(name, "<"));
}

/* GCC gives no symbol for a C++ function that is local to its file. */
static void append_qualified_name(struct buffer *text, Dwarf_Die *function)
{
	AUTO(free_memory) Dwarf_Die *scopes = NULL;
	Dwarf_Die declaration;

	if (!entry_reference(function, DW_AT_specification, &declaration))
		declaration = *function;
	/* The innermost is the function, and the outermost its unit. */
	for (int i = dwarf_getscopes_die(&declaration, &scopes) - 2; i > 0; i--) {
		append_own_name(text, &scopes[i]);
		buffer_printf(text, "::");
	}
	append_own_name(text, function);
}

static bool is_wanted(struct search *search, Dwarf_Die *function)
{
	const char *symbol = entry_symbol(function), *name = dwarf_diename(function);
	const char *wanted = buffer_text(&search->short_name);

	if (symbol && symbol_is_mangled(symbol))
		return function_name_match(&search->name, symbol) < COPY_UNKNOWN;
	if (symbol && function_name_match(&search->name, symbol) < COPY_UNKNOWN)
		return true;
	if (!name)
		return false;
	if (strchr(name, '.')) /* Go's names are fully qualified */
		return function_name_match(&search->name, name) < COPY_UNKNOWN;
	search->qualified.size = 0;
	append_own_name(&search->qualified, function);
	/* Rule the function out cheaply first: finding its scopes takes a walk through its unit. */
	if (!ends_with(wanted, buffer_text(&search->qualified)))
		return false;
	search->qualified.size = 0;
	append_qualified_name(&search->qualified, function);
	return strcmp(buffer_text(&search->qualified), wanted) == 0;
}

/* The linker leaves the DWARF entries of functions that it drops, so those must be ruled out. */
static bool is_other_live_code(const struct search *search, Dwarf_Die *function)
{
	Dwarf_Addr base, start, end;

	return dwarf_ranges(function, 0, &base, &start, &end) > 0 && start &&
	       elf_has_code_at(search->file, start) && !function_copies_include(search->own, start);
}

static int consider(struct error *err, void *context, Dwarf_Die *entry, Dwarf_Die *within)
{
	struct search *search = context;
	Dwarf_Die origin;

	if (!within || dwarf_tag(entry) != DW_TAG_inlined_subroutine ||
	    !entry_reference(entry, DW_AT_abstract_origin, &origin))
		return 0;

	uint64_t key = (uintptr_t)origin.addr, verdict = map_get(&search->verdicts, key);

	if (verdict == NOT_JUDGED) {
		verdict = is_wanted(search, &origin) ? IS_WANTED : IS_OTHER;
		if (map_put(err, &search->verdicts, key, verdict) < 0)
			return -1;
	}
	if (verdict != IS_WANTED || !is_other_live_code(search, within))
		return 0;
	return name_list_add(err, search->callers,
			     entry_symbol(within) ?: dwarf_diename(within) ?: "?");
}

int inlined_copies_find(struct error *err, const struct elf_file *file, struct debug_info *info,
			const char *name, const struct function_copies *own,
			struct name_list *callers)
{
	AUTO(search_free)
	struct search search = { file, own, callers, .name = function_name_make(name) };
	const struct symbol *first = own->copies.count ? &own->copies.items[0].symbol : NULL;

	demangle(&search.short_name, first && symbol_is_mangled(first->name) ? first->name : name,
		 DEMANGLE_SHORT);
	if (debug_info_visit(err, info, first ? first->start : 0, consider, &search) < 0 ||
	    function_name_check(err, &search.name) < 0 || buffer_check(err, &search.short_name) < 0)
		return -1;
	return buffer_check(err, &search.qualified);
}
