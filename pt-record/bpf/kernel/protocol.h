/* What the BPF programs and the recorder share: settings, maps and records. Times are on
 * CLOCK_MONOTONIC, and ids are those of the recorder's pid namespace. */
#pragma once

#include "pt-record/spans/idle_waits.h"

#define NAME_SIZE 16
#define KERNEL_FRAMES 64
#define USER_FRAMES 127
#define GOROUTINE_FRAMES 96
/* Enough kernel frames to reach from a wake-up to the function that sent a packet. */
#define WAKER_FRAMES 40
#define KEPT_RUNS 8
/* A shorter time in the run queue is the cost of switching, and is blamed on no other task. */
#define SHORTEST_QUEUEING 50000
#define WAIT_CLASSES 64 /* one for each power of two that a length can have */
#define STACK_PAGE 4096
/* The probe for a call's end may lie this many returns further on, and this far up the stack. */
#define MOST_RETURN_STEPS 4
#define RETURN_STACK_BYTES 1024
/* The first buffers of the pool are for stacks that are sent at once. */
#define BUFFERS_PER_CPU 2
/* The budgets of the probes that see goroutines released: the nanoseconds that one hit costs on one
 * CPU and on all, and the number of hits allowed in a burst. */
#define SHORTEST_RELEASE_INTERVAL 20000ULL
#define RELEASE_INTERVAL 200000ULL
#define RELEASE_BURST 2000
#define AWAITED_RELEASE_BURST 50000
#define RECENT_RELEASES 1024
#define MOST_PORTS 8
#define SOCKET_SLOTS 16384
/* A reply that is held back for about a second, while its thread is free, is taken for a long
 * poll. */
#define SHORTEST_LONG_POLL 900000000ULL
#define PATH_BYTES 256

/* Fixed before the programs are loaded. */
struct kernel_settings {
	uint64_t fault_signals; /* a bit for each */
	uint32_t pid_namespace; /* its inode, or 0 for the initial namespace */
	uint32_t cpu_count, buffer_count;
	uint32_t stack_size; /* bytes of user stack to copy */
	uint32_t wanted_arguments; /* a bit for each */
	uint32_t string_count;
	uint8_t string_arguments[ARGUMENT_LIMIT];
	uint8_t key_arguments[2]; /* the argument numbers at a start and at an end, if `has_key` */
	uint16_t ports[MOST_PORTS]; /* of the requests to time; all, if the first is 0 */
	bool follows_new_threads; /* and new child processes */
	bool takes_samples, watches_waits, watches_wakeups, watches_handlers, watches_releases;
	bool keeps_every_wait; /* but not the stack of every wait */
	bool keeps_return_stacks;
	bool has_trigger, may_use_uprobes, has_key;
	bool finds_stuck_spans;
	bool watches_sockets, watches_idle_waits; /* for a trigger that names no code */
};

/* Both sides write this, through a mapping. */
struct kernel_state {
	/* Written by the recorder. */
	uint64_t threshold;
	uint64_t told_before; /* `flush` reports the waits that began before this time */
	uint32_t sampled_below; /* an ordinary span is reported if a random number is below this */
	bool is_hot; /* see enum probe_phase */
	bool learns_returns; /* report return addresses even where `ret` is watched */
	bool uses_breakpoints; /* or else uprobes; hits of the other kind start no span */
	bool has_goroutines;
	bool awaits_release; /* a span that is nearly slow is parked */
	/* Busy spans are timed until `times_requests` is set. If `may_time_requests` is set, the
	 * kernel sets it when the target begins to serve. */
	bool times_requests, may_time_requests;
	bool has_exchanges; /* the target has sent a request to another server */
	uint64_t started_at;

	/* Written by the kernel. Each budget holds the time until which it is spent: see
	 * may_spend. */
	uint64_t lost_stacks __attribute__((aligned(64))), lost_waits;
	uint64_t wait_budget, slow_budget, sampled_budget, hit_budget, fault_budget;
	uint64_t waker_budget; /* for the stacks of goroutines that wake threads */
	uint64_t class_budgets[2][WAIT_CLASSES]; /* outside and inside spans */
	/* The first is for hits, the others for stacks. */
	uint64_t release_budget, span_release_budget, other_release_budget;
	struct recent_release {
		uint64_t key, time;
	} recent_releases[RECENT_RELEASES]; /* by a hash of the goroutine's span_key */
	bool has_too_many_releases; /* the recorder clears it */
	bool has_pool; /* a thread that reads no requests has answered one */
};

