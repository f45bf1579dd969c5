/* What /proc says about other processes. They may be gone at any moment. */
#pragma once

#include "pt-record/settings/settings.h"
#include "pt-record/sideband/processes.h"

struct proc_path {
	char text[96];
};

PRINTF_LIKE(2) struct proc_path proc_path(uint32_t pid, const char *format, ...);

/* These give UNKNOWN_ID if the process is gone. */
uint32_t proc_process_of_thread(uint32_t tid);
uint32_t proc_owner(uint32_t pid);
uint32_t proc_effective_user(uint32_t pid);
uint32_t proc_parent(uint32_t pid);
/* The pid that the process itself sees, which differs in a container. */
uint32_t proc_inner_pid(uint32_t pid);
/* How many seccomp filters it has. Strict mode gives UINT32_MAX. */
uint32_t proc_seccomp_filters(uint32_t pid);
/* In nanoseconds, as of the scheduler's last look at the thread; 0 if that is not known. */
uint64_t proc_cpu_time(uint32_t pid, uint32_t tid);
/* Whether another process than this one is ptracing it. */
bool proc_is_debugged(uint32_t pid);
/* These two need no right to trace the process. A process that is ending has no memory. */
bool proc_has_memory(uint32_t pid);
bool proc_have_same_name(uint32_t pid, uint32_t other);
/* On CLOCK_REALTIME; 0 if the process is gone. */
uint64_t proc_start_time(uint32_t pid);
/* Whether the kernel makes all of its readable memory executable, as for old 32-bit programs. */
bool proc_reading_implies_exec(uint32_t tid);
/* False for a zombie, a kernel thread, and a thread that this user may not trace. */
bool proc_is_live(uint32_t tid);
/* A thread through which to read the process. A main thread that has exited shows nothing. */
uint32_t proc_live_thread(uint32_t pid);

/* Each adds nothing if the process is gone. */
int proc_list_processes(struct error *err, id_list *pids);
/* False inside a container, where other processes have no ids. */
bool proc_sees_all_processes(void);
int proc_list_threads(struct error *err, uint32_t pid, id_list *tids);
int proc_list_descriptors(struct error *err, uint32_t tid, id_list *numbers);
/* The COMM and MMAP2 records that the process would have caused, with time 0. */
int proc_describe(struct error *err, uint32_t pid, struct record_list *records);
/* Only the MMAP2 records, as the thread sees them. */
int proc_describe_code(struct error *err, uint32_t pid, uint32_t tid, struct record_list *records);
/* The code that is mapped now. `ret` points into `table`, which starts empty. */
int proc_read_code(struct error *err, uint32_t pid, struct processes *table,
		   struct code_ranges *ret);
/* Quoted for a shell. */
int proc_append_command_line(struct error *err, uint32_t pid, struct buffer *line);

/* NULL if it cannot be had. */
struct elf_file *proc_copy_vdso(const struct sideband_record *mapping);

/* Whether a signal such as SIGSTOP has stopped the thread. */
bool proc_is_stopped(uint32_t pid, uint32_t tid);
/* The wait status of a process that has ended and is not reaped yet; else -1. */
int proc_zombie_status(uint32_t pid);
