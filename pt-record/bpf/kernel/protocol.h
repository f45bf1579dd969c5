/* What the BPF programs and the recorder share: settings, maps and records. Times are on
 * CLOCK_MONOTONIC, and ids are those of the recorder's pid namespace. */
#pragma once

#include "pt-record/spans/idle_waits.h"

#define NAME_SIZE 16
#define KERNEL_FRAMES 64
#define USER_FRAMES 127
#define GOROUTINE_FRAMES 96
/* From a wake-up out to the function that sent a packet. */
#define WAKER_FRAMES 40
#define KEPT_RUNS 8
/* Less time in the run queue is the cost of switching, and nobody's doing. */
#define SHORTEST_QUEUEING 50000
#define WAIT_CLASSES 64 /* one for each power of two that a length can have */
#define STACK_PAGE 4096
/* A call may end after the returns of so many of its callers, and so far up the stack. */
#define MOST_RETURN_STEPS 4
#define RETURN_STACK_BYTES 1024
/* The first buffers of the pool are for stacks that are sent at once. */
#define BUFFERS_PER_CPU 2
/* The budgets of the probes that see goroutines released: nanoseconds for each hit on one CPU and
 * on all, and the hits that may come sooner. */
#define SHORTEST_RELEASE_INTERVAL 20000ULL
#define RELEASE_INTERVAL 200000ULL
#define RELEASE_BURST 2000
#define AWAITED_RELEASE_BURST 50000
#define RECENT_RELEASES 1024
#define MOST_PORTS 8
#define SOCKET_SLOTS 16384
/* A reply that is held back for about a second, while its thread has time, is a long poll's. */
#define SHORTEST_LONG_POLL 900000000ULL
#define PATH_BYTES 256

/* Fixed before the programs are loaded. */
struct kernel_settings {
	uint64_t fault_signals; /* a bit for each */
	uint32_t pid_namespace; /* its inode, or 0 for the first one */
	uint32_t cpu_count, buffer_count;
	uint32_t stack_size; /* to copy */
	uint32_t wanted_arguments; /* a bit for each */
	uint32_t string_count;
	uint8_t string_arguments[ARGUMENT_LIMIT];
	uint8_t key_arguments[2]; /* at a start and at an end, if `has_key` */
	uint16_t ports[MOST_PORTS]; /* of the requests to time; all, if the first is 0 */
	bool follows_new_threads; /* and children */
	bool takes_samples, watches_waits, watches_wakeups, watches_handlers, watches_releases;
	bool keeps_every_wait; /* though not every stack */
	bool keeps_return_stacks;
	bool has_trigger, may_use_uprobes, has_key;
	bool finds_stuck_spans;
	bool watches_sockets, watches_idle_waits; /* for a trigger that names no code */
};

/* Both sides write this, through a mapping. */
struct kernel_state {
	/* The recorder's. */
	uint64_t threshold;
	uint64_t told_before; /* for `flush`: waits that began earlier are to be told now */
	uint32_t sampled_below; /* an ordinary span is reported if a random number is less */
	bool is_hot; /* see enum probe_phase */
	bool learns_returns; /* also of calls whose own return instructions are watched */
	bool uses_breakpoints; /* or else uprobes; the other kind starts no span */
	bool has_goroutines;
	bool awaits_release; /* a span that is nearly slow is parked */
	/* Busy spans are timed until the first is set. The kernel sets it as the target begins to
	 * serve, if the second is set. */
	bool times_requests, may_time_requests;
	bool has_exchanges; /* the target has asked another server */
	uint64_t started_at;

	/* The kernel's. Each budget is the time until which it has been spent. */
	uint64_t lost_stacks __attribute__((aligned(64))), lost_waits;
	uint64_t wait_budget, slow_budget, sampled_budget, hit_budget, fault_budget;
	uint64_t waker_budget; /* of the stacks of goroutines that wake threads */
	uint64_t class_budgets[2][WAIT_CLASSES]; /* outside and inside spans */
	uint64_t release_budget, span_release_budget, other_release_budget; /* of hits; of stacks */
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
		uint64_t words[2]; /* two loads cost less than a helper's call */
	};
};

struct cpu_run {
	uint64_t start, end;
	struct task_name task;
};

struct cpu_state {
	struct span_counts counts, busy_counts;
	struct cpu_run runs[KEPT_RUNS]; /* those that are longest for their age */
	uint64_t switched_at, release_budget, exchange_budget, arrival_budget;
	bool lacks_timer;
} __attribute__((aligned(64)));

struct followed_process {
	uint64_t layout; /* the same for processes that have their code at the same addresses */
	uint64_t awaits_exec; /* it still runs the recorder's code */
};

