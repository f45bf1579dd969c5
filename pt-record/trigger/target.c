#include "pt-record/trigger/target.h"

#include <inttypes.h>

#include "common/util/notice.h"
#include "pt-record/trigger/source_line.h"
#include "pt-record/trigger/symbol_match.h"

#define STOP_INDICATOR "magic_trace_stop_indicator"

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
		return error_usage(err, "--trigger: '%s' is not FILE:LINE", target->name);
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
		return error_usage(
			err, "--trigger: '%s' is not a user-space address in hexadecimal", digits);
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

/* The prefixes are magic-trace's, and force one reading. */
static int parse(struct error *err, struct target *target, const char *text,
		 const struct program_files *files)
{
	if (skip_prefix(&text, "symbol:"))
		target->kind = TARGET_SYMBOL;
	else if (skip_prefix(&text, "addr:") || starts_with(text, "0x") || offset_separator(text))
		target->kind = TARGET_ADDRESS;
	else if (skip_prefix(&text, "line:") || line_separator(text))
		target->kind = TARGET_LINE;
	if (!*text)
		return error_usage(err, "--trigger needs a symbol, an address or FILE:LINE");
	if (target->kind == TARGET_SYMBOL && strcmp(text, "?") == 0)
		return symbols_pick(err, files, &target->name);
	target->name = strdup(strcmp(text, ".") == 0 ? STOP_INDICATOR : text);
	if (!target->name)
		return error_memory(err);
	if (target->kind == TARGET_ADDRESS)
		return parse_address(err, target, files);
	return target->kind == TARGET_LINE ? parse_line(err, target) : 0;
}

/* The symbol of an indirect function is its resolver's, which only the loader calls. */
static int symbol_addresses(struct error *err, struct target *target, const struct elf_file *file,
			    offset_list *addresses)
{
	AUTO(array_free) symbol_list matches = { 0 };

	if (symbols_matching(err, file, target->name, &matches) < 0)
		return -1;
	ARRAY_EACH(match, &matches) {
		target->is_indirect |= match->type == STT_GNU_IFUNC;
		if (match->type == STT_GNU_IFUNC)
			continue;
		if (!target->symbol && !(target->symbol = strdup(match->name)))
			return error_memory(err);
		if (ARRAY_PUSH(err, addresses, match->start) < 0)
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

static int find_addresses(struct error *err, struct target *target, const struct elf_file *file,
			  uint64_t inode, offset_list *addresses)
{
	if (target->kind == TARGET_SYMBOL)
		return symbol_addresses(err, target, file, addresses);
	if (target->kind == TARGET_LINE)
		return source_line_addresses(err, file, target->file, target->number, addresses);
	if (!is_object(target, file, inode) || !elf_has_code_at(file, target->number))
		return 0;
	return ARRAY_PUSH(err, addresses, target->number);
}

int target_search(struct error *err, struct target *target, const struct elf_file *file,
		  uint64_t inode, offset_list *offsets)
{
	AUTO(array_free) offset_list addresses = { 0 };

	if (find_addresses(err, target, file, inode, &addresses) < 0)
		return -1;
	ARRAY_EACH(address, &addresses) {
		uint64_t offset;

		if (elf_address_to_offset(file, *address, &offset) &&
		    ARRAY_PUSH(err, offsets, offset) < 0)
			return -1;
	}
	return 0;
}

/* A program that may load more, as a shell does, is seldom the one that is meant. */
static bool is_stripped(const struct program_files *files)
{
	struct elf_section table;

	return files->files.count && !files->may_load_more &&
	       !elf_find_section(files->files.items[0].file, ".symtab", &table);
}

static int explain_absence(struct error *err, const struct target *target,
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
	error_usage(err, "%s and its libraries have no function named %s", files->program,
		    target->name);
	if (strcmp(target->name, STOP_INDICATOR) == 0)
		return error_append(err, "; include <pt-tools/stop_indicator.h> and call it");
	if (is_stripped(files))
		error_append(
			err,
			"; it is stripped, so give the address that nm shows in an unstripped copy");
	return symbols_suggest(err, files, target->name);
}

static int check_presence(struct error *err, struct target *target,
			  const struct program_files *files)
{
	AUTO(array_free) offset_list offsets = { 0 };

	for (size_t i = 0; i < files->files.count && !offsets.count; i++) {
		const struct program_file *entry = &files->files.items[i];

		if (target_search(err, target, entry->file, entry->inode, &offsets) < 0)
			return -1;
	}
	target->found_at_start = offsets.count;
	if (offsets.count || target->run_time_address || starts_with(target->name, "[vdso]+"))
		return 0;
	explain_absence(err, target, files);
	if (!files->may_load_more || target->is_indirect || target->object_inode)
		return -1;
	notice("%s", err->message);
	notice("waiting for %s in code that is loaded later", target->name);
	return 0;
}

DEFINE_CLEANUP(struct target *, target_destroy)

int target_create(struct error *err, const char *text, bool must_be_function,
		  const struct program_files *files, struct target **ret)
{
	AUTO(target_destroyp) struct target *target = calloc(1, sizeof(*target));

	if (!target)
		return error_memory(err);
	if (parse(err, target, text, files) < 0)
		return -1;
	if (must_be_function && target->kind == TARGET_LINE)
		return error_usage(err, "--slower-than times a function; name one instead of %s",
				   target->name);
	if (check_presence(err, target, files) < 0)
		return -1;
	*ret = TAKE(target);
	return 0;
}

void target_destroy(struct target *target)
{
	if (!target)
		return;
	free(target->name);
	free(target->symbol);
	free(target->file);
	free(target);
}
