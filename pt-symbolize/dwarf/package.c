#include "pt-symbolize/dwarf/package.h"

#include "common/util/cursor.h"

enum dwo_section {
	DWO_INFO,
	DWO_ABBREV,
	DWO_LINE,
	DWO_RNGLISTS,
	DWO_STR_OFFSETS,
	DWO_STR,
	DWO_SECTION_NAMES,
	DWO_SECTION_COUNT
};

static const struct {
	const char *name;
	uint32_t column; /* its DW_SECT_ number, if the index has it */
} dwo_sections[DWO_SECTION_COUNT] = {
	[DWO_INFO] = { ".debug_info.dwo", 1 },
	[DWO_ABBREV] = { ".debug_abbrev.dwo", 3 },
	[DWO_LINE] = { ".debug_line.dwo", 4 },
	[DWO_RNGLISTS] = { ".debug_rnglists.dwo", 8 }, /* in version 2, that column has macros */
	[DWO_STR_OFFSETS] = { ".debug_str_offsets.dwo", 6 },
	[DWO_STR] = { ".debug_str.dwo", 0 },
	[DWO_SECTION_NAMES] = { ".shstrtab", 0 },
};

struct unit_index {
	uint16_t version;
	uint32_t column_count, slot_count;
	struct span ids, rows; /* a hash table from a unit's id to its row, which counts from 1 */
	struct span columns, offsets, sizes;
};

static struct span section_bytes(const struct elf_file *package, const char *name)
{
	struct elf_section section;

	return elf_find_section(package, name, &section) ? section.bytes : (struct span){ 0 };
}

static bool read_index(const struct elf_file *package, struct unit_index *index)
{
	struct cursor bytes = cursor_over(section_bytes(package, ".debug_cu_index"));

	index->version = (uint16_t)cursor_u32(&bytes);
	index->column_count = cursor_u32(&bytes);
	uint64_t cell_count =
		min_u64((uint64_t)cursor_u32(&bytes) * index->column_count, UINT32_MAX);

	index->slot_count = cursor_u32(&bytes);
	index->ids = cursor_span(&bytes, UINT64_C(8) * index->slot_count);
	index->rows = cursor_span(&bytes, UINT64_C(4) * index->slot_count);
	index->columns = cursor_span(&bytes, UINT64_C(4) * index->column_count);
	index->offsets = cursor_span(&bytes, 4 * cell_count);
	index->sizes = cursor_span(&bytes, 4 * cell_count);
	return !bytes.overrun && (index->version == 2 || index->version == 5);
}

static uint64_t number_at(struct span table, uint64_t index, size_t size)
{
	struct cursor entry = cursor_within(table, index * size, size);

	return cursor_number(&entry, size);
}

/* 0 if there is none. */
static uint32_t find_row(const struct unit_index *index, uint64_t unit_id)
{
	uint64_t mask = index->slot_count - 1, step = (unit_id >> 32 & mask) | 1;

	for (uint64_t i = 0; i < index->slot_count; i++) {
		uint64_t slot = (unit_id + i * step) & mask;
		uint32_t row = (uint32_t)number_at(index->rows, slot, 4);

		if (!row || number_at(index->ids, slot, 8) == unit_id)
			return row;
	}
	return 0;
}

/* The unit's share of a section. */
static struct span contribution(const struct elf_file *package, const struct unit_index *index,
				uint32_t row, enum dwo_section which)
{
	for (uint64_t i = 0; i < index->column_count; i++) {
		uint64_t cell = (uint64_t)(row - 1) * index->column_count + i;

		if (number_at(index->columns, i, 4) != dwo_sections[which].column)
			continue;
		struct cursor bytes = cursor_within(
			section_bytes(package, dwo_sections[which].name),
			number_at(index->offsets, cell, 4), number_at(index->sizes, cell, 4));

		return cursor_rest(&bytes);
	}
	return (struct span){ 0 };
}

/* Copies only the strings that the unit names. All units share the package's strings, so copying
 * them all for each unit would take quadratic time. */
static void copy_strings(struct span all, struct span old_offsets, size_t header_size,
			 struct buffer *offsets, struct buffer *strings)
{
	struct cursor entries = cursor_over(old_offsets);
	struct span header = cursor_span(&entries, header_size);

	buffer_append(offsets, header.data, header.size);
	/* A valid unit names each string once, so it never needs more than `all`. */
	while (cursor_left(&entries) && strings->size <= all.size) {
		struct cursor text = cursor_over(all);
		uint32_t offset = (uint32_t)strings->size;

		cursor_take(&text, cursor_u32(&entries));
		buffer_append(offsets, &offset, sizeof(offset));
		buffer_append_string(strings, cursor_string(&text));
	}
}

static void write_elf(struct span contents[DWO_SECTION_COUNT], struct buffer *file)
{
	AUTO(buffer_free) struct buffer names = { 0 };
	Elf64_Shdr sections[DWO_SECTION_COUNT + 1] = { 0 };
	Elf64_Ehdr header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
					   ELFDATA2LSB, EV_CURRENT },
			      .e_type = ET_REL,
			      .e_machine = EM_X86_64,
			      .e_version = EV_CURRENT,
			      .e_shoff = sizeof(header),
			      .e_ehsize = sizeof(header),
			      .e_shentsize = sizeof(*sections),
			      .e_shnum = COUNT_OF(sections),
			      .e_shstrndx = DWO_SECTION_NAMES + 1 };
	uint64_t offset = sizeof(header) + sizeof(sections);

	buffer_append_string(&names, "");
	for (size_t i = 0; i < DWO_SECTION_COUNT; i++) {
		sections[i + 1].sh_name = (uint32_t)names.size;
		buffer_append_string(&names, dwo_sections[i].name);
	}
	contents[DWO_SECTION_NAMES] = buffer_span(&names);
	for (size_t i = 0; i < DWO_SECTION_COUNT; i++) {
		sections[i + 1].sh_type = i == DWO_SECTION_NAMES ? SHT_STRTAB : SHT_PROGBITS;
		sections[i + 1].sh_offset = offset;
		offset += sections[i + 1].sh_size = contents[i].size;
	}
	buffer_append(file, &header, sizeof(header));
	buffer_append(file, sections, sizeof(sections));
	for (size_t i = 0; i < DWO_SECTION_COUNT; i++)
		buffer_append(file, contents[i].data, contents[i].size);
	file->failed |= names.failed;
}

bool package_extract_unit(const struct elf_file *package, uint64_t unit_id, struct buffer *dwo)
{
	AUTO(buffer_free) struct buffer offsets = { 0 };
	AUTO(buffer_free) struct buffer strings = { 0 };
	struct span contents[DWO_SECTION_COUNT];
	struct unit_index index;
	uint32_t row = read_index(package, &index) ? find_row(&index, unit_id) : 0;

	if (!row)
		return false;
	for (enum dwo_section which = 0; which < DWO_STR; which++)
		contents[which] = contribution(package, &index, row, which);
	copy_strings(section_bytes(package, dwo_sections[DWO_STR].name), contents[DWO_STR_OFFSETS],
		     index.version == 5 ? 8 : 0, &offsets, &strings);
	contents[DWO_STR_OFFSETS] = buffer_span(&offsets);
	contents[DWO_STR] = buffer_span(&strings);
	write_elf(contents, dwo);
	dwo->failed |= offsets.failed || strings.failed;
	return true;
}
