#include "common/elf/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

/* libiberty parses on the stack, at up to a few hundred bytes for each byte of the symbol. */
#define LONGEST_SYMBOL (8 * KIB)
/* Back references let a short symbol stand for a name of exponential length. */
#define LONGEST_NAME (256 * KIB)
/* The D demangler cannot be stopped midway, so its input is checked beforehand. */
#define MOST_D_BACK_REFERENCES 40

typedef int demangler(const char *symbol, int options, demangle_callbackref append, void *sink);

struct sink {
	struct buffer *name;
	size_t start;
	jmp_buf too_long;
};

static void append_piece(const char *piece, size_t size, void *opaque)
{
	struct sink *sink = opaque;

	if (sink->name->failed || sink->name->size - sink->start + size > LONGEST_NAME)
		longjmp(sink->too_long, 1);
	buffer_append(sink->name, piece, size);
}

static bool try_demangler(demangler *run, struct buffer *name, const char *symbol, int options)
{
	struct sink sink = { .name = name, .start = name->size };

	if (setjmp(sink.too_long) == 0) {
		if (run(symbol, options, append_piece, &sink))
			return true;
	}
	name->size = sink.start;
	return false;
}

static int demangle_d(const char *symbol, int options, demangle_callbackref append, void *sink)
{
	size_t references = 0;

	for (const char *letter = symbol; *letter; letter++)
		references += *letter == 'Q';
	if (references > MOST_D_BACK_REFERENCES)
		return false;
	AUTO(free_memory) char *name = dlang_demangle(symbol, options);

	if (!name || strlen(name) > LONGEST_NAME)
		return false;
	append(name, strlen(name), sink);
	return true;
}

/* The compiler ends each name with a number. Only anonymous functions need it. */
static const char *ocaml_name_end(const char *text)
{
	const char *end = text + strlen(text), *stamp = strrchr(text, '_');

	if (!stamp || !stamp[1] || stamp + 1 + strspn(stamp + 1, "0123456789") != end)
		return end;
	if (stamp - text > 4 && starts_with(stamp - 3, "fun") && strchr("_.$", stamp[-4]))
		return end;
	return stamp;
}

/* camlList__map_123, or from OCaml 5.1 on camlList.map_123; $2b is an operator's character. */
static void demangle_ocaml(struct buffer *name, const char *symbol)
{
	const char *text = symbol + strlen("caml"), *end = ocaml_name_end(text);

	while (text < end) {
		char letter = *text++;

		if (letter == '_' && text < end && *text == '_') {
			letter = '.';
			text++;
		} else if (letter == '$' && end - text >= 2 && *text >= '2' && *text <= '7' &&
			   isxdigit((uint8_t)text[1])) {
			letter = (char)strtol((char[]){ text[0], text[1], 0 }, NULL, 16);
			text += 2;
		} else if (letter == '$') {
			letter = '.';
		}
		buffer_append(name, &letter, 1);
	}
}

static bool is_ocaml(const char *symbol)
{
	return starts_with(symbol, "caml") && isupper((uint8_t)symbol[4]) &&
	       (strstr(symbol, "__") || strpbrk(symbol, ".$"));
}

static bool is_word_letter(char letter)
{
	return isalnum((uint8_t)letter) || letter == '_' || (uint8_t)letter >= 0x80;
}

/* The length of "operator<<" or the like at `text`, whose brackets are not brackets; or 0. */
static size_t operator_length(const char *text)
{
	static const char *const signs[] = { "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=",
					     ">=",  "->",  "()",  "[]",	 "<",  ">" };
	size_t word = strlen("operator");

	if (!starts_with(text, "operator"))
		return 0;
	for (size_t i = 0; i < COUNT_OF(signs); i++)
		if (starts_with(text + word, signs[i]))
			return word + strlen(signs[i]);
	size_t sign = strspn(text + word, "+-*/%^&|~!=,");

	return sign ? word + sign : 0;
}

