#include "pt-decode/output/side_events.h"

#include "pt-decode/output/thread_events.h"

static bool is_in_range(const struct event_writer *writer, uint64_t time)
{
	const struct decode_options *options = &writer->definitions->settings->options;

	return time >= options->from_time && time <= options->to_time;
}

static int write_trigger(struct error *err, struct event_writer *writer,
			 struct thread_output *output, const struct side_event *event,
			 bool is_linked)
{
	uint64_t time = settings_share_clock(writer->definitions->settings) ? event->time
									    : output->last_time;

	if (!is_in_range(writer, time))
		return 0;
	/* Without a start event, the frames of an earlier snapshot would seem to last until this
	 * trigger. */
	if (!is_linked && thread_events_write_start(err, writer, output, time, NULL) < 0)
		return -1;
	if (thread_events_write_gap_so_far(err, writer, output, time) < 0)
		return -1;
	return thread_events_write_one(err, writer, output, time, &event->payload->edge,
				       event->payload->values);
}

/* For a side event that is written whether or not the thread has trace at its time. */
static int write_beside_trace(struct error *err, struct event_writer *writer,
			      struct thread_output *output, uint64_t time,
			      const struct edge_key *key, const uint64_t *values, bool is_linked)
{
	if (!is_in_range(writer, time))
		return 0;
	/* Without a start event, the frames of an earlier snapshot would seem to last until this
	 * event. */
	if (!is_linked && output->epoch && !output->is_cut_off) {
		output->is_cut_off = true;
		if (thread_events_write_start(err, writer, output, time, NULL) < 0)
			return -1;
	} else if (output->epoch && thread_events_write_gap_so_far(err, writer, output, time) < 0) {
		return -1;
	}
	return thread_events_write_one(err, writer, output, time, key, values);
}

/* Whether an earlier snapshot has already covered the event, since rings of samples reach back into
 * that snapshot's time. Timed calls are exempt: they are never recorded twice, and may reach the
 * recorder after the snapshot that covers their time. */
static bool is_already_written(const struct event_writer *writer,
			       const struct thread_output *output, const struct side_event *event)
{
	uint64_t told = output->snapshot == writer->snapshot ? output->earlier_snapshots_end
							     : output->last_time;

	/* A preemption is dated at the start of the wait but recorded at its end, perhaps after a
	 * snapshot. */
	if (event->kind == EVENT_PREEMPTION && writer->definitions->settings->info.has_hooks)
		return false;
	/* A sum of short waits may reach the recorder after a snapshot that has later events of its
	 * thread. */
	if (event->kind == EVENT_SHORT_WAITS)
		return event->time <= output->summed_until;
	return (event->kind == EVENT_SAMPLE || event->kind == EVENT_RELEASE ||
		event->kind == EVENT_WAIT_OBJECT || is_wakeup_kind(event->kind)) &&
	       event->time <= told;
}

/* Whether the thread's context switches are written even where it has no trace. */
static bool is_sampled(const struct event_writer *writer, const struct thread_output *output)
{
	const struct capture_info *info = &writer->definitions->settings->info;

	if (output->thread->tid == IDLE_TID)
		return info->is_cpu_wide;
	return output->is_sampled || info->is_cpu_wide || !capture_has_packets(info);
}

/* A wake-up, a wait's object or a sum of waits is written only if the context switches around it
 * are. */
static int write_wakeup(struct error *err, struct event_writer *writer,
			struct thread_output *output, const struct side_event *event,
			bool is_linked, bool joins_trace)
{
	uint64_t time = event->time, to_time = writer->definitions->settings->options.to_time;
	struct edge_key key = event->payload->edge;
	const char *name = event->payload->text;

	/* A sum that ends after the range of --time still covers some time within the range. */
	if (event->kind == EVENT_SHORT_WAITS && event->payload->values[1] < to_time)
		time = min_u64(time, to_time);
	if ((!joins_trace || output->gap) && !is_sampled(writer, output))
		return 0;
	/* A recorder may omit the name of a recorded thread, since the sideband has it. */
	if (!*name && is_wakeup_kind(event->kind))
		name = thread_events_name_of(writer, (uint32_t)event->payload->values[1], time);
	if (string_table_add(err, &writer->definitions->catalog.strings, name, &key.text) < 0)
		return -1;
	return write_beside_trace(err, writer, output, time, &key, event->payload->values,
				  is_linked);
}

