#include "pt-record/spans/sources/request_spans.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <sys/socket.h>

#include "pt-record/bpf/addresses.h"

static void find_stages(struct request_spans *requests, const struct open_span *span, uint64_t end,
			uint32_t end_tid, struct stages *ret)
{
	const struct kernel_state *state = requests->upstreams.programs->state;

	stages_find(span, end, end_tid, state->threshold, ret);
	upstreams_match(&requests->upstreams, span, end, end_tid != UNKNOWN_ID, ret);
	/* Until a worker answers, it is not known which worker has the request. */
	for (size_t i = 0; end_tid == UNKNOWN_ID && state->has_pool && i < ret->count; i++) {
		if (ret->all[i].kind == STAGE_ASIDE)
			ret->all[i] =
				(struct stage){ ret->all[i].from, ret->all[i].to,
						STAGE_QUEUE | STAGE_INFERRED, UNKNOWN_ID, "" };
	}
}

static bool is_mostly_aside(const struct stages *stages, uint64_t duration)
{
	return 2 * stages_time_in(stages, STAGE_ASIDE) > duration;
}

int request_spans_take(struct error *err, struct request_spans *requests,
		       const struct request_record *record, struct ended_span *ret)
{
	const struct record_head *head = &record->head;
	uint64_t duration = head->time - record->span.start;
	struct stages stages;

	find_stages(requests, &record->span, head->time, head->tid, &stages);
	if (record->span.trail.is_uncounted && is_mostly_aside(&stages, duration)) {
		requests->counts.totals.held++;
		return 0;
	}
	if (record->span.trail.is_uncounted)
		span_counts_add_timed(&requests->counts, duration);
	*ret = (struct ended_span){ record->span, head->time, head->tid, head->cpu,
				    .number = requests->told.count };
	if (ARRAY_PUSH(err, &requests->told,
		       (struct told_request){ record->connection, requests->stages.count,
					      stages.count }) < 0)
		return -1;
	for (size_t i = 0; i < stages.count; i++) {
		if (ARRAY_PUSH(err, &requests->stages, stages.all[i]) < 0)
			return -1;
	}
	return 1;
}

void request_spans_forget(struct request_spans *requests)
{
	requests->told.count = requests->stages.count = 0;
}

static const struct connection *connection_of(const struct request_spans *requests,
					      const struct open_span *span)
{
	return &requests->upstreams.programs->connections[span->index % SPAN_LIMIT];
}

enum span_evidence request_spans_examine(struct request_spans *requests, struct open_span *span,
					 uint64_t now)
{
	const struct programs *programs = requests->upstreams.programs;
	const struct connection *connection = connection_of(requests, span);
	struct followed_thread thread = { 0 };
	struct stages stages;

	if (span->trail.is_irregular ||
	    !programs_has_socket(programs, connection->socket, connection->inode))
		return EVIDENCE_GONE;
	bpf_map_lookup_elem(programs->threads, &span->tid, &thread);
	span->trail.turns = thread.turns;
	span->trail.helper.tid = 0;
	span->trail.changed_goroutine = false;
	find_stages(requests, span, now, UNKNOWN_ID, &stages);
	if (is_mostly_aside(&stages, now - min_u64(span->start, now)))
		return now >= span->start + SHORTEST_LONG_POLL ? EVIDENCE_GONE : EVIDENCE_NONE;
	/* A pool may have taken a message that it will never answer. */
	return span->trail.may_be_one_way && stages_time_in(&stages, STAGE_QUEUE) ? EVIDENCE_NONE
										  : EVIDENCE_OPEN;
}

/* Whether the size is that of an HTTP/2 control frame: SETTINGS' acknowledgement, one or two
 * WINDOW_UPDATEs, or a PING; bare, or in a record of TLS 1.3 or 1.2. */
static bool is_like_control_frame(uint32_t size)
{
	static const uint32_t frames[] = { 9, 13, 26, 17 }, overheads[] = { 0, 22, 29 };

	for (size_t i = 0; i < COUNT_OF(frames) * COUNT_OF(overheads); i++) {
		if (size == frames[i % COUNT_OF(frames)] + overheads[i / COUNT_OF(frames)])
			return true;
	}
	return false;
}

/* Adds the client's stage. It has a length only if the request came in parts, but always carries
 * the socket's name. */
static void add_client(const struct open_span *span, const struct connection *connection,
		       struct stages *stages)
{
	struct stage client = { span->trail.first_part ?: span->start, span->start, STAGE_CLIENT,
				.tid = UNKNOWN_ID };

	if (span->trail.taken_at && is_like_control_frame(span->trail.size))
		client.kind |= STAGE_LIKE_CONTROL_FRAME;
	if (connection->local.family == AF_UNIX)
		memcpy(client.text, peer_format(&connection->local).text, sizeof(client.text));
	else
		snprintf(client.text, sizeof(client.text), "port %u", connection->local.port);
	memmove(&stages->all[1], stages->all, stages->count++ * sizeof(client));
	stages->all[0] = client;
}

void request_spans_tell(struct request_spans *requests, const struct ended_span *ended,
			struct span_story *ret)
{
	const struct told_request *told =
		ended->end_tid == UNKNOWN_ID ? NULL : &requests->told.items[ended->number];
	const struct connection *connection =
		told ? &told->connection : connection_of(requests, &ended->span);

	if (told) {
		ret->stages.count = told->stage_count;
		for (size_t i = 0; i < told->stage_count; i++)
			ret->stages.all[i] = requests->stages.items[told->first_stage + i];
	} else {
		find_stages(requests, &ended->span, ended->end, UNKNOWN_ID, &ret->stages);
	}
	add_client(&ended->span, connection, &ret->stages);
	ret->arguments[0] = connection->local.port;
	ret->arguments[1] = connection->peer.port ?: connection->peer.pid;
	ret->known_arguments = 3;
	if (connection->local.family == AF_UNIX)
		snprintf(ret->shown.text, sizeof(ret->shown.text), "socket=%s peer_pid=%u",
			 ret->stages.all[0].text, connection->peer.pid);
	else
		snprintf(ret->shown.text, sizeof(ret->shown.text), "port=%u peer=%s",
			 connection->local.port, peer_format(&connection->peer).text);
}

void request_spans_free(struct request_spans *requests)
{
	upstreams_free(&requests->upstreams);
	array_free(&requests->told);
	array_free(&requests->stages);
}
