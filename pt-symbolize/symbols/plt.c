#include "pt-symbolize/symbols/plt.h"

#include "common/util/cursor.h"

#define LONGEST_ENTRY 32

static struct span section_bytes(const struct elf_file *file, const char *name)
{
	struct elf_section section;

	return elf_find_section(file, name, &section) ? section.bytes : NO_BYTES;
}

static int add_slots(struct error *err, struct plt *plt, struct span relocations)
{
	struct cursor cursor = cursor_over(relocations);
	Elf64_Rela relocation;

	while (cursor_read(&cursor, &relocation, sizeof(relocation))) {
		uint32_t type = ELF64_R_TYPE(relocation.r_info);

		if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT &&
		    type != R_X86_64_IRELATIVE)
			continue;
		if (ARRAY_PUSH(err, &plt->slots, relocation) < 0 ||
		    map_put(err, &plt->slot_by_address, relocation.r_offset, plt->slots.count) < 0)
			return -1;
	}
	return 0;
}

static int load(struct error *err, struct plt *plt, const struct elf_file *file)
{
	plt->loaded = true;
	plt->relocations = section_bytes(file, ".rela.plt");
	plt->symbols = section_bytes(file, ".dynsym");
	plt->names = section_bytes(file, ".dynstr");
	return add_slots(err, plt, plt->relocations);
}

static bool find_relocation(const struct plt *plt, struct span entry, uint64_t address,
			    Elf64_Rela *ret)
{
	struct cursor code = cursor_over(entry);

	cursor_skip_prefix(&code, "\xf3\x0f\x1e\xfa"); /* endbr64 */
	cursor_skip_prefix(&code, "\xf2"); /* bnd */
	/* jmp *slot(%rip); or, before a retpoline, mov slot(%rip), %r11 */
	if (cursor_skip_prefix(&code, "\xff\x25") || cursor_skip_prefix(&code, "\x4c\x8b\x1d")) {
		int32_t distance = (int32_t)cursor_u32(&code);
		uint64_t slot = address + (code.position - entry.data) + distance;
		uint64_t number = code.overrun ? 0 : map_get(&plt->slot_by_address, slot);

		if (number)
			*ret = plt->slots.items[number - 1];
		return number != 0;
	}
	/* push $index, in the lazy half of an entry; or mold's mov $index, %r11d */
	if (!cursor_skip_prefix(&code, "\x68") && !cursor_skip_prefix(&code, "\x41\xbb"))
		return false;
	struct cursor relocation =
		cursor_within(plt->relocations, cursor_u32(&code) * sizeof(*ret), sizeof(*ret));

	return !code.overrun && cursor_read(&relocation, ret, sizeof(*ret));
}

int plt_find_target(struct error *err, struct plt *plt, const struct elf_file *file,
		    const struct function *stub, struct plt_target *ret)
{
	Elf64_Rela relocation;

	*ret = (struct plt_target){ 0 };
	if (file->is_32_bit)
		return 0;
	if (!plt->loaded && load(err, plt, file) < 0)
		return -1;
	struct span entry = elf_bytes_at(file, stub->start, LONGEST_ENTRY);

	/* Few stubs need the other relocations, of which a large program has millions. */
	if (!plt->has_all_slots && !find_relocation(plt, entry, stub->start, &relocation)) {
		plt->has_all_slots = true;
		if (add_slots(err, plt, section_bytes(file, ".rela.dyn")) < 0)
			return -1;
	}
	if (!find_relocation(plt, entry, stub->start, &relocation))
		return 0;
	if (ELF64_R_TYPE(relocation.r_info) == R_X86_64_IRELATIVE) {
		ret->resolver = relocation.r_addend;
		return 0;
	}
	struct cursor symbol =
		cursor_within(plt->symbols, ELF64_R_SYM(relocation.r_info) * sizeof(Elf64_Sym),
			      sizeof(Elf64_Sym));
	struct cursor names = cursor_over(plt->names);

	cursor_take(&names, cursor_u32(&symbol));
	const char *name = cursor_string(&names);

	ret->name = *name ? name : NULL;
	return 0;
}

void plt_deinit(struct plt *plt)
{
	array_free(&plt->slots);
	map_free(&plt->slot_by_address);
}