struct followed_thread {
	uint64_t layout;
	uint64_t latest_span; /* a key */
	uint64_t left_at; /* 0 while it runs, and if that was before we came */
	uint64_t untold; /* `left_at`, until somebody takes on telling the recorder of this wait */
	uint64_t woken_at;
	uint64_t waiting_span; /* the key of the span that it left the CPU in, or 0 */
	uint64_t summed_since, summed;
	struct task_name waker; /* or what took its CPU */
	uint32_t pid, left_cpu;
	uint32_t buffer; /* that holds its stack, plus one */
	bool has_switched, is_preempted, left_to_idle, is_traced;
	bool is_kept, has_told_wake, was_woken_in_interrupt;
	bool is_idle_in_go; /* it waits for the scheduler to give it a goroutine */
	bool awaits_input; /* it blocked for a descriptor, and not in an event loop's poll */
	bool is_idle; /* in the sense of idle_waits.h */
	uint32_t descriptor; /* that its wait is for, plus one */
	uint64_t blocked_at; /* 0 unless it is blocked */
	uint64_t socket; /* of the request that is its latest span */
	uint64_t sending_at; /* the first delivery or switch in its write to `sending_to` */
	uint64_t sending_to; /* a descriptor, which may be no socket */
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

/* Of the request whose span has the same index. */
struct connection {
	uint64_t socket, inode;
	struct socket_address local, peer;
};

/* The target has connected or sent to another server. */
struct exchange {
	uint64_t socket, inode;
	uint64_t since; /* 0 once the other has answered */
	uint32_t pid, tid;
	struct socket_address peer;
};

/* A probe's own cost matters only while the trigger is hot, and seeing everything only while it is
 * not. */
enum probe_phase {
	PHASE_ALWAYS,
	PHASE_COLD,
	PHASE_HOT,
	PHASE_COUNT
};

/* By a uprobe's cookie, or a breakpoint's address. A breakpoint that has none is at a return
 * address, and takes the one with this key. */
#define ANY_RETURN_ADDRESS 0

struct probe {
	uint64_t stray_hits;
	uint64_t layout; /* if not 0, other processes may have other code at this breakpoint */
	int32_t slot_offset; /* of the call's return address, from the stack pointer */
	uint32_t site_offset, function_offset; /* of the probe, from each */
	/* Of a release: a function of Go's runtime, from the probe. It is the one that runs timers,
	 * or with `is_in_scheduler` the one in which goroutines wait for the network. */
	int32_t witness_offset;
	uint32_t witness_size;
	bool is_in_scheduler;
	uint8_t kind, phase; /* enum probe_kind, enum probe_phase */
	bool is_in_go, is_stepped, strings_have_lengths;
	bool may_tail_call, jumps_back, has_watched_returns;
	struct operand arguments[ARGUMENT_LIMIT];
};

/* By return_key. The probe for a call's end may lie beyond further returns, so the key of one
 * return address may only lead on to that of the next. */
struct return_step {
	uint64_t reported_at;
	uint32_t next_slot; /* its distance from this one; 0 at the last step */
	uint32_t is_watched;
};

static inline uint64_t return_key(uint64_t previous, uint64_t return_address)
{
	uint64_t key = (previous * 31 + return_address) * 0x9e3779b97f4a7c15;

	return key ^ key >> 29;
}

/* ---- Records. Those before RECORD_NEEDS_TIMER have a ring of their own, which is read first. */

enum record_kind {
	RECORD_SPAN = 1,
	RECORD_REQUEST,
	RECORD_EXCHANGE,
	RECORD_RETURN, /* a call has begun whose return address is not watched */
	RECORD_TRACED, /* a debugger has come to the thread; only the head */
	RECORD_TOO_MANY_RELEASES, /* only the head */
	RECORD_NEEDS_TIMER, /* on the CPU; only the head */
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

/* The head is that of its end. The strings follow. */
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

/* The head is that of the answer, with the ids of the thread that asked. */
struct exchange_record {
	struct record_head head;
	uint64_t since;
	struct socket_address peer;
	bool blocked_thread;
	bool had_span; /* that thread had a request in hand */
};

/* The head is that of the thread that waits. */
struct wait_object_record {
	struct record_head head;
	uint64_t left_at;
	struct socket_address peer; /* its family is 0 for a file */
	uint32_t path_size;
	bool is_whole;
	char path[2 * PATH_BYTES]; /* its parts, the last one first, each with a terminator */
};

struct return_record {
	struct record_head head;
	uint64_t site;
	uint64_t stack[RETURN_STACK_BYTES / sizeof(uint64_t)]; /* from the slot up; then zeros */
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
	uint64_t owner; /* of the buffer that it is made in */
	uint64_t taken_at;
	uint64_t registers[GPR_COUNT], address;
	uint32_t cause, signal;
	uint32_t kernel_chain_size, user_chain_size, stack_size; /* in bytes */
	uint32_t goroutine_chain_length;
	bool is_32_bit;
	bool knows_goroutine; /* which then has the place of R14 */
	uint64_t kernel_chain[KERNEL_FRAMES], user_chain[USER_FRAMES];
	uint64_t goroutine_chain[GOROUTINE_FRAMES];
	uint8_t stack[];
};

struct wait_record {
	struct record_head head;
	uint64_t left_at; /* 0 if that is not known, or has been told */
	uint32_t left_cpu;
	bool is_preempted;
};

/* The head is that of its end. */
struct ended_wait_record {
	struct wait_record wait;
	uint64_t runnable_at; /* or 0 */
	bool has_idled; /* its CPU has, though the thread was runnable */
	struct task_name last; /* what had that CPU last, as far as is known */
	struct cpu_run runs[KEPT_RUNS]; /* of the CPU that it waited for */
};

/* The head is that of the thread that waited. */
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
