/* What we read of an ELF file ourselves: notes, symbols, Go's table, unwind entries and PLTs. */
#include "common/framing/image_pager.h"
#include "pt-decode/code/function_finder.h"
#include "pt-decode/code/unwind.h"
#include "tests/fuzz/fuzz.h"

static int keep_part(struct error *err, void *parts, const struct image_part *part)
{
	return image_parts_add(err, parts, part);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(elf_file_closep) struct elf_file *file = NULL, *copy = NULL;
	AUTO(image_parts_free) struct image_parts parts = { 0 };
	AUTO(array_free) function_table functions = { 0 };
	AUTO(function_finder_destroyp) struct function_finder *finder = NULL;
	struct error err;

	if (elf_file_from_copy(&err, (struct span){ data, size }, "input", &file) < 0 ||
	    function_finder_create(&err, file, &finder) < 0 ||
	    function_finder_list(&err, finder, &functions) < 0)
		return 0;
	ARRAY_EACH(function, &functions) {
		CHECK(functions_find(&functions, function->start) == function || !function->size);
		CHECK(function_finder_find(finder, function->start));
		if (function->exception_table)
			unwind_landing_pad(file, function->start, function->exception_table,
					   function->start + 1);
	}
	if (image_split(&err, file, 1, IMAGE_PART_NAMES | IMAGE_PART_CODE, keep_part, &parts) == 0)
		image_parts_assemble(&err, &parts, parts.kinds, size, "input", &copy);
	return 0;
}
