/* Small helpers that every file may use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define PACKED __attribute__((packed))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define NS_PER_SECOND UINT64_C(1000000000)

/* A pid, tid or CPU number that is not known. */
#define UNKNOWN_ID UINT32_MAX

/* Calls `cleanup_function(&variable)` when the variable leaves its scope. The `unused` is for
 * variables that exist only to be cleaned up. */
#define AUTO(cleanup_function) __attribute__((cleanup(cleanup_function), unused))

/* Defines `destroy##p`, so that AUTO can hold an owning pointer. */
#define DEFINE_CLEANUP(type, destroy)                      \
	static inline void destroy##p(typeof(type) *owner) \
	{                                                  \
		if (*owner)                                \
			destroy(*owner);                   \
	}

/* Gives the pointer and sets it to NULL, to move ownership out of an AUTO variable. */
#define TAKE(pointer)                               \
	({                                          \
		typeof(pointer) taken_ = (pointer); \
		(pointer) = NULL;                   \
		taken_;                             \
	})

static inline void free_memory(void *owner)
{
	free(*(void **)owner);
}

static inline void close_fd(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t distance_u64(uint64_t a, uint64_t b)
{
	return max_u64(a, b) - min_u64(a, b);
}

/* For qsort. */
static inline int compare_u64(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

static inline const char *path_last_part(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static inline bool is_kernel_address(uint64_t address)
{
	return address >> 63;
}

/* Bytes that someone else owns. */
struct span {
	const uint8_t *data;
	size_t size;
};
