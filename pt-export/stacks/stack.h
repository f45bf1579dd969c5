/* The state that the stack rules share, and the steps that they are made of. */
#pragma once

#include "common/ptev/event_reader.h"
#include "pt-export/stacks/moves.h"
#include "pt-export/stacks/rebuild.h"

enum frame_flags {
	FRAME_TAIL = 1 << 0, /* it returns together with the frame below */
	FRAME_BASE = 1 << 1, /* the outermost that is known; its return tells the next */
	/* It began before the stack's anchor. Its entry is written there once it closes, so until
	 * then it can still turn out to be another function. */
	FRAME_UNANNOUNCED = 1 << 2,
	FRAME_UNBOUND = 1 << 3, /* a base, before any event has told its function */
	FRAME_STUB = 1 << 4, /* it becomes the function that the stub jumps to */
	FRAME_RESOLVER = 1 << 5, /* the dynamic linker's: the function that it finds replaces it */
	FRAME_UNSEEN_CALL = 1 << 6, /* entered from the kernel or from untraced code */
	FRAME_SIGNAL = 1 << 7, /* below a handler; it returns to the interrupted code */
	FRAME_KERNEL_ENTRY = 1 << 8, /* [syscall] or [interrupt] */
	FRAME_OUTSIDE = 1 << 9, /* the thread runs no traced code while this is open */
	FRAME_NEW_STACK = 1 << 10, /* below a fiber's first function */
	FRAME_NEVER_RESUMED = 1 << 11, /* on the first frame of a stack that is not worth parking */
};

struct frame {
	uint64_t return_address; /* 0 if unknown */
	uint64_t call_sites; /* a bit for each call that it has made */
	uint32_t function;
	uint32_t label; /* 0 for a frame that is not shown */
	uint32_t edge; /* that opened it */
	uint32_t flags;
	uint32_t inlined; /* the innermost inlined call that is open inside it */
	uint32_t inlined_at_anchor;
};

typedef ARRAY(struct frame) frame_list;

/* A base that has returned since a gap. Whether it began before the gap is settled later. */
struct returned_base {
	uint64_t return_address, anchor;
	uint32_t function, label, flags;
	bool cold;
};

/* After a gap the old frames are in doubt. They stay open below the stack's floor. */
struct doubt {
	uint64_t before_gap, after_gap; /* anchors */
	ARRAY(struct returned_base) returned;
};

struct parked_stack {
	uint32_t pid;
	uint64_t return_filter; /* a bit for each return address, to skip most searches */
	size_t count;
	struct frame frames[];
};

struct stack {
	frame_list frames; /* empty until the thread runs, and again when its trace ends */
	size_t floor;
	size_t kernel_entry; /* the index of the outermost one above the floor, or 0 */
	uint64_t anchor, time;
	struct doubt doubt;
	/* The parked stack that this one is taken to be, and the frame whose return resumed it. */
	struct parked_stack *guess;
	size_t guess_resumed_at;
	frame_list transaction; /* the frames at its begin */
	struct event_counts counts;
	uint32_t track, pid, snapshot;
	unsigned damage_seen;
	bool has_track;
};

/* One stream's. A failure is sticky, and ends the batch. */
struct rebuild {
	struct error *err;
	bool failed;
	struct rebuild_options options;
	struct timeline *timeline;
	const struct catalog *catalog;
	struct moves moves;
	ARRAY(struct stack) stacks; /* by thread */
	struct stack *stack; /* of the batch at hand */
	ARRAY(struct parked_stack *) parked; /* oldest first */
	size_t parked_frames;
	ARRAY(uint32_t) inlined_chain; /* scratch */
	bool shows_inlined_leaves;
	uint32_t trigger_label; /* of the function that the trigger fired in */
};

/* Viewers keep time in signed numbers. Only a made-up stream comes near this. */
#define TIME_LIMIT (UINT64_C(1) << 62)
#define NO_FRAME SIZE_MAX
/* One event pushes at most this many frames, unless it reserves more. */
#define SPARE_FRAMES 8

static inline uint64_t batch_start(const struct batch *batch)
{
	return min_u64(batch->header.start_time, TIME_LIMIT - UINT32_MAX);
}

static inline struct frame *stack_top(const struct stack *stack)
{
	return &ARRAY_LAST(&stack->frames);
}

/* The frame that was called, where the one at `index` may have been reached by tail calls. */
static inline size_t chain_root(const struct frame *frames, size_t index)
{
	while (index && frames[index].flags & FRAME_TAIL)
		index--;
	return index;
}

