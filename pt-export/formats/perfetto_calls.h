/* Nearly all of a Perfetto trace is begin and end packets that differ only in their timestamps.
 * protobuf-c packs each once, and these functions repeat it. */
#pragma once

#include "common/io/output.h"
#include "pt-export/timeline/replay.h"

/* Past this the viewer silently pairs the wrong begins and ends. */
#define VIEWER_DEPTH 512
/* A call with no other flags has nothing to say at its end. */
#define PLAIN_CALL_FLAGS (CALL_TAIL | CALL_INLINED)

/* A packet with its framing and a timestamp of 0. Its length takes one byte. */
struct packed_event {
	uint32_t sequence; /* that it was packed for, whose interned names it uses */
	uint32_t plain_sequence; /* `sequence` if the packet fits and its call is plain, else 0 */
	uint8_t size; /* 0 if it does not fit */
	int8_t depth_change;
	uint8_t bytes[32];
};

void perfetto_write_packed(struct output *out, const struct packed_event *event, uint64_t delay);

/* Does for the plain calls at the replay's position what replay_next and perfetto_write_packed
 * would. `by_label[0]` is the end packet. The sequence's last packet must be at the replay's clock,
 * and is so again afterwards. The calls that it opens are not filled in, so those above the
 * replay's top must have a plain label and plain flags already. */
void perfetto_write_plain_calls(struct output *out, struct replay *replay,
				const struct packed_event *by_label, uint32_t sequence);
