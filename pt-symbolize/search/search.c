#include "pt-symbolize/search/search.h"

#include "common/elf/debuginfod.h"
#include "common/util/notice.h"

void search_deinit(struct search *search)
{
	intern_free(&search->refused_paths);
}

static void report_refusal(void *context, const char *path, const struct error *why)
{
	struct search *search = context;
	struct error ignored;
	uint32_t id;

	/* If memory runs out, the worst that happens is that a path is reported twice. */
	if (intern_add(&ignored, &search->refused_paths, path, strlen(path), &id) != 0)
		notice("%s; the file is not used", why->message);
}

struct resolver search_resolver(struct search *search)
{
	const string_list *folders = &search->debug_folders;

	return (struct resolver){ search->symfs, folders->items, folders->count, report_refusal,
				  search };
}

struct elf_file *search_disk(struct search *search, const struct wanted_file *wanted)
{
	struct resolver resolver = search_resolver(search);
	struct error ignored;

	return resolver_find(&resolver, wanted, &ignored);
}

struct elf_file *search_servers(struct search *search, const struct wanted_file *wanted)
{
	struct resolver resolver = search_resolver(search);

	return debuginfod_fetch(&resolver, wanted);
}
