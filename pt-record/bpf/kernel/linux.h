/* The few parts of Linux that the programs read. libbpf finds their offsets in the running kernel.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define RELOCATED __attribute__((preserve_access_index))

#define PF_EXITING 0x4
#define TASK_RUNNING 0
#define TASK_WAKING 0x200
#define USER32_CS 0x23

struct ns_common {
	unsigned int inum;
} RELOCATED;

struct pid_namespace {
	struct ns_common ns;
} RELOCATED;

struct upid {
	int nr;
	struct pid_namespace *ns;
} RELOCATED;

struct pid {
	unsigned int level;
	struct upid numbers[1];
} RELOCATED;

struct mm_struct {
	unsigned long start_stack;
} RELOCATED;

struct thread_struct {
	unsigned long fsbase;
} RELOCATED;

typedef struct {
	int counter;
} RELOCATED atomic_t;

struct signal_struct {
	atomic_t live;
} RELOCATED;

struct uprobe_task {
	unsigned long vaddr, xol_vaddr;
	void *active_uprobe;
} RELOCATED;

struct task_struct {
	struct uprobe_task *utask;
	unsigned int __state, flags, ptrace;
	void *stack;
	int pid, tgid;
	char comm[16];
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct mm_struct *mm;
	struct signal_struct *signal;
	struct thread_struct thread;
} RELOCATED;

struct sigaction {
	void *sa_handler;
} RELOCATED;

struct k_sigaction {
	struct sigaction sa;
} RELOCATED;

struct bpf_iter__task {
	void *meta;
	struct task_struct *task;
} RELOCATED;

/* struct pt_regs, whose layout is part of the ABI. */
struct saved_registers {
	uint64_t r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	uint64_t system_call; /* -1 after an interrupt or a fault */
	uint64_t ip;
	uint16_t cs, unused[3];
	uint64_t flags, sp, ss;
};
