#include "pt-record/trigger/target_search.h"

#include "common/util/notice.h"
#include "pt-record/system/ledger.h"
#include "pt-record/trigger/absence.h"
#include "pt-record/trigger/go_functions.h"
#include "pt-record/trigger/moved_arguments.h"
#include "pt-record/trigger/source_line.h"
#include "pt-record/trigger/symbol_match.h"
#include "pt-record/trigger/usdt.h"

static const char *option_of(const struct target *target)
{
	return target->role == SITE_UNTIL ? "--until" : "--trigger";
}

static bool skip_prefix(const char **text, const char *prefix)
{
	if (!starts_with(*text, prefix))
		return false;
	*text += strlen(prefix);
	return true;
}

/* The colon before the number in FILE:LINE or FILE:LINE:COLUMN, or NULL. */
static const char *line_separator(const char *text)
{
	const char *colon = strchr(text, ':');

	if (!colon || colon == text || colon[1] < '0' || colon[1] > '9')
		return NULL;
	return colon[strspn(colon, ":0123456789")] ? NULL : colon;
}

static int parse_line(struct error *err, struct target *target)
{
	const char *colon = line_separator(target->name);

	if (!colon)
		return error_usage(err, "%s: '%s' is not FILE:LINE", option_of(target),
				   target->name);
	target->number = strtoull(colon + 1, NULL, 10);
	target->file = strndup(target->name, (size_t)(colon - target->name));
	return target->file ? 0 : error_memory(err);
}

/* The plus in OBJECT+0xOFFSET, or NULL. */
static const char *offset_separator(const char *text)
{
	const char *plus = strrchr(text, '+');

	return plus && plus != text && starts_with(plus, "+0x") ? plus : NULL;
}

static int parse_address(struct error *err, struct target *target,
			 const struct program_files *files)
{
	const char *plus = offset_separator(target->name), *digits = plus ? plus + 1 : target->name;
	char *end;
	uint64_t offset;

	target->number = strtoull(digits, &end, 16);
	if (*end || !target->number || is_kernel_address(target->number))
		return error_usage(err, "%s: '%s' is not a user-space address in hexadecimal",
				   option_of(target), digits);
	if (plus) {
		target->file = strndup(target->name, (size_t)(plus - target->name));
		return target->file ? 0 : error_memory(err);
	}
	if (files->files.count &&
	    elf_address_to_offset(files->files.items[0].file, target->number, &offset))
		target->object_inode = files->files.items[0].inode;
	else
		target->run_time_address = target->number;
	return 0;
}

/* A prefix forces one reading. All but jit: are magic-trace's. */
static int parse(struct error *err, struct target *target, const char *text,
		 const struct program_files *files)
{
	target->is_jit = skip_prefix(&text, "jit:");
	if (target->is_jit || skip_prefix(&text, "symbol:"))
		target->kind = TARGET_SYMBOL;
	else if (skip_prefix(&text, "addr:") || starts_with(text, "0x") || offset_separator(text))
		target->kind = TARGET_ADDRESS;
	else if (skip_prefix(&text, "line:") || line_separator(text))
		target->kind = TARGET_LINE;
	if (!*text)
		return error_usage(err, "%s needs a symbol, an address or FILE:LINE",
				   option_of(target));
	if (target->kind == TARGET_SYMBOL && strcmp(text, "?") == 0)
		return symbols_pick(err, files, &target->name);
	target->name = strdup(strcmp(text, ".") == 0 ? STOP_INDICATOR : text);
	if (!target->name)
		return error_memory(err);
	if (target->kind == TARGET_ADDRESS)
		return parse_address(err, target, files);
	return target->kind == TARGET_LINE ? parse_line(err, target) : 0;
}

/* A timed Go function is watched where it has passed its stack check, so once for each call. */
static struct site function_site(const struct target *target, const struct elf_file *file,
				 uint64_t address, bool is_go)
{
	uint32_t check = target->is_timed ? go_stack_check_length(file, address) : 0;
	struct site site = site_of_function(address + check,
					    is_go || check ? CONVENTION_GO : CONVENTION_SYSTEM_V);

	site.role = target->role;
	site.prologue = check;
	/* A small function that calls nothing has no stack check. Its own call can be timed by its
	 * stack, but a span that begins or ends there belongs to its goroutine. */
	site.runtime = check || (is_go && target->role != SITE_ENTRY) ? RUNTIME_GO : RUNTIME_NATIVE;
	return site;
}