static int write_side_event(struct error *err, struct event_writer *writer,
			    struct thread_output *output, const struct side_event *event,
			    bool is_linked)
{
	struct edge_key key = { .kind = event->kind,
				.flags = event->is_preempted ? EDGE_PREEMPTED : 0 };
	bool joins_trace = is_linked && settings_share_clock(writer->definitions->settings) &&
			   is_in_range(writer, event->time);
	bool is_switch = event->kind == EVENT_ON_CPU || event->kind == EVENT_OFF_CPU;

	if (is_already_written(writer, output, event))
		return 0;
	if (joins_trace)
		thread_events_find_holes(writer, output, event->time, is_switch);
	if (is_switch) {
		/* A thread is assumed to be running from the start, so a first on-CPU event is a
		 * repeat. A CPU-wide recording keeps that event, to show what each CPU ran. */
		bool is_repeated =
			output->is_off_cpu == (event->kind == EVENT_OFF_CPU) &&
			(output->switch_time || !writer->definitions->settings->info.is_cpu_wide);

		/* A snapshot of samples opens with the waits that were under way. */
		if (capture_has_only_samples(&writer->definitions->settings->info) &&
		    event->kind == EVENT_OFF_CPU && event->time > output->switch_time)
			is_repeated = false;
		output->is_off_cpu = event->kind == EVENT_OFF_CPU;
		output->on_cpu_time = output->switch_time = event->time;
		output->cpu = event->cpu;
		if (is_repeated)
			return 0;
	}
	if (event->kind == EVENT_SAMPLE && event->cpu != UNKNOWN_ID)
		output->cpu = event->cpu;
	if ((event->kind == EVENT_TRIGGER || event->kind == EVENT_STAGE) &&
	    string_table_add(err, &writer->definitions->catalog.strings, event->payload->text,
			     &event->payload->edge.text) < 0)
		return -1;
	if (event->kind == EVENT_TRIGGER && (is_linked || !is_sampled(writer, output)))
		return write_trigger(err, writer, output, event, is_linked);
	if (event->kind == EVENT_SHORT_WAITS)
		output->summed_until = event->time;
	if (is_wakeup_kind(event->kind) || event->kind == EVENT_SHORT_WAITS ||
	    event->kind == EVENT_WAIT_OBJECT)
		return write_wakeup(err, writer, output, event, is_linked, joins_trace);
	if (event->payload)
		return write_beside_trace(err, writer, output, event->time, &event->payload->edge,
					  event->payload->values, is_linked);
	if (!joins_trace ||
	    (is_switch && (output->gap || writer->definitions->settings->info.has_hooks))) {
		key.flags |= EDGE_NO_TRACE;
		return is_sampled(writer, output)
			       ? write_beside_trace(err, writer, output, event->time, &key, NULL,
						    is_linked)
			       : 0;
	}
	if (output->gap && thread_events_write_gap(err, writer, output, event->time, NULL) < 0)
		return -1;
	return thread_events_write_one(err, writer, output, event->time, &key, NULL);
}

int side_events_write_next(struct error *err, struct event_writer *writer,
			   struct thread_output *output, bool is_linked)
{
	int result =
		write_side_event(err, writer, output, thread_next_side_event(output), is_linked);

	thread_drop_side_event(output);
	return result;
}

int side_events_write_round(struct error *err, struct event_writer *writer,
			    struct thread_output *output, const struct round_end *round_end)
{
	bool is_linked = output->epoch && (!round_end->epoch || output->epoch == round_end->epoch);
	/* Without a shared clock, triggers are held back until all of their snapshot's trace is
	 * written. */
	bool has_times = settings_share_clock(writer->definitions->settings) ||
			 (output->is_sampled && !output->epoch);
	uint64_t end = has_times || round_end->closes_snapshot ? round_end->time : 0;

	/* A snapshot is dated before its rings are copied, so its trigger can be a little later
	 * than the round's end. But a snapshot of hooks is cut off at its time, so there later
	 * events must wait for the next snapshot's trace. */
	for (size_t i = output->next_side_event;
	     round_end->closes_snapshot && !writer->definitions->settings->info.has_hooks &&
	     i < output->side_events.count;
	     i++) {
		const struct side_event *event = &output->side_events.items[i];

		if (event->payload && event->payload->snapshot == round_end->snapshot)
			end = max_u64(end, event->time);
	}
	for (const struct side_event *next;
	     (next = thread_next_side_event(output)) && next->time <= end;) {
		if (side_events_write_next(err, writer, output, is_linked) < 0)
			return -1;
	}
	return 0;
}
