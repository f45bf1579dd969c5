#include "pt-symbolize/object.h"

#include "common/framing/image_pager.h"
#include "common/util/checksum.h"
#include "common/util/notice.h"
#include "pt-symbolize/search/mini_debug.h"

void object_describe(struct object *object, struct search *search, const struct catalog *catalog,
		     const struct image *image)
{
	object->search = search;
	object->identity.content = WANTS_SYMBOLS;
	object->identity.path = catalog_string(catalog, image->path);
	object->identity.build_id = image->build_id;
	object->size = image->size;
}

void object_deinit(struct object *object)
{
	for (size_t i = 0; i < object->sources_tried; i++) {
		symbol_table_deinit(&object->sources[i].table);
		elf_file_closep(&object->sources[i].file);
	}
	plt_deinit(&object->plt);
	map_free(&object->orphans);
	debug_info_closep(&object->debug_info);
	image_parts_free(&object->parts);
}

/* NULL if the stream lacks those parts. Broken parts are not an error: the object only loses its
 * names. */
static struct elf_file *assemble(const struct object *object, unsigned kinds)
{
	struct elf_file *file;
	struct error why_not;

	if ((object->parts.kinds & kinds) != kinds)
		return NULL;
	/* libdw reads a file's bytes by itself. */
	if ((kinds & IMAGE_PART_DEBUG ? image_parts_assemble : image_parts_open)(
		    &why_not, &object->parts, kinds, object->size, object->identity.path, &file) ==
	    0)
		return file;
	notice("%s; the stream's copy of this file is not used", why_not.message);
	return NULL;
}

/* NULL if the source has no file for this object. */
static struct elf_file *open_source(struct object *object, enum symbol_source source)
{
	struct elf_file *embedded = object->sources[SYMBOLS_IN_STREAM].file;
	struct wanted_file wanted = object->identity;
	struct elf_section section;

	switch (source) {
	case SYMBOLS_IN_STREAM:
		embedded = assemble(object, IMAGE_PART_NAMES);
		if (embedded)
			wanted_file_read_link(&object->identity, embedded);
		return embedded;
	case SYMBOLS_ON_DISK:
		wanted.skips_object = embedded && elf_locate_section(embedded, ".symtab", &section);
		return search_disk(object->search, &wanted);
	case SYMBOLS_IN_MINI_DEBUG:
		return embedded ? mini_debug_open(embedded) : NULL;
	default:
		return object->sources[SYMBOLS_ON_DISK].file
			       ? NULL
			       : search_servers(object->search, &wanted);
	}
}

/* Sources are loaded in order, so `source` may be at most the next one. */
static int need_source(struct error *err, struct object *object, enum symbol_source source)
{
	typeof(object->sources[0]) *slot = &object->sources[source];

	if (source < object->sources_tried)
		return 0;
	object->sources_tried++;
	slot->file = open_source(object, source);
	return slot->file ? symbols_load(err, slot->file, &slot->table.symbols) : 0;
}

/* Returns the source that has a symbol there, or SYMBOL_SOURCE_COUNT, or -1. */
static int find_in_sources(struct error *err, struct object *object, uint64_t address,
			   const struct function *function, struct address_range *alike,
			   const struct symbol **ret)
{
	int source = 0;

	for (; source < SYMBOL_SOURCE_COUNT; source++) {
		if (need_source(err, object, source) < 0)
			return -1;
		*ret = symbol_table_at(&object->sources[source].table, address, function, alike);
		if (*ret)
			break;
	}
	return source;
}

/* Leaves `*name` alone if no symbol starts exactly there. */
static int name_of_entry(struct error *err, struct object *object, uint64_t address,
			 const char **name)
{
	const struct symbol *symbol;

	if (find_in_sources(err, object, address, &(struct function){ .start = address },
			    &ALL_ADDRESSES, &symbol) < 0)
		return -1;
	if (symbol && symbol->start == address)
		*name = symbol->name;
	return 0;
}

static int name_stub(struct error *err, struct object *object, const struct function *stub,
		     struct object_symbol *ret)
{
	const struct elf_file *file = object->sources[SYMBOLS_IN_STREAM].file;
	struct plt_target target = { 0 };

	if (stub->flags & FUNCTION_LAZY_STUB) {
		ret->name = ".plt";
		return 0;
	}
	if (file && plt_find_target(err, &object->plt, file, stub, &target) < 0)
		return -1;
	if (target.resolver && name_of_entry(err, object, target.resolver, &target.name) < 0)
		return -1;
	ret->name = target.name;
	ret->is_stub = target.name != NULL;
	return 0;
}

/* Gives the function that the first `length` bytes of the piece's name stand for. If that was
 * inlined everywhere it has no symbol, and the first of its pieces that we met takes its place. */
static int find_definition(struct error *err, struct object *object, struct symbol_table *table,
			   const struct symbol *piece, size_t length, const struct symbol **ret)
{
	uint64_t key =
		(uint64_t)checksum_bytes(0, (struct span){ (const uint8_t *)piece->name, length })
			<< 32 ^
		(uintptr_t)piece->file;

	if (symbol_table_parent(err, table, piece, length, ret) < 0)
		return -1;
	if (!*ret)
		*ret = (const struct symbol *)map_get(&object->orphans, key);
	if (*ret)
		return 0;
	*ret = piece;
	return map_put(err, &object->orphans, key, (uintptr_t)piece);
}

