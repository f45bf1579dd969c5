#include "pt-symbolize/namer.h"

#include <inttypes.h>

void namer_end_stream(struct namer *namer)
{
	ARRAY_EACH(object, &namer->objects)
		object_deinit(object);
	array_free(&namer->objects);
	array_free(&namer->known);
	map_free(&namer->name_ids);
	map_free(&namer->file_ids);
	map_free(&namer->inlined_call_ids);
}

void namer_deinit(struct namer *namer)
{
	namer_end_stream(namer);
	search_deinit(&namer->search);
	shortfall_deinit(&namer->shortfall);
	array_free(&namer->scopes);
	buffer_free(&namer->symbol);
	buffer_free(&namer->text);
}

int namer_add_image_part(struct error *err, struct namer *namer, const struct image_part *part)
{
	bool needs_dwarf = namer->settings->lines || namer->settings->inlined;

	if (part->kind != IMAGE_PART_NAMES && !(part->kind == IMAGE_PART_DEBUG && needs_dwarf))
		return 0;
	if (ARRAY_EXTEND(err, &namer->objects, (size_t)part->image + 1) < 0)
		return -1;
	return image_parts_add(err, &namer->objects.items[part->image].parts, part);
}

/* Moves `namer->text` into the table of names. */
static int add_text(struct error *err, struct namer *namer, struct catalog *catalog, uint32_t *ret)
{
	const char *text = buffer_text(&namer->text);

	namer->text.size = 0;
	if (buffer_check(err, &namer->text) < 0)
		return -1;
	return string_table_add(err, &catalog->names, text, ret);
}

/* With `is_from_elf`, any version is cut off the symbol. A JIT's names are taken whole. */
static int add_name(struct error *err, struct namer *namer, struct catalog *catalog,
		    struct object_symbol symbol, bool is_from_elf, uint32_t *ret)
{
	uint64_t key = (uint64_t)(uintptr_t)symbol.name << 1 | symbol.is_stub;

	*ret = map_get(&namer->name_ids, key);
	if (*ret || !symbol.name || !*symbol.name)
		return 0;
	size_t length = is_from_elf ? symbol_unversioned_length(symbol.name) : strlen(symbol.name);

	namer->symbol.size = 0;
	buffer_append(&namer->symbol, symbol.name, symbol.name_length ?: length);
	demangle(&namer->text, buffer_text(&namer->symbol), namer->settings->style);
	if (symbol.is_stub)
		buffer_printf(&namer->text, "@plt");
	if (buffer_check(err, &namer->symbol) < 0 || add_text(err, namer, catalog, ret) < 0)
		return -1;
	return *ret ? map_put(err, &namer->name_ids, key, *ret) : 0;
}

static int add_scope_name(struct error *err, struct namer *namer, struct catalog *catalog,
			  const struct scope *scope, uint32_t *ret)
{
	return add_name(err, namer, catalog, (struct object_symbol){ .name = scope->name }, false,
			ret);
}

static int add_position(struct error *err, struct namer *namer, struct catalog *catalog,
			struct source_position position, uint32_t *file, uint32_t *line)
{
	if (!position.file || !*position.file)
		return 0;
	*line = position.line;
	*file = map_get(&namer->file_ids, (uintptr_t)position.file);
	if (*file)
		return 0;
	if (position.folder)
		buffer_printf(&namer->text, "%s/", position.folder);
	buffer_printf(&namer->text, "%s", position.file);
	if (add_text(err, namer, catalog, file) < 0)
		return -1;
	return map_put(err, &namer->file_ids, (uintptr_t)position.file, *file);
}

/* From the outermost call inwards, so that each one's `outer` has a lower id. */
static int add_inlined_calls(struct error *err, struct namer *namer, struct catalog *catalog,
			     uint32_t *innermost)
{
	for (size_t i = namer->scopes.count; i > 1; i--) {
		const struct scope *scope = &namer->scopes.items[i - 2];
		struct inlined_call call = { .outer = *innermost };
		uint32_t id = map_get(&namer->inlined_call_ids, scope->key);

		if (!id && scope->name && *scope->name) {
			id = catalog->inlined_calls.count;
			if (add_scope_name(err, namer, catalog, scope, &call.name) < 0 ||
			    add_position(err, namer, catalog, scope->position, &call.call_file,
					 &call.call_line) < 0 ||
			    ARRAY_PUSH(err, &catalog->inlined_calls, call) < 0 ||
			    map_put(err, &namer->inlined_call_ids, scope->key, id) < 0)
				return -1;
		}
		*innermost = id ?: *innermost;
	}
	return 0;
}

static int add_lines(struct error *err, struct namer *namer, struct catalog *catalog,
		     struct debug_info *info, const struct location *location, struct place *place)
{
	const struct function *function = &catalog->functions.items[location->function];
	struct source_position start = { 0 };

	if (namer->scopes.count)
		start = ARRAY_LAST(&namer->scopes).position;
	/* Assembly has lines, but often no entries for its functions. */
	if (!start.file && location->function && !(function->flags & FUNCTION_UNBOUNDED))
		start = debug_info_line(info, function->start);
	if (add_position(err, namer, catalog, start, &place->function_file, &place->function_line) <
	    0)
		return -1;
	return add_position(err, namer, catalog, debug_info_line(info, location->link_address),
			    &place->file, &place->line);
}

