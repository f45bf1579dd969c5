/* Walks a whole timeline, thread by thread, and keeps the stack of open calls. For a part of one
 * thread, see replay_window.h. */
#pragma once

#include "pt-export/timeline/timeline.h"

struct call {
	uint64_t start;
	uint64_t duration; /* set at REPLAY_LEAVE */
	uint64_t child_time;
	uint64_t left_out; /* waiting that lies between its start and end, but not in `duration` */
	uint64_t number; /* in order of entry, the same in every replay of one timeline */
	struct event_counts counts_before;
	uint32_t label, name, snapshot;
	uint32_t flags; /* the label's; REPLAY_LEAVE adds those known only at the end */
	uint64_t note; /* scratch for the replay's user; 0 at REPLAY_ENTER */
};

enum replay_step {
	REPLAY_DONE = 0,
	REPLAY_TRACK,
	REPLAY_SNAPSHOT, /* follows REPLAY_TRACK, and comes again when the number changes */
	REPLAY_ENTER,
	REPLAY_LEAVE,
	REPLAY_MARK,
	REPLAY_BUNDLE, /* only with `passes_bundles`, and only inside a call */
	REPLAY_TRACK_END,
};

struct replay_mark {
	uint32_t label;
	uint64_t values[TRIGGER_VALUE_COUNT];
	size_t value_count;
};

struct replay {
	struct timeline *timeline;
	const struct track *track;
	uint32_t track_index, snapshot;
	uint32_t running_on; /* `track_index`, unless calls were joined across threads */
	uint64_t time;
	struct event_counts counts;
	/* The call just entered or left. Its callers lie before it, down to stack.items[0], which
	 * stands for the thread. */
	struct call *call;
	struct call *top; /* the innermost open call, or stack.items[0] */
	struct replay_mark mark;
	/* If set, a bundle comes as one step, at its start. Its calls are skipped, unless
	 * replay_open_bundle is called next. */
	bool passes_bundles;
	struct bundle bundle;

	ARRAY(struct call) stack;
	uint64_t calls_entered;
	bool snapshot_told;
	struct extent *extent; /* a copy of the extent being read */
	struct extent_link extent_link; /* its place in the spool */
	const uint32_t *position, *end;
	uint64_t clock; /* the time of the step before `position` */
	/* While `position` is in a bundle: where the extent goes on. Otherwise NULL. */
	const uint32_t *after_bundle, *extent_end;
	struct bundle_reader bundle_reader;
};

int replay_init(struct error *err, struct replay *replay, struct timeline *timeline);
/* The same, with `passes_bundles`. */
int replay_init_passing(struct error *err, struct replay *replay, struct timeline *timeline);
void replay_deinit(struct replay *replay);

/* For REPLAY_BUNDLE: makes the bundle's own steps come next. */
int replay_open_bundle(struct error *err, struct replay *replay);
/* Opens the bundle only if one of its calls has a label in `search` and passes call_is_picked. */
int replay_search_bundle(struct error *err, struct replay *replay, const bundle_search *search,
			 uint64_t stride);

static inline uint64_t replay_bundle_end(const struct replay *replay)
{
	return replay->time + replay->bundle.duration;
}

/* A place between two steps of a track, to which a replay can come back. */
struct replay_place {
	struct extent_link extent;
	uint64_t word; /* of the next step, within the extent */
	uint64_t clock, calls_entered;
	struct event_counts counts;
	uint32_t track;
};

/* Where the replay is, after any step of a track but REPLAY_TRACK_END and those in a bundle. */
struct replay_place replay_tell(const struct replay *replay);
/* Goes to `place`. The stack of open calls is not changed. */
int replay_seek(struct error *err, struct replay *replay, const struct replay_place *place);

/* ---- The parts of replay_next, which replay_window.c shares */

