/* Removes from a store the code that none of the named recordings uses. Removed code cannot be
 * recovered, so nothing is removed if any of the recordings may belong to another store. */
#include <fcntl.h>
#include <sys/stat.h>

#include "common/capture/capture_reader.h"
#include "common/cli/options.h"
#include "common/store/store.h"
#include "common/util/hash.h"
#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-record/commands/commands.h"

static int note_reference(struct error *err, const struct store *store, const char *path,
			  const struct capture_reference *reference, struct intern *used)
{
	struct store_entry_name name = store_entry_name(&reference->hash);
	uint32_t number;

	if (faccessat(store->lock, name.text, F_OK, 0) < 0)
		return error_set(
			err,
			"%s refers to code that %s lacks, so it may belong to another store; check the store's name, or leave that recording out",
			path, store->path);
	if (reference->store && !store_has_id(store, reference->store))
		return error_set(
			err,
			"%s was made for another store than %s; if it has moved here, first run: pt-record pack --store %s %s -o %s",
			path, store->path, store->path, path, path);
	return intern_add(err, used, name.text, strlen(name.text), &number);
}

static int note_references(struct error *err, const struct store *store, const char *path,
			   struct intern *used)
{
	AUTO(capture_closep) struct capture_reader *reader = NULL;
	bool has_references = false, has_own_code = false;
	struct capture_item item;
	int result;

	if (capture_open(err, path, &reader) < 0)
		return -1;
	while ((result = capture_next(err, reader, &item)) > 0) {
		has_own_code |= item.type == CAPTURE_IMAGE_PART;
		has_references |= item.type == CAPTURE_REFERENCE;
		if (item.type == CAPTURE_REFERENCE &&
		    note_reference(err, store, path, &item.reference, used) < 0)
			return -1;
	}
	if (result < 0)
		return -1;
	if (capture_damaged(reader))
		return error_set(err, "%s is damaged, so what it uses is not known", path);
	/* A recording with no code at all is no evidence that the store is the wrong one. */
	if (!has_references && (has_own_code || capture_is_perf_data(reader)))
		return error_set(err, "%s uses no store; name only the recordings that use %s",
				 path, store->path);
	return 0;
}

static int list_used(struct error *err, const struct store *store, const char *const *paths,
		     size_t count, struct intern *used)
{
	for (size_t i = 0; i < count; i++) {
		if (note_references(err, store, paths[i], used) < 0)
			return -1;
	}
	return used->keys.count
		       ? 0
		       : error_set(err, "none of the recordings uses %s; name those that do",
				   store->path);
}

static int remove_unused(struct error *err, const struct store *store, const struct intern *used,
			 bool is_dry_run)
{
	AUTO(closedirp) DIR *folder = opendir(store->path);
	size_t removed = 0, kept = 0;
	uint64_t size = 0;
	struct stat status;

	if (!folder)
		return error_errno(err, "cannot read the store %s", store->path);
	for (struct dirent *entry; (entry = readdir(folder));) {
		if (!store_is_entry_name(entry->d_name))
			continue;
		if (intern_find(used, entry->d_name, strlen(entry->d_name))) {
			kept++;
			continue;
		}
		if (fstatat(store->lock, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    (!is_dry_run && unlinkat(store->lock, entry->d_name, 0) < 0))
			return error_errno(err, "cannot remove %s/%s", store->path, entry->d_name);
		removed++;
		size += (uint64_t)status.st_size;
	}
	notice("%s: %s %zu file%s of code (%s), and %s %zu", store->path,
	       is_dry_run ? "would remove" : "removed", removed, removed == 1 ? "" : "s",
	       format_size(size).text, is_dry_run ? "keep" : "kept", kept);
	return 0;
}

int prune_command(struct error *err, int argc, char **argv)
{
	AUTO(array_free) string_list operands = { 0 };
	AUTO(store_close) struct store store = { 0 };
	AUTO(intern_free) struct intern used = { 0 };
	bool is_dry_run = false;
	const struct option_spec option = { "dry-run",	 'n',  OPTION_FLAG,
					    &is_dry_run, NULL, "only say how much would go" };
	const struct command_spec command = {
		.name = "pt-record prune",
		.usage =
			"Usage: pt-record prune [options] STORE RECORDING...\n"
			"Removes the code that none of the recordings uses. Name all that you keep, in one command.",
		.examples = "Example:\n  pt-record prune /srv/traces/code /srv/traces/*.ptrec",
		.options = &option,
		.option_count = 1,
	};
	int parsed = options_parse(err, &command, argc, argv, &operands);

	if (parsed <= 0)
		return parsed;
	if (operands.count < 2)
		return error_usage(
			err,
			"prune takes a store and every recording that still needs it: pt-record prune STORE RECORDING...");
	if (store_open(err, &store, operands.items[0], STORE_PRUNE) < 0)
		return -1;
	if (list_used(err, &store, operands.items + 1, operands.count - 1, &used) < 0) {
		err->status = EXIT_FAILED;
		return error_append(err, "; nothing was removed");
	}
	return remove_unused(err, &store, &used, is_dry_run);
}
