#include "pt-decode/samples/debug_frame.h"

#include "common/elf/compressed_section.h"
#include "common/util/cursor.h"

#define SECTION_NAMES "\0.debug_frame"

/* The headers of the small ELF file. The table follows them. */
struct wrapper {
	Elf64_Ehdr header;
	Elf64_Shdr sections[3];
	char names[sizeof(SECTION_NAMES)];
};

static struct wrapper wrapper_for(size_t table_size)
{
	return (struct wrapper){
		{ { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		  ET_DYN,
		  EM_X86_64,
		  EV_CURRENT,
		  .e_shoff = offsetof(struct wrapper, sections),
		  .e_ehsize = sizeof(Elf64_Ehdr),
		  .e_shentsize = sizeof(Elf64_Shdr),
		  .e_shnum = 3,
		  .e_shstrndx = 1 },
		{ [1] = { 0, SHT_STRTAB, .sh_offset = offsetof(struct wrapper, names),
			  .sh_size = sizeof(SECTION_NAMES) },
		  [2] = { 1, SHT_PROGBITS, .sh_offset = sizeof(struct wrapper),
			  .sh_size = table_size } },
		SECTION_NAMES,
	};
}

/* Returns 1, or 0 if the file has no table or it is corrupt, or -1. */
static int append_table(struct error *err, const struct elf_file *file, struct buffer *bytes)
{
	struct elf_section section;

	if (!elf_find_section(file, ".debug_frame", &section))
		return elf_find_section(file, ".zdebug_frame", &section)
			       ? compressed_section_expand(err, file, &section, bytes)
			       : 0;
	if (section.header.sh_flags & SHF_COMPRESSED)
		return compressed_section_expand(err, file, &section, bytes);
	buffer_append(bytes, section.bytes.data, section.bytes.size);
	return buffer_check(err, bytes) < 0 ? -1 : 1;
}

/* The linker keeps the entry of a function that it discards, and puts it at address 0. In a
 * position-independent file it would cover real code, so it is given no length. */
static void void_discarded_entries(const uint8_t *identity, Elf_Data *table)
{
	Dwarf_CFI_Entry entry;

	for (Dwarf_Off at = 0; dwarf_next_cfi(identity, table, false, at, &at, &entry) == 0;) {
		if (dwarf_cfi_cie_p(&entry))
			continue;
		struct cursor range = cursor_over((struct span){
			entry.fde.start, (size_t)(entry.fde.end - entry.fde.start) });

		if (!cursor_u64(&range) && cursor_left(&range) >= sizeof(uint64_t))
			memset((uint8_t *)range.position, 0, sizeof(uint64_t));
	}
}

int debug_frame_init(struct error *err, struct debug_frame *table, const struct elf_file *file)
{
	*table = (struct debug_frame){ 0 };
	buffer_append_zeros(&table->bytes, sizeof(struct wrapper));

	int is_found = file->is_32_bit ? 0 : append_table(err, file, &table->bytes);

	if (is_found <= 0)
		return is_found;
	Elf_Data data = { .d_buf = table->bytes.data + sizeof(struct wrapper),
			  .d_size = table->bytes.size - sizeof(struct wrapper) };
	struct wrapper wrapper = wrapper_for(data.d_size);

	memcpy(table->bytes.data, &wrapper, sizeof(wrapper));
	void_discarded_entries(wrapper.header.e_ident, &data);
	table->elf = elf_memory((char *)table->bytes.data, table->bytes.size);
	table->dwarf = table->elf ? dwarf_begin_elf(table->elf, DWARF_C_READ, NULL) : NULL;
	table->cfi = dwarf_getcfi(table->dwarf);
	return 0;
}

void debug_frame_deinit(struct debug_frame *table)
{
	dwarf_end(table->dwarf);
	elf_end(table->elf);
	buffer_free(&table->bytes);
}
