/* A thread's call stack while it is rebuilt, and the state that all the stack rules share.
 *
 * A trace has branches but no stack pointer, and it begins in the middle of a program. So a frame
 * is often learned late, when something returns into it. Three ideas deal with that.
 *
 * An ANCHOR is a place kept in the thread's timeline, where steps can be inserted later. A stack
 * gets one where its trace begins, and at each stack switch. Its outermost known frame is the BASE.
 * When the base returns, the target names its caller, which becomes the new base. The entry of such
 * a frame is PENDING: it is written at the anchor only when the frame closes, each before the
 * entries that are there already, so that outer frames come first.
 *
 * After a gap, it is not known which of the old frames are still there. They are IN DOUBT: they
 * stay in the array, and the FLOOR is raised above them. No rule looks below the floor. A fresh
 * base starts on it, and the bases that return are listed, not written:
 *
 *     before the gap     after it         c returns into b     settled
 *                        c  (base)        b  (base)
 *                        -- floor --      -- floor --
 *     x                  x  in doubt      x  in doubt          x ended where the gap began
 *     b                  b  in doubt      b  in doubt          b lives on; c began in the gap
 *     a                  a  in doubt      a  in doubt          a lives on
 *
 * SETTLING lines the returns up with the frames in doubt, writes the result at the two anchors on
 * either side of the gap, and lowers the floor to 0.
 *
 * The modules, each of which uses only those before it: edge_actions, stack, frames, slow_calls,
 * parked, gaps, fibers, effects, unwinding, jit, branches, kernel and transactions, sampled_events,
 * dispatch and fast_path, bundler, batches, batch_line and merger, rebuild. */
#pragma once

#include "pt-export/samples/observations.h"
#include "pt-export/stacks/edge_actions.h"
#include "pt-export/timeline/rebuild_options.h"
#include "pt-export/timeline/timeline.h"

enum frame_flags {
	FRAME_TAIL = 1 << 0, /* entered by a tail call: it returns together with the frame below */
	FRAME_BASE = 1 << 1,
	FRAME_PENDING = 1 << 2, /* its entry is unwritten, so its function can still change */
	FRAME_UNIDENTIFIED = 1 << 3, /* a base, before any event has shown which function it is */
	FRAME_STUB = 1 << 4, /* it becomes the function that the stub jumps to */
	FRAME_RESOLVER = 1 << 5, /* the dynamic linker's: the function that it finds replaces it */
	FRAME_UNSEEN_CALL = 1 << 6, /* entered from the kernel or from untraced code */
	FRAME_SIGNAL = 1 << 7, /* the kernel's signal frame, below a handler */
	FRAME_KERNEL_ENTRY = 1 << 8, /* [syscall] or [interrupt] */
	FRAME_OUTSIDE = 1 << 9, /* the thread runs no traced code while this frame is open */
	FRAME_NEW_STACK = 1 << 10, /* a placeholder below a fiber's first function */
	FRAME_NEVER_RESUMED = 1 << 11, /* on the first frame of a stack that is not worth parking */
	FRAME_CONTINUATION = 1 << 12, /* see jit.h */
	FRAME_HIDDEN = 1 << 13, /* it has no slice, and its callees show in the frame below */
	FRAME_UNCERTAIN = 1 << 14, /* its slice gets CALL_UNCERTAIN */
	FRAME_PAST_PLT_HEADER =
		1 << 15, /* its next jump out of a stub goes to the dynamic linker */
	FRAME_REST_OF_FUNCTION = 1
				 << 16, /* a continuation that began in the middle of a function */
};

/* The next branch from such a frame closes it, or shows which function it is. */
#define FRAME_AWAITS_BRANCH (FRAME_OUTSIDE | FRAME_UNIDENTIFIED)

struct frame {
	uint64_t return_address; /* 0 if unknown */
	uint64_t call_sites; /* a bit for each call instruction that has run in this frame */
	uint64_t first_search; /* the number of the first search that passed it, or 0 */
	uint32_t function;
	uint32_t label; /* 0 for a frame that is not shown */
	uint32_t edge; /* the edge that opened the frame */
	uint32_t flags;
	uint32_t inlined; /* the innermost inlined call that is open in the frame */
	uint32_t inlined_at_anchor; /* the same, when the frame's fiber was resumed */
};

typedef ARRAY(struct frame) frame_list;

/* A base that has returned since a gap. Whether it began before the gap is settled later. */
struct returned_base {
	uint64_t return_address;
	uint64_t anchor; /* at the return */
	uint32_t function, label, flags;
	bool cold;
};

struct doubt {
	uint64_t before_gap, after_gap; /* anchors */
	uint64_t since; /* the time of `before_gap` */
	bool is_unwinding; /* there was no gap: an exception ended an unknown number of frames */
	bool has_kernel_entry;
	bool in_shared_code; /* the exception landed in an interpreter that several frames run */
	ARRAY(struct returned_base) returned; /* innermost first */
};

/* See slow_calls.h. */
struct due_switch {
	uint64_t time;
	uint32_t thread;
};

struct slow_hit {
	uint64_t entry_time, return_time;
	uint32_t function, entry_thread;
	struct due_switch due;
};

