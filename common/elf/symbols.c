#include "common/elf/symbols.h"

#include <ctype.h>

#include "common/elf/go_table.h"
#include "common/util/cursor.h"
#include "common/util/sort.h"

/* Indexed by section number. */
typedef ARRAY(struct elf_section) section_list;

static int list_sections(struct error *err, const struct elf_file *file, section_list *sections)
{
	struct elf_section section = { 0 };

	/* The zeroed entry stands for section 0, which libelf skips. */
	do {
		if (ARRAY_PUSH(err, sections, section) < 0)
			return -1;
	} while (elf_next_section(file, &section));
	return 0;
}

static bool read_entry(struct cursor *entries, bool is_32_bit, Elf64_Sym *ret)
{
	Elf32_Sym narrow;

	if (!is_32_bit)
		return cursor_read(entries, ret, sizeof(*ret));
	if (!cursor_read(entries, &narrow, sizeof(narrow)))
		return false;
	*ret = (Elf64_Sym){ .st_name = narrow.st_name,
			    .st_info = narrow.st_info,
			    .st_shndx = narrow.st_shndx,
			    .st_value = narrow.st_value,
			    .st_size = narrow.st_size };
	return true;
}

/* Leaves out the tools' own markers: _etext lies past its section, .L1 and .annobin have a dot. */
static bool is_code_label(const struct elf_file *file, const Elf64_Sym *entry, const char *name,
			  const section_list *sections)
{
	if (entry->st_shndx >= sections->count)
		return false;
	const GElf_Shdr *section = &sections->items[entry->st_shndx].header;

	return (section->sh_flags & SHF_EXECINSTR) &&
	       entry->st_value - section->sh_addr < section->sh_size &&
	       *elf_fetch_string(file, name) && name[0] != '.';
}

static bool names_code(const struct elf_file *file, const Elf64_Sym *entry, const char *name,
		       const section_list *sections)
{
	unsigned type = ELF64_ST_TYPE(entry->st_info);

	/* Looking at each name to see if it is empty would miss the cache every time. */
	if (entry->st_shndx == SHN_UNDEF || !entry->st_name)
		return false;
	return type == STT_FUNC || type == STT_GNU_IFUNC ||
	       (type == STT_NOTYPE && is_code_label(file, entry, name, sections));
}

static int load_table(struct error *err, const struct elf_file *file, const section_list *sections,
		      const struct elf_section *table, symbol_list *symbols)
{
	if (table->header.sh_link >= sections->count)
		return 0;
	struct span names = sections->items[table->header.sh_link].bytes;
	struct cursor entries = cursor_over(elf_fetch(file, table->bytes));
	size_t entry_size = file->is_32_bit ? sizeof(Elf32_Sym) : sizeof(Elf64_Sym);
	const char *source_file = NULL;
	Elf64_Sym entry;

	/* With the unterminated tail gone, every offset within the table starts a string. */
	while (names.size && *elf_fetch_within(file, names, names.size - 1, 1).data)
		names.size--;
	if (ARRAY_RESERVE(err, symbols, symbols->count + table->bytes.size / entry_size) < 0)
		return -1;
	while (read_entry(&entries, file->is_32_bit, &entry)) {
		if (entry.st_name >= names.size)
			continue;
		const char *name = (const char *)names.data + entry.st_name;

		if (ELF64_ST_TYPE(entry.st_info) == STT_FILE)
			source_file = name;
		if (!names_code(file, &entry, name, sections))
			continue;
		symbols->items[symbols->count++] = (struct symbol){
			.start = entry.st_value,
			.size = min_u64(entry.st_size, ~entry.st_value),
			.name = name,
			.file = ELF64_ST_BIND(entry.st_info) == STB_LOCAL ? source_file : NULL,
			.binding = ELF64_ST_BIND(entry.st_info),
			.type = ELF64_ST_TYPE(entry.st_info),
			.exported = table->header.sh_type == SHT_DYNSYM
		};
	}
	return 0;
}

int symbols_load_without_names(struct error *err, const struct elf_file *file, symbol_list *symbols)
{
	AUTO(array_free) section_list sections = { 0 };

	if (list_sections(err, file, &sections) < 0)
		return -1;
	ARRAY_EACH(section, &sections) {
		uint32_t type = section->header.sh_type;

		if ((type == SHT_SYMTAB || type == SHT_DYNSYM) &&
		    load_table(err, file, &sections, section, symbols) < 0)
			return -1;
	}
	if (go_table_load(err, file, symbols) < 0)
		return -1;
	return ARRAY_SORT_BY_START(err, symbols);
}

int symbols_load(struct error *err, const struct elf_file *file, symbol_list *symbols)
{
	struct elf_section section = { 0 };
	GElf_Shdr names;

	while (file->pager && elf_next_section(file, &section)) {
		if ((section.header.sh_type == SHT_SYMTAB ||
		     section.header.sh_type == SHT_DYNSYM) &&
		    gelf_getshdr(elf_getscn(file->elf, section.header.sh_link), &names))
			elf_fetch_within(file, file->bytes, names.sh_offset, names.sh_size);
	}
	return symbols_load_without_names(err, file, symbols);
}

size_t symbol_cold_parent_length(const char *name)
{
	static const char *const suffixes[] = { ".cold", ".__part" };

	for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
		for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
			if (!starts_with(dot, suffixes[i]))
				continue;
			const char *rest = dot + strlen(suffixes[i]);

			if (rest[0] == '.' && rest[1])
				rest += 1 + strspn(rest + 1, "0123456789");
			if (!*rest)
				return dot - name;
		}
	}
	return 0;
}

/* Up to the first of the suffixes that a number follows. Their list ends with NULL. */
static size_t length_before(const char *name, const char *const *suffixes)
{
	for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
		for (const char *const *suffix = suffixes; *suffix; suffix++) {
			if (starts_with(dot, *suffix) && isdigit((uint8_t)dot[strlen(*suffix)]))
				return dot - name;
		}
	}
	return 0;
}

size_t symbol_outlined_parent_length(const char *name)
{
	static const char *const suffixes[] = { ".part.", ".org.", NULL };

	return length_before(name, suffixes);
}

size_t symbol_clone_parent_length(const char *name)
{
	static const char *const suffixes[] = { ".constprop.", ".isra.", ".specialized.", NULL };

	return length_before(name, suffixes);
}
