#include "pt-record/trigger/source_line.h"

#include "common/util/hash.h"
#include "pt-record/trigger/debug_info.h"

/* How far below a blank line or a comment its code may be. */
#define LINE_SLACK 5

struct search {
	const char *path;
	uint64_t wanted_line, best_line;
	struct map lowest_by_scope;
};

static bool is_same_file(const char *full, const char *path)
{
	size_t extra = strlen(full) - strlen(path);

	return ends_with(full, path) && (!extra || full[extra - 1] == '/');
}

/* Identifies the function, or the inlined call, that the address is in. */
static uint64_t scope_of(Dwarf_Die *unit, Dwarf_Addr address)
{
	Dwarf_Die *scopes = NULL;
	int count = dwarf_getscopes(unit, address, &scopes);
	uint64_t scope = dwarf_dieoffset(unit);

	for (int i = 0; i < count; i++) {
		int tag = dwarf_tag(&scopes[i]);

		if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) {
			scope = dwarf_dieoffset(&scopes[i]);
			break;
		}
	}
	free(scopes);
	return scope;
}

static int consider_row(struct error *err, struct search *search, Dwarf_Die *unit, Dwarf_Line *row)
{
	bool is_statement = false, is_end = false;
	Dwarf_Addr address = 0;
	int line = 0;

	if (dwarf_lineno(row, &line) != 0 || (uint64_t)line < search->wanted_line ||
	    (uint64_t)line > search->best_line)
		return 0;
	dwarf_linebeginstatement(row, &is_statement);
	dwarf_lineendsequence(row, &is_end);
	dwarf_lineaddr(row, &address);

	const char *file = dwarf_linesrc(row, NULL, NULL);

	if (!is_statement || is_end || !address || !file || !is_same_file(file, search->path))
		return 0;
	if ((uint64_t)line < search->best_line)
		map_free(&search->lowest_by_scope);
	search->best_line = (uint64_t)line;

	uint64_t scope = scope_of(unit, address);
	uint64_t lowest = map_get(&search->lowest_by_scope, scope);

	return lowest && lowest <= address ? 0
					   : map_put(err, &search->lowest_by_scope, scope, address);
}

static int search_units(struct error *err, struct search *search, Dwarf *dwarf)
{
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	while (dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
		Dwarf_Lines *rows;
		size_t count;

		if (dwarf_getsrclines(&die, &rows, &count) != 0)
			continue;
		for (size_t i = 0; i < count; i++) {
			if (consider_row(err, search, &die, dwarf_onesrcline(rows, i)) < 0)
				return -1;
		}
	}
	return 0;
}

int source_line_addresses(struct error *err, const struct elf_file *file, const char *path,
			  uint64_t line, offset_list *addresses)
{
	AUTO(debug_info_close) struct debug_info info = { 0 };
	struct search search = {
		path + (starts_with(path, "./") ? 2 : 0), line, line + LINE_SLACK, { 0 }
	};
	struct elf_section table;

	if (!elf_find_section(file, ".debug_line", &table))
		return 0;
	if (debug_info_open(err, file, UINT64_MAX, &info) < 0)
		return -1;

	int result = search_units(err, &search, info.dwarf);

	MAP_EACH(slot, &search.lowest_by_scope)
		result = result ?: ARRAY_PUSH(err, addresses, slot->value);
	map_free(&search.lowest_by_scope);
	return result;
}
