/* The recorder's part in timing requests: it finds their stages, and drops what is not a request.
 *
 * The kernel (pt-record/bpf/kernel/requests.h) leaves out the requests of IRREGULAR connections. A
 * reply may also be HELD: its thread set it aside and was free, and it waited for no other server.
 * That is an `await` in the handler, or else a long poll or a message that needed no reply. It is
 * taken for an await unless it lasted about a second, or the server is known to send unasked on
 * that connection. */
#pragma once

#include "pt-record/spans/source.h"
#include "pt-record/spans/sources/upstreams.h"

/* A request from the current reading of the ring. */
struct told_request {
	struct connection connection;
	size_t first_stage, stage_count;
};

/* Zero it, then set `upstreams.programs`. */
struct request_spans {
	struct upstreams upstreams;
	ARRAY(struct told_request) told;
	ARRAY(struct stage) stages;
	struct span_counts counts; /* of the requests that the kernel left uncounted */
};

/* Returns 1 and fills in `ret` if the record is a request, 0 if not, or -1. */
int request_spans_take(struct error *err, struct request_spans *requests,
		       const struct request_record *record, struct ended_span *ret);
/* Call this once the tracker has had the requests that were taken. */
void request_spans_forget(struct request_spans *requests);
/* These two implement `examine` and `tell_story` of struct span_source. */
enum span_evidence request_spans_examine(struct request_spans *requests, struct open_span *span,
					 uint64_t now);
void request_spans_tell(struct request_spans *requests, const struct ended_span *ended,
			struct span_story *ret);
void request_spans_free(struct request_spans *requests);
