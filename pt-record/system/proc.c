#include "pt-record/system/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/stat.h>

#include "common/io/files.h"
#include "common/util/command_line.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/maps.h"

#define TEXT_LIMIT (256 * MIB)
#define VDSO_SIZE_LIMIT MIB
#define FIRST_PID_NAMESPACE 0xeffffffc /* the kernel's PROC_PID_INIT_INO */

struct proc_path proc_path(uint32_t pid, const char *format, ...)
{
	struct proc_path path;
	size_t length = (size_t)snprintf(path.text, sizeof(path.text), "/proc/%u/", pid);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path.text + length, sizeof(path.text) - length, format, arguments);
	va_end(arguments);
	return path;
}

/* "" if the file cannot be read. */
static char *read_text(struct proc_path path, struct buffer *contents)
{
	struct error ignored;

	if (file_read_all(&ignored, path.text, TEXT_LIMIT, contents) < 0)
		contents->size = 0;
	return (char *)buffer_text(contents);
}

/* The last number on a line of the status file. */
static uint32_t status_number(uint32_t pid, const char *label)
{
	AUTO(buffer_free) struct buffer contents = { 0 };
	char *at = strstr(read_text(proc_path(pid, "status"), &contents), label);
	uint32_t number = UNKNOWN_ID;

	for (at = at ? at + strlen(label) : NULL; at && *at == '\t';)
		number = (uint32_t)strtoul(at, &at, 10);
	return number;
}

uint32_t proc_process_of_thread(uint32_t tid)
{
	return status_number(tid, "\nTgid:");
}

uint32_t proc_owner(uint32_t pid)
{
	return status_number(pid, "\nUid:");
}

uint32_t proc_effective_user(uint32_t pid)
{
	AUTO(buffer_free) struct buffer contents = { 0 };
	char *at = strstr(read_text(proc_path(pid, "status"), &contents), "\nUid:");

	if (!at)
		return UNKNOWN_ID;
	strtoul(at + strlen("\nUid:"), &at, 10);
	return (uint32_t)strtoul(at, NULL, 10);
}

uint32_t proc_seccomp_filters(uint32_t pid)
{
	uint32_t mode = status_number(pid, "\nSeccomp:");

	if (mode == SECCOMP_MODE_FILTER)
		return status_number(pid, "\nSeccomp_filters:");
	return mode == SECCOMP_MODE_STRICT ? UINT32_MAX : 0;
}

uint64_t proc_cpu_time(uint32_t pid, uint32_t tid)
{
	AUTO(buffer_free) struct buffer contents = { 0 };

	return strtoull(read_text(proc_path(pid, "task/%u/schedstat", tid), &contents), NULL, 10);
}

uint32_t proc_parent(uint32_t pid)
{
	return status_number(pid, "\nPPid:");
}

bool proc_has_memory(uint32_t pid)
{
	return status_number(pid, "\nVmSize:") != UNKNOWN_ID;
}

bool proc_have_same_name(uint32_t pid, uint32_t other)
{
	AUTO(buffer_free) struct buffer one = { 0 }, another = { 0 };
	const char *name = read_text(proc_path(pid, "comm"), &one);

	return *name && strcmp(name, read_text(proc_path(other, "comm"), &another)) == 0;
}

bool proc_is_debugged(uint32_t pid)
{
	uint32_t tracer = status_number(pid, "\nTracerPid:");

	return tracer && tracer != UNKNOWN_ID && tracer != (uint32_t)getpid();
}

uint32_t proc_inner_pid(uint32_t pid)
{
	uint32_t inner = status_number(pid, "\nNStgid:");

	return inner == UNKNOWN_ID ? pid : inner;
}

/* Closes the folder. */
static int list_numbers(struct error *err, DIR *folder, id_list *ids)
{
	int result = 0;

	for (struct dirent *entry; result == 0 && (entry = readdir(folder));) {
		if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
			result = ARRAY_PUSH(err, ids, (uint32_t)strtoul(entry->d_name, NULL, 10));
	}
	closedir(folder);
	return result;
}

int proc_list_processes(struct error *err, id_list *pids)
{
	DIR *folder = opendir("/proc");

	return folder ? list_numbers(err, folder, pids) : error_errno(err, "cannot list /proc");
}

bool proc_sees_all_processes(void)
{
	struct stat space;

	return stat("/proc/self/ns/pid", &space) < 0 || space.st_ino == FIRST_PID_NAMESPACE;
}

int proc_list_threads(struct error *err, uint32_t pid, id_list *tids)
{
	DIR *folder = opendir(proc_path(pid, "task").text);

	if (folder)
		return list_numbers(err, folder, tids);
	return errno == ENOENT || errno == ESRCH
		       ? 0
		       : error_errno(err, "cannot list the threads of process %u", pid);
}

int proc_list_descriptors(struct error *err, uint32_t tid, id_list *numbers)
{
	DIR *folder = opendir(proc_path(tid, "fd").text);

	return folder ? list_numbers(err, folder, numbers) : 0;
}

bool proc_is_live(uint32_t tid)
{
	char first_letter;

	return readlink(proc_path(tid, "exe").text, &first_letter, 1) > 0;
}

uint32_t proc_live_thread(uint32_t pid)
{
	AUTO(array_free) id_list tids = { 0 };
	struct error ignored;

	if (proc_is_live(pid) || proc_list_threads(&ignored, pid, &tids) < 0)
		return pid;
	ARRAY_EACH(tid, &tids) {
		if (proc_is_live(*tid))
			return *tid;
	}
	return pid;
}

