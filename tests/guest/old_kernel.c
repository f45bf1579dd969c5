/* Preloaded into the recorder, this makes the kernel seem to treat breakpoints as others do.
 *
 * OLD_KERNEL: as before Linux 5.13, remove_on_exec is unknown and a move does not reach inherited
 * events. Here it reaches none. REFUSE_MOVES: a move fails. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

long syscall(long sysno, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	void *words[6];
	va_list arguments;

	va_start(arguments, sysno);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(arguments, void *);
	va_end(arguments);
	if (sysno == SYS_perf_event_open && getenv("OLD_KERNEL") &&
	    ((struct perf_event_attr *)words[0])->remove_on_exec) {
		errno = EINVAL;
		return -1;
	}
	return real(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;

	va_start(arguments, request);

	void *argument = va_arg(arguments, void *);

	va_end(arguments);
	if (request != PERF_EVENT_IOC_MODIFY_ATTRIBUTES)
		return (int)syscall(SYS_ioctl, fd, request, argument);
	errno = EIO;
	return getenv("REFUSE_MOVES") ? -1 : 0;
}
