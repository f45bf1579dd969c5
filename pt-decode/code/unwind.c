#include "pt-decode/code/unwind.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "common/util/cursor.h"

/* A cursor that knows its link address, for pointers stored relative to themselves. */
struct placed_cursor {
	struct cursor bytes;
	uint64_t end_address;
	size_t pointer_size;
};

struct cie {
	Dwarf_Off offset;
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

int unwind_load(struct error *err, const struct elf_file *file, unwind_list *entries)
{
	struct cie cie = { .offset = (Dwarf_Off)-1 };
	struct elf_section section;
	Dwarf_CFI_Entry entry, raw_cie;

	if (!elf_find_section(file, ".eh_frame", &section))
		return 0;
	Elf_Data data = { .d_buf = (void *)section.bytes.data, .d_size = section.bytes.size };

	for (Dwarf_Off offset = 0, next, ignored;
	     offset < data.d_size &&
	     dwarf_next_cfi(file->bytes.data, &data, true, offset, &next, &entry) == 0;
	     offset = next) {
		if (dwarf_cfi_cie_p(&entry))
			continue;
		if (entry.fde.CIE_pointer != cie.offset) {
			if (dwarf_next_cfi(file->bytes.data, &data, true, entry.fde.CIE_pointer,
					   &ignored, &raw_cie) != 0 ||
			    !dwarf_cfi_cie_p(&raw_cie))
				continue;
			cie.offset = entry.fde.CIE_pointer;
			read_cie(file, &raw_cie.cie, &cie);
		}
		uint64_t start = (uint64_t)(entry.fde.start - section.bytes.data);
		struct cursor body = cursor_within(section.bytes, start,
						   (uint64_t)(entry.fde.end - entry.fde.start));
		struct unwind_entry function =
			read_fde(placed_cursor_over(file, cursor_rest(&body),
						    section.header.sh_addr + start),
				 &cie);

		if (function.size && ARRAY_PUSH(err, entries, function) < 0)
			return -1;
	}
	return 0;
}

uint64_t unwind_landing_pad(const struct elf_file *file, uint64_t function_start,
			    uint64_t exception_table, uint64_t call)
{
	struct placed_cursor table =
		placed_cursor_over(file, elf_bytes_at(file, exception_table), exception_table);
	uint8_t encoding = cursor_u8(&table.bytes);
	uint64_t pad_base =
		encoding == DW_EH_PE_omit ? function_start : read_pointer(&table, encoding);

	if (cursor_u8(&table.bytes) != DW_EH_PE_omit)
		cursor_leb128(&table.bytes, false); /* where the types are */
	encoding = cursor_u8(&table.bytes);
	uint64_t size = cursor_leb128(&table.bytes, false);

	table.bytes = cursor_over(cursor_span(&table.bytes, size));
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
