/* What the recorder reads to find a trigger. The input is given as an ELF file with USDT notes and
 * Go functions, and then in two pieces as a perf map and as a jitdump. */
#include "common/ptrec/capture.h"
#include "pt-record/trigger/arguments.h"
#include "pt-record/trigger/go_functions.h"
#include "pt-record/trigger/jit_sites.h"
#include "pt-record/trigger/usdt.h"
#include "tests/fuzz/fuzz.h"

/* No process has this id, so no memory is read. */
#define NO_PROCESS INT32_MAX

static void search_elf_file(struct span bytes)
{
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	AUTO(array_free) usdt_list probes = { 0 };
	const struct call_event event = { NO_PROCESS, NO_PROCESS, .stack = bytes };
	struct error err;

	if (elf_file_from_copy(&err, bytes, "input", &file) < 0)
		return;
	CHECK(usdt_load(&err, file, &probes) == 0);
	ARRAY_EACH(probe, &probes) {
		usdt_is_named(probe, "shop:order-start");
		arguments_at(&probe->site, &event);
		go_stack_check_length(file, probe->site.address);
	}
}

static void search_names(struct span bytes, uint32_t kind)
{
	AUTO(jit_sites_free) struct jit_sites sites = { 0 };
	struct jit_search search = { 0 };
	struct target target = { TARGET_SYMBOL, .name = (char[]){ "first" }, .is_timed = true };
	struct error err;

	for (struct cursor rest = cursor_over(bytes); cursor_left(&rest);) {
		struct span piece =
			cursor_span(&rest, min_u64(cursor_left(&rest), bytes.size / 2 + 1));

		CHECK(jit_sites_search(&err, &sites, &target, &search, kind, NO_PROCESS, piece) ==
		      0);
	}
	buffer_free(&search.unfinished);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	search_elf_file((struct span){ data, size });
	search_names((struct span){ data, size }, ATTACHMENT_PERF_MAP);
	search_names((struct span){ data, size }, ATTACHMENT_JITDUMP);
	return 0;
}
