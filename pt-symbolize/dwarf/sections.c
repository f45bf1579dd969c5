#include "pt-symbolize/dwarf/sections.h"

#include "common/elf/compressed_section.h"
#include "common/util/notice.h"

/* "line" for .debug_line or .zdebug_line; NULL for other sections. */
static const char *debug_section_kind(const char *name)
{
	if (starts_with(name, ".debug_") || starts_with(name, ".zdebug_"))
		return strchr(name, '_') + 1;
	return NULL;
}

static bool is_needed(const char *kind)
{
	static const char *const needed[] = { "info",	     "abbrev",	 "str",
					      "line",	     "line_str", "addr",
					      "str_offsets", "ranges",	 "rnglists" };

	for (size_t i = 0; i < COUNT_OF(needed); i++)
		if (strcmp(kind, needed[i]) == 0)
			return true;
	return false;
}

static void hide(struct elf_section *section)
{
	GElf_Shdr header = section->header;

	header.sh_type = SHT_NOBITS;
	gelf_update_shdr(section->handle, &header);
}

struct span dwarf_section_bytes(Elf_Scn *section)
{
	const Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;

	return data && data->d_buf ? (struct span){ data->d_buf, data->d_size }
				   : (struct span){ 0 };
}

/* libelf has two views of a section. Older versions of libdw read the first, and 0.192 reads the
 * second. */
void dwarf_section_replace(Elf_Scn *section, struct span bytes)
{
	Elf_Data *views[] = { elf_getdata(section, NULL), elf_rawdata(section, NULL) };

	for (size_t i = 0; i < COUNT_OF(views); i++) {
		if (!views[i])
			continue;
		views[i]->d_buf = (void *)bytes.data;
		views[i]->d_size = bytes.size;
		views[i]->d_type = ELF_T_BYTE;
	}
}

/* Returns 1, or 0 if the section is corrupt, or -1. */
static int expand(struct error *err, struct dwarf_file *dwarf_file,
		  const struct elf_section *section)
{
	AUTO(buffer_free) struct buffer plain = { 0 };
	GElf_Shdr header = section->header;
	int is_sound = compressed_section_expand(err, dwarf_file->file, section, &plain);

	if (is_sound <= 0)
		return is_sound;
	if (ARRAY_PUSH(err, &dwarf_file->expanded_sections, plain.data) < 0)
		return -1;
	dwarf_section_replace(section->handle, (struct span){ TAKE(plain.data), plain.size });
	header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	return gelf_update_shdr(section->handle, &header) != 0;
}

/* libdw hands out a table's last string without checking that it ends. */
static void drop_unterminated_string(Elf_Scn *section)
{
	struct span strings = dwarf_section_bytes(section);

	while (strings.size && strings.data[strings.size - 1])
		strings.size--;
	dwarf_section_replace(section, strings);
}

static int prepare(struct error *err, struct dwarf_file *dwarf_file, struct elf_section *section)
{
	int is_sound = elf_getdata(section->handle, NULL) != NULL;

	if (is_sound && (section->header.sh_flags & SHF_COMPRESSED))
		is_sound = expand(err, dwarf_file, section);
	if (is_sound < 0)
		return -1;
	if (!is_sound) {
		notice("%s: the section %s is corrupt, and is not used", dwarf_file->file->name,
		       section->name);
		hide(section);
	} else if (starts_with(section->name, ".debug_") && ends_with(section->name, "_str")) {
		drop_unterminated_string(section->handle);
	}
	if (is_sound && strcmp(debug_section_kind(section->name), "str") == 0)
		dwarf_file->strings = section->handle;
	return 0;
}

int dwarf_file_begin(struct error *err, struct dwarf_file *dwarf_file)
{
	struct elf_section section = { 0 };

	while (elf_next_section(dwarf_file->file, &section)) {
		const char *kind = debug_section_kind(section.name);

		if (kind ? !is_needed(kind) : strcmp(section.name, ".gnu_debugaltlink") == 0)
			hide(&section);
		else if (kind && section.header.sh_size && prepare(err, dwarf_file, &section) < 0)
			return -1;
	}
	dwarf_file->dwarf = dwarf_begin_elf(dwarf_file->file->elf, DWARF_C_READ, NULL);
	if (!dwarf_file->dwarf)
		notice("%s: cannot read its DWARF: %s", dwarf_file->file->name, dwarf_errmsg(-1));
	return 0;
}

void dwarf_file_deinit(struct dwarf_file *dwarf_file)
{
	dwarf_end(dwarf_file->dwarf);
	elf_file_closep(&dwarf_file->file);
	ARRAY_EACH(bytes, &dwarf_file->expanded_sections)
		free(*bytes);
	array_free(&dwarf_file->expanded_sections);
}
