#include "pt-decode/code/unwind.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "common/util/cursor.h"
#include "common/util/sort.h"

#define LONGEST_TABLE_HEADER 32

/* A cursor that knows its link address, for pointers stored relative to themselves. */
struct placed_cursor {
	struct cursor bytes;
	uint64_t end_address;
	size_t pointer_size;
};

struct cie {
	uint8_t address_encoding, table_encoding;
	bool has_augmentation, is_signal_frame;
};

static struct placed_cursor placed_cursor_over(const struct elf_file *file, struct span bytes,
					       uint64_t address)
{
	return (struct placed_cursor){ cursor_over(bytes), address + bytes.size,
				       file->is_32_bit ? 4 : 8 };
}

static uint64_t read_pointer(struct placed_cursor *cursor, uint8_t encoding)
{
	uint64_t here = cursor->end_address - cursor_left(&cursor->bytes), value;
	bool is_signed = encoding & DW_EH_PE_signed;

	if ((encoding & 7) == DW_EH_PE_uleb128) {
		value = cursor_leb128(&cursor->bytes, is_signed);
	} else {
		size_t size = encoding & 7 ? min_u64(8, 1u << ((encoding & 7) - 1))
					   : cursor->pointer_size;
		unsigned spare_bits = (64 - 8 * (unsigned)size) % 64;

		value = cursor_number(&cursor->bytes, size);
		if (is_signed)
			value = (uint64_t)((int64_t)(value << spare_bits) >> spare_bits);
	}
	if (value && (encoding & 0x70) == DW_EH_PE_pcrel)
		value += here;
	return cursor->pointer_size == 4 ? (uint32_t)value : value;
}

static void read_cie(const struct elf_file *file, const Dwarf_CIE *raw, struct cie *cie)
{
	struct placed_cursor data = placed_cursor_over(
		file, (struct span){ raw->augmentation_data, raw->augmentation_data_size }, 0);

	cie->address_encoding = DW_EH_PE_absptr;
	cie->table_encoding = DW_EH_PE_omit;
	cie->has_augmentation = raw->augmentation[0] == 'z';
	cie->is_signal_frame = strchr(raw->augmentation, 'S');
	for (const char *letter = raw->augmentation; *letter; letter++) {
		if (*letter == 'R')
			cie->address_encoding = cursor_u8(&data.bytes);
		else if (*letter == 'L')
			cie->table_encoding = cursor_u8(&data.bytes);
		else if (*letter == 'P')
			read_pointer(&data, cursor_u8(&data.bytes));
	}
}

static bool starts_in_frame(struct cursor program)
{
	uint8_t first = cursor_u8(&program);

	if (first != DW_CFA_def_cfa_offset)
		return first == DW_CFA_def_cfa || first == DW_CFA_def_cfa_register ||
		       first == DW_CFA_def_cfa_expression;
	/* The dynamic linker's resolver starts with two words pushed, and saves no register. */
	uint64_t frame_size = cursor_leb128(&program, false);

	return frame_size % 16 == 0 || (cursor_u8(&program) & 0xc0) == DW_CFA_offset;
}

static struct unwind_entry read_fde(struct placed_cursor cursor, const struct cie *cie)
{
	struct unwind_entry entry = { .start = read_pointer(&cursor, cie->address_encoding) };

	entry.size = read_pointer(&cursor, cie->address_encoding & 0x0f);
	if (cie->has_augmentation) {
		uint64_t size = cursor_leb128(&cursor.bytes, false);
		struct placed_cursor data = cursor;

		cursor_take(&cursor.bytes, size);
		if (size && cie->table_encoding != DW_EH_PE_omit)
			entry.exception_table = read_pointer(&data, cie->table_encoding);
	}
	entry.starts_in_frame = !cie->is_signal_frame && starts_in_frame(cursor.bytes);
	return cursor.bytes.overrun ? (struct unwind_entry){ 0 } : entry;
}

/* Returns the offset of the next entry, or 0 if there is none at `offset`. */
static uint64_t read_entry(const struct unwind_table *table, uint64_t offset, Dwarf_CFI_Entry *ret)
{
	Elf_Data data = { .d_buf = (void *)table->frames.data, .d_size = table->frames.size };
	struct cursor length =
		cursor_over(elf_fetch_within(table->file, table->frames, offset, 12));
	uint64_t size = cursor_u32(&length);
	Dwarf_Off next;

	if (length.overrun)
		return 0;
	elf_fetch_within(
		table->file, table->frames, offset,
		12 + (size == UINT32_MAX ? min_u64(cursor_u64(&length), INT64_MAX) : size));
	return dwarf_next_cfi(table->file->bytes.data, &data, true, offset, &next, ret) == 0 ? next
											     : 0;
}

/* The offset of the first FDE from `offset` on, plus one; or 0. */
static uint64_t next_fde_id(const struct unwind_table *table, uint64_t offset)
{
	Dwarf_CFI_Entry entry;

	for (uint64_t next; (next = read_entry(table, offset, &entry)); offset = next) {
		if (!dwarf_cfi_cie_p(&entry))
			return offset + 1;
	}
	return 0;
}

static struct unwind_entry entry_at(const struct unwind_table *table, uint64_t offset)
{
	Dwarf_CFI_Entry raw_fde, raw_cie;
	uint64_t next = read_entry(table, offset, &raw_fde);
	struct cie cie;

