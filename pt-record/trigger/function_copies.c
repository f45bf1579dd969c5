#include "pt-record/trigger/function_copies.h"

#include "pt-record/trigger/debug_info.h"
#include "pt-record/trigger/symbol_versions.h"

static int collect(struct error *err, struct function_name *name, struct function_copies *found)
{
	found->copies.count = 0;
	ARRAY_EACH(symbol, &found->symbols) {
		struct function_copy copy = { *symbol, function_name_match(name, symbol->name) };

		if (copy.kind == COPY_NONE)
			continue;
		if (!found->copies.count ||
		    ARRAY_LAST(&found->copies).symbol.start != symbol->start) {
			if (ARRAY_PUSH(err, &found->copies, copy) < 0)
				return -1;
		} else if (copy.kind < ARRAY_LAST(&found->copies).kind) {
			ARRAY_LAST(&found->copies) = copy;
		}
	}
	return function_name_check(err, name);
}

/* Clones and parts have local symbols, which stripping removes. So this looks in the debug file. */
static int collect_stripped(struct error *err, const struct elf_file *file,
			    struct function_name *name, struct function_copies *found)
{
	struct elf_section table;

	if (elf_locate_section(file, ".symtab", &table))
		return 0;
	found->debug_file = debug_file_find(file, WANTS_SYMBOLS);
	if (!found->debug_file)
		return 0;
	return symbols_load(err, found->debug_file, &found->symbols) < 0
		       ? -1
		       : collect(err, name, found);
}

/* One address may serve several versions. */
static enum copy_kind kind_by_version(const struct function_copy *copy,
				      const version_list *versions, const char *bound)
{
	bool is_versioned = false, is_default = false;

	ARRAY_EACH(version, versions) {
		if (version->address != copy->symbol.start)
			continue;
		if (bound && strcmp(version->name, bound) == 0)
			return COPY_BOUND;
		is_versioned = true;
		is_default |= version->is_default;
	}
	return is_versioned && !is_default ? COPY_OBSOLETE : copy->kind;
}

static bool is_resolver(const struct function_copy *copy)
{
	return copy->symbol.type == STT_GNU_IFUNC;
}

/* The symbol of an indirect function is its resolver's, which only the loader calls. If the
 * compiler made the resolver, the variants have names such as f.avx2. */
static void settle_indirect(struct function_copies *found)
{
	bool has_resolver = false, has_choices = false, has_bound_code = false;

	ARRAY_EACH(copy, &found->copies) {
		has_resolver |= is_resolver(copy) && copy->kind != COPY_OBSOLETE;
		has_choices |= !is_resolver(copy) && copy->kind == COPY_UNKNOWN;
		has_bound_code |= !is_resolver(copy) && copy->kind == COPY_BOUND;
	}
	found->is_indirect = has_resolver && !has_choices && !has_bound_code;
	ARRAY_EACH(copy, &found->copies) {
		/* An obsolete version alone, such as memcpy's, would pass for the function. */
		if (is_resolver(copy) || (found->is_indirect && copy->kind == COPY_OBSOLETE))
			copy->kind = COPY_NONE;
		else if (copy->kind == COPY_UNKNOWN && has_resolver)
			copy->kind = COPY_RENAMED;
		else if (copy->kind == COPY_UNKNOWN) /* a coroutine's body, or in Go another name */
			copy->kind = symbol_is_mangled(copy->symbol.name) ? COPY_PART : COPY_NONE;
	}
}

static int compare_importance(const void *a, const void *b)
{
	const struct function_copy *one = a, *other = b;

	return compare_u64(one->kind, other->kind)
		       ?: compare_u64(one->symbol.start, other->symbol.start);
}

int function_copies_find(struct error *err, const struct elf_file *file, const char *name,
			 const char *version, struct function_copies *ret)
{
	AUTO(function_name_free) struct function_name function = function_name_make(name);
	AUTO(array_free) version_list versions = { 0 };

	if (symbols_load(err, file, &ret->symbols) < 0 || collect(err, &function, ret) < 0)
		return -1;
	if (!ret->copies.count)
		return 0;
	if (collect_stripped(err, file, &function, ret) < 0 ||
	    symbol_versions_find(err, file, &function, &versions) < 0)
		return -1;
	ARRAY_EACH(copy, &ret->copies)
		copy->kind = kind_by_version(copy, &versions, version);
	settle_indirect(ret);
	ARRAY_SORT(&ret->copies, compare_importance);
	while (ret->copies.count && ARRAY_LAST(&ret->copies).kind == COPY_NONE)
		ret->copies.count--;
	return 0;
}

bool function_copies_include(const struct function_copies *found, uint64_t address)
{
	ARRAY_EACH(copy, &found->copies) {
		if (address - copy->symbol.start < max_u64(copy->symbol.size, 1))
			return true;
	}
	return false;
}

void function_copies_free(struct function_copies *found)
{
	array_free(&found->copies);
	array_free(&found->symbols);
	elf_file_close(TAKE(found->debug_file));
}

int function_bound_version(struct error *err, const struct program_files *files, const char *name,
			   char **ret)
{
	AUTO(function_name_free) struct function_name function = function_name_make(name);

	*ret = NULL;
	ARRAY_EACH(entry, &files->files) {
		AUTO(array_free) version_list versions = { 0 };

		if (symbol_versions_find(err, entry->file, &function, &versions) < 0)
			return -1;
		ARRAY_EACH(version, &versions) {
			if (!version->address)
				return (*ret = strdup(version->name)) ? 0 : error_memory(err);
		}
	}
	return 0;
}