static int add_debug_info(struct error *err, struct namer *namer, struct catalog *catalog,
			  const struct location *location, struct place *place)
{
	struct object *object = &namer->objects.items[location->image];
	struct debug_info *info;

	if (object_debug_info(err, object, &info) < 0)
		return -1;
	if (!info)
		return shortfall_note(err, &namer->shortfall.without_dwarf, object->identity.path);
	if (debug_info_scopes(err, info, location->link_address, &namer->scopes) < 0)
		return -1;
	if (!place->name && namer->scopes.count &&
	    add_scope_name(err, namer, catalog, &ARRAY_LAST(&namer->scopes), &place->name) < 0)
		return -1;
	if (namer->settings->inlined && add_inlined_calls(err, namer, catalog, &place->inlined) < 0)
		return -1;
	return namer->settings->lines ? add_lines(err, namer, catalog, info, location, place) : 0;
}

/* Other files in a symbol table are objects and codegen units, whose names change between builds.
 */
static bool is_source_file(const char *file)
{
	static const char *const endings[] = {
		".c", ".cc", ".cpp", ".cxx", ".C", ".s", ".S", ".asm"
	};

	for (size_t i = 0; file && i < COUNT_OF(endings); i++) {
		if (ends_with(file, endings[i]))
			return true;
	}
	return false;
}

static int add_definition(struct error *err, struct namer *namer, struct catalog *catalog,
			  const struct symbol *symbol, uint32_t *ret)
{
	if (is_source_file(symbol->file))
		buffer_printf(&namer->text, "%s", path_last_part(symbol->file));
	buffer_printf(&namer->text, "@0x%" PRIx64, symbol->start);
	return add_text(err, namer, catalog, ret);
}

static int look_up(struct error *err, struct namer *namer, struct catalog *catalog,
		   const struct location *location, struct known_name *ret)
{
	const struct function *function = &catalog->functions.items[location->function];
	struct object_symbol symbol;

	if (ARRAY_EXTEND(err, &namer->objects, (size_t)location->image + 1) < 0)
		return -1;
	struct object *object = &namer->objects.items[location->image];

	object_describe(object, &namer->search, catalog, &catalog->images.items[location->image]);
	if (object_find_symbol(err, object, location->link_address, function,
			       namer->settings->style == DEMANGLE_SHORT, &symbol) < 0)
		return -1;
	*ret = (struct known_name){ .addresses = symbol.alike,
				    .image = location->image,
				    .flags = symbol.flags };
	if (symbol.definition &&
	    add_definition(err, namer, catalog, symbol.definition, &ret->definition) < 0)
		return -1;
	return add_name(err, namer, catalog, symbol, true, &ret->name);
}

static int name_in_object(struct error *err, struct namer *namer, struct catalog *catalog,
			  const struct location *location, struct place *place)
{
	struct known_name *known = &namer->known.items[location->function];

	if ((known->image != location->image || location->link_address < known->addresses.first ||
	     location->link_address > known->addresses.last) &&
	    look_up(err, namer, catalog, location, known) < 0)
		return -1;
	place->name = known->name;
	place->flags = known->flags;
	place->definition = known->definition;
	if (!namer->settings->lines && !namer->settings->inlined)
		return 0;
	return add_debug_info(err, namer, catalog, location, place);
}

static int add_nameless(struct error *err, struct namer *namer, struct catalog *catalog,
			uint32_t id, struct place *place)
{
	const struct location *location = &catalog->locations.items[id];
	const struct image *image = &catalog->images.items[location->image];
	uint32_t flags = catalog->functions.items[location->function].flags;
	struct known_name *known = &namer->known.items[location->function];
	bool names_function = location->function && !(flags & FUNCTION_UNBOUNDED) &&
			      location->image && location->image == known->image;

	place->flags |= PLACE_NAMELESS;
	place->name = names_function ? known->nameless : 0;
	if (place->name)
		return 0;
	catalog_nameless(catalog, id, &namer->text);
	if (add_text(err, namer, catalog, &place->name) < 0)
		return -1;
	if (names_function)
		known->nameless = place->name;
	if (flags & FUNCTION_STUB)
		return 0;
	return shortfall_note_nameless(err, &namer->shortfall, image->kind,
				       catalog_string(catalog, image->path));
}

static int name_location(struct error *err, struct namer *namer, struct catalog *catalog,
			 uint32_t id, struct place *place)
{
	const struct location *location = &catalog->locations.items[id];
	const struct function *function = &catalog->functions.items[location->function];

	if (function->symbol) {
		struct object_symbol given = { .name = catalog_string(catalog, function->symbol) };

		given.name_length = symbol_cold_parent_length(given.name);
		if (given.name_length)
			place->flags |= PLACE_COLD;
		if (add_name(err, namer, catalog, given, false, &place->name) < 0)
			return -1;
	} else if (catalog->images.items[location->image].kind == IMAGE_ELF &&
		   name_in_object(err, namer, catalog, location, place) < 0) {
		return -1;
	}
	return place->name ? 0 : add_nameless(err, namer, catalog, id, place);
}

int namer_name_locations(struct error *err, struct namer *namer, struct catalog *catalog)
{
	if (ARRAY_EXTEND(err, &namer->known, catalog->functions.count) < 0)
		return -1;
	while (catalog->places.count < catalog->locations.count) {
		struct place place = { 0 };

		if (name_location(err, namer, catalog, catalog->places.count, &place) < 0 ||
		    ARRAY_PUSH(err, &catalog->places, place) < 0)
			return -1;
	}
	return 0;
}
