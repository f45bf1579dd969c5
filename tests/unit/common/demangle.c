#include "common/elf/demangle.h"

#include "common/elf/symbols.h"
#include "tests/unit_check.h"

static void expect(const char *symbol, enum demangle_style style, const char *wanted)
{
	AUTO(buffer_free) struct buffer name = { 0 };

	buffer_printf(&name, "<");
	demangle(&name, symbol, style);
	if (strcmp(buffer_text(&name) + 1, wanted) != 0)
		fprintf(stderr, "%.200s gave %.200s, not %.200s\n", symbol, buffer_text(&name) + 1,
			wanted);
	CHECK(strcmp(buffer_text(&name) + 1, wanted) == 0);
}

static void test_each_language(void)
{
	static const struct {
		const char *symbol, *full, *brief;
	} cases[] = {
		{ "main", "main", "main" },
		{ "parse.specialized.1", "parse.specialized.1", "parse" },
		{ "parse.constprop.0.isra.0", "parse.constprop.0.isra.0", "parse" },
		{ "_Zebra", "_Zebra", "_Zebra" },
		{ "_DYNAMIC", "_DYNAMIC", "_DYNAMIC" },
		{ "caml_alloc_small", "caml_alloc_small", "caml_alloc_small" },
		{ "main.(*Server).Handle", "main.(*Server).Handle", "main.(*Server).Handle" },
		{ "_ZNSt6vectorIiSaIiEE9push_backERKi",
		  "std::vector<int, std::allocator<int> >::push_back(int const&)",
		  "std::vector::push_back" },
		{ "_Z3maxIiET_S0_S0_", "int max<int>(int, int)", "max" },
		{ "_ZN12_GLOBAL__N_14stepEv", "(anonymous namespace)::step()",
		  "(anonymous namespace)::step" },
		{ "_ZN1AIiElsEi", "A<int>::operator<<(int)", "A::operator<<" },
		{ "_ZltIiEbT_1A", "bool operator< <int>(int, A)", "operator<" },
		{ "_ZeqIiEbT_1A", "bool operator==<int>(int, A)", "operator==" },
		{ "_ZNK1AIiEptEv", "A<int>::operator->() const", "A::operator->" },
		{ "_ZZNK1A3runEiENKUliE_clEi",
		  "A::run(int) const::{lambda(int)#1}::operator()(int) const",
		  "A::run::{lambda#1}::operator()" },
		{ "_Z4worki.isra.0", "work(int) [clone .isra.0]", "work" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write",
		  "core::fmt::write" },
		{ "_ZN5alloc3vec12Vec$LT$T$GT$4push17h0123456789abcdefE.llvm.42",
		  "alloc::vec::Vec<T>::push", "alloc::vec::Vec::push" },
		{ "_RNvNtCs1234_4demo6server6handle", "demo::server::handle",
		  "demo::server::handle" },
		{ "_RINvCs1234_4demo4swapmE", "demo::swap::<u32>", "demo::swap" },
		{ "_RNvXCs1234_4demoINtB2_4PairmENtB2_4Show4show",
		  "<demo::Pair<u32> as demo::Show>::show", "<demo::Pair as demo::Show>::show" },
		{ "_D4demo6handleFiZv", "demo.handle(int)", "demo.handle" },
		{ "_D4demo__T4swapTiZQiFiZv", "demo.swap!(int).swap(int)", "demo.swap.swap" },
		{ "camlStdlib__List__map_482", "Stdlib.List.map", "Stdlib.List.map" },
		{ "camlStdlib__List.map_482", "Stdlib.List.map", "Stdlib.List.map" },
		{ "camlDemo$add_12", "Demo.add", "Demo.add" },
		{ "camlDemo__$3e$3e$3d_77", "Demo.>>=", "Demo.>>=" },
		{ "camlDemo__fun_301", "Demo.fun_301", "Demo.fun_301" },
		{ "camlDemo__entry", "Demo.entry", "Demo.entry" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		expect(cases[i].symbol, DEMANGLE_NONE, cases[i].symbol);
		expect(cases[i].symbol, DEMANGLE_FULL, cases[i].full);
		expect(cases[i].symbol, DEMANGLE_SHORT, cases[i].brief);
	}
}

static const char *repeated(struct buffer *text, const char *head, const char *piece, size_t count,
			    const char *tail)
{
	text->size = 0;
	buffer_printf(text, "%s", head);
	while (count--)
		buffer_printf(text, "%s", piece);
	buffer_printf(text, "%s", tail);
	return buffer_text(text);
}

static void test_long_symbols(void)
{
	AUTO(buffer_free) struct buffer text = { 0 };

	expect(repeated(&text, "_Z1fI", "24AnItemWithAVeryLongTitle", 300, "Evv"), DEMANGLE_SHORT,
	       "f");
	for (size_t depth = 8000; depth < 100000; depth *= 8) {
		const char *symbol = repeated(&text, "_Z1f", "P", depth, "i");

		expect(symbol, DEMANGLE_FULL, symbol);
	}
}

/* Each parameter is a pair of the one before, so the full name would take a terabyte. */
static void test_name_that_doubles(void)
{
	AUTO(buffer_free) struct buffer symbol = { 0 };

	buffer_printf(&symbol, "_Z1f1PIiiE");
	for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *digit; digit++)
		buffer_printf(&symbol, "S_IS%c_S%c_E", *digit, *digit);
	expect(buffer_text(&symbol), DEMANGLE_FULL, buffer_text(&symbol));
	expect(buffer_text(&symbol), DEMANGLE_SHORT, "f");
}

int main(void)
{
	test_each_language();
	test_long_symbols();
	test_name_that_doubles();
	CHECK_EQUAL(symbol_cold_parent_length("parse.cold"), 5);
	CHECK_EQUAL(symbol_cold_parent_length("parse.part.0.cold.12"), 12);
	CHECK_EQUAL(symbol_cold_parent_length("main.coldStart"), 0);
	return 0;
}
