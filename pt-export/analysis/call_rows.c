#include "pt-export/analysis/call_rows.h"

#include "pt-export/timeline/replay.h"

void call_rows_free(struct call_rows *rows)
{
	spool_free(&rows->spool);
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15) + 1;
	return hash ^ hash >> 29;
}

/* Each call's note holds a hash of its callees' shapes so far. */
static void complete_row(struct call_rows *rows, const struct replay *replay)
{
	struct call *call = replay->call;
	uint32_t detail = labels_get(replay->timeline->labels, call->label)->detail;
	struct call_row row = {
		.start = call->start,
		.duration = call->duration,
		.self_time = call_self_time(call),
		.counts = replay_call_counts(replay),
		.descendants = replay->calls_entered - call->number - 1,
		.shape = mix(mix(call->note, (uint64_t)call->name << 32 | call->flags), detail),
		.label = call->label,
		.flags = call->flags,
		.depth = replay_depth(replay),
		.track = replay->track_index,
		.snapshot = call->snapshot,
	};

	call[-1].note = mix(call[-1].note, row.shape);
	spool_overwrite(&rows->spool, call->number * sizeof(row), &row, sizeof(row));
}

int call_rows_build(struct error *err, struct call_rows *rows, struct timeline *timeline)
{
	static const struct call_row placeholder;
	AUTO(replay_deinit) struct replay replay = { 0 };
	int step;

	if (replay_init(err, &replay, timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0 && !rows->spool.failed) {
		if (step == REPLAY_ENTER)
			spool_append(&rows->spool, &placeholder, sizeof(placeholder));
		else if (step == REPLAY_LEAVE)
			complete_row(rows, &replay);
	}
	rows->count = replay.calls_entered;
	return step < 0 ? -1 : spool_check(err, &rows->spool);
}

const struct call_row *call_rows_get(struct call_rows *rows, uint64_t index)
{
	if (index - rows->cache_first >= rows->cache_count) {
		rows->cache_first = index - index % ROWS_CACHED;
		rows->cache_count = min_u64(ROWS_CACHED, rows->count - rows->cache_first);
		spool_read(&rows->spool, rows->cache_first * sizeof(struct call_row), rows->cache,
			   rows->cache_count * sizeof(struct call_row));
	}
	return &rows->cache[index - rows->cache_first];
}
