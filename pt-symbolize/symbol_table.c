#include "pt-symbolize/symbol_table.h"

/* How many symbols may lie between an address and the start of the one that covers it. */
#define MOST_NESTED_SYMBOLS 1024

size_t symbol_unversioned_length(const char *name)
{
	const char *mark = strchr(name, '@');

	/* In Go, an @ may be part of a module's path. */
	return mark && mark > name && !strchr(mark, '/') ? (size_t)(mark - name) : strlen(name);
}

/* Lower is more public: malloc before __libc_malloc, and free before cfree. */
static int compare_aliases(const struct symbol *a, const struct symbol *b)
{
	int order = compare_u64(a->type == STT_NOTYPE, b->type == STT_NOTYPE);

	order = order ?: compare_u64(!a->exported, !b->exported);
	order = order ?: compare_u64(strspn(a->name, "_"), strspn(b->name, "_"));
	order = order ?: compare_u64(a->binding == STB_LOCAL, b->binding == STB_LOCAL);
	order = order ?: compare_u64(a->binding == STB_WEAK, b->binding == STB_WEAK);
	order = order
			?: compare_u64(symbol_unversioned_length(a->name),
				       symbol_unversioned_length(b->name));
	return order ?: strcmp(a->name, b->name);
}

/* The number of symbols that start at or before `address`. */
static size_t count_up_to(const symbol_list *symbols, uint64_t address)
{
	size_t low = 0, high = symbols->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (symbols->items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void keep_better(const struct symbol **best, const struct symbol *candidate)
{
	if (!*best || compare_aliases(candidate, *best) < 0)
		*best = candidate;
}

const struct symbol *symbol_table_at(const symbol_list *symbols, uint64_t address,
				     const struct function *function)
{
	const struct symbol *sized = NULL, *label = NULL;
	size_t end = count_up_to(symbols, address);
	uint64_t nearest = end ? symbols->items[end - 1].start : 0;
	bool nearest_has_size = false;

	for (size_t i = end; i > 0 && end - i < MOST_NESTED_SYMBOLS; i--) {
		const struct symbol *symbol = &symbols->items[i - 1];

		if (symbol->start < (sized ? sized->start : min_u64(nearest, function->start)))
			break;
		if (address - symbol->start < symbol->size)
			keep_better(&sized, symbol);
		else if (symbol->start == nearest && symbol->size)
			nearest_has_size = true;
		else if (symbol->start == nearest)
			keep_better(&label, symbol);
	}
	if (sized || nearest_has_size)
		return sized;
	return nearest == address || nearest - function->start < function->size ? label : NULL;
}

const struct symbol *symbol_table_parent(const symbol_list *symbols, const struct symbol *cold)
{
	size_t length = symbol_cold_parent_length(cold->name);
	const struct symbol *parent = NULL;

	ARRAY_EACH(symbol, symbols) {
		if (strncmp(symbol->name, cold->name, length) != 0 || symbol->name[length])
			continue;
		if (parent && parent->start != symbol->start)
			return NULL;
		parent = symbol;
	}
	return parent;
}
