/* The slices that are open on a track while it is drawn, from samples and from trace by turns.
 *
 * The lower slices are HELD: a traced call that has not returned stands on them. Those above are
 * LOOSE. They stay open for as long as what is drawn next has the same frames, which is how a call
 * that begins in samples and ends in trace becomes one slice. */
#pragma once

#include "pt-export/samples/estimate.h"
#include "pt-export/timeline/replay.h"

struct open_slice {
	uint32_t label;
	uint32_t leave_flags;
	const struct observation *call; /* if it is a timed call */
	uint64_t own_time; /* so far, on the CPU and between its hooks */
	/* The label of the code without hooks that its last sample was in, or 0, and the value of
	 * `own_time` up to which that sample reaches. */
	uint32_t sampled_callee;
	uint64_t sampled_until;
	bool is_traced; /* trace drew it last, so only a sample can continue it */
};

struct canvas {
	struct timeline *timeline;
	const struct label_stacks *stacks;
	uint32_t track;
	uint64_t period; /* of the samples */

	ARRAY(struct open_slice) open;
	size_t held;
	/* How many of the innermost slices end at `time`, unless they are continued. */
	size_t ending;
	uint64_t time;
	uint32_t estimate; /* the innermost label that samples drew; 0 once trace takes over */
	struct map flagged_labels; /* by label and flags: the label that has those flags too */
	uint32_t sample_label;
	bool has_sampled_slices;
	uint64_t sample_count, period_sum; /* of the timer samples drawn */
};

void canvas_init(struct canvas *canvas, struct timeline *timeline, uint32_t track, uint64_t period);
void canvas_free(struct canvas *canvas);

/* Sets the time and the snapshot of what is drawn next. The time never goes backwards. */
void canvas_move_to(struct canvas *canvas, uint64_t time, uint32_t snapshot);
void canvas_open(struct canvas *canvas, struct open_slice slice);
/* Draws the bundle that the replay has just passed, or opens it if the canvas is not at its start.
 */
int canvas_take_bundle(struct error *err, struct canvas *canvas, struct replay *replay);
/* Closes slices until `count` are left. */
void canvas_close_to(struct canvas *canvas, size_t count, uint32_t flags);
/* Ends the innermost slice that has not ended. If samples drew it, canvas_begin may still continue
 * it. */
void canvas_end(struct canvas *canvas, uint32_t flags);
/* Opens the slice, or continues a sampled slice of the same frame that has just ended. */
void canvas_begin(struct canvas *canvas, uint32_t label);
void canvas_mark(struct canvas *canvas, const struct replay_mark *mark);

/* The index in the stack after the held frames, or NOT_IN_STACK if the stack lacks them. */
size_t canvas_find_held(const struct canvas *canvas, struct label_stack stack);
/* Makes the loose slices the interval's frames from index `first` on. */
void canvas_draw(struct canvas *canvas, const struct interval *interval, size_t first);
/* canvas_draw for time outside any traced call. There, a fiber's run shares no slice with what is
 * around it. */
void canvas_draw_whole(struct canvas *canvas, const struct interval *interval);
/* Holds the first `count` frames of the interval, as the callers of a traced call. Nothing may be
 * held before. Further loose slices stay open if all of those frames were open already. */
void canvas_hold_callers(struct canvas *canvas, const struct interval *interval, size_t count);
