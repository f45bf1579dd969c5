#include "pt-record/perf/uprobes.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/io/files.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/proc.h"
#include "pt-record/system/process_memory.h"
#include "pt-record/system/target_files.h"
#include "pt-record/system/tracefs.h"

#define GROUP "pt_record"
#define ENDBR "\xf3\x0f\x1e\xfa"
#define INT3 0xcc

struct first_instructions {
	uint8_t bytes[ENDBR_SIZE + 2];
};

static size_t probed_offset(const struct first_instructions *code)
{
	return memcmp(code->bytes, ENDBR, ENDBR_SIZE) == 0 ? ENDBR_SIZE : 0;
}

/* A push of a register, or the nop of a USDT probe. The kernel single-steps most others, from a
 * page that it maps into the target, and that is no cheaper than a breakpoint. */
static bool is_emulated(const uint8_t *code)
{
	return code[0] == 0x90 || (code[code[0] == 0x41] & 0xf8) == 0x50;
}

static bool read_code(const struct armed_site *site, struct first_instructions *ret)
{
	return memory_read(proc_live_thread(site->pid), site->address, ret, sizeof(*ret)) ==
	       sizeof(*ret);
}

/* A process that makes or patches code may copy ours, and die of an int3 that no uprobe explains.
 */
static bool find_mapping(const struct record_list *mappings, uint64_t address,
			 struct sideband_record *ret)
{
	bool is_found = false;

	ARRAY_EACH(listed, &mappings->records) {
		struct sideband_record mapping = record_list_get(mappings, listed);

		if ((mapping.mmap.protection & PROT_WRITE) || (mapping.mmap.flags & MAP_SHARED) ||
		    (!mapping.mmap.inode && strcmp(mapping.mmap.path, "[vdso]") != 0))
			return false;
		if (address - mapping.mmap.start < mapping.mmap.size) {
			*ret = mapping;
			is_found = true;
		}
	}
	return is_found && ret->mmap.inode;
}

static int open_definitions(int tracefs)
{
	return openat(tracefs, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
}

/* Also those that a killed recorder left behind. The kernel refuses for any that is in use. */
static void remove_definitions(int tracefs)
{
	AUTO(close_fd) int definitions = open_definitions(tracefs);
	int group = openat(tracefs, "events/" GROUP, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = group < 0 ? NULL : fdopendir(group);

	if (!folder) {
		close_fd(&group);
		return;
	}
	for (struct dirent *entry; (entry = readdir(folder));) {
		if (starts_with(entry->d_name, "site_"))
			dprintf(definitions, "-:" GROUP "/%s\n", entry->d_name);
	}
	closedir(folder);
}

/* Returns the tracepoint's id, or 0. */
static uint64_t define(struct uprobes *uprobes, int file, const struct uprobe *uprobe)
{
	AUTO(close_fd) int tracefs = tracefs_open();
	AUTO(close_fd) int definitions = tracefs < 0 ? -1 : open_definitions(tracefs);
	char name[64], path[128], id[32] = "";

	uprobes->is_denied = definitions < 0;
	snprintf(name, sizeof(name), GROUP "/site_%" PRIx64 "_%zu", clock_ns(CLOCK_REALTIME),
		 uprobes->defined.count);
	snprintf(path, sizeof(path), "events/%s/id", name);
	if (definitions < 0 || dprintf(definitions, "p:%s /proc/self/fd/%d:0x%" PRIx64 "\n", name,
				       file, uprobe->offset) < 0)
		return 0;

	AUTO(close_fd) int id_file = openat(tracefs, path, O_RDONLY | O_CLOEXEC);

	return id_file >= 0 && read(id_file, id, sizeof(id) - 1) > 0 ? strtoull(id, NULL, 10) : 0;
}

static uint64_t find_or_define(struct uprobes *uprobes, int file, struct uprobe wanted)
{
	struct error ignored;

	ARRAY_EACH(uprobe, &uprobes->defined) {
		if (uprobe->device == wanted.device && uprobe->inode == wanted.inode &&
		    uprobe->offset == wanted.offset)
			return uprobe->id;
	}
	wanted.id = define(uprobes, file, &wanted);
	return wanted.id && ARRAY_PUSH(&ignored, &uprobes->defined, wanted) == 0 ? wanted.id : 0;
}

static bool prepare(void *context, const struct armed_site *site,
		    struct perf_event_attr *attributes)
{
	AUTO(record_list_free) struct record_list mappings = { 0 };
	struct first_instructions in_memory, in_file;
	struct sideband_record mapping;
	struct error ignored;

	if (proc_is_debugged(site->pid) || !read_code(site, &in_memory) ||
	    !is_emulated(in_memory.bytes + probed_offset(&in_memory)) ||
	    proc_describe_code(&ignored, site->pid, proc_live_thread(site->pid), &mappings) < 0 ||
	    !find_mapping(&mappings, site->address, &mapping))
		return false;

	AUTO(close_fd) int file = target_open_mapped_file(&mapping, &(id_list){ 0 });
	uint64_t offset = site->address - mapping.mmap.start + mapping.mmap.offset;

	if (file < 0 || !file_read_at(file, &in_file, sizeof(in_file), offset) ||
	    memcmp(&in_file, &in_memory, sizeof(in_file)) != 0)
		return false;
	attributes->type = PERF_TYPE_TRACEPOINT;
	attributes->config =
		find_or_define(context, file,
			       (struct uprobe){ mapping.mmap.device, mapping.mmap.inode,
						.offset = offset + probed_offset(&in_file) });
	return attributes->config;
}

/* The kernel passes over a mapping that it does not like, and says nothing. */
static bool has_taken(const struct armed_site *site)
{
	struct first_instructions code;

	return read_code(site, &code) && code.bytes[probed_offset(&code)] == INT3;
}

struct replacement uprobes_replacement(struct uprobes *uprobes)
{
	return (struct replacement){ uprobes, prepare, has_taken };
}

void uprobes_free(struct uprobes *uprobes)
{
	AUTO(close_fd) int tracefs = uprobes->defined.count ? tracefs_open() : -1;

	if (tracefs >= 0)
		remove_definitions(tracefs);
	array_free(&uprobes->defined);
}
