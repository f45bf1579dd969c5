/* A function that can fail takes `struct error *` first, fills it and returns -1. */
#pragma once

#include <errno.h>

#include "common/util/base.h"

enum exit_status {
	EXIT_DONE = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_DAMAGED = 3,
	EXIT_OVER_LIMIT = 4,
};

struct error {
	enum exit_status status;
	int errno_value; /* 0 if the system was not the cause */
	char message[2048];
};

/* Appends the description of a non-zero `errno_value`. */
PRINTF_LIKE(4)
struct error *error_format(struct error *err, enum exit_status status, int errno_value,
			   const char *format, ...);
PRINTF_LIKE(2) struct error *error_format_before(struct error *err, const char *format, ...);
PRINTF_LIKE(2) struct error *error_format_after(struct error *err, const char *format, ...);
struct error *error_format_memory(struct error *err);

/* Inline, so that static analysis sees the -1. */
static inline int error_raised(const struct error *err)
{
	(void)err;
	return -1;
}

#define error_set(err, ...) error_raised(error_format(err, EXIT_FAILED, 0, __VA_ARGS__))
#define error_errno(err, ...) error_raised(error_format(err, EXIT_FAILED, errno, __VA_ARGS__))
#define error_usage(err, ...) error_raised(error_format(err, EXIT_USAGE, 0, __VA_ARGS__))
#define error_damaged(err, ...) error_raised(error_format(err, EXIT_DAMAGED, 0, __VA_ARGS__))
#define error_memory(err) error_raised(error_format_memory(err))
#define error_prepend(err, ...) error_raised(error_format_before(err, __VA_ARGS__))
#define error_append(err, ...) error_raised(error_format_after(err, __VA_ARGS__))

static inline bool error_is_memory(const struct error *err)
{
	return err->errno_value == ENOMEM;
}

/* Marks an error as out of memory, when its message already says so in its own words. */
static inline int error_blame_memory(struct error *err)
{
	err->errno_value = ENOMEM;
	return -1;
}
