/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/host.h"

#include <asm/fcntl.h>
#include <pub_tool_aspacemgr.h>
#include <pub_tool_libcprint.h>

enum {
	INTERRUPTION_LIMIT = 1000,
	CPU_CLOCK_OF_SCHEDULER = 2,
};

Long host_call(Long number, const UWord arguments[6])
{
	Long result = -VKI_EINTR;

	for (int tries = 0; result == -VKI_EINTR && tries < INTERRUPTION_LIMIT; tries++) {
		register UWord r10 __asm__("r10") = arguments[3];
		register UWord r8 __asm__("r8") = arguments[4];
		register UWord r9 __asm__("r9") = arguments[5];

		__asm__ volatile("syscall"
				 : "=a"(result)
				 : "a"(number), "D"(arguments[0]), "S"(arguments[1]),
				   "d"(arguments[2]), "r"(r10), "r"(r8), "r"(r9)
				 : "rcx", "r11", "memory");
	}
	return result;
}

ULong host_clock(Int clock)
{
	struct vki_timespec now = { 0 };

	SYSTEM_CALL(__NR_clock_gettime, clock, (UWord)&now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* The id is made as clock_getcpuclockid(3) makes it. */
ULong host_process_time(UInt pid)
{
	return host_clock((Int)(~pid << 3 | CPU_CLOCK_OF_SCHEDULER));
}

void host_read_text(const HChar *path, HChar *text, SizeT size)
{
	Long fd = SYSTEM_CALL(__NR_open, (UWord)path, O_RDONLY | O_CLOEXEC);
	Long length = fd < 0 ? 0 : SYSTEM_CALL(__NR_read, fd, (UWord)text, size - 1);

	text[length < 0 ? 0 : length] = 0;
	if (fd >= 0)
		SYSTEM_CALL(__NR_close, fd);
}

ULong host_run_delay(void)
{
	HChar text[80];

	host_read_text("/proc/thread-self/schedstat", text, sizeof(text));

	const HChar *second_field = VG_(strchr)(text, ' ');

	return second_field ? VG_(strtoull10)(second_field, NULL) : 0;
}

HChar host_thread_state(UInt pid, UInt tid)
{
	HChar path[48], text[64];

	VG_(sprintf)(path, "/proc/%u/task/%u/stat", pid, tid);
	host_read_text(path, text, sizeof(text));

	const HChar *end_of_name = VG_(strrchr)(text, ')');

	if (end_of_name)
		return end_of_name[2];
	/* /proc is out of reach after a chroot. */
	return SYSTEM_CALL(__NR_tgkill, pid, tid, 0) == -VKI_ESRCH ? 'X' : 'S';
}

Bool program_read(Addr address, void *ret, SizeT size)
{
	if (!VG_(am_is_valid_for_client)(address, size, VKI_PROT_READ))
		return False;
	VG_(memcpy)(ret, (const void *)address, size);
	return True;
}
