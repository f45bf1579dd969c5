#include "pt-symbolize/symbols/symbol_table.h"

#include "common/util/checksum.h"
#include "common/util/sort.h"

/* How many symbols may lie between an address and the start of the one that covers it. */
#define MOST_NESTED_SYMBOLS 1024
/* Indexing the names costs about as much as this many scans of them. */
#define SCANS_BEFORE_INDEX 16

void symbol_table_deinit(struct symbol_table *table)
{
	array_free(&table->symbols);
	map_free(&table->last_by_hash);
	array_free(&table->earlier_with_hash);
}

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

static void keep_better(const struct symbol **best, const struct symbol *candidate)
{
	if (!*best || compare_aliases(candidate, *best) < 0)
		*best = candidate;
}

/* Keeps the side that `address` is on, where the upper side starts at `boundary`. */
static void cut_range(struct address_range *range, uint64_t address, uint64_t boundary)
{
	if (boundary <= address)
		range->first = max_u64(range->first, boundary);
	else
		range->last = min_u64(range->last, boundary - 1);
}

const struct symbol *symbol_table_at(const struct symbol_table *table, uint64_t address,
				     const struct function *function, struct address_range *alike)
{
	const symbol_list *symbols = &table->symbols;
	const struct symbol *sized = NULL, *label = NULL, *head = NULL;
	size_t end = ARRAY_COUNT_UP_TO(symbols, address);
	uint64_t nearest = end ? symbols->items[end - 1].start : 0;
	bool nearest_has_size = false;

	cut_range(alike, address, nearest);
	if (end < symbols->count)
		cut_range(alike, address, symbols->items[end].start);
	for (size_t i = end; i > 0 && end - i < MOST_NESTED_SYMBOLS; i--) {
		const struct symbol *symbol = &symbols->items[i - 1];

		if (symbol->start < (sized ? sized->start : min_u64(nearest, function->start)))
			break;
		cut_range(alike, address, symbol->start + symbol->size);
		if (address - symbol->start < symbol->size)
			keep_better(&sized, symbol);
		else if (symbol->start == nearest && symbol->size)
			nearest_has_size = true;
		else if (symbol->start == nearest)
			keep_better(&label, symbol);
		else if (symbol->start == function->start && !symbol->size)
			keep_better(&head, symbol);
	}
	if (sized || nearest_has_size || !label)
		return sized;
	if (nearest - function->start < function->size)
		return head && !(function->flags & FUNCTION_UNBOUNDED) &&
				       label->type == STT_NOTYPE && label->binding == STB_LOCAL
			       ? head
			       : label;
	cut_range(alike, address, nearest + 1);
	return nearest == address ? label : NULL;
}

static uint32_t hash_name(const char *name, size_t length)
{
	return checksum_bytes(0, (struct span){ (const uint8_t *)name, length });
}

static int index_names(struct error *err, struct symbol_table *table)
{
	ARRAY_EACH(symbol, &table->symbols) {
		uint32_t hash = hash_name(symbol->name, strlen(symbol->name));

		if (ARRAY_PUSH(err, &table->earlier_with_hash,
			       map_get(&table->last_by_hash, hash)) < 0 ||
		    map_put(err, &table->last_by_hash, hash, table->earlier_with_hash.count) < 0)
			return -1;
	}
	return 0;
}

int symbol_table_parent(struct error *err, struct symbol_table *table, const struct symbol *part,
			size_t length, const struct symbol **ret)
{
	/* Both are indexed by whether the symbol is from the part's own source file. */
	const struct symbol *found[2] = { NULL, NULL };
	bool has_choice[2] = { false, false };

	if (table->name_searches++ == SCANS_BEFORE_INDEX && index_names(err, table) < 0)
		return -1;
	const size_t *earlier = table->earlier_with_hash.items;
	size_t at = earlier ? map_get(&table->last_by_hash, hash_name(part->name, length))
			    : table->symbols.count;

	for (; at; at = earlier ? earlier[at - 1] : at - 1) {
		const struct symbol *symbol = &table->symbols.items[at - 1];

		if (strncmp(symbol->name, part->name, length) != 0 || symbol->name[length])
			continue;
		bool is_same_file = symbol->file == part->file;

		/* No part is split from another file's static function. */
		if (!is_same_file && symbol->file && *symbol->file && part->file)
			continue;
		has_choice[is_same_file] |=
			found[is_same_file] && found[is_same_file]->start != symbol->start;
		found[is_same_file] = symbol;
	}
	bool best = found[true] != NULL;

	*ret = has_choice[best] ? NULL : found[best];
	return 0;
}
