/* Finds which of the target's exchanges with other servers a request waited for.
 *
 * One that blocked the thread that had the request in hand is the request's own. An event loop or
 * a runtime shows no such link. There, exchanges are inferred to be a request's if they fill most
 * of its time, and no request that ended earlier has claimed them. A thread that blocks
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
	upstream_list brief, lengthy; /* by their ends; a flood of the first leaves the second be */
};

int upstreams_add(struct error *err, struct upstreams *upstreams,
		  const struct exchange_record *record);
/* Overlays the stages of a request with its exchanges. Those that are yet to be answered count for
 * a slow one. */
void upstreams_match(struct upstreams *upstreams, const struct open_span *span, uint64_t end,
		     bool claims, struct stages *stages);
void upstreams_free(struct upstreams *upstreams);
