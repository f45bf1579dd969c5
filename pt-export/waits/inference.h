/* Tells what ended a wait where the recorder was not allowed to see wake-ups, or where the wake-up
 * came from a bystander. It names a thread only on clear evidence, because a bystander's name is
 * worse than none. */
#pragma once

#include "pt-export/waits/wait_index.h"

/* Call this for each [syscall] slice that the replay has just left. */
int inference_note_syscall(struct error *err, struct wait_index *index,
			   const struct replay *replay);
/* Call this after all waits are listed. */
void inference_find_wakers(struct wait_index *index);
/* A thread that has the GIL seldom blocks, and the thread that ends the last try may have had it
 * for only a moment. So the waker in `ret` is kept if it was awake for most of this try. Otherwise
 * `ret` becomes the only thread that was, or failing that this try's own waker. */
void inference_find_gil_holder(const struct wait_index *index, const struct wait *wait,
			       struct waker *ret);
/* A lock's holder wakes one waiter, and others may time out or slip in before they are woken. Sets
 * `ret` to the thread that woke another waiter first, if that one had waited as long at the same
 * path, and was woken just before this last try ended. */
void inference_find_lock_holder(const struct wait_index *index, const struct wait *last_try,
				struct waker *ret);