/* For a part whose suffix we do not know: finds the longest prefix, up to a dot, that is a
 * function's name. */
static int find_parent_length(struct error *err, struct symbol_table *table,
			      const struct symbol *part, size_t *ret)
{
	const struct symbol *parent = NULL;

	for (*ret = strlen(part->name); *ret; --*ret) {
		if (part->name[*ret] == '.' &&
		    symbol_table_parent(err, table, part, *ret, &parent) < 0)
			return -1;
		if (parent)
			break;
	}
	return 0;
}

static int name_by_parent(struct error *err, struct object *object, struct symbol_table *table,
			  const struct function *function, bool joins_clones,
			  struct object_symbol *ret)
{
	const struct symbol *symbol = ret->definition;
	size_t cold = symbol_cold_parent_length(symbol->name);
	size_t outlined = symbol_outlined_parent_length(symbol->name);
	size_t clone = joins_clones ? symbol_clone_parent_length(symbol->name) : 0;

	if (!cold && (function->flags & FUNCTION_COLD) &&
	    find_parent_length(err, table, symbol, &cold) < 0)
		return -1;
	size_t length = min_u64(min_u64(cold ?: SIZE_MAX, outlined ?: SIZE_MAX), clone ?: SIZE_MAX);

	if (length == SIZE_MAX)
		return 0;
	if (cold || outlined)
		ret->flags = cold ? PLACE_COLD : PLACE_OUTLINED;
	if (find_definition(err, object, table, symbol, length, &ret->definition) < 0)
		return -1;
	if (strlen(ret->definition->name) != length) {
		ret->name_length = length;
		return 0;
	}
	/* The parent may go by another alias: _IO_new_fclose.cold is a part of fclose. */
	return name_of_entry(err, object, ret->definition->start, &ret->name);
}

int object_find_symbol(struct error *err, struct object *object, uint64_t address,
		       const struct function *function, bool joins_clones,
		       struct object_symbol *ret)
{
	const struct symbol *symbol;

	*ret = (struct object_symbol){ .alike = ALL_ADDRESSES };
	if (need_source(err, object, SYMBOLS_IN_STREAM) < 0)
		return -1;
	if ((function->flags & (FUNCTION_STUB | FUNCTION_LAZY_STUB)) &&
	    name_stub(err, object, function, ret) < 0)
		return -1;
	if (ret->name)
		return 0;
	int source = find_in_sources(err, object, address, function, &ret->alike, &symbol);

	if (source < 0 || !symbol)
		return source < 0 ? -1 : 0;
	ret->name = symbol->name;
	ret->definition = symbol;
	return name_by_parent(err, object, &object->sources[source].table, function, joins_clones,
			      ret);
}

static struct elf_file *find_dwarf_file(struct search *search, struct wanted_file wanted)
{
	wanted.content = WANTS_DWARF;
	return search_disk(search, &wanted) ?: search_servers(search, &wanted);
}

/* dwz moves what several files have in common into a supplement, which each of them names. */
static int find_supplement(struct error *err, struct search *search, const struct elf_file *file,
			   struct elf_file **ret)
{
	AUTO(buffer_free) struct buffer path = { 0 };
	struct wanted_file wanted = { 0 };
	struct elf_section section;

	if (!elf_find_section(file, ".gnu_debugaltlink", &section))
		return 0;
	struct cursor cursor = cursor_over(section.bytes);
	const char *link = cursor_string(&cursor);
	AUTO(free_memory) char *real_path = realpath(file->name, NULL);

	if (link[0] != '/' && real_path)
		buffer_append(&path, real_path, path_last_part(real_path) - real_path);
	buffer_append(&path, link, strlen(link));
	wanted.path = buffer_text(&path);
	wanted.build_id.size = min_u64(cursor_left(&cursor), sizeof(wanted.build_id.bytes));
	cursor_read(&cursor, wanted.build_id.bytes, wanted.build_id.size);
	if (buffer_check(err, &path) < 0)
		return -1;
	*ret = find_dwarf_file(search, wanted);
	if (!*ret)
		notice("%s: part of its DWARF is in %s, which is missing; some inlined functions will be too",
		       file->name, link);
	return 0;
}

static int open_debug_info(struct error *err, struct object *object)
{
	AUTO(elf_file_closep)
	struct elf_file *file = assemble(object, IMAGE_PART_NAMES | IMAGE_PART_DEBUG);
	struct elf_file *supplement = NULL;

	if (file && !has_dwarf(file))
		elf_file_close(TAKE(file));
	if (need_source(err, object, SYMBOLS_IN_STREAM) < 0)
		return -1;
	if (!file)
		file = find_dwarf_file(object->search, object->identity);
	if (!file)
		return 0;
	if (find_supplement(err, object->search, file, &supplement) < 0)
		return -1;
	return debug_info_open(err, TAKE(file), supplement, object->identity.path,
			       search_resolver(object->search), &object->debug_info);
}

int object_debug_info(struct error *err, struct object *object, struct debug_info **ret)
{
	if (!object->dwarf_tried && open_debug_info(err, object) < 0)
		return -1;
	object->dwarf_tried = true;
	*ret = object->debug_info;
	return 0;
}
