#include "common/elf/go_table.h"

#include "common/util/cursor.h"

#define MAGIC_GO_1_16 0xfffffffa
#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

/* What we need of the runtime's pcHeader. */
struct header {
	size_t pointer_size;
	size_t field_size; /* of the numbers in the function table */
	bool is_relative; /* addresses count from the start of Go's text */
	uint64_t function_count;
	const uint8_t *text_start_field;
	uint64_t names_offset, functions_offset;
};

static bool read_header(struct span table, struct header *ret)
{
	struct cursor cursor = cursor_over(table);
	uint32_t magic = cursor_u32(&cursor);

	if (magic != MAGIC_GO_1_16 && magic != MAGIC_GO_1_18 && magic != MAGIC_GO_1_20)
		return false;
	uint16_t padding = cursor_u16(&cursor);
	uint8_t instruction_unit = cursor_u8(&cursor);
	size_t word = cursor_u8(&cursor);

	if (padding != 0 || instruction_unit != 1 || (word != 4 && word != 8))
		return false;
	*ret = (struct header){ .pointer_size = word, .is_relative = magic != MAGIC_GO_1_16 };
	ret->field_size = ret->is_relative ? 4 : word;
	ret->function_count = cursor_number(&cursor, word);
	cursor_take(&cursor, word); /* the number of source files */
	if (ret->is_relative)
		ret->text_start_field = cursor_take(&cursor, word);
	ret->names_offset = cursor_number(&cursor, word);
	cursor_take(&cursor, 3 * word); /* the tables of units, files and lines */
	ret->functions_offset = cursor_number(&cursor, word);
	return !cursor.overrun && ret->names_offset < ret->functions_offset &&
	       ret->functions_offset < table.size && ret->function_count > 0 &&
	       ret->function_count < (table.size - ret->functions_offset) / (2 * ret->field_size);
}

static struct span search_section(const struct elf_file *file, const char *name)
{
	struct elf_section section;
	struct header header;

	if (!elf_find_section(file, name, &section))
		return (struct span){ 0 };
	for (size_t offset = 0; offset < section.bytes.size; offset += 8) {
		struct span table = { section.bytes.data + offset, section.bytes.size - offset };

		if (read_header(table, &header))
			return table;
	}
	return (struct span){ 0 };
}

/* From the table's header to the end of the section that holds it; empty if there is none. */
static struct span find_table(const struct elf_file *file)
{
	struct span table = search_section(file, ".gopclntab");
	struct elf_section build_information;

	if (!table.size)
		table = search_section(file, ".data.rel.ro.gopclntab");
	/* In a PIE, an external linker merges the table into this section. */
	if (!table.size && elf_find_section(file, ".go.buildinfo", &build_information))
		table = search_section(file, ".data.rel.ro");
	return table;
}

/* Some linkers leave a pointer zero, and put its value only in the relocation. */
static uint64_t relocated_value(const struct elf_file *file, const uint8_t *field)
{
	struct elf_section relocations;
	uint64_t address;

	if (!elf_offset_to_address(file, field - file->bytes.data, &address) ||
	    !elf_find_section(file, ".rela.dyn", &relocations))
		return 0;
	struct cursor cursor = cursor_over(relocations.bytes);
	Elf64_Rela relocation;

	while (cursor_read(&cursor, &relocation, sizeof(relocation)))
		if (relocation.r_offset == address &&
		    ELF64_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE)
			return relocation.r_addend;
	return 0;
}

/* 0 if it cannot be told. */
static uint64_t find_text_start(const struct elf_file *file, const struct header *header)
{
	struct elf_section section = { 0 };
	uint64_t start = 0, text_section = 0;

	memcpy(&start, header->text_start_field, header->pointer_size);
	if (!start)
		start = relocated_value(file, header->text_start_field);
	if (start)
		return start;
	while (elf_next_section(file, &section)) {
		/* An external linker, which leaves this mark, puts C code before Go's. */
		if (strcmp(section.name, ".init") == 0)
			return 0;
		if (strcmp(section.name, ".text") == 0 && !text_section)
			text_section = section.header.sh_addr;
	}
	return text_section;
}

/* `record` is the offset of the runtime's _func, which has the name after the entry address. */
static const char *function_name(struct span table, const struct header *header, uint64_t record)
{
	struct cursor fields =
		cursor_within(table, header->functions_offset + record + header->field_size, 4);
	struct cursor names = cursor_over(table);

	cursor_take(&names, header->names_offset + cursor_u32(&fields));
	return fields.overrun ? "" : cursor_string(&names);
}

int go_table_load(struct error *err, const struct elf_file *file, symbol_list *symbols)
{
	struct span table = find_table(file);
	struct header header;

	if (!read_header(table, &header))
		return 0;
	uint64_t base = header.is_relative ? find_text_start(file, &header) : 0;

	if (header.is_relative && !base)
		return 0;
	struct cursor entries = cursor_over(table);

	cursor_take(&entries, header.functions_offset);
	uint64_t start = cursor_number(&entries, header.field_size);

	for (uint64_t i = 0; i < header.function_count; i++) {
		uint64_t record = cursor_number(&entries, header.field_size);
		uint64_t end = cursor_number(&entries, header.field_size);
		struct symbol symbol = { .start = base + start,
					 .size = end - start,
					 .name = function_name(table, &header, record),
					 .binding = STB_GLOBAL,
					 .type = STT_FUNC };

		if (end > start && *symbol.name && ARRAY_PUSH(err, symbols, symbol) < 0)
			return -1;
		start = end;
	}
	return 0;
}
