#include "pt-record/trigger/absence.h"

#include <inttypes.h>

#include "common/util/text.h"
#include "pt-record/trigger/inlined_copies.h"
#include "pt-record/trigger/symbol_match.h"
#include "pt-record/trigger/usdt.h"

static int explain_missing_probe(struct error *err, const struct target *target,
				 const struct program_files *files)
{
	AUTO(array_free) usdt_list probes = { 0 };
	AUTO(buffer_free) struct buffer name = { 0 };
	struct suggestions close = { .wanted = target->name };

	ARRAY_EACH(entry, &files->files) {
		if (usdt_load(err, entry->file, &probes) < 0)
			return -1;
	}
	ARRAY_EACH(probe, &probes) {
		name.size = 0;
		buffer_printf(&name, "%s:%s", probe->provider, probe->name);
		suggestions_offer(&close, buffer_text(&name));
	}
	error_usage(err, "%s and its libraries have no probe named %s (readelf -n lists them)",
		    files->program, target->name);
	return suggestions_append(err, &close);
}

/* False for a program that may load more code, such as a shell: it is seldom the program that is
 * meant. */
static bool is_stripped(const struct program_files *files)
{
	struct elf_section table;

	return files->files.count && !files->may_load_more &&
	       !elf_find_section(files->files.items[0].file, ".symtab", &table);
}

/* Returns 0 if the executable has no inlined copy of the function. */
static int explain_inlining(struct error *err, const struct target *target,
			    const struct program_files *files)
{
	AUTO(debug_info_close) struct debug_info info = { 0 };
	AUTO(name_list_free) struct name_list callers = { 0 };

	if (!files->files.count)
		return 0;

	const struct elf_file *file = files->files.items[0].file;

	if (debug_info_open(err, file, DWARF_BUDGET_AT_START, &info) < 0 ||
	    inlined_copies_find(err, file, &info, target->name, &(struct function_copies){ 0 },
				&callers) < 0)
		return -1;
	if (!name_list_count(&callers))
		return 0;
	return error_usage(
		err,
		"%s is inlined in %s, and has no symbol of its own; trigger on a caller, or mark it noinline",
		target->name, name_list_text(&callers));
}

int absence_explain(struct error *err, const struct target *target,
		    const struct program_files *files)
{
	if (target->is_indirect)
		return error_usage(
			err,
			"%s is an indirect function, which the loader replaces with one made for this CPU; trigger on a caller of it",
			target->name);
	if (target->object_inode)
		return error_usage(err,
				   "%s has no code at 0x%" PRIx64
				   "; was the address taken from another build?",
				   target->file ?: files->program, target->number);
	if (target->kind == TARGET_ADDRESS)
		return error_usage(err, "%s and its libraries include no file named %s",
				   files->program, target->file);
	if (target->kind == TARGET_LINE)
		return error_usage(
			err, "%s and its libraries have no code for %s; was it built with -g?",
			files->program, target->name);
	if (target_is_probe(target))
		return explain_missing_probe(err, target, files);
	if (explain_inlining(err, target, files) < 0)
		return -1;
	error_usage(err, "%s and its libraries have no function named %s%s", files->program,
		    target->name, target_remedy(target));
	if (strcmp(target->name, STOP_INDICATOR) == 0)
		return error_append(err, "; include <pt-tools/stop_indicator.h> and call it");
	if (is_stripped(files))
		error_append(
			err,
			"; it is stripped, so give the address that nm shows in an unstripped copy");
	return symbols_suggest(err, files, target->name);
}
