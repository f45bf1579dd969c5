#include "common/elf/go_table.h"

#include "common/util/cursor.h"

#define MAGIC_GO_1_16 0xfffffffa
#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1
#define FUNCTION_FLAG_SPWRITE 2

/* What we need of the runtime's pcHeader. */
struct header {
	size_t pointer_size;
	size_t field_size; /* of the numbers in the function table */
	bool is_relative; /* addresses count from the start of Go's text */
	uint64_t function_count;
	const uint8_t *text_start_field;
	bool has_start_lines; /* in each function's record */
	uint64_t names_offset, values_offset, functions_offset;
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
	ret->has_start_lines = magic == MAGIC_GO_1_20;
	ret->field_size = ret->is_relative ? 4 : word;
	ret->function_count = cursor_number(&cursor, word);
	cursor_take(&cursor, word); /* the number of source files */
	if (ret->is_relative)
		ret->text_start_field = cursor_take(&cursor, word);
	ret->names_offset = cursor_number(&cursor, word);
	cursor_take(&cursor, 2 * word); /* the tables of units and files */
	ret->values_offset = cursor_number(&cursor, word);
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

static uint64_t pointer_at(const struct elf_file *file, const uint8_t *field, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, field, size);
	return value ?: relocated_value(file, field);
}

/* Since Go 1.26, only the runtime's moduledata has the start of the text. That struct has a section
 * of its own. */
static uint64_t module_text_start(const struct elf_file *file, size_t pointer_size)
{
	/* The table's address, six slices, findfunctab, minpc and maxpc. */
	const size_t words_before = 1 + 6 * 3 + 3;
	struct elf_section module;

	if (!elf_find_section(file, ".go.module", &module))
		return 0;
	struct cursor field =
		cursor_within(module.bytes, words_before * pointer_size, pointer_size);

	return field.overrun ? 0 : pointer_at(file, field.position, pointer_size);
}

/* Returns 0 if the start cannot be found. */
static uint64_t find_text_start(const struct elf_file *file, const struct header *header)
{
	struct elf_section section = { 0 };
	uint64_t start = pointer_at(file, header->text_start_field, header->pointer_size)
				 ?: module_text_start(file, header->pointer_size);
	uint64_t text_section = 0;

	if (start)
		return start;
	while (elf_next_section(file, &section)) {
		/* A .init section shows an external linker, which puts C code before Go's. */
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

struct go_table go_table_find(const struct elf_file *file)
{
	struct go_table table = { find_table(file), 0 };
	struct header header;

	if (!read_header(table.bytes, &header) ||
	    (header.is_relative && !(table.base = find_text_start(file, &header))))
		return (struct go_table){ 0 };
	return table;
}

int go_table_load(struct error *err, const struct elf_file *file, symbol_list *symbols)
{
	struct go_table found = go_table_find(file);
	struct span table = found.bytes;
	struct header header;

	if (!read_header(table, &header))
		return 0;
	struct cursor entries = cursor_over(table);

	cursor_take(&entries, header.functions_offset);
	uint64_t start = cursor_number(&entries, header.field_size);

	for (uint64_t i = 0; i < header.function_count; i++) {
		uint64_t record = cursor_number(&entries, header.field_size);
		uint64_t end = cursor_number(&entries, header.field_size);
		struct symbol symbol = { .start = found.base + start,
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

/* The function table is pairs of a start and a record's offset, and then the last function's end.
 */
static uint64_t function_field(struct span table, const struct header *header, uint64_t index)
{
	struct cursor field = cursor_within(
		table, header->functions_offset + index * header->field_size, header->field_size);

	return cursor_number(&field, header->field_size);
}

/* A value table is a list of pairs: a zigzag-encoded change of the value, and the number of bytes
 * of code that the value holds for. */
static bool value_at(struct cursor pairs, uint64_t offset, uint32_t *ret)
{
	*ret = UINT32_MAX;
	for (uint64_t end = 0; end <= offset; end += cursor_leb128(&pairs, false)) {
		uint32_t change = (uint32_t)cursor_leb128(&pairs, false);

		if (!change)
			return false;
		*ret += change & 1 ? ~(change >> 1) : change >> 1;
	}
	return !pairs.overrun;
}

bool go_table_frame(const struct go_table *table, uint64_t address, struct go_frame *ret)
{
	struct header header;
	uint64_t index = 0;

	if (!read_header(table->bytes, &header))
		return false;
	address -= table->base;
	for (uint64_t count = header.function_count + 1; count > 1; count -= count / 2) {
		if (function_field(table->bytes, &header, 2 * (index + count / 2)) <= address)
			index += count / 2;
	}
	uint64_t start = function_field(table->bytes, &header, 2 * index);
	uint64_t record = function_field(table->bytes, &header, 2 * index + 1);
	struct cursor fields = cursor_over(table->bytes), sizes = fields;

	/* The runtime's _func: the entry, 3 words, pcsp, 4 or 5 words, funcID, flag. */
	cursor_take(&fields, header.functions_offset + record + header.field_size + 12);
	cursor_take(&sizes, header.values_offset + cursor_u32(&fields));
	cursor_take(&fields, header.has_start_lines ? 21 : 17);
	ret->switches_stacks = cursor_u8(&fields) & FUNCTION_FLAG_SPWRITE;
	ret->function = function_name(table->bytes, &header, record);
	return start <= address && index < header.function_count && !fields.overrun &&
	       value_at(sizes, address - start, &ret->size);
}