typedef ARRAY(struct slow_hit) slow_hit_list;

/* A stack's place among OCaml's fibers, which have ids from 1. See effects.h. */
struct fiber_links {
	uint64_t id, parent;
	uint64_t handled; /* the continuation whose effect last came to this fiber's handler */
	bool is_continuation; /* if parked: a continuation, not a parent waiting for a child */
	bool is_guessed; /* if running: another continuation may have been resumed */
	bool passes_on; /* the effect that it now performs is that of `handled` */
};

/* When and where a stack was parked. */
struct parking {
	struct fiber_links links;
	uint64_t time;
	uint64_t
		names[2]; /* its stack_names when it was last entered, and when it was left; or 0 */
	uint32_t pid, snapshot;
	struct due_switch due;
	uint32_t switch_id; /* in the timeline's switches, or 0 */
	bool is_uncertain; /* it may already have been resumed, mistaken for another stack */
};

/* The stack of a fiber that is not running. */
struct parked_stack {
	struct parking parking;
	uint64_t return_filter; /* a Bloom filter of its return addresses, to skip most searches */
	size_t count;
	struct frame frames[];
};

/* Addresses that stand for the two stacks of a switch, if the engine gives them; else zeros. */
struct stack_names {
	uint64_t left, entered;
};

/* Counts the unwinder's calls, to learn how many frames it passed. Its search for a handler makes
 * the same calls for each frame, and ends with an indirect call to the personality routine of the
 * frame that catches. */
struct handler_search {
	uint32_t calls[64]; /* by call site */
	uint32_t most_calls;
	uint32_t frames; /* the frames reached at the latest indirect call */
};

struct stack {
	frame_list frames; /* empty until the thread runs, and again when its trace ends */
	size_t floor;
	size_t kernel_entry; /* the index of the outermost kernel entry above the floor, or 0 */
	uint64_t anchor, time;
	uint64_t trace_start; /* when the thread's trace last started afresh */
	bool has_restarted; /* the trace has started more than once */
	uint64_t switch_time; /* of the thread's last stack switch */
	uint32_t switch_id;
	struct stack_names last_named; /* by the thread's latest stack events */
	struct stack_names switching; /* during a switch by a known function */
	uint64_t name; /* of the running stack, or 0 */
	struct fiber_links links;
	struct handler_search handler_search;
	size_t rebuilt_frames; /* by the deoptimisation that is under way */
	struct doubt doubt;
	/* The parked stack that is guessed to have been resumed, and how many of its frames live
	 * on. */
	struct parked_stack *guess;
	size_t guess_resumed_at;
	frame_list transaction; /* the frames when the open TSX transaction began */
	struct event_counts counts;
	uint32_t track, pid, snapshot;
	uint32_t thread_name; /* a string id of the catalog */
	unsigned
		damage_seen; /* how many damaged places the stream had at the thread's last batch */
	bool has_track;
};

/* The state of one event stream. A failure is sticky, and ends the batch. */
struct rebuild {
	struct error *err;
	bool failed;
	struct rebuild_options options;
	struct timeline *timeline;
	const struct catalog *catalog;
	struct edge_actions actions;
	struct bundler *bundler;
	ARRAY(struct stack) stacks; /* by thread */
	struct stack *stack; /* of the thread whose batch is being followed */
	ARRAY(struct parked_stack *) parked; /* oldest first */
	size_t parked_frames;
	uint64_t last_fiber_id;
	slow_hit_list slow_hits; /* by entry time */
	uint64_t last_gap_end; /* on any thread; a stack parked before it may have run unseen */
	struct map failed_searches; /* see unwinding.c */
	uint64_t search_count;
	ARRAY(uint32_t) inlined_chain; /* scratch */
	bool has_inlined_calls;
	bool shows_inlined_leaves; /* the stream has every branch, not just calls and returns */
	uint32_t trigger_label; /* of the function that the trigger fired in */
	struct observations observations;
	struct map sampled_stacks; /* label stack ids, by a sample's innermost frame */
};

#define NO_FRAME SIZE_MAX

static inline struct frame *stack_top(const struct stack *stack)
{
	return &ARRAY_LAST(&stack->frames);
}

/* A CHAIN is a called frame and the frames that tail calls have put on it. Returns the index of the
 * called frame. */
static inline size_t chain_root(const struct frame *frames, size_t index)
{
	while (index && frames[index].flags & FRAME_TAIL)
		index--;
	return index;
}

/* These three search the frames from `count` - 1 down to `lowest`, and return an index or
 * NO_FRAME. */

/* The root of the chain that returns to the address. */
size_t find_return(const struct frame *frames, size_t lowest, size_t count, uint64_t address);
/* The frame that was called from a call with this landing pad. */
size_t find_landing_pad(const struct catalog *catalog, const struct frame *frames, size_t lowest,
			size_t count, uint64_t address);
size_t find_function(const struct frame *frames, size_t lowest, size_t count, uint32_t function);

/* The lowest frame that unwinding may reach: the innermost kernel entry, or else the base. */
size_t stack_unwind_limit(const struct stack *stack);

static inline bool in_kernel(const struct stack *stack, struct endpoint target)
{
	return stack->kernel_entry || is_kernel_address(target.address);
}
