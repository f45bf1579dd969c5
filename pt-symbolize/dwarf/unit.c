#include "pt-symbolize/dwarf/unit.h"

#include <dwarf.h>

#define DEEPEST_NESTING 1000

void unit_deinit(struct unit *unit)
{
	array_free(&unit->nodes);
	range_index_free(&unit->node_ranges);
}

/* Follows a DIE's links to its abstract origin and its declaration. NULL if there is none. */
static const char *string_attribute(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static struct source_position position_in(Dwarf_Die *unit_die, const char *file, uint64_t line)
{
	const char *folder = string_attribute(unit_die, DW_AT_comp_dir);

	/* libdw has put the folder before some relative names already. */
	if (!file || !folder || !*folder || file[0] == '/' ||
	    (starts_with(file, folder) && file[strlen(folder)] == '/'))
		folder = NULL;
	return (struct source_position){ folder, file, file ? (uint32_t)line : 0 };
}

/* dwarf_decl_file will not do: it treats file 0 as none, but in DWARF 5 that is a real file. */
static struct source_position position_of(Dwarf_Die *die, unsigned file_attribute,
					  unsigned line_attribute)
{
	Dwarf_Attribute file, line;
	Dwarf_Word file_index, line_number = 0;
	Dwarf_Half version;
	Dwarf_Files *files;
	Dwarf_Die unit_die;

	if (dwarf_formudata(dwarf_attr_integrate(die, file_attribute, &file), &file_index) != 0 ||
	    !dwarf_cu_die(file.cu, &unit_die, &version, NULL, NULL, NULL, NULL, NULL) ||
	    (file_index == 0 && version < 5) || dwarf_getsrcfiles(&unit_die, &files, NULL) != 0)
		return (struct source_position){ 0 };
	dwarf_formudata(dwarf_attr_integrate(die, line_attribute, &line), &line_number);
	return position_in(&unit_die, dwarf_filesrc(files, file_index, NULL, NULL), line_number);
}

static const char *function_name(Dwarf_Die *die)
{
	const char *linkage_name = string_attribute(die, DW_AT_linkage_name)
					   ?: string_attribute(die, DW_AT_MIPS_linkage_name);

	/* In C, a linkage name is an internal alias such as __GI_memcpy. */
	if (linkage_name && linkage_name[0] == '_' && linkage_name[1] &&
	    strchr("ZRD", linkage_name[1]))
		return linkage_name;
	return string_attribute(die, DW_AT_name) ?: linkage_name;
}

/* Returns the number of the scope that the DIE's children lie in, or -1. */
static int64_t index_die(struct error *err, struct unit *unit, Dwarf_Die *die, uint32_t outer)
{
	int tag = dwarf_tag(die);

	if (tag == DW_TAG_subprogram)
		outer = 0;
	else if (tag != DW_TAG_inlined_subroutine || !outer)
		return outer;
	int has_code = range_index_add(err, &unit->node_ranges, die, unit->nodes.count + 1);

	if (has_code < 0)
		return -1;
	/* GCC leaves some inlined calls without ranges, although calls inside them have some. */
	if (!has_code && !outer)
		return 0;
	if (ARRAY_PUSH(err, &unit->nodes, (struct scope_node){ .die = *die, .outer = outer }) < 0)
		return -1;
	return (int64_t)unit->nodes.count;
}

static int index_children(struct error *err, struct unit *unit, Dwarf_Die *parent, uint32_t outer,
			  unsigned depth)
{
	Dwarf_Die die;
	int status = depth < DEEPEST_NESTING ? dwarf_child(parent, &die) : -1;

	/* `reached` keeps sibling links that point into a subtree from multiplying the work. */
	for (; status == 0 && die.addr > unit->reached; status = dwarf_siblingof(&die, &die)) {
		unit->reached = die.addr;
		int64_t scope = index_die(err, unit, &die, outer);

		if (scope < 0 || index_children(err, unit, &die, scope, depth + 1) < 0)
			return -1;
	}
	if (status <= 0)
		unit->problem = "a unit of its DWARF is corrupt";
	return 0;
}

static int index_scopes(struct error *err, struct unit *unit, struct split_units *split)
{
	Dwarf_Die root = unit->die;
	int is_whole =
		unit->type == DW_UT_skeleton ? split_units_find(err, split, &unit->die, &root) : 1;

	unit->is_indexed = true;
	if (is_whole < 0)
		return -1;
	if (!is_whole) {
		unit->problem =
			"a .dwo file is missing or has changed, and no .dwp beside the program or in a --debug-dir has its unit";
		root = unit->die;
	}
	if (index_children(err, unit, &root, 0, 0) < 0)
		return -1;
	range_index_sort(&unit->node_ranges);
	return 0;
}

static struct scope describe(struct scope_node *node)
{
	return (struct scope){
		.key = (uintptr_t)node,
		.name = function_name(&node->die),
		.position = node->outer ? position_of(&node->die, DW_AT_call_file, DW_AT_call_line)
					: position_of(&node->die, DW_AT_decl_file, DW_AT_decl_line),
	};
}

int unit_scopes(struct error *err, struct unit *unit, struct split_units *split, uint64_t address,
		scope_list *scopes)
{
	if (!unit->is_indexed && index_scopes(err, unit, split) < 0)
		return -1;
	for (uint32_t number = range_index_find(&unit->node_ranges, address); number;) {
		struct scope_node *node = &unit->nodes.items[number - 1];

		if (!node->scope.key)
			node->scope = describe(node);
		if (ARRAY_PUSH(err, scopes, node->scope) < 0)
			return -1;
		number = node->outer;
	}
	return 0;
}

struct source_position unit_line(struct unit *unit, uint64_t address)
{
	Dwarf_Lines *lines;
	size_t count;
	int number;

	if (dwarf_getsrclines(&unit->die, &lines, &count) != 0) {
		unit->problem = "a DWARF line table is missing or corrupt";
		return (struct source_position){ 0 };
	}
	/* libdw merges the rows of discarded code with the real ones at the same addresses. */
	if (address < unit->node_ranges.discarded_end)
		return (struct source_position){ 0 };
	Dwarf_Line *line = dwarf_getsrc_die(&unit->die, address);

	if (!line || dwarf_lineno(line, &number) != 0)
		return (struct source_position){ 0 };
	return position_in(&unit->die, dwarf_linesrc(line, NULL, NULL), number);
}
