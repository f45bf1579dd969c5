/* The ways to show a timeline. Each writes freely, and the caller checks the output. */
#pragma once

#include "common/io/output.h"
#include "pt-export/analysis/path_tree.h"

enum report_order {
	SORT_TOTAL,
	SORT_SELF,
	SORT_CALLS,
	SORT_MIN,
	SORT_P50,
	SORT_P99,
	SORT_MAX,
	SORT_NAME,
	SORT_DEFAULT,
};

struct view_request {
	struct timeline *timeline;
	struct timeline *other; /* for a diff */
	struct output *out;
	const char *function; /* to explain, or of a histogram */
	enum report_order order;
	enum path_weight weight;
	bool per_thread;
};

typedef int view_writer(struct error *err, const struct view_request *request);

view_writer write_perfetto, write_tree, write_report, write_diff, write_histogram, write_folded,
	write_flamegraph, write_tsv, write_jsonl, write_explanation, write_explanation_table;
/* Has protobuf-c pack every packet. Tests compare write_perfetto with it. */
view_writer write_perfetto_slowly;
