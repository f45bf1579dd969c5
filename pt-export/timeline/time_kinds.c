#include "pt-export/timeline/time_kinds.h"

#include <stdio.h>

#include "pt-export/timeline/stages.h"
#include "pt-export/timeline/system_code.h"

const struct time_kind_words time_kinds[TIME_KIND_COUNT] = {
	[TIME_COMPUTE] = { "-", "compute", "" },
	[TIME_SYSCALL] = { "-", "system call", "" },
	[TIME_SPIN] = { "spin", "spin lock", "spinning on a lock" },
	[TIME_YIELD] = { "yield", "yield", "yielding to others" },
	[TIME_PAGE_FAULTS] = { "page-faults", "page fault", "of page faults" },
	[TIME_INTERRUPT] = { "-", "interrupt", "" },
	[TIME_SIGNAL] = { "signal", "signal handler", "of a signal handler" },
	[TIME_GC] = { "gc", "garbage collection", "of garbage collection" },
	[TIME_SAFEPOINT] = { "safepoint", "safepoint", "at a safepoint" },
	[TIME_LOCK] = { "lock", "lock wait", "waiting for a lock" },
	[TIME_GIL] = { "gil", "wait for the GIL", "waiting for the GIL" },
	[TIME_MONITOR] = { "monitor", "wait for a Java monitor", "waiting for a Java monitor" },
	[TIME_DATABASE_LOCK] = { "db-lock", "wait for a database lock",
				 "waiting for a database lock" },
	[TIME_CONDITION] = { "condition", "wait for a condition", "waiting for a condition" },
	[TIME_FUTEX] = { "futex", "futex wait", "waiting on a futex" },
	[TIME_CHANNEL] = { "channel", "wait for a channel", "waiting for a channel" },
	[TIME_SLEEP] = { "sleep", "sleep", "sleeping" },
	[TIME_IO] = { "io", "wait for I/O", "waiting for I/O" },
	[TIME_POLL] = { "poll", "wait for an event", "waiting for an event" },
	[TIME_JOIN] = { "join", "wait for an exit", "waiting for an exit" },
	[TIME_FAULT] = { "fault", "wait for a page", "waiting for a page" },
	[TIME_STOPPED] = { "stopped", "stopped", "stopped by a signal" },
	[TIME_UPSTREAM] = { "upstream", "wait for another server", "waiting for another server" },
	[TIME_ASIDE] = { "aside", "set aside", "set aside" },
	[TIME_BLOCKED] = { "blocked", "blocked", "blocked" },
	[TIME_PARKED] = { "parked", "parked", "parked" },
	[TIME_PREEMPTED] = { "preempted", "preempted", "preempted" },
	[TIME_THROTTLED] = { "throttled", "throttled", "throttled by its cgroup's CPU quota" },
	[TIME_RECORDER] = { "recorder", "the recorder", "of the recorder's own probes" },
	[TIME_LOST] = { "-", "lost trace", "" },
	[TIME_UNSAMPLED] = { "-", "not sampled", "" },
};

enum rule_flags {
	RULE_NO_TIMEOUT = 1 << 0,
	RULE_RUNS = 1 << 1, /* running in this frame is of this kind too, not only waiting */
	RULE_OVERRIDES = 1 << 2, /* it decides even below another rule's frame */
	/* Where the function must be, since a program may have a `read` or a `select` of its
	 * own. */
	RULE_IN_LIBC = 1 << 3,
	RULE_IN_KERNEL = 1 << 4,
	/* The function never waits. It is in a wait's stack only because it took that stack. */
	RULE_ONLY_RUNS = 1 << 5,
	RULE_OF_STAGE = 1 << 6, /* its own time and all waits below it are of this kind */
	RULE_IN_SYSTEM = RULE_IN_LIBC | RULE_IN_KERNEL,
	RULE_ANYWHERE = RULE_RUNS | RULE_OVERRIDES,
};

