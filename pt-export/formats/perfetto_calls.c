#include "pt-export/formats/perfetto_calls.h"

/* A packet begins with its tag, its length and the timestamp's tag. */
#define LENGTH_AT 1
#define TIMESTAMP_AT 3
#define VARINT_MORE 0x80
#define MOST_PACKET_SIZE (sizeof(((struct packed_event *)0)->bytes) + 9)
#define MOST_CALLS_EXAMINED 32

static inline uint8_t *put_packet(uint8_t *start, const struct packed_event *event, uint64_t delay)
{
	size_t size = event->size;
	uint8_t *at = start + TIMESTAMP_AT;

	memcpy(start, event->bytes, sizeof(event->bytes));
	if (likely(delay < VARINT_MORE)) {
		*at = (uint8_t)delay;
		return start + size;
	}
	for (; delay >= VARINT_MORE; delay >>= 7, size++)
		*at++ = (uint8_t)delay | VARINT_MORE;
	*at++ = (uint8_t)delay;
	memcpy(at, event->bytes + TIMESTAMP_AT + 1, sizeof(event->bytes) - TIMESTAMP_AT - 1);
	start[LENGTH_AT] = (uint8_t)(size - LENGTH_AT - 1);
	return start + size;
}

void perfetto_write_packed(struct output *out, const struct packed_event *event, uint64_t delay)
{
	output_commit(out, put_packet(output_reserve(out, MOST_PACKET_SIZE), event, delay));
}

/* Counts the innermost open calls that are plain, up to MOST_CALLS_EXAMINED. */
static size_t count_plain_calls(const struct replay *replay)
{
	size_t most = min_u64(replay->top - replay->stack.items, MOST_CALLS_EXAMINED), count = 0;

	while (count < most && !((replay->top - count)->flags & ~PLAIN_CALL_FLAGS))
		count++;
	return count;
}

/* True for a short entry, and for a short exit without flags. */
static inline bool is_plain_step(uint32_t word)
{
	uint32_t leaves = word & STEP_LEAVE;

	return !((short_step_code(word) ^ leaves) & (-leaves | ((1 << STEP_KIND_BITS) - 1)));
}

/* Whether a step enters or leaves is too hard to predict, so no branch here depends on it. */
void perfetto_write_plain_calls(struct output *out, struct replay *replay,
				const struct packed_event *by_label, uint32_t sequence)
{
	uint8_t *at = output_reserve(out, OUTPUT_SLACK);
	const uint32_t *step = replay->position;
	const uint32_t *end =
		step + min_u64(replay->end - step, (output_end(out) - at) / MOST_PACKET_SIZE);
	size_t depth = count_plain_calls(replay); /* above `base` */
	struct call *base = replay->top - depth;
	size_t deepest =
		min_u64(VIEWER_DEPTH, replay->stack.count - 1) - (base - replay->stack.items);
	uint64_t clock = replay->clock;

	for (; step != end && likely(is_plain_step(*step)); step++) {
		const struct packed_event *event =
			&by_label[short_step_code(*step) >> STEP_KIND_BITS];
		uint32_t delay = short_step_delay(*step);

		/* Leaving `base` makes the unsigned depth wrap around, so one test covers both
		 * ends. */
		if (unlikely(event->plain_sequence != sequence ||
			     depth + event->depth_change > deepest))
			break;
		depth += event->depth_change;
		clock += delay;
		at = put_packet(at, event, delay);
	}
	replay->calls_entered += ((step - replay->position) + (base + depth - replay->top)) / 2;
	replay->position = step;
	replay->top = base + depth;
	replay->time = replay->clock = clock;
	output_commit(out, at);
}
