#include "pt-record/trigger/usdt.h"

#include <stdio.h>

#include "common/util/cursor.h"

#define NOTE_TYPE 3
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

bool usdt_is_name(const char *text)
{
	size_t provider = strspn(text, NAME_CHARACTERS);

	return provider && text[provider] == ':' && text[provider + 1] &&
	       !text[provider + 1 + strspn(text + provider + 1, NAME_CHARACTERS)];
}

bool usdt_is_named(const struct usdt_probe *probe, const char *text)
{
	const char *name = probe->name;

	if (!starts_with(text, probe->provider) || text[strlen(probe->provider)] != ':')
		return false;
	for (text += strlen(probe->provider) + 1; *text; text++, name++) {
		if (*text == '-' && starts_with(name, "__"))
			name++;
		else if (*text != *name)
			return false;
	}
	return !*name;
}

/* `text` is all of a register's name, of any width: "%rdi", "%edi", "%di", "%dil", "%r8d". */
static bool parse_register(const char *text, uint8_t *ret)
{
	static const char *const names[] = { "ax", "bx", "cx", "dx", "si", "di", "bp", "sp" };
	char *end;

	if (*text++ != '%')
		return false;
	if (text[0] == 'r' && text[1] >= '1' && text[1] <= '9') {
		unsigned long number = strtoul(text + 1, &end, 10);

		*ret = (uint8_t)(GPR_R8 + number - 8);
		return number >= 8 && number <= 15 && !end[strspn(end, "dwb")];
	}
	text += *text == 'r' || *text == 'e';
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		char low_byte[4];

		snprintf(low_byte, sizeof(low_byte), "%.*sl", i <= GPR_DX ? 1 : 2, names[i]);
		*ret = (uint8_t)i;
		if (strcmp(text, names[i]) == 0 || strcmp(text, low_byte) == 0)
			return true;
	}
	return false;
}

/* SIZE@%REGISTER, SIZE@$CONSTANT or SIZE@OFFSET(%REGISTER), where a negative size means signed.
 * Other forms, such as floating point or an address with an index, stay unknown. */
static struct operand parse_operand(char *text)
{
	long size = strtol(text, &text, 10);
	struct operand operand = { .is_signed = size < 0 };

	if (*text++ != '@' || !size || size < -8 || size > 8)
		return operand;
	operand.size = (uint8_t)labs(size);
	if (parse_register(text, &operand.general_register)) {
		operand.kind = OPERAND_REGISTER;
		return operand;
	}

	bool is_constant = *text == '$';

	operand.value = (int64_t)strtoull(text + is_constant, &text, 0);
	if (is_constant && !*text)
		operand.kind = OPERAND_CONSTANT;
	if (is_constant || *text != '(' || !ends_with(text, ")"))
		return operand;
	text[strlen(text) - 1] = '\0';
	if (parse_register(text + 1, &operand.general_register))
		operand.kind = OPERAND_MEMORY;
	return operand;
}

static int parse_operands(struct error *err, const char *text, struct site *site)
{
	AUTO(free_memory) char *copy = strdup(text);
	char *rest = copy;

	if (!copy)
		return error_memory(err);
	for (size_t i = 0; rest && i < ARGUMENT_LIMIT; i++)
		site->arguments[i] = parse_operand(strsep(&rest, " "));
	return 0;
}

/* The note has the address that .stapsdt.base had when it was written, so that a file which has
 * been relocated since can be corrected for. */
static int add_probe(struct error *err, const struct elf_file *file, struct cursor note,
		     usdt_list *probes)
{
	size_t word = file->is_32_bit ? sizeof(uint32_t) : sizeof(uint64_t);
	uint64_t address = cursor_number(&note, word), base = cursor_number(&note, word);
	uint64_t semaphore = cursor_number(&note, word);
	struct usdt_probe probe = { .site = { address, .role = SITE_FROM } };
	struct elf_section base_section;

	probe.provider = cursor_string(&note);
	probe.name = cursor_string(&note);
	if (parse_operands(err, cursor_string(&note), &probe.site) < 0)
		return -1;
	if (semaphore)
		probe.site.semaphore = (int64_t)(semaphore - address);
	if (base && elf_find_section(file, ".stapsdt.base", &base_section))
		probe.site.address += base_section.header.sh_addr - base;
	return note.overrun ? 0 : ARRAY_PUSH(err, probes, probe);
}

int usdt_load(struct error *err, const struct elf_file *file, usdt_list *probes)
{
	struct elf_section section;
	size_t name_at, body_at;
	Elf_Data *data;
	GElf_Nhdr note;

	if (!elf_find_section(file, ".note.stapsdt", &section) ||
	    !(data = elf_getdata(section.handle, NULL)))
		return 0;
	for (size_t at = 0; (at = gelf_getnote(data, at, &note, &name_at, &body_at));) {
		struct span notes = { data->d_buf, data->d_size };

		if (note.n_type == NOTE_TYPE &&
		    add_probe(err, file, cursor_within(notes, body_at, note.n_descsz), probes) < 0)
			return -1;
	}
	return 0;
}
