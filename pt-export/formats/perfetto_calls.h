/* Nearly all of a Perfetto trace is begin and end packets that differ only in their timestamps.
 * protobuf-c packs each once, and these functions repeat it. */
#pragma once

#include "common/io/output.h"
#include "pt-export/timeline/replay.h"

/* Past this the viewer silently pairs the wrong begins and ends. */
#define VIEWER_DEPTH 512
/* A PLAIN call has no flags but these, and so its end packet needs no annotations. */
#define PLAIN_CALL_FLAGS (CALL_TAIL | CALL_INLINED)

/* A packet with its framing and a timestamp of 0. Its length takes one byte. */
struct packed_event {
	uint32_t sequence; /* the sequence whose interned names the packet uses */
	uint32_t plain_sequence; /* `sequence` if the packet fits and its call is plain, else 0 */
	uint8_t size; /* 0 if it does not fit */
	int8_t depth_change;
	uint8_t bytes[32];
};

void perfetto_write_packed(struct output *out, const struct packed_event *event, uint64_t delay);

/* The fast path: does what replay_next and perfetto_write_packed would, for as long as the steps
 * are of plain calls. `by_label[0]` is the end packet. The sequence's last packet must be at the
 * replay's clock, and is so again afterwards. The calls that this opens are not filled in, so the
 * stack items above the replay's top must already have a plain label and plain flags. */
void perfetto_write_plain_calls(struct output *out, struct replay *replay,
				const struct packed_event *by_label, uint32_t sequence);
