#include "pt-record/trigger/debug_info.h"

#include <elfutils/libdwelf.h>

#define DEPTH_LIMIT 256

struct elf_file *debug_file_find(const struct elf_file *file, enum wanted_content content)
{
	struct wanted_file wanted = { content, file->name, file->build_id, .skips_object = true };
	struct error ignored;

	wanted_file_read_link(&wanted, file);
	return resolver_find(&(struct resolver){ 0 }, &wanted, &ignored);
}

/* The size of the compressed sections, all of which libdw inflates as it opens the file. */
static uint64_t compressed_size(const struct elf_file *file)
{
	uint64_t size = 0;

	for (struct elf_section section = { 0 }; elf_next_section(file, &section);) {
		if ((section.header.sh_flags & SHF_COMPRESSED) ||
		    starts_with(section.name, ".zdebug_"))
			size += section.bytes.size;
	}
	return size;
}

/* Left to itself, libdw would open whatever path the traced file names. */
static bool open_shared(struct debug_info *info)
{
	struct wanted_file wanted = { .content = WANTS_DWARF };
	const void *id;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(info->dwarf, &wanted.path, &id);
	struct error ignored;

	if (size <= 0 || (size_t)size > sizeof(wanted.build_id.bytes))
		return size == 0;
	wanted.build_id.size = (uint8_t)size;
	memcpy(wanted.build_id.bytes, id, (size_t)size);
	info->shared_file = resolver_find(&(struct resolver){ 0 }, &wanted, &ignored);
	if (info->shared_file)
		info->shared = dwarf_begin_elf(info->shared_file->elf, DWARF_C_READ, NULL);
	if (info->shared)
		dwarf_setalt(info->dwarf, info->shared);
	return info->shared != NULL;
}

int debug_info_open(struct error *err, const struct elf_file *file, uint64_t budget,
		    struct debug_info *ret)
{
	*ret = (struct debug_info){ .budget = budget };
	if (!has_dwarf(file))
		file = ret->own_file = debug_file_find(file, WANTS_DWARF);
	if (!file)
		return 0;

	uint64_t compressed = compressed_size(file);

	ret->is_incomplete = compressed > budget;
	if (ret->is_incomplete)
		return 0;
	/* libdw rewrites the headers of compressed sections, and the file is not embedded yet. */
	if (compressed && !ret->own_file &&
	    elf_file_from_copy(err, file->bytes, file->name, &ret->own_file) < 0)
		return -1;
	ret->dwarf = dwarf_begin_elf((ret->own_file ?: file)->elf, DWARF_C_READ, NULL);
	if (ret->dwarf && !open_shared(ret))
		dwarf_end(TAKE(ret->dwarf));
	return 0;
}

void debug_info_close(struct debug_info *info)
{
	dwarf_end(info->dwarf);
	dwarf_end(info->shared);
	elf_file_close(info->own_file);
	elf_file_close(info->shared_file);
	*info = (struct debug_info){ 0 };
}

/* dwarf_addrdie needs .debug_aranges, which Clang does not write. */
static bool find_unit(const struct debug_info *info, uint64_t address, Dwarf_Die *ret)
{
	for (Dwarf_CU *unit = NULL;
	     address && dwarf_get_units(info->dwarf, unit, &unit, NULL, NULL, ret, NULL) == 0;) {
		if (dwarf_haspc(ret, address) > 0)
			return true;
	}
	return false;
}

struct function_search {
	uint64_t address;
	Dwarf_Die *found;
};

static int stop_at_address(Dwarf_Die *function, void *context)
{
	struct function_search *search = context;

	*search->found = *function;
	return dwarf_haspc(function, search->address) > 0 ? DWARF_CB_ABORT : DWARF_CB_OK;
}

bool debug_info_function_at(const struct debug_info *info, uint64_t address, Dwarf_Die *ret)
{
	struct function_search search = { address, ret };
	Dwarf_Die unit;

	return find_unit(info, address, &unit) &&
	       dwarf_getfuncs(&unit, stop_at_address, &search, 0) > 0;
}

struct walk {
	function_visitor *visit;
	void *context;
	uint64_t reached; /* the offset of the latest entry */
};

static int walk_children(struct error *err, struct walk *walk, Dwarf_Die *parent, Dwarf_Die *within,
			 unsigned depth)
{
	Dwarf_Die entry;

	if (depth > DEPTH_LIMIT || dwarf_child(parent, &entry) != 0)
		return 0;
	do {
		int tag = dwarf_tag(&entry);
		bool is_function = tag == DW_TAG_subprogram;

		/* A wrong link to a sibling could have entries visited again and again. */
		if (dwarf_dieoffset(&entry) <= walk->reached)
			return 0;
		walk->reached = dwarf_dieoffset(&entry);
		if (is_function && dwarf_hasattr(&entry, DW_AT_declaration))
			continue;
		if ((is_function || tag == DW_TAG_inlined_subroutine) &&
		    walk->visit(err, walk->context, &entry, within) < 0)
			return -1;
		if (walk_children(err, walk, &entry, is_function ? &entry : within, depth + 1) < 0)
			return -1;
	} while (dwarf_siblingof(&entry, &entry) == 0);
	return 0;
}

int debug_info_visit(struct error *err, struct debug_info *info, uint64_t address,
		     function_visitor *visit, void *context)
{
	struct walk walk = { visit, context, 0 };
	Dwarf_Die first, root;
	bool has_first = find_unit(info, address, &first);

	if (has_first && walk_children(err, &walk, &first, NULL, 0) < 0)
		return -1;
	for (Dwarf_CU *unit = NULL;
	     dwarf_get_units(info->dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0;) {
		if (!root.addr || (has_first && root.addr == first.addr))
			continue;
		walk.reached = dwarf_dieoffset(&root);
		if (walk.reached > info->budget) {
			info->is_incomplete = true;
			break;
		}
		if (walk_children(err, &walk, &root, NULL, 0) < 0)
			return -1;
	}
	return 0;
}

const char *entry_symbol(Dwarf_Die *entry)
{
	Dwarf_Attribute value;

	return dwarf_formstring(
		dwarf_attr_integrate(entry, DW_AT_linkage_name, &value)
			?: dwarf_attr_integrate(entry, DW_AT_MIPS_linkage_name, &value));
}

bool entry_reference(Dwarf_Die *entry, unsigned attribute, Dwarf_Die *ret)
{
	Dwarf_Attribute value;

	return dwarf_formref_die(dwarf_attr_integrate(entry, attribute, &value), ret) != NULL;
}