static void tell_of_indirect_function(const struct target *target)
{
	ledger_lose(LOSS_TRIGGER_SITES, 1);
	notice("one definition of %s is an indirect function, which the loader replaces with one made for this CPU, and calls of that are not seen; trigger on a caller of it",
	       target->name);
}

static bool needs_dwarf_for_arguments(const struct target *target,
				      const struct function_copies *found)
{
	ARRAY_EACH(copy, &found->copies) {
		if (copy->kind == COPY_CLONE && target->shown_arguments)
			return true;
	}
	return false;
}

static int add_copies(struct error *err, struct target *target, const struct elf_file *file,
		      const struct function_copies *found, site_list *sites)
{
	AUTO(debug_info_close) struct debug_info info = { 0 };

	if (needs_dwarf_for_arguments(target, found) &&
	    debug_info_open(err, file, DWARF_BUDGET_AT_START, &info) < 0)
		return -1;
	ARRAY_EACH(copy, &found->copies) {
		struct site site = function_site(target, file, copy->symbol.start,
						 go_has_register_arguments(file, &copy->symbol));

		moved_arguments_place(&info, copy, &site);
		caveats_tell_of_arguments(&target->told, target->name, copy, &site,
					  target->shown_arguments);
		if (ARRAY_PUSH(err, sites, site) < 0)
			return -1;
	}
	return 0;
}

/* Does nothing for a file that has been examined already. */
static int tell_caveats(struct error *err, struct target *target, const struct elf_file *file,
			uint64_t inode, const struct function_copies *found)
{
	AUTO(debug_info_close) struct debug_info info = { 0 };
	uint64_t budget = target->has_started ? DWARF_BUDGET_LATER : DWARF_BUDGET_AT_START;

	if (map_get(&target->examined, inode))
		return 0;
	if (map_put(err, &target->examined, inode, 1) < 0 ||
	    debug_info_open(err, file, budget, &info) < 0)
		return -1;
	return caveats_tell_of_code(err, &target->told, target->name, file, &info, found);
}

static int find_functions(struct error *err, struct target *target, const struct elf_file *file,
			  uint64_t inode, site_list *sites)
{
	AUTO(function_copies_free) struct function_copies found = { 0 };

	if (function_copies_find(err, file, target->name, target->version, &found) < 0)
		return -1;
	if (found.is_indirect && !target->is_indirect && target->has_started)
		tell_of_indirect_function(target);
	target->is_indirect |= found.is_indirect;
	if (!found.copies.count)
		return 0;
	if (!target->has_started && !target->symbol &&
	    !(target->symbol = strdup(found.copies.items[0].symbol.name)))
		return error_memory(err);
	return tell_caveats(err, target, file, inode, &found) < 0
		       ? -1
		       : add_copies(err, target, file, &found, sites);
}

static int find_probes(struct error *err, const struct target *target, const struct elf_file *file,
		       site_list *sites)
{
	AUTO(array_free) usdt_list probes = { 0 };

	if (usdt_load(err, file, &probes) < 0)
		return -1;
	ARRAY_EACH(probe, &probes) {
		probe->site.role = target->role == SITE_UNTIL ? SITE_UNTIL : SITE_FROM;
		if (usdt_is_named(probe, target->name) && ARRAY_PUSH(err, sites, probe->site) < 0)
			return -1;
	}
	return 0;
}

static int find_line(struct error *err, const struct target *target, const struct elf_file *file,
		     site_list *sites)
{
	AUTO(array_free) offset_list addresses = { 0 };

	if (source_line_addresses(err, file, target->file, target->number, &addresses) < 0)
		return -1;
	ARRAY_EACH(address, &addresses) {
		if (ARRAY_PUSH(err, sites, target_site_at(target, *address)) < 0)
			return -1;
	}
	return 0;
}

/* The inode is kept, because the name may be that of a link, which no mapping has. */
static bool is_object(struct target *target, const struct elf_file *file, uint64_t inode)
{
	if (target->file && program_file_is_named(file, inode, target->file)) {
		target->object_inode = inode;
		return true;
	}
	return inode && inode == target->object_inode;
}

/* The sites have link-time addresses. */
static int find_sites(struct error *err, struct target *target, const struct elf_file *file,
		      uint64_t inode, site_list *sites)
{
	if (target->is_jit)
		return 0;
	if (target_is_probe(target))
		return find_probes(err, target, file, sites);
	if (target->kind == TARGET_SYMBOL)
		return find_functions(err, target, file, inode, sites);
	if (target->kind == TARGET_LINE)
		return find_line(err, target, file, sites);
	if (!is_object(target, file, inode) || !elf_has_code_at(file, target->number))
		return 0;
	return ARRAY_PUSH(err, sites, function_site(target, file, target->number, false));
}