struct task_name {
	uint32_t pid, tid;
	union {
		char name[NAME_SIZE];
		uint64_t words[2]; /* copying two words is cheaper than calling a BPF helper */
	};
};

struct cpu_run {
	uint64_t start, end;
	struct task_name task;
};

struct cpu_state {
	struct span_counts counts, busy_counts;
	struct cpu_run runs[KEPT_RUNS]; /* the runs that are longest for their age */
	uint64_t switched_at, release_budget, exchange_budget, arrival_budget;
	bool lacks_timer;
} __attribute__((aligned(64)));

struct followed_process {
	uint64_t layout; /* the same for processes that have their code at the same addresses */
	uint64_t awaits_exec; /* it still runs the recorder's code */
};

struct followed_thread {
	uint64_t layout;
	uint64_t latest_span; /* the span_key of the span that it began last */
	uint64_t left_at; /* when it left the CPU; 0 while it runs, or if that was not seen */
	uint64_t untold; /* equals `left_at` until this wait's start is reported; then 0 */
	uint64_t woken_at;
	uint64_t cpu_time; /* all that it had used when it left the CPU; 0 while it runs */
	uint64_t waiting_span; /* the key of the span that it left the CPU in, or 0 */
	uint64_t summed_since, summed;
	struct task_name waker; /* or the task that preempted it */
	uint32_t pid, left_cpu;
	uint32_t buffer; /* the index, plus one, of the buffer that holds its stack */
	bool has_switched, is_preempted, left_to_idle, is_traced;
	bool is_kept, has_told_wake, was_woken_in_interrupt;
	bool is_idle_in_go; /* it waits for a goroutine to run, or is the runtime's monitor */
	bool awaits_input; /* it blocked for a descriptor, and not in an event loop's poll */
	bool is_idle; /* in the sense of idle_waits.h */
	uint32_t descriptor; /* the descriptor that it waits for, plus one */
	uint64_t blocked_at; /* 0 unless it is blocked */
	uint64_t socket; /* of the request that is its latest span */
	uint64_t sending_at; /* the first delivery or switch during its write to `sending_to` */
	uint64_t sending_to; /* a descriptor, which need not be a socket */
	struct turns turns;
	struct helper helper;
	struct idle_waits idle_waits;
};

/* ---- Sockets */

struct socket_address {
	uint16_t family, port;
	uint32_t pid; /* of a Unix socket's client */
	uint8_t bytes[108]; /* an address, or a Unix socket's name */
	uint32_t name_size;
};

/* The connection of the request whose span has the same index. */
struct connection {
	uint64_t socket, inode;
	struct socket_address local, peer;
};

/* The target has connected or sent to another server. */
struct exchange {
	uint64_t socket, inode;
	uint64_t since; /* 0 once the other server has answered */
	uint32_t pid, tid;
	struct socket_address peer;
};

/* When a probe applies. The trigger is HOT while it is called often: a probe's own cost matters
 * then, and seeing everything matters otherwise. */
enum probe_phase {
	PHASE_ALWAYS,
	PHASE_COLD,
	PHASE_HOT,
};

/* The `probes` map is keyed by a uprobe's cookie, or a breakpoint's address. A breakpoint with no
 * entry is at a return address, and uses the entry with this key. */
#define ANY_RETURN_ADDRESS 0

struct probe {
	uint64_t stray_hits;
	uint64_t layout; /* if not 0, processes with another layout may have other code here */
	int32_t slot_offset; /* of the call's return address, from the stack pointer */
	/* Of the probe, from its site and from its function. */
	uint32_t site_offset, function_offset;
	/* For a release probe: a function of Go's runtime, as an offset from the probe. It is the
	 * function that runs timers, or with `is_in_scheduler` the one in which goroutines wait for
	 * the network. */
	int32_t witness_offset;
	uint32_t witness_size;
	bool is_in_scheduler;
	uint8_t kind, phase; /* enum probe_kind, enum probe_phase */
	bool is_in_go, is_stepped, strings_have_lengths;
	bool may_tail_call, jumps_back, has_watched_returns;
	struct operand arguments[ARGUMENT_LIMIT];
};

/* An entry of the `returns` map, which is keyed by return_key. The probe for a call's end may lie
 * beyond further returns, so the entry for one return address may only lead on to the entry for the
 * next. */
