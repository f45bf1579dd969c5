/* What a slice of the timeline is called, and what is known of it as it begins. Labels outlive the
 * streams that they came from, so equal names of different streams share an id. */
#pragma once

#include "common/util/buffer.h"
#include "common/util/hash.h"

/* pt-export(1) explains each flag. */
enum call_flags {
	CALL_INFERRED = 1 << 0,
	CALL_UNFINISHED = 1 << 1,
	CALL_GAP = 1 << 2,
	CALL_TAIL = 1 << 3,
	CALL_INLINED = 1 << 4,
	CALL_SIGNAL = 1 << 5,
	CALL_UNWOUND = 1 << 6,
	CALL_PARKED = 1 << 7,
	CALL_RESUMED = 1 << 8,
	CALL_ABORTED = 1 << 9,
	CALL_CLIPPED = 1 << 10,
	CALL_BLOCKED = 1 << 11,
	CALL_PREEMPTED = 1 << 12,
	/* Some or all of the slice is estimated from samples. It may stand for any number of calls,
	 * unless it is also CALL_TIMED: one real call, whose start and duration were measured. */
	CALL_SAMPLED = 1 << 13,
	CALL_TIMED = 1 << 14,
	CALL_UNCERTAIN = 1 << 15, /* the trace fits another stack or another call just as well */
	CALL_FLAG_COUNT = 16,
	/* An edge of the trace or of a filter cut the call, so it was longer than its slice. */
	CALL_CUT = CALL_INFERRED | CALL_UNFINISHED | CALL_CLIPPED,
	/* The slice is not the whole of its call. */
	CALL_PARTIAL = CALL_CUT | CALL_PARKED | CALL_RESUMED | CALL_ABORTED,
};

enum label_kind {
	LABEL_FUNCTION,
	LABEL_SYSCALL, /* detail: its name */
	LABEL_INTERRUPT,
	LABEL_OFF_CPU,
	LABEL_GAP, /* detail: the cause */
	LABEL_UNTRACED,
	LABEL_PAGE_FAULT, /* inferred from a sample's kernel frames */
	LABEL_UNSAMPLED, /* time that no sample stands for */
	LABEL_SHORT_WAITS, /* waits known only by their sum: see short_waits.h */
	LABEL_TRUNCATED, /* stands for the unknown callers of the frames in it */
	LABEL_PARKED, /* the fiber was not on any thread; see whole_calls.h */
	/* Marks, which have no length. */
	LABEL_BRANCH, /* name: where it is, and which way it went */
	LABEL_TRIGGER, /* detail: the cause. Values: enum trigger_value */
	LABEL_PTWRITE, /* value: what was written */
	LABEL_FREQUENCY, /* values: MHz, CPU */
	/* A sample, in the innermost slice of its stack. Values: the sample_cause, and a timer
	 * sample's period in nanoseconds. */
	LABEL_SAMPLE,
	LABEL_TRACE_BEGINS, /* exact trace takes over from samples */
	/* Marks the end of a wait that --on-cpu removed. Value: the wait's length, which the calls
	 * around it do not count in their durations. */
	LABEL_LEFT_OUT,
	LABEL_STACK_SWITCH, /* where no slice is open. Value: an index into timeline.switches */
};

enum trigger_value {
	TRIGGER_FIRST_ARGUMENT,
	TRIGGER_SECOND_ARGUMENT,
	TRIGGER_ENTRY_TIME,
	TRIGGER_CALL_DURATION,
	TRIGGER_UNREAD_ARGUMENTS, /* a bit for each argument that could not be read */
	TRIGGER_SIGNAL,
	TRIGGER_VALUE_COUNT
};

struct label {
	uint32_t kind, flags;
	uint32_t name, object, detail, file, call_file; /* text ids */
	uint32_t line, call_line;
	uint32_t arguments; /* of a trigger: a text with the values that --show-arg read */
};

/* Where the function with a name id is defined: see namesakes.h. */
struct namesake {
	uint32_t object, file, origin; /* text ids */
	uint32_t first, next; /* of the ids with the same text; both are 0 if it is alone */
};

/* Zero it to start. Running out of memory is sticky, and gives id 0. */
struct labels {
	struct intern texts, entries;
	ARRAY(struct label) by_id; /* a copy of `entries`, for fast look-up */
	ARRAY(struct namesake) namesakes; /* by text */
	struct intern definitions;
	struct map name_by_definition;
	bool have_lines, have_hotspot, failed;
};

void labels_free(struct labels *labels);
/* "" is 0. */
uint32_t labels_add_text(struct labels *labels, const char *text);
uint32_t labels_add(struct labels *labels, struct label label);
/* The same label with more flags. Label 0, which stands for no slice, stays 0. */
uint32_t labels_add_flags(struct labels *labels, uint32_t id, uint32_t flags);

static inline const char *labels_text(const struct labels *labels, uint32_t id)
{
	return id ? intern_key(&labels->texts, id) : "";
}

/* The pointer is valid until the next label is added. */
static inline const struct label *labels_get(const struct labels *labels, uint32_t id)
{
	return &labels->by_id.items[id];
}

static inline const char *labels_name(const struct labels *labels, uint32_t id)
{
	return labels_text(labels, labels_get(labels, id)->name);
}

/* One more than the highest id: the size of an array that ids index. */
static inline size_t labels_text_limit(const struct labels *labels)
{
	return labels->texts.keys.count + 1;
}

static inline size_t labels_limit(const struct labels *labels)
{
	return labels->by_id.count;
}

/* False for a slice that samples alone stand behind: how many calls it holds is not known. */
static inline bool is_one_call(uint32_t call_flags)
{
	return (call_flags & (CALL_SAMPLED | CALL_TIMED)) != CALL_SAMPLED;
}

static inline bool label_is_wait(const struct label *label)
{
	return label->kind == LABEL_OFF_CPU || label->kind == LABEL_PARKED ||
	       label->kind == LABEL_SHORT_WAITS;
}

const char *call_flag_name(unsigned bit);
/* What a label's detail is: "syscall" or "cause". */
const char *label_detail_key(const struct label *label);
/* Appends a word to a comma-separated list. */
void append_word(struct buffer *list, const char *word);
/* Appends the words for `flags`, and the label's detail, to a comma-separated list. */
void labels_describe(const struct labels *labels, uint32_t id, uint32_t flags, struct buffer *list);