/* Returns the text after the bracket that closes the one at `text`. Within (), a < may mean "less
 * than". */
static const char *skip_brackets(const char *text)
{
	size_t angles = 0, parentheses = 0;

	do {
		size_t sign = starts_with(text, "->") ? 2 : operator_length(text);

		if (sign) {
			text += sign;
			continue;
		}
		parentheses += (*text == '(') - (*text == ')' && parentheses);
		if (!parentheses)
			angles += (*text == '<') - (*text == '>' && angles);
		text++;
	} while (*text && (angles || parentheses));
	return text;
}

/* Skips the arguments that start at `text`, just after a name. Returns `text` itself if there are
 * none. */
static const char *skip_arguments(const char *text)
{
	if (*text == '<' || *text == '(')
		return skip_brackets(text);
	if (starts_with(text, "!(") || starts_with(text, " <")) /* D; C++ after operator< */
		return skip_brackets(text + 1);
	if (starts_with(text, "::<") && !starts_with(text, "::<impl ")) { /* Rust */
		const char *end = skip_brackets(text + 2);

		return memmem(text, end - text, " as ", 4) && *end ? text : end;
	}
	if (starts_with(text, " const::")) /* of a function with a local class */
		return text + strlen(" const");
	return text;
}

/* Rewrites the terminated text in place, and returns its new length. */
static size_t drop_arguments(char *name)
{
	const char *from = name;
	char *to = name;

	while (*from) {
		size_t length = operator_length(from);

		if (!length)
			while (is_word_letter(from[length]))
				length++;
		if (!length) {
			*to++ = *from++;
			continue;
		}
		memmove(to, from, length);
		to += length;
		from += length;
		for (const char *next; (next = skip_arguments(from)) != from;)
			from = next;
	}
	return to - name;
}

static bool demangle_with_library(struct buffer *name, const char *symbol, int options)
{
	if (symbol[0] != '_' || strnlen(symbol, LONGEST_SYMBOL + 1) > LONGEST_SYMBOL)
		return false;
	if (symbol[1] == 'D')
		return try_demangler(demangle_d, name, symbol, options);
	/* Rust goes first, since its older scheme is valid C++ too. By default, libiberty refuses
	 * C++ symbols of over 1,024 bytes, which templates often give. */
	return try_demangler(rust_demangle_callback, name, symbol, options) ||
	       try_demangler(cplus_demangle_v3_callback, name, symbol,
			     options | DMGL_NO_RECURSE_LIMIT);
}

/* The length without what compilers append to their copies of a function: f.constprop.0. */
static size_t length_without_clone_suffix(const char *symbol)
{
	static const char *const marks[] = { ".constprop.", ".isra.", ".part.",
					     ".lto_priv.",  ".llvm.", ".specialized." };
	size_t length = strlen(symbol);

	for (size_t i = 0; i < COUNT_OF(marks); i++) {
		const char *mark = strstr(symbol, marks[i]);

		if (mark && mark > symbol && isdigit((uint8_t)mark[strlen(marks[i])]))
			length = min_u64(length, mark - symbol);
	}
	return length;
}

void demangle(struct buffer *name, const char *symbol, enum demangle_style style)
{
	int options = DMGL_ANSI | (style == DEMANGLE_FULL ? DMGL_PARAMS : DMGL_RET_DROP);
	size_t start = name->size;

	if (style != DEMANGLE_NONE && is_ocaml(symbol)) {
		demangle_ocaml(name, symbol);
	} else if (style == DEMANGLE_NONE || !demangle_with_library(name, symbol, options)) {
		buffer_append(name, symbol,
			      style == DEMANGLE_SHORT ? length_without_clone_suffix(symbol)
						      : strlen(symbol));
	} else if (style == DEMANGLE_SHORT) {
		buffer_append_zeros(name, 1);
		if (!name->failed)
			name->size = start + drop_arguments((char *)name->data + start);
	}
}