struct return_step {
	uint64_t reported_at;
	uint32_t next_slot; /* from this return address to the next; 0 at the last step */
	uint32_t is_watched;
};

static inline uint64_t return_key(uint64_t previous, uint64_t return_address)
{
	uint64_t key = (previous * 31 + return_address) * 0x9e3779b97f4a7c15;

	return key ^ key >> 29;
}

/* ---- Records. The kinds before RECORD_NEEDS_TIMER go to span_ring, which is read first. */

enum record_kind {
	RECORD_SPAN = 1,
	RECORD_REQUEST,
	RECORD_EXCHANGE,
	RECORD_RETURN, /* a call has begun whose return address is not watched */
	RECORD_TRACED, /* a debugger attached or detached; only the head */
	RECORD_TOO_MANY_RELEASES, /* only the head */
	RECORD_NEEDS_TIMER, /* the head's CPU needs a timer; only the head */
	RECORD_STACK,
	RECORD_OPEN_WAIT,
	RECORD_ENDED_WAIT,
	RECORD_WAKE,
	RECORD_SUM,
	RECORD_RELEASE,
	RECORD_WAIT_OBJECT,
};

struct record_head {
	uint32_t kind, pid, tid, cpu;
	uint64_t time; /* when it was sent */
};

/* The head describes the span's end. The strings follow. */
struct span_record {
	struct record_head head;
	struct open_span span;
	struct argument_string strings[];
};

struct request_record {
	struct record_head head;
	struct open_span span;
	struct connection connection;
};

/* The head has the time of the answer, and the ids of the thread that asked. */
struct exchange_record {
	struct record_head head;
	uint64_t since;
	struct socket_address peer;
	bool blocked_thread;
	bool had_span; /* that thread was serving a request */
};

/* The head describes the thread that waits. */
struct wait_object_record {
	struct record_head head;
	uint64_t left_at;
	struct socket_address peer; /* its family is 0 for a file */
	uint32_t path_size;
	bool is_whole;
	char path[2 * PATH_BYTES]; /* its components, the last one first, each with a terminator */
};

struct return_record {
	struct record_head head;
	uint64_t site;
	/* From the return address up; zeros past what was read. */
	uint64_t stack[RETURN_STACK_BYTES / sizeof(uint64_t)];
};

enum stack_cause {
	STACK_TIMER,
	STACK_WAIT,
	STACK_HIT,
	STACK_RELEASER,
	STACK_RELEASED,
	STACK_FATAL_SIGNAL,
	STACK_HANDLED_SIGNAL,
};

/* The copy of the stack follows. */
struct stack_record {
	struct record_head head;
	uint64_t owner; /* not 0 while the buffer that holds this record is claimed */
	uint64_t taken_at;
	uint64_t registers[GPR_COUNT], address;
	uint32_t cause, signal;
	uint32_t kernel_chain_size, user_chain_size, stack_size; /* in bytes */
	uint32_t goroutine_chain_length;
	bool is_32_bit;
	bool knows_goroutine; /* the goroutine is then stored as R14 */
	uint64_t kernel_chain[KERNEL_FRAMES], user_chain[USER_FRAMES];
	uint64_t goroutine_chain[GOROUTINE_FRAMES];
	uint8_t stack[];
};

struct wait_record {
	struct record_head head;
	uint64_t left_at; /* 0 if it is not known, or has been reported already */
	uint32_t left_cpu;
	bool is_preempted;
};

/* The head describes the wait's end. */
struct ended_wait_record {
	struct wait_record wait;
	uint64_t runnable_at; /* or 0 */
	bool has_idled; /* its CPU went idle, although the thread was runnable */
	struct task_name last; /* the task that had that CPU last, as far as is known */
	struct cpu_run runs[KEPT_RUNS]; /* of the CPU that it waited for */
};

/* The head describes the thread that was woken. */
struct wake_record {
	struct record_head head;
	uint64_t woken_at;
	struct task_name waker;
	uint32_t chain_size;
	bool is_in_interrupt;
	uint64_t chain[WAKER_FRAMES];
};

struct sum_record {
	struct record_head head;
	uint64_t since, summed;
};

struct release_record {
	struct record_head head;
	uint64_t released, releaser; /* goroutines; the second may be 0 */
	uint64_t cause; /* enum wait_cause, or 0 */
};
