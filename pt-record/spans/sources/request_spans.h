/* The recorder's part in timing requests: it finds their stages, and which are none.
 *
 * The kernel (pt-record/bpf/kernel/requests.h) leaves out those of IRREGULAR connections. A reply
 * may also be HELD: its thread put it aside and had time, and it waited for no other server. That
 * is an await, or else a long poll or a message that needed no reply. It is taken for the first
 * unless it lasted about a second, or the server is known to send unasked on that connection. */
#pragma once

#include "pt-record/spans/source.h"
#include "pt-record/spans/sources/upstreams.h"

/* Of one reading of the ring. */
struct told_request {
	struct connection connection;
	size_t first_stage, stage_count;
};

/* Zero it, then set `upstreams.programs`. */
struct request_spans {
	struct upstreams upstreams;
	ARRAY(struct told_request) told;
	ARRAY(struct stage) stages;
	struct span_counts counts; /* of those that the kernel left uncounted */
};

/* Returns 1 and fills in `ret` if it is a request, 0 if not, or -1. */
int request_spans_take(struct error *err, struct request_spans *requests,
		       const struct request_record *record, struct ended_span *ret);
/* Once the tracker has had those that were taken. */
void request_spans_forget(struct request_spans *requests);
/* These two are as in struct span_source. */
enum span_evidence request_spans_examine(struct request_spans *requests, struct open_span *span,
					 uint64_t now);
void request_spans_tell(struct request_spans *requests, const struct ended_span *ended,
			struct span_story *ret);
void request_spans_free(struct request_spans *requests);
