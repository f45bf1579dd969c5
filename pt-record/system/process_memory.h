/* The memory and the waiting threads of a process, read without stopping it. All of this needs the
 * right to ptrace the process, which perf events do not, so any call may fail. */
#pragma once

#include "common/util/base.h"
#include "pt-record/system/maps.h"

/* Returns how many leading bytes could be read. */
size_t memory_read(uint32_t tid, uint64_t address, void *data, size_t size);
/* Fails on a page that the process itself could not write. */
bool memory_write(uint32_t tid, uint64_t address, const void *data, size_t size);

static inline bool memory_read_u64(uint32_t tid, uint64_t address, uint64_t *ret)
{
	return memory_read(tid, address, ret, sizeof(*ret)) == sizeof(*ret);
}

/* False if nothing is mapped at the address. */
bool memory_region_at(uint32_t tid, uint64_t address, struct memory_region *ret);
/* By its mappings. False if that cannot be told. */
bool memory_is_readable(uint32_t pid, uint64_t address);

/* Where in user space a thread that is blocked in the kernel will go on. */
struct blocked_thread {
	uint64_t stack_pointer, address;
	uint64_t call, arguments[3]; /* `call` is UINT64_MAX outside a system call */
};

/* False if the thread is runnable. */
bool thread_is_blocked(uint32_t pid, uint32_t tid, struct blocked_thread *ret);
