/* Finds what a descriptor refers to: a file's path, or a socket's addresses. Kernel pointers are
 * passed as numbers here. They may be stale, which is safe because a BPF read of a bad address only
 * fails. */
#pragma once

#include "pt-record/bpf/kernel/tasks.h"

#define MOST_PATH_PARTS 24

APART uint64_t file_of(uint64_t task, uint32_t descriptor)
{
	struct fdtable *open = BPF_CORE_READ((struct task_struct *)task, files, fdt);
	uint64_t file = 0;

	if (descriptor < BPF_CORE_READ(open, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(open, fd) + descriptor);
	return file;
}

/* ---- Sockets */

/* 0 once the socket has been closed. */
APART uint64_t inode_of_socket(uint64_t socket)
{
	return BPF_CORE_READ((struct sock *)socket, sk_socket, file, f_inode, i_ino);
}

INLINE struct unix_address *unix_name_of(const struct sock *socket)
{
	return BPF_CORE_READ((struct unix_sock *)socket, addr);
}

INLINE struct sock *unix_peer_of(const struct sock *socket)
{
	return BPF_CORE_READ((struct unix_sock *)socket, peer);
}

INLINE void read_unix_name(struct socket_address *ret, const struct unix_address *name)
{
	uint64_t size = BPF_CORE_READ(name, len) - sizeof(struct sockaddr_un);

	__asm__ volatile("" : "+r"(size));
	if (size > sizeof(ret->bytes))
		return;
	ret->name_size = size;
	bpf_probe_read_kernel(ret->bytes, size,
			      (const uint8_t *)name +
				      bpf_core_field_offset(struct unix_address, name) +
				      sizeof(struct sockaddr_un));
}

INLINE void begin_address(struct socket_address *ret, const struct sock *socket)
{
	ret->family = BPF_CORE_READ(socket, __sk_common.skc_family);
	ret->port = ret->pid = ret->name_size = 0;
}

/* For an internet socket this reads only the port. */
APART int read_local_address(struct socket_address *ret, uint64_t address)
{
	const struct sock *socket = (void *)address;

	if (!ret)
		return 0;
	begin_address(ret, socket);
	if (ret->family == AF_UNIX)
		read_unix_name(ret, unix_name_of(socket));
	else
		ret->port = BPF_CORE_READ(socket, __sk_common.skc_num);
	return 0;
}

APART int read_peer_address(struct socket_address *ret, uint64_t address)
{
	const struct sock *socket = (void *)address;

	if (!ret)
		return 0;
	begin_address(ret, socket);
	if (ret->family == AF_UNIX) {
		struct pid *peer = BPF_CORE_READ(socket, sk_peer_pid);

		ret->pid = settings.pid_namespace ? id_in_namespace((uint64_t)peer)
						  : BPF_CORE_READ(peer, numbers[0].nr);
		read_unix_name(ret, unix_name_of(unix_peer_of(socket)));
		return 0;
	}
	ret->port = __builtin_bswap16(BPF_CORE_READ(socket, __sk_common.skc_dport));
	if (ret->family == AF_INET)
		bpf_core_read(ret->bytes, sizeof(uint32_t), &socket->__sk_common.skc_daddr);
	else if (bpf_core_field_exists(socket->__sk_common.skc_v6_daddr))
		bpf_core_read(ret->bytes, sizeof(struct in6_addr),
			      &socket->__sk_common.skc_v6_daddr);
	return 0;
}

/* ---- Files */

struct path_walk {
	uint64_t dentry, mount;
	uint64_t root_dentry, root_mount; /* the process's root, which differs in a container */
};

INLINE uint64_t mount_of(const struct vfsmount *mount)
{
	return (uint64_t)mount - bpf_core_field_offset(struct mount, mnt);
}

/* Adds one component to the record's path, or crosses a mount. False at the end. */
APART int walk_up(struct wait_object_record *record, struct path_walk *walk)
{
	if (!record || !walk)
		return false;

	struct dentry *dentry = (void *)walk->dentry;
	struct mount *mount = (void *)walk->mount;
	uint64_t parent = (uint64_t)BPF_CORE_READ(dentry, d_parent);
	uint64_t size = *(volatile uint32_t *)&record->path_size;

	if (walk->dentry == walk->root_dentry && walk->mount == walk->root_mount) {
		record->is_whole = true;
		return false;
	}
	if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		walk->dentry = (uint64_t)BPF_CORE_READ(mount, mnt_mountpoint);
		walk->mount = (uint64_t)BPF_CORE_READ(mount, mnt_parent);
		return walk->mount != (uint64_t)mount;
	}
	__asm__ volatile("" : "+r"(size));
	/* A pipe is in no directory. */
	if (parent == walk->dentry || size >= PATH_BYTES)
		return false;

	long length = bpf_probe_read_kernel_str(record->path + size, PATH_BYTES,
						BPF_CORE_READ(dentry, d_name.name));

	record->path_size = size + (length > 0 ? length : 0);
	walk->dentry = parent;
	return length > 0;
}

/* Reports the file or peer that the task waits for. The task is still in that system call. */
APART int send_wait_object(uint64_t address, const struct followed_thread *thread, uint32_t tid,
			   uint64_t left_at, uint64_t now)
{
	struct task_struct *task = (void *)address;
	struct file *file = thread && thread->descriptor && !thread->is_preempted
				    ? (void *)file_of(address, thread->descriptor - 1)
				    : NULL;
	struct wait_object_record *record =
		file && thread && !is_fuller_than(&thread_ring, 6)
			? bpf_ringbuf_reserve(&thread_ring, sizeof(*record), 0)
			: NULL;

	if (!record)
		return 0;
	fill_head(&record->head, RECORD_WAIT_OBJECT, (struct ids){ thread->pid, tid }, now);
	record->left_at = left_at;
	record->peer.family = record->path_size = record->is_whole = 0;
	if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) == S_IFSOCK) {
		struct socket *socket = BPF_CORE_READ(file, private_data);

		read_peer_address(&record->peer, (uint64_t)BPF_CORE_READ(socket, sk));
	} else {
		struct path_walk walk = { (uint64_t)BPF_CORE_READ(file, f_path.dentry),
					  mount_of(BPF_CORE_READ(file, f_path.mnt)),
					  (uint64_t)BPF_CORE_READ(task, fs, root.dentry),
					  mount_of(BPF_CORE_READ(task, fs, root.mnt)) };

		UNROLLED
		for (int i = 0; i < MOST_PATH_PARTS; i++) {
			if (!walk_up(record, &walk))
				break;
		}
	}
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return 0;
}

/* The descriptor that a thread with those registers waits for, plus one; or 0. */
INLINE uint32_t awaited_descriptor(const struct saved_registers *saved)
{
	if (saved->cs == USER32_CS)
		return 0;
	if (is_poll_of_one(saved->system_call, saved->si))
		return (uint32_t)read_word(saved->di) + 1;
	return is_descriptor_call(saved->system_call) ? (uint32_t)saved->di + 1 : 0;
}
