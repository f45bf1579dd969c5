/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Hooks into the two ways in which Valgrind's core makes a system call for the program, so that a
 * wait is timed in both.
 *
 * If the core thinks that a call may block, it lets other threads run and signals in. Otherwise it
 * keeps its lock. It is wrong about some calls, such as io_uring_enter and F_OFD_SETLKW. */
#include "pt-record/engines/valgrind/tool/tool.h"

#include <libvex_guest_amd64.h>
#include <pub_tool_libcproc.h>

#include "pt-record/engines/valgrind/tool/override.h"
#include "pt-record/engines/valgrind/tool/waits.h"

enum {
	/* Of the core's enum ThreadStatus. */
	STATUS_IN_SYSTEM_CALL = 3,
	STATUS_YIELDING = 4,
	/* SsHandToKernel and SfMayBlock, of its priv_types_n_macros.h. */
	CALL_GOES_TO_KERNEL = 2,
	CALL_MAY_BLOCK = 1 << 1,
	CALL_NUMBER_LIMIT = 1024,
};

/* The core's SyscallTableEntry. */
struct call_handlers {
	void (*before)(ThreadId id, void *layout, void *arguments, const Int *status, UWord *flags);
	void *after;
};

extern ThreadId VG_(lwpid_to_vgtid)(Int tid);

static const struct call_handlers *core_handlers[CALL_NUMBER_LIMIT];
/* The thread that holds the lock and is on its way to the kernel, or NULL. */
static struct waiter *_Atomic caller;

/* ---- Choosing the way */

static void before_call(ThreadId id, void *layout, void *arguments, const Int *status, UWord *flags)
{
	struct waiter *waiter = threads_waiter(id);
	const struct syscall *call = &waiter->call;

	/* The core makes some calls, such as mmap, within its handler. */
	caller = call->blocking == NEVER_BLOCKS ? NULL : waiter;
	core_handlers[call->number]->before(id, layout, arguments, status, flags);
	if (*status != CALL_GOES_TO_KERNEL)
		caller = NULL;
	else if (syscall_may_wait_for_others(call))
		*flags |= CALL_MAY_BLOCK;
}

OVERRIDE(const struct call_handlers *, vgModuleLocal_get_linux_syscall_entry, UInt number)
{
	static struct call_handlers ours[CALL_NUMBER_LIMIT];
	const struct call_handlers *theirs = __real_vgModuleLocal_get_linux_syscall_entry(number);

	if (!theirs || number >= CALL_NUMBER_LIMIT)
		return theirs;
	core_handlers[number] = theirs;
	ours[number] = (struct call_handlers){ before_call, theirs->after };
	return &ours[number];
}

/* ---- With the lock */

/* The core's own calls come here too, and those of threads that wait for the lock. */
OVERRIDE(SysRes, vgPlain_do_syscall, UWord number, UWord a, UWord b, UWord c, UWord d, UWord e,
	 UWord f, UWord g, UWord h)
{
	struct waiter *waiter = caller;

	if (!waiter || waiter->call.number != number ||
	    waiter->slot->tid != SYSTEM_CALL(__NR_gettid, 0))
		return __real_vgPlain_do_syscall(number, a, b, c, d, e, f, g, h);
	caller = NULL;
	waits_begin_with_lock(waiter);

	SysRes result = __real_vgPlain_do_syscall(number, a, b, c, d, e, f, g, h);

	waits_leave_kernel(waiter);
	return result;
}

/* ---- Without it */

/* The core gives up its lock, makes the call, and takes the lock again. A signal takes the thread
 * from the call straight to the last step. */
OVERRIDE(void, vgPlain_release_BigLock, ThreadId id, Int status, const HChar *who)
{
	caller = NULL;
	threads_select(id);
	if (status == STATUS_IN_SYSTEM_CALL)
		waits_begin(threads_waiter(id));
	__real_vgPlain_release_BigLock(id, status, who);
}

OVERRIDE(UWord, vgModuleLocal_do_syscall_for_client_WRK, Word number, VexGuestAMD64State *registers,
	 const vki_sigset_t *mask, vki_sigset_t *saved_mask, Word mask_size)
{
	ThreadId id = VG_(lwpid_to_vgtid)(VG_(gettid)());

	/* The process began to end while the thread waited for its turn, so no signal will come. */
	if (VG_(is_exiting)(id)) {
		registers->guest_RAX = -VKI_EINTR;
		return 0;
	}
	waits_enter_kernel(threads_waiter(id));

	UWord failure = __real_vgModuleLocal_do_syscall_for_client_WRK(number, registers, mask,
								       saved_mask, mask_size);

	registers->guest_RAX = waits_return(threads_waiter(id), (Long)registers->guest_RAX, mask);
	return failure;
}

OVERRIDE(void, vgPlain_acquire_BigLock, ThreadId id, const HChar *who)
{
	if (threads_waiter(id))
		waits_leave_kernel(threads_waiter(id));
	__real_vgPlain_acquire_BigLock(id, who);
}

void core_unlock(ThreadId id)
{
	__real_vgPlain_release_BigLock(id, STATUS_YIELDING, "pt-record");
}

void core_lock(ThreadId id)
{
	__real_vgPlain_acquire_BigLock(id, "pt-record");
}
