/* A TRAIL is what is noted of a span that may change threads, or share a thread with other spans.
 * stages.h derives the span's stages from it. BPF programs include this too.
 *
 * A thread TURNS when it shows that it is free for other work: it takes up a span, or waits in a
 * poll. A long time between two turns is a STALL, which held up every span that the thread had. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KEPT_STALLS 3
/* A stall is at least 1/N of the threshold. */
#define STALL_DIVISOR 8

struct stall {
	uint64_t from, to;
};

struct turns {
	uint64_t last_turn;
	uint64_t last_event; /* when it last began, ended or handed on a span */
	uint64_t called_at; /* when another thread of the target last woke it */
	struct stall stalls[KEPT_STALLS]; /* the latest comes last */
	bool starts_spans;
	bool was_called_for_job; /* the thread that woke it had no span */
	bool is_loop; /* it has had two spans at once */
	bool is_in_poll;
};

static inline void turns_note(struct turns *turns, uint64_t time, uint64_t threshold)
{
	_Static_assert(KEPT_STALLS == 3, "clang would make a call of memmove of a loop");
	if (turns->last_turn && time - turns->last_turn >= threshold / STALL_DIVISOR) {
		turns->stalls[0] = turns->stalls[1];
		turns->stalls[1] = turns->stalls[2];
		turns->stalls[2] = (struct stall){ turns->last_turn, time };
	}
	turns->last_turn = time;
}

/* A HELPER is a thread that touches no span itself, but woke an event loop that does. */
struct helper {
	uint64_t since; /* its `last_event` before that wake-up */
	uint64_t until;
	uint32_t tid; /* 0 once the loop has blocked again */
	uint32_t last_tid;
	bool has_peers; /* other helpers have woken that loop too */
};

struct trail {
	uint64_t taken_at; /* when its first thread took it up; 0 while a request is unread */
	uint64_t paused_at; /* when that thread first blocked after that, or 0 */
	uint64_t left_at; /* when it was first seen to turn to something else, or 0 */
	uint64_t first_part; /* when a request began to arrive, if that was before its start */
	/* These two are of the thread on which the span ended, just before the end. */
	struct turns turns;
	struct helper helper;
	uint32_t size; /* of a request when it was taken up; 0 for the first of a connection */
	bool left_for_poll; /* and not for another span */
	bool changed_goroutine;
	bool may_be_one_way; /* the server has sent on this connection without being asked */
	bool is_irregular; /* its connection was in doubt when it came */
	bool is_uncounted; /* the recorder decides whether it is a span at all */
};
