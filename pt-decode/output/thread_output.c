#include "pt-decode/output/thread_output.h"

#include "common/util/sort.h"

void thread_output_destroy(struct thread_output *output)
{
	if (!output)
		return;
	for (size_t i = output->next_side_event; i < output->side_events.count; i++)
		free(output->side_events.items[i].payload);
	array_free(&output->side_events);
	array_free(&output->names);
	free(output);
}

int thread_add_name(struct error *err, struct thread_output *output, struct thread_name name)
{
	if (!output->names.count)
		return ARRAY_PUSH(err, &output->names, name);

	struct thread_name *latest = &ARRAY_LAST(&output->names);

	if (!name.time || name.time == latest->time)
		latest->text = name.text;
	/* Names are interned, so pointers can be compared. A name with an older time is a repeat
	 * from overlapping snapshots. */
	if (name.time <= latest->time || name.text == latest->text)
		return 0;
	return ARRAY_PUSH(err, &output->names, name);
}

/* The index of the name after the one that the thread has at `time`. */
static size_t next_name(const struct thread_output *output, uint64_t time)
{
	return BISECT(i, 1, output->names.count, output->names.items[i].time <= time);
}

const char *thread_name_at(const struct thread_output *output, uint64_t time)
{
	return output && output->names.count ? output->names.items[next_name(output, time) - 1].text
					     : "";
}

uint64_t thread_name_lasts_until(const struct thread_output *output, uint64_t time)
{
	size_t next = next_name(output, time);

	return next < output->names.count ? output->names.items[next].time - 1 : UINT64_MAX;
}

int thread_queue_side_event(struct error *err, struct thread_output *output,
			    struct side_event event)
{
	event.sequence = output->side_events_queued++;
	output->needs_sorting |=
		output->side_events.count && ARRAY_LAST(&output->side_events).time > event.time;
	output->is_sampled |= event.kind == EVENT_SAMPLE;
	return ARRAY_PUSH(err, &output->side_events, event);
}

static int compare_side_events(const void *a, const void *b)
{
	const struct side_event *left = a, *right = b;

	return compare_u64(left->time, right->time) ?: compare_u64(left->sequence, right->sequence);
}

void thread_sort_side_events(struct thread_output *output)
{
	if (output->needs_sorting)
		qsort(output->side_events.items + output->next_side_event,
		      output->side_events.count - output->next_side_event,
		      sizeof(struct side_event), compare_side_events);
	output->needs_sorting = false;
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
