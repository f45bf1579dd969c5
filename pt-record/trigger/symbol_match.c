#include "pt-record/trigger/symbol_match.h"

#include "common/elf/demangle.h"
#include "common/util/text.h"
#include "pt-record/system/picker.h"
#include "pt-record/trigger/function_copies.h"

int symbols_matching(struct error *err, const struct elf_file *file, const char *name,
		     symbol_list *matches)
{
	AUTO(function_copies_free) struct function_copies found = { 0 };

	if (function_copies_find(err, file, name, NULL, &found) < 0)
		return -1;
	ARRAY_EACH(copy, &found.copies) {
		struct symbol code = { .start = copy->symbol.start, .size = copy->symbol.size };

		if (copy->kind != COPY_PART && ARRAY_PUSH(err, matches, code) < 0)
			return -1;
	}
	return 0;
}

int symbols_suggest(struct error *err, const struct program_files *files, const char *name)
{
	AUTO(buffer_free) struct buffer readable = { 0 };
	struct suggestions close = { .wanted = name };
	struct error ignored;

	ARRAY_EACH(entry, &files->files) {
		AUTO(array_free) symbol_list symbols = { 0 };

		if (symbols_load(&ignored, entry->file, &symbols) < 0)
			continue;
		ARRAY_EACH(symbol, &symbols) {
			readable.size = 0;
			demangle(&readable, symbol->name,
				 starts_with(name, "_Z") ? DEMANGLE_NONE : DEMANGLE_SHORT);
			suggestions_offer(&close, buffer_text(&readable));
		}
	}
	return suggestions_append(err, &close);
}

static int offer_functions(struct error *err, const struct elf_file *file, struct picker *picker)
{
	AUTO(array_free) symbol_list symbols = { 0 };
	AUTO(buffer_free) struct buffer label = { 0 };
	const char *previous = "";

	if (symbols_load(err, file, &symbols) < 0)
		return -1;
	ARRAY_EACH(symbol, &symbols) {
		if (strcmp(symbol->name, previous) == 0 || symbol_cold_parent_length(symbol->name))
			continue;
		previous = symbol->name;
		label.size = 0;
		demangle(&label, symbol->name, DEMANGLE_FULL);
		buffer_printf(&label, "  %s", path_last_part(file->name));
		picker_add(picker, symbol->name, buffer_text(&label));
	}
	return buffer_check(err, &label);
}

int symbols_pick(struct error *err, const struct program_files *files, char **ret)
{
	AUTO(picker_free) struct picker picker = { .subject = "trigger" };

	ARRAY_EACH(entry, &files->files) {
		if (offer_functions(err, entry->file, &picker) < 0)
			return -1;
	}
	return picker_choose(err, &picker,
			     "--trigger ? needs fzf, so install it or name the function", ret);
}
