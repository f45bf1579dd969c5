#include "pt-record/trigger/symbol_match.h"

#include "common/elf/demangle.h"
#include "common/util/text.h"
#include "pt-record/system/helper.h"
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

/* One line for each function: its readable name, its file and its symbol, with tabs between. */
static int list_choices(struct error *err, const struct program_files *files, struct buffer *lines)
{
	ARRAY_EACH(entry, &files->files) {
		AUTO(array_free) symbol_list symbols = { 0 };
		const char *previous = "";

		if (symbols_load(err, entry->file, &symbols) < 0)
			return -1;
		ARRAY_EACH(symbol, &symbols) {
			if (strcmp(symbol->name, previous) == 0 || strpbrk(symbol->name, "\t\n") ||
			    symbol_cold_parent_length(symbol->name))
				continue;
			previous = symbol->name;
			demangle(lines, symbol->name, DEMANGLE_FULL);
			buffer_printf(lines, "\t%s\t%s\n", path_last_part(entry->file->name),
				      symbol->name);
		}
	}
	return buffer_check(err, lines);
}

int symbols_pick(struct error *err, const struct program_files *files, char **ret)
{
	static const char *const fzf[] = { "fzf", "--delimiter=\t", "--with-nth=1,2",
					   "--prompt=trigger> ", NULL };
	AUTO(buffer_free) struct buffer choices = { 0 }, answer = { 0 };

	if (list_choices(err, files, &choices) < 0)
		return -1;
	if (helper_run(err, fzf, buffer_span(&choices), true, &answer) < 0)
		return error_append(err,
				    "; --trigger ? needs fzf, so install it or name the function");

	const char *symbol = strrchr(buffer_text(&answer), '\t');

	if (!symbol)
		return error_set(err, "no trigger was chosen");
	*ret = strndup(symbol + 1, strcspn(symbol + 1, "\n"));
	return *ret ? 0 : error_memory(err);
}
