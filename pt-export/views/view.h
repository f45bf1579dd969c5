/* A view writes a timeline for a person, a script or a viewer. Each is one file here and one row of
 * the table in view.c, from which the command line gets its --format words and its questions.
 * A view only prints: what it shows is worked out in analysis/. */
#pragma once

#include "common/io/output.h"
#include "pt-export/analysis/function_stats.h"
#include "pt-export/analysis/profile.h"
#include "pt-export/verdicts/slowest_call.h"

struct view_request {
	struct timeline *timeline;
	struct timeline *everywhere; /* see struct question in verdicts/slowest_call.h */
	struct timeline *other; /* the stream that a VIEW_COMPARES view was given */
	struct output *out;
	const char *operand; /* of the view's option; "" if it was left out */
	enum function_order order;
	enum path_weight weight;
	bool per_thread;
	bool is_tsv; /* --format tsv was given, which holds on a terminal too */
	bool has_limit;
	double limit; /* of --fail-above, in percent */
};

static inline struct question question_of(const struct view_request *request)
{
	return (struct question){ request->timeline, request->everywhere, request->operand };
}

/* Returns 0, 1 if the request's limit was exceeded, or -1. A writer need not check the output,
 * whose errors are sticky. */
typedef int view_writer(struct error *err, const struct view_request *request);

enum view_flags {
	VIEW_BINARY = 1 << 0,
	/* Its output has no place for caveats, so they go to standard error. */
	VIEW_BARE = 1 << 1,
	VIEW_WEIGHTED = 1 << 2, /* it shows no times under --weight calls */
	VIEW_USES_BRANCHES = 1 << 3,
	VIEW_COMPARES = 1 << 4, /* its operand is another event stream */
	VIEW_FLAGS_CLOCK = 1 << 5, /* each of its rows says if times are not measured */
	VIEW_TIME_AXIS = 1 << 6,
	/* It measures calls, so one that parks must be one call: see timeline/whole_calls.h. */
	VIEW_WHOLE_CALLS = 1 << 7,
	VIEW_EXPLAINS = 1 << 8, /* without an operand, it is about the trigger's calls */
	VIEW_SHOWS_COUNTS = 1 << 9, /* in place of times: see timeline/event_counts.h */
};

struct view {
	/* The option that asks for it, as in --explain; NULL if --format alone chooses it. */
	const char *option;
	/* The view's word for --format. A row with NULL serves the option's text form, and its tsv
	 * form too unless another row has "tsv". */
	const char *format;
	const char *suffix; /* an output name with this suffix implies the format */
	view_writer *write;
	unsigned flags;
	/* For --help, in an option's first row. The operand is optional if it is in brackets, and
	 * NULL if there is none. */
	const char *operand, *help;
};

extern const struct view views[];
extern const size_t view_count;

/* Either may be NULL, as in the table. Returns NULL if the option has no such format. */
const struct view *view_find(const char *option, const char *format);
/* The format that an output's name implies, or NULL. */
const char *view_format_of(const char *path);

view_writer write_perfetto, write_tree, write_report, write_folded, write_flamegraph;
view_writer write_tsv, write_jsonl;
view_writer write_explanation, write_explanation_table;
view_writer write_outliers, write_outlier_table;
view_writer write_crash, write_crash_table;
view_writer write_waits;
view_writer write_histogram;
view_writer write_diff, write_diff_flamegraph;
/* The slow twin of write_perfetto, for tests: protobuf-c packs every packet. */
view_writer write_perfetto_slowly;
