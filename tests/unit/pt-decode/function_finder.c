/* Functions found one address at a time, against the table of the whole file. */
#include "pt-decode/code/function_finder.h"

#include <link.h>

#include "tests/unit_check.h"

static void check_address(struct function_finder *finder, const struct code_function *wanted,
			  uint64_t address)
{
	const struct code_function *got = function_finder_find(finder, address);

	CHECK(memcmp(got, wanted, sizeof(*got)) == 0);
	CHECK(got == function_finder_find(finder, wanted->start));
}

static int check_library(struct dl_phdr_info *library, size_t size, void *total)
{
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	AUTO(function_finder_destroyp) struct function_finder *finder = NULL;
	AUTO(array_free) function_table table = { 0 };
	struct error err;

	(void)size;
	if (elf_file_open(&err, *library->dlpi_name ? library->dlpi_name : "/proc/self/exe",
			  &file) < 0)
		return 0;
	CHECK(function_finder_create(&err, file, &finder) == 0);
	CHECK(function_finder_list(&err, finder, &table) == 0);
	for (size_t i = table.count; i--;)
		check_address(finder, &table.items[i],
			      table.items[i].start + table.items[i].size - 1);
	*(size_t *)total += table.count;
	return 0;
}

int main(void)
{
	size_t total = 0;

	dl_iterate_phdr(check_library, &total);
	CHECK(total > 3000);
	return 0;
}