/* ---- batches.c */

/* Set `batch` and `damage_count`, and zero the rest. */
struct batch_progress {
	struct batch batch;
	unsigned damage_count; /* in the stream before this batch */
	size_t index;
	struct cursor values;
	uint64_t switch_time;
};

/* Returns 0 at the batch's end, 1 before a stack switch that is later than `horizon`, or -1. */
int batch_follow(struct rebuild *rebuild, struct batch_progress *progress, uint64_t horizon);

/* ---- fast_path.c */

/* Follows events from `index` while they are of the common sort, and gives the first that is not.
 * The stream must have no counts and no inlined calls. */
size_t fast_path_follow(struct rebuild *rebuild, const struct batch *batch, size_t index);

/* ---- frames.c */

bool frames_reserve(struct rebuild *rebuild, size_t count);
void frames_push(struct rebuild *rebuild, struct frame frame);
/* Opens a frame whose caller is not in the trace. */
void frames_push_unseen_call(struct rebuild *rebuild, struct spot spot, uint32_t call_flags);
/* Closes frames until `count` are left, which must not go below a floor. */
void frames_pop_to(struct rebuild *rebuild, size_t count, uint32_t call_flags);
/* Writes the entry of an unannounced frame. */
void frames_announce(struct rebuild *rebuild, const struct frame *frame, uint64_t anchor);
void frames_push_base(struct rebuild *rebuild);
/* Tells the function of the top frame, which is an unannounced base. */
void frames_bind_base(struct rebuild *rebuild, struct spot spot, uint32_t call_flags);
/* Closes everything above the floor, and goes on in a caller that began before all of it. */
void frames_infer_caller(struct rebuild *rebuild, struct spot caller, uint64_t return_address,
			 uint32_t call_flags);
/* On an empty stack: begins a stretch of trace whose outer frames are unknown. */
void frames_begin(struct rebuild *rebuild);
void frames_end(struct rebuild *rebuild, uint32_t call_flags);

size_t inlined_depth(const struct rebuild *rebuild, uint32_t inlined);
/* Closes the top frame's inlined calls that are not around the location. */
void frames_narrow_inlined(struct rebuild *rebuild, uint32_t location);
/* And opens those that are. */
void frames_match_inlined(struct rebuild *rebuild, uint32_t location);

/* ---- branches.c */

void branch_return(struct rebuild *rebuild, struct spot target);
void branch_jump(struct rebuild *rebuild, uint32_t edge_id);
/* Closes frames down to one that the target lies in, if there is one. */
bool branch_unwind(struct rebuild *rebuild, struct spot target);
/* The innermost frame from `lowest` up that returns to the address, as its chain's root. */
size_t find_return(const struct frame *frames, size_t lowest, size_t count, uint64_t address);
size_t find_function(const struct frame *frames, size_t lowest, size_t count, uint32_t function);

/* ---- kernel.c */

void kernel_enter(struct rebuild *rebuild, uint32_t edge_id);
void kernel_resume(struct rebuild *rebuild, const struct edge *edge);
/* The innermost frame that a search may not pass: a kernel entry. Or the floor. */
size_t kernel_innermost_entry(const struct stack *stack);
void transaction_follow(struct rebuild *rebuild, const struct edge *edge);

/* ---- fibers.c */

enum parked_match {
	PARKED_TOP_RETURNS,
	PARKED_ANY_RETURNS,
	PARKED_ANY_FUNCTION,
};

void fibers_switch(struct rebuild *rebuild, uint32_t edge_id);
bool fibers_resume(struct rebuild *rebuild, struct spot target, enum parked_match match);
/* Parks the stack, and goes on in one that has not been seen. */
void fibers_start(struct rebuild *rebuild, struct spot target);
/* For a return that does not fit: was the wrong stack resumed? */
bool fibers_correct_guess(struct rebuild *rebuild, struct spot target);
void fibers_free(struct rebuild *rebuild);

/* ---- gaps.c */

void gap_begin(struct rebuild *rebuild, enum gap_cause cause, uint64_t length);
/* Decides which of the doubted frames lived through the gap. Afterwards there is no floor. */
void gap_settle(struct rebuild *rebuild);
/* The base is about to return. False if there is no doubt, or none any more. */
bool gap_defer_return(struct rebuild *rebuild, uint64_t return_address, uint32_t call_flags);
