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
	CALLEE_SAVED_REGISTERS = 6,
};

enum message_type {
	MESSAGE_TRACE = 1, /* payload: whole packets */
	MESSAGE_EXEC, /* payload: the thread's name */
	MESSAGE_NAME, /* payload: the thread's name */
	MESSAGE_MAPPING, /* payload: the path. The sender waits for a mapping_reply. */
	MESSAGE_CODE, /* payload: the bytes at `address`. The sender waits for an empty reply. */
	MESSAGE_CONNECTION, /* carries the connection of a child that is about to be forked */
	MESSAGE_THREAD_START,
	MESSAGE_THREAD_EXIT,
	MESSAGE_PROCESS_ENDING, /* this thread, at `address`, takes the others with it */
	MESSAGE_OFF_CPU, /* from `off_cpu.since` until `time` */
	MESSAGE_TRIGGER_REACHED,
	MESSAGE_TRIGGER_RETURNED,
	MESSAGE_KILLED, /* by a signal, at the time of the process's ending */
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
			uint64_t since, preempted;
		} off_cpu;
		struct {
			uint64_t address;
			uint32_t tid, signal;
		} killed;
		struct {
			uint64_t address, stack_pointer, return_address;
			uint64_t arguments[2], callee_saved[CALLEE_SAVED_REGISTERS];
		} call;
	};
};

struct mapping_reply {
	uint32_t has_image; /* else the code must be sent as it runs */
	uint32_t trigger_count;
	uint64_t triggers[REPLY_ADDRESS_LIMIT];
};
