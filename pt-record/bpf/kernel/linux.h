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
#define USER32_CS 0x23
#define ENOSYS 38
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define MSG_PEEK 0x2
#define MSG_ERRQUEUE 0x2000
#define RCV_SHUTDOWN 1
#define S_IFMT 0170000
#define S_IFSOCK 0140000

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

struct list_head {
	struct list_head *next;
} RELOCATED;

struct hlist_node {
	struct hlist_node *next;
} RELOCATED;

struct hlist_head {
	struct hlist_node *first;
} RELOCATED;

struct qstr {
	const unsigned char *name;
} RELOCATED;

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
} RELOCATED;

struct vfsmount {
	struct dentry *mnt_root;
} RELOCATED;

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
} RELOCATED;

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
} RELOCATED;

struct inode {
	unsigned short i_mode;
	unsigned long i_ino;
} RELOCATED;

struct file {
	struct path f_path;
	struct inode *f_inode;
	void *private_data;
	struct hlist_head *f_ep;
} RELOCATED;

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
} RELOCATED;

struct files_struct {
	struct fdtable *fdt;
} RELOCATED;

struct fs_struct {
	struct path root;
} RELOCATED;

struct epitem {
	struct eventpoll *ep;
	struct hlist_node fllink;
} RELOCATED;

struct wait_queue_head {
	struct list_head head;
} RELOCATED;

struct socket_wq {
	struct wait_queue_head wait;
} RELOCATED;

struct socket {
	struct file *file;
	struct sock *sk;
	struct socket_wq wq;
} RELOCATED;

struct in6_addr {
	int words[4];
};

struct sock_common {
	uint32_t skc_daddr;
	uint16_t skc_dport, skc_num;
	unsigned short skc_family;
	struct in6_addr skc_v6_daddr;
} RELOCATED;

struct sk_buff_head {
	uint32_t qlen;
} RELOCATED;

struct sock {
	struct sock_common __sk_common;
	struct sk_buff_head sk_receive_queue;
	uint16_t sk_type;
	uint8_t sk_shutdown;
	uint32_t sk_max_ack_backlog;
	struct pid *sk_peer_pid;
	struct socket *sk_socket;
} RELOCATED;

struct tcp_sock {
	uint32_t rcv_nxt, copied_seq, data_segs_out, snd_nxt, write_seq;
	uint64_t first_tx_mstamp;
} RELOCATED;

struct refcount_struct {
	atomic_t refs;
} RELOCATED;

struct sockaddr_un {
	unsigned short sun_family;
};

struct unix_address {
	struct refcount_struct refcnt;
	int len;
	struct sockaddr_un name[];
} RELOCATED;

struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
} RELOCATED;

struct sched_entity {
	uint64_t sum_exec_runtime;
} RELOCATED;

struct task_struct {
	struct sched_entity se;
	struct files_struct *files;
	struct fs_struct *fs;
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
