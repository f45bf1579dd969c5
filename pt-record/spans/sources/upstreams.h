/* Finds which of the target's exchanges with other servers a request waited for.
 *
 * An exchange that blocked the thread that was serving the request is the request's own. An event
 * loop or a runtime shows no such link. There, exchanges are inferred to be a request's if they
 * fill most of its time, and no request that ended earlier has claimed them. A thread that blocks
 * while another fetches for it must also be woken just after the answer. */
#pragma once

#include "pt-record/bpf/programs.h"
#include "pt-record/spans/stages.h"

struct upstream_wait {
	uint64_t to, from;
	uint32_t pid, tid;
	struct socket_address peer;
	bool blocked_thread, had_span, is_claimed;
};

typedef ARRAY(struct upstream_wait) upstream_list;

/* Zero it, then set `programs`. */
struct upstreams {
	const struct programs *programs;
	/* Sorted by end; apart, so that a flood of brief ones evicts no lengthy one. */
	upstream_list brief, lengthy;
};

int upstreams_add(struct error *err, struct upstreams *upstreams,
		  const struct exchange_record *record);
/* Overlays the stages of a request with its exchanges. For a slow request, exchanges that are still
 * unanswered count too. */
void upstreams_match(struct upstreams *upstreams, const struct open_span *span, uint64_t end,
		     bool claims, struct stages *stages);
void upstreams_free(struct upstreams *upstreams);
