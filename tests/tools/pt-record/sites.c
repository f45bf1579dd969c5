/* sites FUNCTION PROGRAM: prints the file and the link-time address of each site, in the order in
 * which breakpoints are given out. */
#include <inttypes.h>
#include <stdio.h>

#include "common/cli/tool.h"
#include "pt-record/trigger/target.h"
#include "pt-record/trigger/target_search.h"

DEFINE_CLEANUP(struct target *, target_destroy)

static int run(struct error *err, int argc, char **argv)
{
	const struct settings settings = {
		.command = { (const char **)argv + 2, (size_t)argc - 2, 0 }, .trigger = argv[1]
	};
	AUTO(program_files_free) struct program_files files = { 0 };
	AUTO(target_destroyp) struct target *target = NULL;

	if (program_files_load(err, &settings, &files) < 0 ||
	    target_create(err, &settings, &files, &target) < 0)
		return -1;
	ARRAY_EACH(entry, &files.files) {
		AUTO(array_free) site_list sites = { 0 };

		if (target_search(err, target, entry->file, entry->inode, &sites) < 0)
			return -1;
		ARRAY_EACH(site, &sites) {
			elf_offset_to_address(entry->file, site->address, &site->address);
			printf("%s\t%" PRIx64 "\n", entry->file->name, site->address);
		}
	}
	return 0;
}

int main(int argc, char **argv)
{
	return argc != 3 ? EXIT_USAGE : tool_main("sites", run, argc, argv);
}
