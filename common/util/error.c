#include "common/util/error.h"

#include <stdarg.h>
#include <stdio.h>

struct error *error_format(struct error *err, enum exit_status status, int errno_value,
			   const char *format, ...)
{
	/* A copy, because an argument may be the message that this one replaces. */
	struct error fresh = { .status = status, .errno_value = errno_value };
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(fresh.message, sizeof(fresh.message), format, arguments);
	va_end(arguments);
	*err = fresh;
	return errno_value ? error_format_after(err, ": %s", strerror(errno_value)) : err;
}

struct error *error_format_before(struct error *err, const char *format, ...)
{
	struct error cause = *err;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(err->message, sizeof(err->message), format, arguments);
	va_end(arguments);
	return error_format_after(err, "%s", cause.message);
}

struct error *error_format_after(struct error *err, const char *format, ...)
{
	size_t used = strlen(err->message);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(err->message + used, sizeof(err->message) - used, format, arguments);
	va_end(arguments);
	return err;
}

struct error *error_format_memory(struct error *err)
{
	error_format(err, EXIT_FAILED, 0, "out of memory")->errno_value = ENOMEM;
	return err;
}
