/* What the Valgrind tool and pt-record say to each other. Each traced process has a SOCK_SEQPACKET
 * connection of its own. pt-record closes it to end the tracing, and the program runs on.
 * This header, unlike the rest of the folder, is under the MIT licence. */
#pragma once

#include <stdint.h>

/* The modelled CPU runs one instruction a tick. */
enum {
	MODEL_TICKS_PER_NS = 4,
	MODEL_BUS_RATIO = 40, /* the clock rate in units of 100 MHz */
	MODEL_TICKS_PER_CTC = 160,
	MODEL_MTC_PERIOD = 3,
};

enum {
	MESSAGE_PAYLOAD_LIMIT = 64 * 1024,
	REPLY_ADDRESS_LIMIT = 64,
	GENERAL_REGISTERS = 16,
	SAMPLE_REGISTER_COUNT = 17,
	STACK_COPY_LIMIT = 62 * 1024,
	THREAD_LIMIT = 6000, /* Valgrind follows 30,000 mappings, and a thread takes four */
	TOOL_FAILURE_STATUS = 125,
};

enum message_type {
	MESSAGE_TRACE = 1, /* payload: whole packets */
	MESSAGE_EXEC, /* payload: the thread's name */
	MESSAGE_NAME, /* payload: the thread's name */
	MESSAGE_MAPPING, /* payload: the path. The sender waits for a mapping_reply. */
	MESSAGE_CODE, /* payload: any new bytes at `address`. The sender waits for a reply. */
	MESSAGE_CONNECTION, /* carries the connection of a child that is about to be forked */
	MESSAGE_CLOCK_TABLE, /* carries the file that holds the struct clock_table */
	MESSAGE_THREAD_START,
	MESSAGE_THREAD_EXIT,
	/* The process is about to end, because of this thread, which is at `address`. Payload: a
	 * stack_copy if a signal is the cause and snapshots are taken. */
	MESSAGE_PROCESS_ENDING,
	MESSAGE_BLOCKING, /* it may leave the CPU at `time`. Payload: a stack_copy, or none */
	MESSAGE_RESUMED, /* the thread did leave the CPU, and is back */
	MESSAGE_TIMER_SAMPLE, /* payload: a stack_copy */
	MESSAGE_HIT_SAMPLE, /* payload: a stack_copy. The trigger's message follows. */
	MESSAGE_TRIGGER_REACHED,
	MESSAGE_TRIGGER_RETURNED,
	MESSAGE_KILLED, /* by a signal, at the time of the process's ending */
	MESSAGE_FAULT, /* a signal that may be a crash goes to a handler. Payload: a stack_copy */
	MESSAGE_FAULT_HANDLED, /* the thread has left that handler */
	MESSAGE_FAILED, /* Valgrind has failed, and the process ends. Payload: the reason */
	MESSAGE_RELEASE, /* a TRIGGER_KIND_RELEASE is reached. The sender waits for a reply. */
	MESSAGE_WAKER_SAMPLE, /* a goroutine may be waking a thread. Payload: a stack_copy */
};

/* Times are in ticks. */
struct message {
	uint32_t type, pid, tid, unused;
	uint64_t time;
	uint64_t horizon; /* the process has nothing more to send from before this time */
	union {
		uint64_t address;
		struct {
			uint64_t start, size, offset, device, inode, protection;
		} mapping;
		struct {
			uint32_t pid, tid;
		} parent;
		struct {
			uint64_t time;
			uint32_t cause; /* enum wait_cause, or 0 if it is not known */
			uint32_t by_pid, by_tid;
		} wakeup;
		struct {
			uint64_t address;
			uint32_t tid, signal;
		} killed;
		struct {
			uint64_t address;
			uint32_t signal;
		} fault;
		struct {
			uint64_t address, return_address;
			uint64_t registers[GENERAL_REGISTERS]; /* in the order of a perf sample */
		} call;
	};
};

/* Only as much of `stack` is sent as the thread has. */
struct stack_copy {
	uint64_t registers[SAMPLE_REGISTER_COUNT]; /* rax to rip, then r8 to r15, in perf's order */
	uint8_t stack[STACK_COPY_LIMIT];
};

enum trigger_kind {
	TRIGGER_KIND_ENTRY, /* when calls are timed, its return address is watched */
	TRIGGER_KIND_START,
	TRIGGER_KIND_END,
	TRIGGER_KIND_RELEASE, /* no trigger: Go's runtime may make a goroutine runnable */
};

struct mapping_reply {
	uint32_t has_image; /* else the code must be sent as it runs */
	uint32_t trigger_count;
	uint64_t triggers[REPLY_ADDRESS_LIMIT];
	uint8_t trigger_kinds[REPLY_ADDRESS_LIMIT];
	uint8_t wants_new_code; /* a MESSAGE_CODE before any code that is in no file first runs */
	uint8_t wants_registers; /* exact ones, also in the middle of a function */
	uint8_t wants_memory; /* so the sender of a MESSAGE_TRIGGER_REACHED waits for a reply */
};
