#include "pt-symbolize/dwarf/debug_info.h"

#include <dwarf.h>

#include "common/util/notice.h"
#include "pt-symbolize/dwarf/sections.h"
#include "pt-symbolize/dwarf/unit.h"

struct debug_info {
	struct dwarf_file main, supplement;
	struct split_units split;
	ARRAY(struct unit) units;
	struct range_index unit_ranges; /* index + 1 */
	bool has_complained;
};

/* Once for each file, since one fault tends to show in every unit. */
static void complain(struct debug_info *info, const char *problem)
{
	if (!info->has_complained)
		notice("%s: %s; some lines or inlined functions will be missing",
		       info->main.file->name, problem);
	info->has_complained = true;
}

/* Indexes the units by their own ranges, because Clang writes no .debug_aranges. Old compilers gave
 * a unit no ranges, and then its line table shows where its code is. */
static int index_units(struct error *err, struct debug_info *info)
{
	struct unit unit = { 0 };
	Dwarf_CU *handle = NULL;
	int status;

	while ((status = dwarf_get_units(info->main.dwarf, handle, &handle, NULL, &unit.type,
					 &unit.die, NULL)) == 0) {
		int has_code =
			range_index_add(err, &info->unit_ranges, &unit.die, info->units.count + 1);

		if (!has_code && unit.type == DW_UT_compile)
			has_code = range_index_add_lines(err, &info->unit_ranges, &unit.die,
							 info->units.count + 1);
		if (has_code < 0 || (has_code && ARRAY_PUSH(err, &info->units, unit) < 0))
			return -1;
		if (dwarf_tag(&unit.die) == DW_TAG_invalid)
			complain(info, "a unit of its DWARF is corrupt");
	}
	if (status < 0)
		complain(info, "its list of DWARF units is corrupt");
	range_index_sort(&info->unit_ranges);
	return 0;
}

int debug_info_open(struct error *err, struct elf_file *file, struct elf_file *supplement,
		    const char *object_path, struct resolver resolver, struct debug_info **ret)
{
	AUTO(debug_info_closep) struct debug_info *info = calloc(1, sizeof(*info));

	*ret = NULL;
	if (!info) {
		elf_file_closep(&file);
		elf_file_closep(&supplement);
		return error_memory(err);
	}
	info->main.file = file;
	info->split = (struct split_units){ .skeletons = &info->main,
					    .object_path = object_path,
					    .resolver = resolver };
	info->supplement.file = supplement;
	if (dwarf_file_begin(err, &info->main) < 0 ||
	    (supplement && dwarf_file_begin(err, &info->supplement) < 0))
		return -1;
	if (!info->main.dwarf)
		return 0;
	if (info->supplement.dwarf)
		dwarf_setalt(info->main.dwarf, info->supplement.dwarf);
	if (index_units(err, info) < 0)
		return -1;
	*ret = TAKE(info);
	return 0;
}

void debug_info_close(struct debug_info *info)
{
	ARRAY_EACH(unit, &info->units)
		unit_deinit(unit);
	array_free(&info->units);
	range_index_free(&info->unit_ranges);
	split_units_deinit(&info->split);
	dwarf_file_deinit(&info->main);
	dwarf_file_deinit(&info->supplement);
	free(info);
}

static struct unit *unit_at(struct debug_info *info, uint64_t address)
{
	uint32_t number = range_index_find(&info->unit_ranges, address);

	return number ? &info->units.items[number - 1] : NULL;
}

struct source_position debug_info_line(struct debug_info *info, uint64_t address)
{
	struct unit *unit = unit_at(info, address);
	struct source_position position = { 0 };

	if (unit)
		position = unit_line(unit, address);
	if (unit && unit->problem)
		complain(info, unit->problem);
	return position;
}

int debug_info_scopes(struct error *err, struct debug_info *info, uint64_t address,
		      scope_list *scopes)
{
	struct unit *unit = unit_at(info, address);

	scopes->count = 0;
	if (unit && unit_scopes(err, unit, &info->split, address, scopes) < 0)
		return -1;
	if (unit && unit->problem)
		complain(info, unit->problem);
	return 0;
}
