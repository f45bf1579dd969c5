#include "pt-record/trigger/symbol_match.h"

#include <ctype.h>

#include "common/elf/demangle.h"
#include "common/util/text.h"
#include "pt-record/system/helper.h"

/* The last identifier before any parameters. Mangling keeps it as it is, so symbols without it need
 * not be demangled. Operators are the exception, and give "". */
static struct span last_identifier(const char *name)
{
	size_t end = strcspn(name, "<("), start = end;

	if (strstr(name, "operator"))
		end = start = 0;
	while (start && (isalnum((unsigned char)name[start - 1]) || name[start - 1] == '_'))
		start--;
	return (struct span){ (const uint8_t *)name + start, end - start };
}

static bool demangles_to(struct buffer *scratch, const char *symbol, enum demangle_style style,
			 const char *name)
{
	scratch->size = 0;
	demangle(scratch, symbol, style);
	return strcmp(buffer_text(scratch), name) == 0;
}

/* The compiler's copies (f.constprop.0, f.isra.0) and versions (f@V1) are f too. f.part.0 is not:
 * f calls it. */
static bool is_copy_of(const char *symbol, const char *name)
{
	if (!starts_with(symbol, name))
		return false;

	const char *suffix = symbol + strlen(name);

	return *suffix == '@' || starts_with(suffix, ".constprop.") ||
	       starts_with(suffix, ".isra.") || starts_with(suffix, ".lto_priv.") ||
	       starts_with(suffix, ".llvm.");
}

static bool is_named(struct buffer *scratch, const char *symbol, const char *name)
{
	struct span identifier = last_identifier(name);

	if (strcmp(symbol, name) == 0)
		return true;
	if (!memmem(symbol, strlen(symbol), identifier.data, identifier.size) ||
	    symbol_cold_parent_length(symbol) || strstr(symbol, ".part."))
		return false;
	return is_copy_of(symbol, name) || demangles_to(scratch, symbol, DEMANGLE_SHORT, name) ||
	       demangles_to(scratch, symbol, DEMANGLE_FULL, name);
}

int symbols_matching(struct error *err, const struct elf_file *file, const char *name,
		     symbol_list *matches)
{
	AUTO(array_free) symbol_list symbols = { 0 };
	AUTO(buffer_free) struct buffer scratch = { 0 };

	if (symbols_load(err, file, &symbols) < 0)
		return -1;
	ARRAY_EACH(symbol, &symbols) {
		bool is_alias = matches->count && ARRAY_LAST(matches).start == symbol->start;

		if (!is_alias && is_named(&scratch, symbol->name, name) &&
		    ARRAY_PUSH(err, matches, *symbol) < 0)
			return -1;
	}
	return buffer_check(err, &scratch);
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