/* `names` has globs for functions and system calls, as bare_name spells them. */
static const struct rule {
	enum time_kind kind;
	unsigned flags;
	const char *names;
} rules[] = {
	{ TIME_UPSTREAM, RULE_OF_STAGE, UPSTREAM_FRAME },
	{ TIME_ASIDE, RULE_OF_STAGE, ASIDE_FRAME },
	/* C, C++ and Rust */
	{ TIME_LOCK, RULE_NO_TIMEOUT,
	  "pthread_mutex_lock pthread_rwlock_rdlock pthread_rwlock_wrlock lll_lock_wait* "
	  "*std::sys*::lock_contended* *std::sys*::read_contended* *std::sys*::write_contended*" },
	{ TIME_LOCK, 0,
	  "pthread_mutex_timedlock* pthread_mutex_clocklock* pthread_rwlock_timed??lock* "
	  "pthread_rwlock_clock??lock* flock" },
	{ TIME_BLOCKED, 0, "pthread_mutex_unlock pthread_rwlock_unlock" },
	{ TIME_SPIN, RULE_RUNS, "pthread_spin_lock" },
	{ TIME_YIELD, RULE_RUNS | RULE_IN_SYSTEM, "sched_yield" },
	{ TIME_CONDITION, RULE_NO_TIMEOUT, "pthread_cond_wait pthread_barrier_wait" },
	{ TIME_CONDITION, 0,
	  "pthread_cond_*wait* *::Condvar::wait* *::Condvar>::wait* sem_*wait* semop semtimedop" },
	{ TIME_JOIN, RULE_IN_SYSTEM, "pthread_*join* wait4 waitid waitpid" },
	{ TIME_SLEEP, RULE_IN_SYSTEM, "nanosleep clock_nanosleep sleep usleep" },
	{ TIME_FUTEX, RULE_IN_SYSTEM, "futex futex_waitv" },
	{ TIME_POLL, RULE_IN_SYSTEM, "epoll_wait epoll_pwait* poll ppoll select pselect pselect6" },
	{ TIME_IO, RULE_IN_SYSTEM,
	  "read write readv writev pread pwrite pread64 pwrite64 preadv* pwritev* recv send "
	  "recvfrom sendto recv*msg send*msg sendfile* accept accept4 connect fsync fdatasync "
	  "msync sync_file_range splice io_uring_enter io_getevents io_schedule" },
	/* The kernel */
	{ TIME_STOPPED, RULE_IN_KERNEL | RULE_OVERRIDES, "do_signal_stop ptrace_stop" },
	{ TIME_RECORDER, RULE_IN_KERNEL | RULE_ANYWHERE,
	  "asm_exc_int3 asm_exc_debug uprobe uretprobe uprobe_notify_resume perf_pending_*" },
	{ TIME_RECORDER, RULE_IN_KERNEL | RULE_ONLY_RUNS,
	  "perf_swevent_* perf_tp_event perf_trace_* perf_event_task_sched_* bpf_trace_run*" },
	/* Go */
	{ TIME_LOCK, 0,
	  "sync.(?Mutex).Lock sync.(?Mutex).lockSlow internal/sync.(?Mutex).lockSlow "
	  "sync.(?RWMutex).Lock sync.(?RWMutex).RLock *sync.runtime_Semacquire*Mutex*" },
	{ TIME_CONDITION, 0, "sync.(?Cond).Wait sync.(?WaitGroup).Wait" },
	{ TIME_CHANNEL, 0, "runtime.chanrecv* runtime.chansend* runtime.selectgo" },
	{ TIME_SLEEP, 0, "time.Sleep syscall.Nanosleep" },
	{ TIME_IO, 0,
	  "internal/poll.(?FD).* internal/poll.runtime_pollWait syscall.[Rr]ead syscall.[Ww]rite "
	  "syscall.[Pp]read syscall.[Pp]write syscall.Fsync syscall.Fdatasync" },
	{ TIME_POLL, 0, "runtime.netpoll" },
	{ TIME_JOIN, 0, "os.(?Process).[Ww]ait syscall.[Ww]ait4" },
	{ TIME_YIELD, RULE_RUNS, "runtime.Gosched runtime.gosched_m" },
	{ TIME_GC, RULE_ANYWHERE,
	  "runtime.GC runtime.gcStart* runtime.gcAssistAlloc* runtime.gcBgMarkWorker* "
	  "runtime.gcMarkDone* runtime.deductSweepCredit" },
	{ TIME_SAFEPOINT, RULE_RUNS, "runtime.stopTheWorld*" },
	/* CPython */
	{ TIME_GIL, 0, "take_gil* PyEval_RestoreThread PyEval_AcquireThread PyGILState_Ensure" },
	{ TIME_LOCK, 0, "PyThread_acquire_lock*" },
	{ TIME_GC, RULE_ANYWHERE, "gc_collect* PyGC_Collect Py_RunGC" },
	/* HotSpot */
	{ TIME_MONITOR, 0,
	  "*Runtime*::monitorenter* SharedRuntime::complete_monitor_locking_C "
	  "ObjectSynchronizer::enter* ObjectMonitor::enter*" },
	{ TIME_CONDITION, 0, "JVM_MonitorWait Unsafe_Park" },
	{ TIME_SLEEP, 0, "JVM_Sleep*" },
	{ TIME_GC, RULE_ANYWHERE,
	  "JVM_GC VM_*Collect*::doit* VM_G1*::doit* VM_ParallelGC*::doit* VM_Shenandoah*::doit* "
	  "VM_Z*::doit* *Heap::do_collection_pause *Heap::satisfy_failed_allocation" },
	{ TIME_SAFEPOINT, RULE_ANYWHERE, "SafepointSynchronize::block" },
	{ TIME_SAFEPOINT, RULE_RUNS, "VMThread::execute" },
	{ TIME_LOCK, 0, "*java.util.concurrent.locks.*Lock.lock* *ReentrantLock$Sync.lock*" },
	/* V8 and OCaml */
	{ TIME_GC, RULE_ANYWHERE,
	  "v8::internal::Heap::Collect*Garbage* v8::internal::IncrementalMarking::Advance* "
	  "caml_garbage_collection caml_call_gc caml_gc_* caml_empty_minor_heap* "
	  "caml_major_collection_slice" },
	/* PostgreSQL, InnoDB and MongoDB */
	{ TIME_DATABASE_LOCK, 0,
	  "XactLockTableWait MultiXactIdWait LockTuple LockRelation* LockAcquire* ProcSleep "
	  "lock_wait lock_wait_suspend_thread MDL_wait::timed_wait "
	  "mongo::Lock::*Lock::[A-Z]*Lock mongo::Locker*::lock* mongo::Locker*::_lockComplete" },
	{ TIME_LOCK, 0, "LWLockAcquire*" },
	{ TIME_SPIN, RULE_RUNS, "s_lock" },
	{ TIME_SLEEP, 0, "pg_sleep mongo::Interruptible::sleepFor" },
};

