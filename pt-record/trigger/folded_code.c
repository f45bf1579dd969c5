#include "pt-record/trigger/folded_code.h"

#include "common/elf/demangle.h"
#include "common/util/sort.h"

struct search {
	struct debug_info *info;
	struct function_name name;
	struct intern defined; /* the C functions that the DWARF has a definition of */
	bool has_read_definitions;
};

static void search_free(struct search *search)
{
	function_name_free(&search->name);
	intern_free(&search->defined);
}

static int note_definition(struct error *err, void *context, Dwarf_Die *entry, Dwarf_Die *within)
{
	struct search *search = context;
	const char *name = within ? NULL : entry_symbol(entry) ?: dwarf_diename(entry);
	uint32_t id;

	if (!name || symbol_is_mangled(name))
		return 0;
	return intern_add(err, &search->defined, name, strlen(name), &id) < 0 ? -1 : 0;
}

static bool is_defined(const struct search *search, const struct symbol *symbol)
{
	return intern_find(&search->defined, symbol->name, strcspn(symbol->name, "."));
}

/* An alias has no definition in the DWARF. Returns 1 if exactly one of the two symbols has one,
 * else 0, or -1. */
static int is_alias_in_dwarf(struct error *err, struct search *search, const struct symbol *own,
			     const struct symbol *other)
{
	if (!search->has_read_definitions &&
	    debug_info_visit(err, search->info, own->start, note_definition, search) < 0)
		return -1;
	search->has_read_definitions = true;
	return !search->info->is_incomplete && is_defined(search, own) != is_defined(search, other);
}

/* Returns 1 if both demangle to the same name, as the two symbols of a C++ constructor or
 * destructor do; else 0, or -1. */
static int read_alike(struct error *err, const struct symbol *own, const struct symbol *other)
{
	AUTO(buffer_free) struct buffer one = { 0 }, another = { 0 };

	demangle(&one, own->name, DEMANGLE_SHORT);
	demangle(&another, other->name, DEMANGLE_SHORT);
	if (buffer_check(err, &one) < 0 || buffer_check(err, &another) < 0)
		return -1;
	return strcmp(buffer_text(&one), buffer_text(&another)) == 0;
}

/* Returns 1 if the symbol at the same address is not that of another function, else 0, or -1. */
static int is_same_function(struct error *err, struct search *search, const struct symbol *own,
			    const struct symbol *other)
{
	if (other->type != STT_FUNC || other->size != own->size ||
	    function_name_match(&search->name, other->name) != COPY_NONE)
		return 1;
	if (symbol_is_mangled(own->name) || symbol_is_mangled(other->name))
		return read_alike(err, own, other);
	return is_alias_in_dwarf(err, search, own, other);
}

/* Whether the symbol looks like a library's alias: it has a reserved name such as __libc_malloc, is
 * weak or has a version. Go's two tables spell some names differently, and its linker folds
 * nothing. */
static bool suggests_aliases(const struct symbol *symbol)
{
	const char *name = symbol->name;

	if (symbol->type != STT_FUNC || symbol_is_mangled(name))
		return false;
	return name[0] == '_' || symbol->binding == STB_WEAK || strpbrk(name, "@[") ||
	       ends_with(name, ".abi0");
}

static int find_at(struct error *err, struct search *search, const symbol_list *symbols,
		   const struct symbol *own, struct name_list *others)
{
	size_t end = ARRAY_COUNT_UP_TO(symbols, own->start), first = end;

	for (; first && symbols->items[first - 1].start == own->start; first--) {
		if (suggests_aliases(&symbols->items[first - 1]))
			return 0;
	}
	for (size_t i = first; i < end; i++) {
		int is_same = is_same_function(err, search, own, &symbols->items[i]);

		if (is_same < 0 ||
		    (!is_same && name_list_add(err, others, symbols->items[i].name) < 0))
			return -1;
	}
	return 0;
}

int folded_code_find(struct error *err, struct debug_info *info, const char *name,
		     const struct function_copies *own, struct name_list *others)
{
	AUTO(search_free) struct search search = { info, .name = function_name_make(name) };

	ARRAY_EACH(copy, &own->copies) {
		if (find_at(err, &search, &own->symbols, &copy->symbol, others) < 0)
			return -1;
	}
	return function_name_check(err, &search.name);
}
