#include "pt-record/trigger/symbol_versions.h"

/* Set in a symbol's version number unless that version is the default. */
#define HIDDEN_VERSION 0x8000

/* NULL if there is no such section. `strings` is the index of the section that has its names. */
static Elf_Data *section_data(const struct elf_file *file, const char *name, size_t *strings)
{
	struct elf_section section;

	if (!elf_find_section(file, name, &section))
		return NULL;
	*strings = section.header.sh_link;
	return elf_getdata(section.handle, NULL);
}

/* Moves along a chain of entries. False at its end. */
static bool advance(int *offset, uint32_t distance)
{
	return distance && !__builtin_add_overflow(*offset, distance, offset);
}

static const char *defined_version(const struct elf_file *file, unsigned number)
{
	size_t strings = 0;
	Elf_Data *data = section_data(file, ".gnu.version_d", &strings);
	GElf_Verdef version;
	GElf_Verdaux name;

	for (int at = 0; gelf_getverdef(data, at, &version);) {
		if (version.vd_ndx == number)
			return advance(&at, version.vd_aux) && gelf_getverdaux(data, at, &name)
				       ? elf_strptr(file->elf, strings, name.vda_name)
				       : NULL;
		if (!advance(&at, version.vd_next))
			break;
	}
	return NULL;
}

static const char *needed_version(const struct elf_file *file, unsigned number)
{
	size_t strings = 0;
	Elf_Data *data = section_data(file, ".gnu.version_r", &strings);
	GElf_Verneed library;
	GElf_Vernaux version;

	for (int at = 0; gelf_getverneed(data, at, &library);) {
		int version_at = at;

		for (uint32_t distance = library.vn_aux;
		     advance(&version_at, distance) && gelf_getvernaux(data, version_at, &version);
		     distance = version.vna_next) {
			if (version.vna_other == number)
				return elf_strptr(file->elf, strings, version.vna_name);
		}
		if (!advance(&at, library.vn_next))
			break;
	}
	return NULL;
}

int symbol_versions_find(struct error *err, const struct elf_file *file,
			 struct function_name *function, version_list *versions)
{
	size_t strings = 0, unused;
	Elf_Data *symbols = section_data(file, ".dynsym", &strings);
	Elf_Data *numbers = section_data(file, ".gnu.version", &unused);
	GElf_Versym number;
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(symbols, i, &symbol) && gelf_getversym(numbers, i, &number);
	     i++) {
		const char *name = elf_strptr(file->elf, strings, symbol.st_name);
		bool is_imported = symbol.st_shndx == SHN_UNDEF;

		if (number <= VER_NDX_GLOBAL || !name ||
		    function_name_match(function, name) != COPY_PLAIN)
			continue;

		struct symbol_version version = { (is_imported ? needed_version : defined_version)(
							  file, number & ~HIDDEN_VERSION),
						  is_imported ? 0 : symbol.st_value,
						  !(number & HIDDEN_VERSION) };

		if (version.name && ARRAY_PUSH(err, versions, version) < 0)
			return -1;
	}
	return function_name_check(err, function);
}