/* A label's entry in classifier.rules is 0 until it is looked up. */
enum {
	ENTRY_NO_RULE = 1,
	ENTRY_FIRST_RULE,
	ENTRY_IN_CPYTHON = 0x80
};

void classifier_free(struct classifier *classifier)
{
	array_free(&classifier->rules);
}

/* Copies `name` without glibc's and the kernel's prefixes, its symbol version or its parameters. */
static void bare_name(char *bare, size_t size, const char *name)
{
	static const char *const prefixes[] = { "GI_", "libc_", "new_", "x64_sys_", "sys_" };

	for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
		name += strspn(name, "_");
		name += starts_with(name, prefixes[i]) ? strlen(prefixes[i]) : 0;
	}
	/* Go has a method's receiver in parentheses. */
	snprintf(bare, size, "%.*s", (int)strcspn(name, strstr(name, ".(") ? "@" : "@("), name);
}

static uint8_t look_up(const struct labels *labels, const struct label *label)
{
	const char *object = path_last_part(labels_text(labels, label->object));
	bool is_syscall = label->kind == LABEL_SYSCALL;
	unsigned where = is_syscall || is_kernel_code(labels, label)		 ? RULE_IN_KERNEL
			 : matches_any("libc[.-]* libpthread* ld-musl*", object) ? RULE_IN_LIBC
										 : 0;
	uint8_t entry = matches_any("libpython* python python[23]*", object) ? ENTRY_IN_CPYTHON : 0;
	char name[128];

	bare_name(name, sizeof(name),
		  labels_text(labels, is_syscall ? label->detail : label->name));
	for (size_t i = 0; i < COUNT_OF(rules); i++) {
		if (rules[i].flags & RULE_OF_STAGE
			    ? starts_with(name, rules[i].names)
			    : (!(rules[i].flags & RULE_IN_SYSTEM) || rules[i].flags & where) &&
				      matches_any(rules[i].names, name))
			return entry | (ENTRY_FIRST_RULE + i);
	}
	return entry | ENTRY_NO_RULE;
}

