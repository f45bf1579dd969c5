#include "pt-record/trigger/caveats.h"

#include "common/util/notice.h"
#include "pt-record/system/ledger.h"
#include "pt-record/trigger/folded_code.h"
#include "pt-record/trigger/inlined_copies.h"

int caveats_tell_of_code(struct error *err, struct caveats *told, const char *name,
			 const struct elf_file *file, struct debug_info *info,
			 const struct function_copies *own)
{
	AUTO(name_list_free) struct name_list callers = { 0 }, others = { 0 };

	if ((!told->of_inlining && inlined_copies_find(err, file, info, name, own, &callers) < 0) ||
	    (!told->of_folding && folded_code_find(err, info, name, own, &others) < 0))
		return -1;
	if (name_list_count(&callers)) {
		told->of_inlining = true;
		ledger_lose(LOSS_TRIGGER_SITES, 1);
		notice("%s is inlined in %s, where its calls are not seen; trigger on a caller, or mark it noinline",
		       name, name_list_text(&callers));
	} else if (info->is_incomplete && own->copies.count && !told->of_inlining &&
		   !told->of_large_dwarf) {
		told->of_large_dwarf = true;
		notice("%s has too much DWARF to search all of it for inlined calls of %s, which are not seen; if it may have some, mark it noinline",
		       path_last_part(file->name), name);
	}
	if (name_list_count(&others)) {
		told->of_folding = true;
		ledger_lose(LOSS_TRIGGER_SHARED, 1);
		notice("%s shares its code with %s, whose calls count as its own; trigger on a caller, or build without identical code folding (--icf=none, -fno-ipa-icf)",
		       name, name_list_text(&others));
	}
	return 0;
}

void caveats_tell_of_arguments(struct caveats *told, const char *name,
			       const struct function_copy *copy, const struct site *site,
			       unsigned shown)
{
	for (unsigned number = 0; number < ARGUMENT_LIMIT && !told->of_arguments; number++) {
		if (!(shown >> number & 1) || site->arguments[number].kind != OPERAND_UNKNOWN)
			continue;
		told->of_arguments = true;
		ledger_lose(LOSS_ARGUMENTS, 1);
		notice("%s has a clone, %s, whose arguments may have moved, so arg%u is left out of calls that begin there; %s",
		       name, copy->symbol.name, number,
		       strchr(copy->symbol.name, '[')
			       ? "name the clone itself to see its registers"
			       : "mark the function noipa, or name the clone itself to see its registers");
	}
}
