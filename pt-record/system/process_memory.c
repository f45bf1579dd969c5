#include "pt-record/system/process_memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>

#include "pt-record/system/proc.h"

/* The kernel copies page by page, and reports the part before the first fault. */
size_t memory_read(uint32_t tid, uint64_t address, void *data, size_t size)
{
	struct iovec ours = { data, size }, theirs = { (void *)address, size };
	ssize_t count = process_vm_readv((pid_t)tid, &ours, 1, &theirs, 1, 0);

	return count < 0 ? 0 : (size_t)count;
}

bool memory_write(uint32_t tid, uint64_t address, const void *data, size_t size)
{
	struct iovec ours = { (void *)data, size }, theirs = { (void *)address, size };

	return process_vm_writev((pid_t)tid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

bool memory_region_at(uint32_t tid, uint64_t address, struct memory_region *ret)
{
	FILE *maps = fopen(proc_path(tid, "maps").text, "re");
	AUTO(free_memory) char *line = NULL;
	size_t capacity = 0;
	struct memory_region region;
	bool is_found = false;

	if (!maps)
		return false;
	while (!is_found && getline(&line, &capacity, maps) > 0)
		is_found = maps_parse_line(line, &region) && region.start <= address &&
			   address < region.end;
	fclose(maps);
	if (is_found)
		*ret = region;
	return is_found;
}

bool memory_is_readable(uint32_t pid, uint64_t address)
{
	struct memory_region region;

	return memory_region_at(proc_live_thread(pid), address, &region) && region.is_readable;
}

/* The file says "running", or ends in the stack pointer and the program counter. */
bool thread_is_blocked(uint32_t pid, uint32_t tid, struct blocked_thread *ret)
{
	AUTO(close_fd)
	int fd = open(proc_path(pid, "task/%u/syscall", tid).text, O_RDONLY | O_CLOEXEC);
	char text[256] = "";
	size_t count = 0;

	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		return false;
	*ret = (struct blocked_thread){ .call = (uint64_t)strtoll(text, NULL, 10) };
	for (char *blank = text; (blank = strchr(blank, ' ')); blank++) {
		ret->stack_pointer = ret->address;
		ret->address = strtoull(blank, NULL, 16);
		if (count < COUNT_OF(ret->arguments))
			ret->arguments[count++] = ret->address;
	}
	return ret->stack_pointer && ret->address;
}
