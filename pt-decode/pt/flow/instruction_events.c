#include "pt-decode/pt/flow/instruction_events.h"

int instruction_events_insert(struct error *err, const struct graph *graph,
			      struct decode_cursor *cursor, size_t first)
{
	size_t count = cursor->events.count, total = count;

	for (size_t i = first; i < count; i++)
		total += graph->nodes.items[cursor->events.items[i].from].instruction_count;
	if (total > SEGMENT_EVENT_LIMIT)
		return refuse_long_segment(err);
	if (ARRAY_RESERVE(err, &cursor->events, total) < 0 ||
	    (cursor->has_counts && ARRAY_RESERVE(err, &cursor->instruction_counts, total) < 0))
		return -1;
	struct raw_event *events = cursor->events.items;
	uint64_t *counts = cursor->instruction_counts.items;

	cursor->events.count = total;
	/* From the back, so that no event is written over before it has been moved. */
	while (count-- > first) {
		const struct raw_event branch = events[count];
		const struct node *node = &graph->nodes.items[branch.from];
		const uint32_t *instructions = graph->instructions.items + node->first_instruction;
		size_t length = node->instruction_count;

		total -= length + 1;
		for (size_t i = 0; i < length; i++)
			events[total + i] = (struct raw_event){ (branch.position - 1) | 1,
								branch.from, instructions[i] };
		events[total + length - 1].position = branch.position;
		events[total + length] = branch;
		if (!cursor->has_counts)
			continue;
		uint64_t at_branch = counts[total + length] = counts[count];

		for (size_t i = 0; i < length; i++)
			counts[total + i] = at_branch - (length - 1 - i);
	}
	return 0;
}