int replay_next_slowly(struct error *err, struct replay *replay);
int replay_load_extent(struct error *err, struct replay *replay, struct extent_link link);
/* Whether there is a step at `position`, after going back from a bundle that has ended. */
bool replay_has_step(struct replay *replay);
/* These two need a step at `position`. replay_read_step returns REPLAY_DONE for a step that only
 * updates the counts or opens a bundle. */
uint64_t replay_next_time(const struct replay *replay);
int replay_read_step(struct error *err, struct replay *replay);

static inline int replay_enter(struct replay *replay, uint32_t label_id)
{
	const struct label *label = labels_get(replay->timeline->labels, label_id);

	replay->time = replay->clock;
	replay->call = ++replay->top;
	*replay->call = (struct call){ .start = replay->time,
				       .number = replay->calls_entered++,
				       .counts_before = replay->counts,
				       .label = label_id,
				       .name = label->name,
				       .snapshot = replay->snapshot,
				       .flags = label->flags };
	return REPLAY_ENTER;
}

static inline int replay_leave(struct replay *replay, uint32_t flags)
{
	struct call *call = replay->call = replay->top--;

	replay->time = replay->clock;
	call->duration = replay->time - call->start - call->left_out;
	replay->top->left_out += call->left_out;
	call->flags |= flags;
	replay->top->child_time += call->duration;
	replay->top->flags |= call->flags & CALL_GAP;
	return REPLAY_LEAVE;
}

/* ---- Replaying */

/* Returns a replay_step or -1. */
static inline int replay_next(struct error *err, struct replay *replay)
{
	if (likely(replay->position != replay->end)) {
		uint32_t word = *replay->position;
		uint32_t payload = short_step_code(word) >> STEP_KIND_BITS;

		if (step_kind_of(word) == STEP_LEAVE) {
			replay->position++;
			replay->clock += short_step_delay(word);
			return replay_leave(replay, payload);
		}
		if (step_kind_of(word) == STEP_ENTER &&
		    replay->top != &ARRAY_LAST(&replay->stack)) {
			replay->position++;
			replay->clock += short_step_delay(word);
			return replay_enter(replay, payload);
		}
	}
	return replay_next_slowly(err, replay);
}

/* The call that was the innermost until the step just taken. */
static inline struct call *replay_call_before(const struct replay *replay, int step)
{
	return replay->top - (step == REPLAY_ENTER) + (step == REPLAY_LEAVE);
}

/* The depth of the call just entered or left: 0 for an outermost call. */
static inline size_t replay_depth(const struct replay *replay)
{
	return (size_t)(replay->call - replay->stack.items) - 1;
}

/* Picks one call in `stride` by its number, as if at random. The numbers of similar calls are
 * evenly spaced, so a plainer hash could fall into step with the program. */
static inline bool call_is_picked(uint64_t number, uint64_t stride)
{
	return stride == 1 || hash_u64(hash_u64(number) * (number | 1)) % stride == 0;
}

static inline uint64_t call_self_time(const struct call *call)
{
	return call->duration - call->child_time;
}

/* The instructions and cycles of the call just left, with its callees. */
static inline struct event_counts replay_call_counts(const struct replay *replay)
{
	return (struct event_counts){
		replay->counts.instructions - replay->call->counts_before.instructions,
		replay->counts.cycles - replay->call->counts_before.cycles,
	};
}

static inline const struct recording *replay_recording(const struct replay *replay)
{
	return &replay->timeline->recordings.items[replay->track->recording];
}

static inline enum label_kind replay_mark_kind(const struct replay *replay)
{
	return labels_get(replay->timeline->labels, replay->mark.label)->kind;
}

/* The period of the current mark if it is a timer sample, and otherwise 0. */
static inline uint64_t replay_sample_period(const struct replay *replay)
{
	bool is_timer =
		replay_mark_kind(replay) == LABEL_SAMPLE && replay->mark.values[0] == SAMPLE_TIMER;

	return is_timer ? replay->mark.values[1] : 0;
}
