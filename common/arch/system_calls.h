/* Kinds of x86-64 system calls. BPF programs include this too. */
#pragma once

#include <asm/unistd_64.h>
#include <stdbool.h>
#include <stdint.h>

static inline bool is_epoll_call(uint64_t call)
{
	return call == __NR_epoll_wait || call == __NR_epoll_pwait || call == __NR_epoll_pwait2;
}

static inline bool is_poll_call(uint64_t call)
{
	return is_epoll_call(call) || call == __NR_poll || call == __NR_ppoll ||
	       call == __NR_select || call == __NR_pselect6;
}

/* Libraries wait for a socket with a timeout by polling that socket alone. */
static inline bool is_poll_of_one(uint64_t call, uint64_t second_argument)
{
	return (call == __NR_poll || call == __NR_ppoll) && second_argument == 1;
}

static inline bool is_receiving_call(uint64_t call)
{
	return call == __NR_read || call == __NR_readv || call == __NR_recvfrom ||
	       call == __NR_recvmsg || call == __NR_recvmmsg;
}

static inline bool is_sending_call(uint64_t call)
{
	return call == __NR_write || call == __NR_writev || call == __NR_sendto ||
	       call == __NR_sendmsg || call == __NR_sendmmsg || call == __NR_sendfile;
}

/* Whether the call's first argument is the descriptor that it waits for. */
static inline bool is_descriptor_call(uint64_t call)
{
	return is_receiving_call(call) || is_sending_call(call) || call == __NR_pread64 ||
	       call == __NR_pwrite64 || call == __NR_preadv || call == __NR_pwritev ||
	       call == __NR_preadv2 || call == __NR_pwritev2 || call == __NR_fsync ||
	       call == __NR_fdatasync || call == __NR_sync_file_range || call == __NR_fallocate ||
	       call == __NR_ftruncate || call == __NR_flock || call == __NR_fcntl ||
	       call == __NR_connect;
}
