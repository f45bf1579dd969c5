#include "pt-decode/output/thread_output.h"

void thread_output_destroy(struct thread_output *output)
{
	if (!output)
		return;
	for (size_t i = output->next_side_event; i < output->side_events.count; i++)
		free(output->side_events.items[i].payload);
	array_free(&output->side_events);
	free(output);
}

int thread_queue_side_event(struct error *err, struct thread_output *output,
			    struct side_event event)
{
	size_t at = output->side_events.count;

	if (ARRAY_PUSH(err, &output->side_events, event) < 0)
		return -1;
	for (; at > output->next_side_event && output->side_events.items[at - 1].time > event.time;
	     at--)
		output->side_events.items[at] = output->side_events.items[at - 1];
	output->side_events.items[at] = event;
	return 0;
}

const struct side_event *thread_next_side_event(const struct thread_output *output)
{
	return output->next_side_event < output->side_events.count
		       ? &output->side_events.items[output->next_side_event]
		       : NULL;
}

void thread_drop_side_event(struct thread_output *output)
{
	free(output->side_events.items[output->next_side_event++].payload);
	if (2 * output->next_side_event < output->side_events.count)
		return;
	ARRAY_REMOVE(&output->side_events, 0, output->next_side_event);
	output->next_side_event = 0;
}
