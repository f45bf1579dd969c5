/* Where each thread of a recording was at one instant, so that a deadlock can be read off. */
#pragma once

#include "pt-export/waits/wait_index.h"

enum thread_state {
	THREAD_WAITING,
	THREAD_RUNNING,
	THREAD_UNSEEN, /* its trace ends well before, not in a wait: it may have exited */
};

struct thread_place {
	uint32_t track;
	enum thread_state state;
	struct waiting_path path;
	uint64_t since; /* when its wait began, or its trace ended */
	bool is_asked; /* the thread that thread_places_find was given */
};

typedef ARRAY(struct thread_place) thread_place_list;

/* Lists the threads of the recording that `track` is in. That track's thread comes first, then
 * those that wait for locks. Threads that are alike are adjacent. */
int thread_places_find(struct error *err, struct wait_index *index, uint32_t track, uint64_t time,
		       thread_place_list *places);
bool thread_places_alike(const struct thread_place *a, const struct thread_place *b);