static int describe_thread(struct error *err, uint32_t pid, uint32_t tid,
			   struct record_list *records)
{
	AUTO(buffer_free) struct buffer contents = { 0 };
	char *name = read_text(proc_path(pid, "task/%u/comm", tid), &contents);
	struct sideband_record record = {
		.type = PERF_RECORD_COMM, .pid = pid, .tid = tid, .cpu = UNKNOWN_ID, .comm = name
	};

	if (!*name)
		return 0;
	name[strlen(name) - 1] = '\0';
	return record_list_add(err, records, &record, 0);
}

/* False unless the line maps user code. */
static bool parse_mapping(char *line, struct sideband_record *record)
{
	struct memory_region region;
	const char *path = maps_parse_line(line, &region);

	if (!path || !region.is_executable || is_kernel_address(region.start))
		return false;
	record->mmap.start = region.start;
	record->mmap.size = region.end - region.start;
	record->mmap.protection = PROT_EXEC | (region.is_readable ? PROT_READ : 0) |
				  (region.is_writable ? PROT_WRITE : 0);
	record->mmap.flags = region.is_shared ? MAP_SHARED : MAP_PRIVATE;
	record->mmap.offset = region.offset;
	record->mmap.device = region.device;
	record->mmap.inode = region.inode;
	record->mmap.path = *path ? path : "//anon";
	return true;
}

int proc_describe_code(struct error *err, uint32_t pid, uint32_t tid, struct record_list *records)
{
	AUTO(buffer_free) struct buffer contents = { 0 };

	for (char *rest = read_text(proc_path(tid, "maps"), &contents); rest && *rest;) {
		struct sideband_record record = { .type = PERF_RECORD_MMAP2,
						  .misc = PERF_RECORD_MISC_USER,
						  .pid = pid,
						  .tid = tid,
						  .cpu = UNKNOWN_ID };

		if (parse_mapping(strsep(&rest, "\n"), &record) &&
		    record_list_add(err, records, &record, 0) < 0)
			return -1;
	}
	return 0;
}

int proc_read_code(struct error *err, uint32_t pid, struct processes *table,
		   struct code_ranges *ret)
{
	AUTO(record_list_free) struct record_list records = { 0 };

	if (proc_describe_code(err, pid, proc_live_thread(pid), &records) < 0)
		return -1;
	ARRAY_EACH(listed, &records.records) {
		struct sideband_record record = record_list_get(&records, listed);

		if (processes_apply(err, table, &record, 0) < 0)
			return -1;
	}
	*ret = process_code_ranges(processes_find(table, pid));
	return 0;
}

int proc_describe(struct error *err, uint32_t pid, struct record_list *records)
{
	AUTO(array_free) id_list tids = { 0 };

	if (proc_list_threads(err, pid, &tids) < 0)
		return -1;
	ARRAY_EACH(tid, &tids) {
		if (describe_thread(err, pid, *tid, records) < 0)
			return -1;
	}
	return proc_describe_code(err, pid, proc_live_thread(pid), records);
}

int proc_append_command_line(struct error *err, uint32_t pid, struct buffer *line)
{
	AUTO(buffer_free) struct buffer arguments = { 0 };

	read_text(proc_path(proc_live_thread(pid), "cmdline"), &arguments);
	command_line_from_proc(line, buffer_span(&arguments));
	return buffer_check(err, &arguments) < 0 ? -1 : buffer_check(err, line);
}

/* All 64-bit processes have the same vDSO, so ours serves even when the process is gone. */
struct elf_file *proc_copy_vdso(const struct sideband_record *mapping)
{
	size_t size = min_u64(mapping->mmap.size, VDSO_SIZE_LIMIT);
	bool is_64_bit = mapping->mmap.start > UINT32_MAX;
	AUTO(close_fd)
	int memory = open(is_64_bit ? "/proc/self/mem" : proc_path(mapping->pid, "mem").text,
			  O_RDONLY | O_CLOEXEC);
	AUTO(free_memory) uint8_t *bytes = malloc(size);
	struct elf_file *file = NULL;
	struct error ignored;

	if (memory < 0 || !bytes ||
	    !file_read_at(memory, bytes, size,
			  is_64_bit ? getauxval(AT_SYSINFO_EHDR) : mapping->mmap.start) ||
	    elf_file_from_copy(&ignored, (struct span){ bytes, size }, "[vdso]", &file) < 0)
		return NULL;
	return file;
}

bool proc_is_stopped(uint32_t pid, uint32_t tid)
{
	AUTO(buffer_free) struct buffer contents = { 0 };
	const char *after_name =
		strrchr(read_text(proc_path(pid, "task/%u/stat", tid), &contents), ')');

	return after_name && starts_with(after_name, ") T ");
}

int proc_zombie_status(uint32_t pid)
{
	AUTO(buffer_free) struct buffer contents = { 0 };
	const char *after_name = strrchr(read_text(proc_path(pid, "stat"), &contents), ')');

	if (!after_name || !starts_with(after_name, ") Z "))
		return -1;
	return (int)strtol(strrchr(after_name, ' '), NULL, 10); /* the last field */
}

uint64_t proc_start_time(uint32_t pid)
{
	const unsigned blanks_before = 20;
	AUTO(buffer_free) struct buffer contents = { 0 };
	const char *field = strrchr(read_text(proc_path(pid, "stat"), &contents), ')');

	for (unsigned i = 0; field && i < blanks_before; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return 0;
	return clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) +
	       strtoull(field, NULL, 10) * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

bool proc_reading_implies_exec(uint32_t tid)
{
	AUTO(buffer_free) struct buffer contents = { 0 };

	return strtoul(read_text(proc_path(tid, "personality"), &contents), NULL, 16) &
	       READ_IMPLIES_EXEC;
}
