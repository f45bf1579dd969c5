/* Sums the weights of one call's paths (timeline/weights.h), as a replay goes through it. */
#pragma once

#include "pt-export/analysis/path_tree.h"
#include "pt-export/timeline/time_kinds.h"
#include "pt-export/timeline/weights.h"

struct tally {
	uint64_t calls; /* slices; a sampled slice may hold more than one call */
	uint64_t self_time;
	uint64_t sampled_time; /* the part of `self_time` that was shared out among samples */
	uint64_t preempted; /* the part of `self_time` spent waiting for a CPU */
	uint64_t samples, periods;
	uint64_t sampled_parks; /* slices of parked time whose edges are estimates */
	bool is_unsampled; /* some of it is time that no sample accounts for */
};

void tally_add(struct tally *sum, const struct tally *part);

/* The longest slice on a path. */
struct longest_slice {
	uint64_t duration;
	uint32_t label;
	bool is_one_call;
};

/* A branch's outcome is counted as a path of its own, below the call that it was in. */
struct path_tally {
	struct tally sum;
	struct longest_slice longest;
	uint64_t left_at; /* when its last slice ended */
	uint64_t joined; /* the length of that slice, plus the slices that it continues */
	struct stack_kind kind;
	bool is_branch;
	bool has_traced_call;
};

/* An [off-cpu] or [parked] slice. */
struct tallied_wait {
	uint64_t start, end;
	uint32_t path, label;
	uint32_t track; /* of the timeline: a thread's or a span's */
};

/* The path of the tallied call itself. All tallied calls share it. */
#define ROOT_PATH 1

/* Tallies one call at a time. It uses call.note of the replay's calls. */
struct tallier {
	struct labels *labels;
	bool counts_instructions; /* in place of time */
	bool tells_syscalls_apart; /* then two paths may have the same names */
	struct path_tree paths;
	struct map syscall_paths;
	struct classifier classifier;
	struct weigher weigher;
	uint32_t unsampled_label;

	/* Since the last tallier_clear, which keeps only each path's kind and label. */
	ARRAY(struct path_tally) by_path;
	path_chain touched; /* in order of first entry */
	ARRAY(struct tallied_wait) waits;
	uint64_t running; /* time that has not been shared out among the samples */
	/* The latest interval in which the stack may not have been seen. A sampled call that
	 * continues after it is not counted again. */
	uint64_t blind_from, blind_to;
	uint64_t trace_begins; /* when exact trace took over from samples, or 0 */
	/* Where the thread was at a trigger, or else at the trace's end; or 0. */
	uint32_t last_path;
};

/* Zero the tallier first. */
int tallier_init(struct error *err, struct tallier *tallier, struct labels *labels,
		 uint32_t root_name);
void tallier_free(struct tallier *tallier);
void tallier_clear(struct tallier *tallier);

/* Makes an open call, or the item that stands for the thread, the root path. */
int tallier_enter_root(struct error *err, struct tallier *tallier, struct call *call);
/* Call this for every step of the replay from the root's entry on; for the entry, call it before
 * tallier_enter_root. It counts nothing outside the root. */
int tallier_follow(struct error *err, struct tallier *tallier, struct replay *replay,
		   enum replay_step step);
/* Adds the path and its callers to those that the tallied call touched. */
int tallier_touch(struct error *err, struct tallier *tallier, uint32_t path);
/* Gives the running time to the samples, and what they cannot account for to [unsampled]. */
int tallier_share_out(struct error *err, struct tallier *tallier);
/* Gives the path of the [unsampled] slice directly below the root. */
int tallier_unsampled_path(struct error *err, struct tallier *tallier, uint32_t *ret);

/* 0 for a call outside the root. */
static inline uint32_t tallied_path(const struct call *call)
{
	return (uint32_t)call->note;
}