	if (!next || dwarf_cfi_cie_p(&raw_fde) ||
	    !read_entry(table, raw_fde.fde.CIE_pointer, &raw_cie) || !dwarf_cfi_cie_p(&raw_cie))
		return (struct unwind_entry){ 0 };
	read_cie(table->file, &raw_cie.cie, &cie);
	uint64_t start = (uint64_t)(raw_fde.fde.start - table->frames.data);
	struct cursor body = cursor_within(table->frames, start,
					   (uint64_t)(raw_fde.fde.end - raw_fde.fde.start));
	struct unwind_entry entry = read_fde(
		placed_cursor_over(table->file, cursor_rest(&body), table->frames_address + start),
		&cie);

	entry.id = (uint32_t)offset + 1;
	entry.next_id = (uint32_t)next_fde_id(table, next);
	return entry;
}

/* Takes only the form that every linker writes: pairs of 32-bit offsets from the section. */
static bool find_index(struct unwind_table *table)
{
	const uint8_t wanted[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
				   DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	const size_t header_size = 12;
	struct elf_section section;
	uint8_t form[sizeof(wanted)];

	if (!elf_locate_section(table->file, ".eh_frame_hdr", &section))
		return false;
	struct cursor header =
		cursor_over(elf_fetch_within(table->file, section.bytes, 0, header_size));

	cursor_read(&header, form, sizeof(form));
	uint64_t frames_address =
		section.header.sh_addr + sizeof(form) + (uint64_t)(int32_t)cursor_u32(&header);
	uint32_t count = cursor_u32(&header);
	struct cursor pairs = cursor_within(section.bytes, header_size, UINT64_C(8) * count);

	if (memcmp(form, wanted, sizeof(form)) != 0 || pairs.overrun ||
	    frames_address != table->frames_address)
		return false;
	table->index = cursor_rest(&pairs);
	table->index_base = section.header.sh_addr;
	table->count = count;
	return count > 0;
}

int unwind_table_init(struct error *err, struct unwind_table *table, const struct elf_file *file)
{
	struct elf_section section;

	*table = (struct unwind_table){ .file = file };
	if (!elf_locate_section(file, ".eh_frame", &section))
		return 0;
	table->frames = section.bytes;
	table->frames.size = min_u64(table->frames.size, UINT32_MAX - 1);
	table->frames_address = section.header.sh_addr;
	if (find_index(table))
		return 0;
	Dwarf_CFI_Entry raw;

	for (uint64_t offset = 0, next; (next = read_entry(table, offset, &raw)); offset = next) {
		struct unwind_entry entry = entry_at(table, offset);

		if (entry.size &&
		    ARRAY_PUSH(err, &table->listed, (struct listed_fde){ entry.start, offset }) < 0)
			return -1;
	}
	table->count = table->listed.count;
	return ARRAY_SORT_BY_START(err, &table->listed);
}

void unwind_table_deinit(struct unwind_table *table)
{
	array_free(&table->listed);
}

static struct listed_fde fde_at(const struct unwind_table *table, size_t index)
{
	if (table->listed.count)
		return table->listed.items[index];
	struct cursor pair = cursor_over(
		elf_fetch(table->file, (struct span){ table->index.data + 8 * index, 8 }));
	uint64_t start = table->index_base + (uint64_t)(int32_t)cursor_u32(&pair);

	return (struct listed_fde){ start, table->index_base +
						   (uint64_t)(int32_t)cursor_u32(&pair) -
						   table->frames_address };
}

uint64_t unwind_start(const struct unwind_table *table, size_t index)
{
	return fde_at(table, index).start;
}

size_t unwind_count_up_to(struct unwind_table *table, uint64_t address)
{
	size_t low = table->last_count - min_u64(table->last_count, 2);
	size_t high = min_u64(table->last_count + 2, table->count);

	if ((low && fde_at(table, low - 1).start > address) ||
	    (high < table->count && fde_at(table, high).start <= address)) {
		low = 0;
		high = table->count;
	}
	return table->last_count = BISECT(i, low, high, fde_at(table, i).start <= address);
}

struct unwind_entry unwind_find(struct unwind_table *table, uint64_t address)
{
	size_t count = unwind_count_up_to(table, address);
	struct recent_entry *recent = &table->recent[count % COUNT_OF(table->recent)];

	if (!count)
		return (struct unwind_entry){ 0 };
	if (recent->count != count)
		*recent = (struct recent_entry){ count,
						 entry_at(table, fde_at(table, count - 1).offset) };
	return recent->entry;
}

uint64_t unwind_landing_pad(const struct elf_file *file, uint64_t function_start,
			    uint64_t exception_table, uint64_t call)
{
	struct placed_cursor table = placed_cursor_over(
		file, elf_bytes_at(file, exception_table, LONGEST_TABLE_HEADER), exception_table);
	uint8_t encoding = cursor_u8(&table.bytes);
	uint64_t pad_base =
		encoding == DW_EH_PE_omit ? function_start : read_pointer(&table, encoding);

	if (cursor_u8(&table.bytes) != DW_EH_PE_omit)
		cursor_leb128(&table.bytes, false); /* where the types are */
	encoding = cursor_u8(&table.bytes);
	uint64_t size = cursor_leb128(&table.bytes, false);
	uint64_t call_sites = table.end_address - cursor_left(&table.bytes);

	table = placed_cursor_over(file, elf_bytes_at(file, call_sites, size), call_sites);
	while (cursor_left(&table.bytes)) {
		uint64_t start = function_start + read_pointer(&table, encoding);
		uint64_t length = read_pointer(&table, encoding);
		uint64_t pad = read_pointer(&table, encoding);

		cursor_leb128(&table.bytes, false); /* the action */
		if (call - start < length)
			return pad ? pad_base + pad : 0;
	}
	return 0;
}
