/* Replays one thread between two times, at a cost that follows the window and not the thread.
 *
 * One pass over the timeline leaves checkpoints: a place in a thread's steps, with the calls that
 * are open there. A window starts at the last checkpoint before it. */
#pragma once

#include "pt-export/timeline/replay.h"

struct checkpoint_entry {
	uint64_t time; /* no step before the checkpoint is later */
	uint64_t offset; /* in the index's spool */
};

/* The checkpoints of a timeline. They are built on first use, and any number of windows may share
 * them. The timeline must not change meanwhile. */
struct replay_index {
	struct timeline *timeline;
	ARRAY(struct checkpoint_entry) checkpoints; /* by track, then by time */
	ARRAY(size_t) first_checkpoints; /* by track, and one more for the end */
	struct spool spool;
};

static inline struct replay_index replay_index_init(struct timeline *timeline)
{
	return (struct replay_index){ .timeline = timeline };
}

void replay_index_free(struct replay_index *index);
/* Does nothing the second time. */
int replay_index_build(struct error *err, struct replay_index *index);
/* The index in `checkpoints` just past the track's last checkpoint before `time`. */
size_t replay_index_count_before(const struct replay_index *index, uint32_t track, uint64_t time);

/* Zero it to start. It can be aimed at one window after another. */
struct replay_window {
	struct replay replay; /* describes each step, as in a whole replay */
	uint64_t entered_at; /* at REPLAY_ENTER: the call's start, even if before the window */
	bool passes_bundles; /* as in struct replay, for bundles wholly in the window */
	uint64_t from, to;
	size_t unannounced; /* calls open at `from` whose REPLAY_ENTER is still to come */
	bool closing;
};

void replay_window_free(struct replay_window *window);
/* Both times are inside the window. `track` is an index into the timeline's tracks. */
int replay_window_aim(struct error *err, struct replay_window *window, struct replay_index *index,
		      uint32_t track, uint64_t from, uint64_t to);
/* Returns REPLAY_ENTER, REPLAY_LEAVE, REPLAY_MARK, REPLAY_BUNDLE, REPLAY_DONE or -1. Calls that
 * reach over an edge of the window are entered or left at that edge, and flagged CALL_CLIPPED.
 * Calls have the same numbers as in a whole replay. */
int replay_window_next(struct error *err, struct replay_window *window);