static void apply_rule(struct stack_kind *kind, const struct rule *rule)
{
	bool says_more = kind->waiting != rule->kind &&
			 (kind->waiting != TIME_GC || rule->kind != TIME_SAFEPOINT);

	if (rule->flags & RULE_OF_STAGE) {
		kind->own = kind->waiting = rule->kind;
		return;
	}
	if (rule->flags & RULE_ONLY_RUNS) {
		kind->own = rule->kind;
		return;
	}
	if (kind->waiting && !(rule->flags & RULE_OVERRIDES && says_more))
		return;
	/* CPython uses timed condition waits only for its GIL, and a stripped CPython has no symbol
	 * for take_gil. */
	kind->waiting = kind->is_in_cpython && rule->kind == TIME_CONDITION &&
					!(rule->flags & RULE_NO_TIMEOUT)
				? TIME_GIL
				: rule->kind;
	kind->own = rule->flags & RULE_RUNS ? rule->kind : kind->own;
	kind->has_no_timeout = rule->flags & RULE_NO_TIMEOUT;
	kind->is_at_place = !kind->is_in_kernel;
	kind->is_below_place = kind->is_in_kernel;
}

/* The kind of the slice's self time, given the kind of its stack. */
static enum time_kind kind_of_slice(struct stack_kind kind, const struct label *label)
{
	bool is_plain = kind.own == TIME_COMPUTE || kind.own == TIME_SPIN;
	bool is_futex = time_kind_is_lock(kind.waiting) || kind.waiting == TIME_CONDITION ||
			kind.waiting == TIME_FUTEX;

	switch (label->kind) {
	case LABEL_SYSCALL:
		/* A trace does not show the context switches of every wait. */
		if (is_plain && is_futex && !(label->flags & CALL_SAMPLED))
			return kind.waiting;
		return is_plain ? TIME_SYSCALL : kind.own;
	case LABEL_PAGE_FAULT:
		return kind.own == TIME_GC ? TIME_GC : TIME_PAGE_FAULTS;
	case LABEL_INTERRUPT:
		return is_plain ? TIME_INTERRUPT : kind.own;
	case LABEL_OFF_CPU:
		if (kind.own == TIME_PAGE_FAULTS && kind.waiting != TIME_STOPPED)
			return TIME_FAULT;
		return kind.waiting == TIME_SPIN ? TIME_LOCK : kind.waiting ?: TIME_BLOCKED;
	case LABEL_PARKED:
		return kind.waiting ?: TIME_PARKED;
	case LABEL_SHORT_WAITS:
		return TIME_BLOCKED;
	case LABEL_UNSAMPLED:
		return TIME_UNSAMPLED;
	case LABEL_GAP:
	case LABEL_UNTRACED:
		return TIME_LOST;
	default:
		return kind.own;
	}
}

int stack_kind_extend(struct error *err, struct classifier *classifier, struct stack_kind *kind,
		      uint32_t label_id)
{
	const struct label *label = labels_get(classifier->labels, label_id);

	if (ARRAY_EXTEND(err, &classifier->rules, (size_t)label_id + 1) < 0)
		return -1;

	uint8_t *entry = &classifier->rules.items[label_id];

	*entry = *entry ?: look_up(classifier->labels, label);
	if (label->flags & CALL_SIGNAL)
		*kind = (struct stack_kind){ .own = TIME_SIGNAL };
	if (kind->own == TIME_UPSTREAM)
		kind->own = TIME_COMPUTE;
	kind->is_in_kernel |= label->kind == LABEL_SYSCALL || label->kind == LABEL_INTERRUPT ||
			      label->kind == LABEL_PAGE_FAULT || label->kind == LABEL_OFF_CPU ||
			      label->kind == LABEL_PARKED;
	kind->is_below_place |= kind->is_at_place || kind->is_in_kernel;
	kind->is_at_place = false;
	if ((*entry & ~ENTRY_IN_CPYTHON) >= ENTRY_FIRST_RULE)
		apply_rule(kind, &rules[(*entry & ~ENTRY_IN_CPYTHON) - ENTRY_FIRST_RULE]);
	kind->own = kind_of_slice(*kind, label);
	kind->is_in_cpython = *entry & ENTRY_IN_CPYTHON;
	return 0;
}
