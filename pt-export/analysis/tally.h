/* Sums what one call did, path by path, as a replay goes through it. */
#pragma once

#include "pt-export/analysis/path_tree.h"
#include "pt-export/timeline/name_set.h"
#include "pt-export/timeline/replay.h"

enum time_kind {
	TIME_COMPUTE,
	TIME_SYSCALL,
	TIME_LOCK,
	TIME_BLOCKED, /* at a place that is not known */
	TIME_PREEMPTED,
	TIME_PARKED,
	TIME_PAGE_FAULT,
	TIME_INTERRUPT,
	TIME_LOST,
	TIME_UNSAMPLED,
	TIME_KIND_COUNT
};

struct tally {
	uint64_t calls; /* slices: if they are sampled, the calls were at least as many */
	uint64_t self_time;
	uint64_t sampled_parks; /* slices of parked time whose edges are estimates */
	uint64_t unmeasured; /* the part of the self time that only samples give */
	uint64_t samples, sampled_time; /* timer samples, and the sum of their periods */
};

void tally_add(struct tally *sum, const struct tally *part);

/* The longest slice on a path. */
struct longest_slice {
	uint64_t start, duration;
	uint32_t label, track;
	bool is_one_call;
};

/* A branch's outcome is counted as a path of its own, below the call that it was in. */
struct path_tally {
	struct tally sum;
	struct longest_slice longest;
	bool is_branch;
};

/* The path of the tallied call itself. All tallied calls share it. */
#define ROOT_PATH 1

/* It uses the notes of the replay's calls. Zero it to start. */
struct tallier {
	const struct labels *labels;
	bool counts_instructions; /* in place of time */
	struct path_tree paths;
	name_set lock_names;

	/* Since the last tallier_clear. */
	ARRAY(struct path_tally) by_path;
	path_chain touched; /* in order of first entry */
	struct tally by_kind[TIME_KIND_COUNT];
	uint64_t trace_begins; /* when exact trace took over from samples, or 0 */
	uint32_t
		last_path; /* where the thread was at a trigger, or else at the trace's end; or 0 */
};

int tallier_init(struct error *err, struct tallier *tallier, const struct labels *labels,
		 uint32_t root_name);
void tallier_free(struct tallier *tallier);
void tallier_clear(struct tallier *tallier);

/* Makes an open call, or the item that stands for the thread, the root path. */
int tallier_enter_root(struct error *err, struct tallier *tallier, struct call *call);
/* Does nothing for a step outside the root. */
int tallier_follow(struct error *err, struct tallier *tallier, struct replay *replay,
		   enum replay_step step);

/* 0 for a call outside the root. */
static inline uint32_t tallied_path(const struct call *call)
{
	return (uint32_t)call->note;
}
