/* The maps that all programs use, and which tasks belong to the target. */
#pragma once

#include "pt-record/bpf/kernel/linux.h"
#include "pt-record/bpf/kernel/protocol.h"

#define INLINE static inline __attribute__((always_inline))
/* A BPF global function, which is verified once: see SHARED_APART in spans/table.h. Verifying is
 * most of the time that a recorder takes to start. */
#define APART __attribute__((noinline))
#define MS 1000000ULL
#define SECOND (1000 * MS)
#define DEEPEST_NAMESPACE 8

/* The recorder sets the number of entries. */
#define SIZED_MAP(name, map_type, key_type, value_type, flags) \
	struct {                                               \
		__uint(type, map_type);                        \
		__uint(key_size, sizeof(key_type));            \
		__uint(value_size, sizeof(value_type));        \
		__uint(max_entries, 1);                        \
		__uint(map_flags, flags);                      \
	} name SEC(".maps")
#define RING(name)                                  \
	struct {                                    \
		__uint(type, BPF_MAP_TYPE_RINGBUF); \
	} name SEC(".maps")

const volatile struct kernel_settings settings SEC(".rodata.settings") = {};

SIZED_MAP(state, BPF_MAP_TYPE_ARRAY, uint32_t, struct kernel_state, BPF_F_MMAPABLE);
SIZED_MAP(cpus, BPF_MAP_TYPE_ARRAY, uint32_t, struct cpu_state, BPF_F_MMAPABLE);
SIZED_MAP(processes, BPF_MAP_TYPE_HASH, uint32_t, struct followed_process, 0);
SIZED_MAP(threads, BPF_MAP_TYPE_HASH, uint32_t, struct followed_thread, 0);
RING(span_ring);
RING(thread_ring);

INLINE void *element(void *array, uint32_t index)
{
	return bpf_map_lookup_elem(array, &index);
}

/* The verifier lets a program compare, hash or pass on only a copy of a pointer. */
INLINE uint64_t address_of(const void *pointer)
{
	uint64_t address;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

/* ---- Ids */

struct ids {
	uint32_t pid, tid; /* 0 for a task that has none in the recorder's namespace */
};

APART uint32_t id_in_namespace(uint64_t address)
{
	struct pid *pid = (void *)address;
	uint32_t deepest = BPF_CORE_READ(pid, level);
	uint8_t *numbers = (uint8_t *)pid + bpf_core_field_offset(struct pid, numbers);

	UNROLLED
	for (uint32_t level = 1; level < DEEPEST_NAMESPACE; level++) {
		struct upid *number = (void *)(numbers + level * bpf_core_type_size(struct upid));

		if (level <= deepest &&
		    BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

INLINE struct ids ids_of(struct task_struct *task)
{
	if (!settings.pid_namespace)
		return (struct ids){ task->tgid, task->pid };
	return (struct ids){ id_in_namespace(
				     (uint64_t)BPF_CORE_READ(task, group_leader, thread_pid)),
			     id_in_namespace((uint64_t)BPF_CORE_READ(task, thread_pid)) };
}

INLINE void name_task(struct task_name *name, struct task_struct *task, struct ids ids)
{
	bool is_hidden = !ids.tid && task->pid;

	name->pid = is_hidden ? UINT32_MAX : ids.pid;
	name->tid = is_hidden ? UINT32_MAX : ids.tid;
	name->words[0] = is_hidden ? 0 : ((const uint64_t *)task->comm)[0];
	name->words[1] = is_hidden ? 0 : ((const uint64_t *)task->comm)[1];
}

/* ---- Following the target */

static const struct followed_thread new_thread SEC(".rodata.new_thread") = {};

static struct followed_thread *add_thread(uint32_t pid, uint32_t tid, uint64_t layout)
{
	bpf_map_update_elem(&threads, &tid, (const void *)&new_thread, BPF_NOEXIST);

	struct followed_thread *thread = bpf_map_lookup_elem(&threads, &tid);

	if (thread) {
		thread->layout = layout;
		thread->pid = pid;
	}
	return thread;
}

/* NULL for a task that is not the target's. A thread that predates the recording is added here. */
INLINE struct followed_thread *thread_of(struct task_struct *task, struct ids ids)
{
	struct followed_thread *thread = ids.tid ? bpf_map_lookup_elem(&threads, &ids.tid) : NULL;

	if (thread && thread->pid == ids.pid)
		return thread;
	if (!ids.tid || !settings.follows_new_threads || (task->flags & PF_EXITING))
		return NULL;

	struct followed_process *process = bpf_map_lookup_elem(&processes, &ids.pid);

	return process && !process->awaits_exec ? add_thread(ids.pid, ids.tid, process->layout)
						: NULL;
}

/* The registers of the task's user code. */
INLINE const struct saved_registers *registers_of(struct task_struct *task)
{
	return (const void *)bpf_task_pt_regs(task);
}

INLINE void order_registers(uint64_t *ret, const struct saved_registers *saved)
{
	ret[GPR_AX] = saved->ax;
	ret[GPR_BX] = saved->bx;
	ret[GPR_CX] = saved->cx;
	ret[GPR_DX] = saved->dx;
	ret[GPR_SI] = saved->si;
	ret[GPR_DI] = saved->di;
	ret[GPR_BP] = saved->bp;
	ret[GPR_SP] = saved->sp;
	ret[GPR_R8] = saved->r8;
	ret[GPR_R9] = saved->r9;
	ret[GPR_R10] = saved->r10;
	ret[GPR_R11] = saved->r11;
	ret[GPR_R12] = saved->r12;
	ret[GPR_R13] = saved->r13;
	ret[GPR_R14] = saved->r14;
	ret[GPR_R15] = saved->r15;
}

/* 0 if it cannot be read without a page fault. */
INLINE uint64_t read_word(uint64_t address)
{
	uint64_t word;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

/* ---- Reporting to the recorder */

/* A rate limit: allows `burst` uses at once, and then one in each `interval`. */
INLINE bool may_spend(uint64_t *spent_until, uint64_t now, uint64_t interval, uint64_t burst)
{
	uint64_t until = *spent_until > now ? *spent_until : now;

	if (until >= now + interval * burst)
		return false;
	*spent_until = until + interval;
	return true;
}

INLINE bool is_fuller_than(void *ring, uint64_t eighths)
{
	return bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) >
	       bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 8 * eighths;
}

/* What is not urgent is read at the recorder's next tick, unless the ring is filling. */
INLINE uint64_t wake_flag(void *ring, bool is_urgent)
{
	return is_urgent || is_fuller_than(ring, 1) ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

INLINE void fill_head(struct record_head *head, enum record_kind kind, struct ids ids, uint64_t now)
{
	*head = (struct record_head){ kind, ids.pid, ids.tid, bpf_get_smp_processor_id(), now };
}

INLINE void send_notice(void *ring, enum record_kind kind, struct ids ids, uint64_t now)
{
	struct record_head head;

	fill_head(&head, kind, ids, now);
	bpf_ringbuf_output(ring, &head, sizeof(head), BPF_RB_FORCE_WAKEUP);
}
