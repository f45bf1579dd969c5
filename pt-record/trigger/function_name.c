#include "pt-record/trigger/function_name.h"

#include <ctype.h>

#include "common/elf/demangle.h"
#include "common/elf/symbols.h"

/* What Go's tracebacks have in place of type arguments, as does its table of functions. */
#define ELIDED_TYPES "[...]"

static bool is_word_letter(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_';
}

/* The last identifier before any parameters. Mangling keeps it as it is, so symbols without it need
 * not be demangled. Operators are the exception, and give "". */
static struct span last_identifier(const char *name)
{
	size_t end = strcspn(name, "<(["), start = end;

	if (strstr(name, "operator"))
		end = start = 0;
	while (start && is_word_letter(name[start - 1]))
		start--;
	return (struct span){ (const uint8_t *)name + start, end - start };
}

struct function_name function_name_make(const char *text)
{
	return (struct function_name){ .text = text, .identifier = last_identifier(text) };
}

/* Where the compiler's suffixes or the version begin. Rust's older scheme has ".." for "::". */
static const char *find_suffix(const char *symbol, const char *name)
{
	const char *at = symbol;

	if (starts_with(symbol, name) && strchr(".@", symbol[strlen(name)]))
		return symbol + strlen(name);
	if (!symbol_is_mangled(symbol))
		return symbol + strlen(symbol);
	while (*at && *at != '@' && !(*at == '.' && at[-1] != '.' && is_word_letter(at[1])))
		at++;
	return at;
}

static enum copy_kind kind_of_suffix(const char *symbol, const char *suffix)
{
	/* A symbol may have several suffixes. The first entry here that it contains decides. */
	static const struct {
		const char *mark;
		enum copy_kind kind;
	} marks[] = {
		{ ".resolver", COPY_NONE },	 { ".part.", COPY_PART },
		{ ".constprop.", COPY_CLONE },	 { ".isra.", COPY_CLONE },
		{ ".specialized.", COPY_CLONE }, { ".lto_priv.", COPY_RENAMED },
		{ ".llvm.", COPY_RENAMED },	 { ".__uniq.", COPY_RENAMED },
		{ ".localalias", COPY_RENAMED },
	};

	if (*suffix != '.')
		return COPY_PLAIN;
	if (symbol_cold_parent_length(symbol))
		return COPY_NONE;
	for (size_t i = 0; i < COUNT_OF(marks); i++) {
		if (strstr(suffix, marks[i].mark))
			return marks[i].kind;
	}
	/* LLVM marks some clones only with a number. In Go, whose names have a dot already, a
	 * number means a closure. */
	if (isdigit((unsigned char)suffix[1]) && strchr(symbol, '.') == suffix)
		return COPY_CLONE;
	return COPY_UNKNOWN;
}

static const char *skip_square_brackets(const char *text)
{
	size_t depth = 0;

	do {
		depth += (*text == '[') - (*text == ']');
		text++;
	} while (*text && depth);
	return text;
}

/* The user may leave out Go's type arguments, C++'s [abi:cxx11], and the brackets around the type
 * in Rust's <Pool>::take. */
static bool reads_as(const char *readable, const char *name)
{
	bool is_in_type = *readable == '<' && *name != '<';

	for (readable += is_in_type; *readable;) {
		bool is_elided = starts_with(name, ELIDED_TYPES);

		if (*readable == '[' && readable[1] != ']' && (*name != '[' || is_elided)) {
			readable = skip_square_brackets(readable);
			name += is_elided ? strlen(ELIDED_TYPES) : 0;
		} else if (is_in_type && *readable == '>' && *name != '>') {
			is_in_type = false;
			readable++;
		} else if (*readable++ != *name++) {
			return false;
		}
	}
	return !*name;
}

static bool demangles_to(struct function_name *name, const char *symbol, enum demangle_style style)
{
	name->readable.size = 0;
	demangle(&name->readable, symbol, style);
	return reads_as(buffer_text(&name->readable), name->text);
}

/* Where a method has its dictionary depends on Go's version, and an elided name may be that of a
 * wrapper, which has none. */
static enum copy_kind kind_of_go_instance(const char *symbol)
{
	if (strstr(symbol, "[go.shape."))
		return ends_with(symbol, "]") ? COPY_SHAPE : COPY_CLONE;
	return strstr(symbol, ELIDED_TYPES) ? COPY_CLONE : COPY_PLAIN;
}

enum copy_kind function_name_match(struct function_name *name, const char *symbol)
{
	if (!memmem(symbol, strlen(symbol), name->identifier.data, name->identifier.size))
		return COPY_NONE;
	if (strcmp(symbol, name->text) == 0 && !strstr(symbol, ELIDED_TYPES))
		return COPY_PLAIN;

	const char *suffix = find_suffix(symbol, name->text);
	enum copy_kind kind = kind_of_suffix(symbol, suffix);

	if (kind == COPY_NONE)
		return kind;
	name->stem.size = 0;
	buffer_append(&name->stem, symbol, (size_t)(suffix - symbol));

	const char *stem = buffer_text(&name->stem);

	if (strcmp(stem, name->text) == 0 || demangles_to(name, stem, DEMANGLE_SHORT) ||
	    demangles_to(name, stem, DEMANGLE_FULL))
		return kind == COPY_PLAIN ? kind_of_go_instance(symbol) : kind;
	/* As in "f(int) [clone .isra.0]", which names that copy alone. */
	return *suffix && ends_with(name->text, "]") && demangles_to(name, symbol, DEMANGLE_FULL)
		       ? COPY_PLAIN
		       : COPY_NONE;
}

int function_name_check(struct error *err, const struct function_name *name)
{
	return buffer_check(err, &name->stem) < 0 ? -1 : buffer_check(err, &name->readable);
}

void function_name_free(struct function_name *name)
{
	buffer_free(&name->stem);
	buffer_free(&name->readable);
}