int target_search(struct error *err, struct target *target, const struct elf_file *file,
		  uint64_t inode, site_list *sites)
{
	AUTO(array_free) site_list found = { 0 };

	for (; target; target = target->until) {
		if (find_sites(err, target, file, inode, &found) < 0)
			return -1;
	}
	ARRAY_EACH(site, &found) {
		if (elf_address_to_offset(file, site->address, &site->address) &&
		    ARRAY_PUSH(err, sites, *site) < 0)
			return -1;
	}
	return 0;
}

static bool is_function(const struct target *target)
{
	return target->kind == TARGET_SYMBOL && !target->is_jit && !target_is_probe(target);
}

/* All files are searched for a function, so that its warnings come before recording begins. */
static int search_at_start(struct error *err, struct target *target,
			   const struct program_files *files)
{
	AUTO(array_free) site_list sites = { 0 };

	if (is_function(target) &&
	    function_bound_version(err, files, target->name, &target->version) < 0)
		return -1;
	ARRAY_EACH(entry, &files->files) {
		if ((is_function(target) || !sites.count) &&
		    target_search(err, target, entry->file, entry->inode, &sites) < 0)
			return -1;
	}
	target->found_at_start = sites.count;
	/* Views look for the symbol that the recording names, and would miss the other copies. */
	if (sites.count > 1)
		free(TAKE(target->symbol));
	if (!sites.count || !is_function(target))
		return 0;
	if (target->is_indirect)
		tell_of_indirect_function(target);
	/* The executable may have inlined a library's function from its header. */
	return tell_caveats(err, target, files->files.items[0].file, files->files.items[0].inode,
			    &(struct function_copies){ 0 });
}

static int check_presence(struct error *err, struct target *target,
			  const struct program_files *files, bool is_running)
{
	if (target->found_at_start || target->run_time_address ||
	    starts_with(target->name, "[vdso]+"))
		return 0;
	target->is_jit |= target->kind == TARGET_SYMBOL && starts_with(target->name, "py::");
	target->awaits_jvm_map = target->jit_runtime == JIT_JVM && files->has_jit_names &&
				 target->kind == TARGET_SYMBOL && !target_is_probe(target);
	if (target->is_jit && is_running && !files->has_jit_names)
		notice("the process has not named any generated code yet%s", target_remedy(target));
	if (target->is_jit || (target->kind == TARGET_SYMBOL && files->has_jit_names))
		return 0;
	absence_explain(err, target, files);
	if (!files->may_load_more || target->is_indirect || target->object_inode)
		return -1;
	notice("%s", err->message);
	notice("waiting for %s in code that is loaded later, or that a JIT names", target->name);
	return 0;
}

DEFINE_CLEANUP(struct target *, target_destroy)

static int create(struct error *err, const struct settings *settings, enum site_role role,
		  const struct program_files *files, struct target **ret)
{
	bool is_until = role == SITE_UNTIL, is_timed = is_until || settings_time_calls(settings);
	AUTO(target_destroyp) struct target *target = calloc(1, sizeof(*target));

	if (!target)
		return error_memory(err);
	target->role = role;
	target->is_timed = is_timed;
	target->jit_runtime = program_files_runtime(files);
	target->shown_arguments = settings_key_bit(settings, is_until);
	ARRAY_EACH(shown, &settings->shown_arguments)
		target->shown_arguments |= is_until ? 0 : 1U << shown->number;
	if (parse(err, target, is_until ? settings->until : settings->trigger, files) < 0)
		return -1;
	if (is_timed && role == SITE_ENTRY &&
	    (target->kind == TARGET_LINE || target_is_probe(target)))
		return error_usage(
			err,
			"%s has no return to wait for; name a function instead, or give the end with --until WHERE",
			target->name);
	if (search_at_start(err, target, files) < 0 ||
	    check_presence(err, target, files, !settings->command.count) < 0)
		return -1;
	target->has_started = true;
	*ret = TAKE(target);
	return 0;
}

int target_create(struct error *err, const struct settings *settings,
		  const struct program_files *files, struct target **ret)
{
	AUTO(target_destroyp) struct target *target = NULL;

	if (create(err, settings, settings->until ? SITE_FROM : SITE_ENTRY, files, &target) < 0 ||
	    (settings->until && create(err, settings, SITE_UNTIL, files, &target->until) < 0))
		return -1;
	if (target->until && strcmp(target->name, target->until->name) == 0)
		return error_usage(err, "--until must name another place than --trigger");
	*ret = TAKE(target);
	return 0;
}
