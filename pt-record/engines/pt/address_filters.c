#include "pt-record/engines/pt/address_filters.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "common/util/notice.h"
#include "pt-record/engines/pt/device.h"
#include "pt-record/perf/ring.h"
#include "pt-record/system/ledger.h"
#include "pt-record/trigger/symbol_match.h"

/* In a running process the kernel gives a filter to the first mapping that touches its range, even
 * one of data that only ends where the range begins. This is the first offset that is safe. */
static uint64_t first_offset_past_data(const struct elf_file *file)
{
	uint64_t offset = 0;

	ARRAY_EACH(segment, &file->segments) {
		if (segment->p_type != PT_LOAD)
			continue;
		if (segment->p_flags & PF_X)
			break;
		offset = ((segment->p_offset + segment->p_filesz + PAGE_BYTES - 1) & -PAGE_BYTES) +
			 1;
	}
	return offset;
}

static void warn_of_overlay(const struct program_file *entry)
{
	struct statfs file_system;

	if (fstatfs(entry->fd, &file_system) == 0 && file_system.f_type == OVERLAYFS_SUPER_MAGIC)
		notice("%s is on overlayfs, where some kernels (6.1 is one) match no address filter; if nothing is traced, run it from a volume",
		       entry->file->name);
}

static void add_range(struct address_filters *filters, const struct program_file *entry,
		      uint64_t offset, uint64_t size)
{
	uint64_t safe = filters->is_attaching ? first_offset_past_data(entry->file) : 0;
	uint64_t skipped = min_u64(safe - min_u64(safe, offset), size);

	if (skipped > 1) {
		ledger_lose(LOSS_TRACE, 1);
		notice("--address-filter leaves out %" PRIu64
		       " bytes of %s, which share a page with data; only pt-record run can trace them",
		       skipped, entry->file->name);
	}
	filters->has_skipped |= skipped == size;
	if (skipped == size)
		return;
	offset += skipped;
	size -= skipped;
	warn_of_overlay(entry);

	AUTO(free_memory) char *path = realpath(entry->file->name, NULL);
	const char *separator = filters->count++ ? "," : "";

	buffer_printf(&filters->for_kernel, "%sfilter 0x%" PRIx64 "/0x%" PRIx64 "@/proc/self/fd/%d",
		      separator, offset, size, entry->fd);
	buffer_printf(&filters->for_recording, "%sfilter 0x%" PRIx64 "/0x%" PRIx64 "@%s", separator,
		      offset, size, path ?: entry->file->name);
}

/* The version may be left out: libc, libc.so or libc.so.6. */
static bool is_object(const struct program_file *entry, const char *name)
{
	const char *last_part = path_last_part(entry->file->name);

	return program_file_is_named(entry->file, entry->inode, name) ||
	       (starts_with(last_part, name) && last_part[strlen(name)] == '.');
}

static void add_object(struct address_filters *filters, const struct program_file *entry)
{
	uint64_t start = UINT64_MAX, end = 0;

	ARRAY_EACH(segment, &entry->file->segments) {
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
			start = min_u64(start, segment->p_offset);
			end = max_u64(end, segment->p_offset + segment->p_filesz);
		}
	}
	if (start < end)
		add_range(filters, entry, start, end - start);
}

static int add_functions(struct error *err, struct address_filters *filters,
			 const struct program_file *entry, const char *name)
{
	AUTO(array_free) symbol_list matches = { 0 };

	if (symbols_matching(err, entry->file, name, &matches) < 0)
		return -1;
	ARRAY_EACH(match, &matches) {
		uint64_t offset;

		if (match->size && elf_address_to_offset(entry->file, match->start, &offset))
			add_range(filters, entry, offset, match->size);
	}
	return 0;
}

static int resolve_name(struct error *err, struct address_filters *filters,
			const struct program_files *files, const char *name)
{
	size_t count_before = filters->count;

	ARRAY_EACH(entry, &files->files) {
		if (is_object(entry, name))
			add_object(filters, entry);
		else if (add_functions(err, filters, entry, name) < 0)
			return -1;
		if (filters->count > count_before)
			return 0;
		if (filters->has_skipped)
			return error_usage(err, "--address-filter: nothing is left of %s", name);
	}
	error_usage(err, "--address-filter: %s has no function or library named %s", files->program,
		    name);
	return symbols_suggest(err, files, name);
}

int address_filters_resolve(struct error *err, const struct settings *settings,
			    const struct program_files *files, struct address_filters *ret)
{
	uint64_t limit = pt_device_capability("ip_filtering")
				 ? pt_device_capability("num_address_ranges")
				 : 0;

	ret->is_attaching = !settings->command.count;
	ARRAY_EACH(name, &settings->filters) {
		if (resolve_name(err, ret, files, *name) < 0)
			return -1;
	}
	if (ret->count > limit)
		return error_usage(
			err,
			"--address-filter needs %zu address ranges and this CPU has %" PRIu64
			"; name fewer functions, or the file that holds them",
			ret->count, limit);
	return buffer_check(err, &ret->for_kernel) < 0 ? -1
						       : buffer_check(err, &ret->for_recording);
}

void address_filters_free(struct address_filters *filters)
{
	buffer_free(&filters->for_kernel);
	buffer_free(&filters->for_recording);
}
