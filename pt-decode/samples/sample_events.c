#include "pt-decode/samples/sample_events.h"

#include <inttypes.h>

#include "common/util/notice.h"

#define STACK_FRAME_FLAG_BITS 3

void sample_events_deinit(struct sample_events *events)
{
	unwinder_deinit(&events->unwinder);
	map_free(&events->frame_numbers);
}

static int add_event(struct error *err, struct sample_events *events, uint32_t pid, uint32_t tid,
		     struct side_event event, const struct side_payload *payload)
{
	struct traced_thread *thread;

	if (threads_get_on_cpu(err, events->threads, pid, tid, event.cpu, &thread) < 0)
		return -1;
	event.kind = payload->edge.kind;
	event.payload = malloc(sizeof(*payload));
	if (!event.payload)
		return error_memory(err);
	*event.payload = *payload;
	return pending_sideband_add_event(err, events->pending, thread, event);
}

static int enter_frame(struct error *err, struct sample_events *events, struct unwound_frame frame,
		       uint32_t caller, uint32_t *ret)
{
	uint64_t quick_key =
		(uint64_t)caller << 32 | frame.site << STACK_FRAME_FLAG_BITS | frame.flags;

	*ret = (uint32_t)map_get(&events->frame_numbers, quick_key);
	if (*ret)
		return 0;
	struct stack_frame_key key = { events->unwinder.sites.by_id.items[frame.site].site, caller,
				       frame.flags };

	if (definitions_enter_stack_frame(err, events->definitions, &key, ret) < 0)
		return -1;
	return map_put(err, &events->frame_numbers, quick_key, *ret);
}

/* Gives the edge the stack that was just unwound. */
static int add_stack(struct error *err, struct sample_events *events, struct edge_key *edge)
{
	const struct unwinder *unwinder = &events->unwinder;

	for (size_t i = unwinder->frames.count; i--;) {
		if (enter_frame(err, events, unwinder->frames.items[i], edge->detail,
				&edge->detail) < 0)
			return -1;
	}
	edge->has_from = unwinder->frames.count;
	if (edge->has_from)
		edge->from = unwinder->sites.by_id.items[unwinder->frames.items[0].site].site;
	events->sample_count++;
	if (events->perf_event && unwinder->frames.count &&
	    !unwinder->sites.by_id.items[ARRAY_LAST(&unwinder->frames).site].site.image) {
		events->unmapped_count++;
		return 0;
	}
	events->truncated_count += !unwinder->frames.count ||
				   ARRAY_LAST(&unwinder->frames).flags & STACK_FRAME_TRUNCATED;
	return 0;
}

/* Unwinding reads a word here and there, and would wait for memory at each. So the next sample is
 * prefetched, on the guess that its stack is as deep as this one's. */
static void prefetch_next(struct cursor records, const struct sample *sample)
{
	const size_t head = 512, line_pair = 128;
	struct span next =
		cursor_span(&records, min_u64(cursor_left(&records), head + sample->stack.size));

	for (size_t at = 0; at < next.size; at += line_pair)
		__builtin_prefetch(next.data + at, 0, 2);
}

int sample_events_take_samples(struct error *err, struct sample_events *events,
			       const struct capture_samples *samples, uint32_t snapshot)
{
	const struct decode_options *options = &events->definitions->settings->options;
	struct cursor records = cursor_over(samples->records);
	bool has_period = samples->cause == SAMPLE_TIMER || samples->cause == SAMPLE_PARKED ||
			  samples->cause == SAMPLE_COUNT;
	/* An idle CPU has its share of a profile, as in perf's. It has no waits. */
	bool shows_idle =
		has_period && capture_has_only_samples(&events->definitions->settings->info);
	struct sample sample;

	while (sample_next(&records, &samples->layout, &sample)) {
		struct side_payload payload = {
			.edge = { .kind = EVENT_SAMPLE,
				  .text = samples->cause == SAMPLE_COUNT ? events->perf_event : 0,
				  .value_count = events->names_stacks ? 4 : 2 },
			.values = { samples->cause,
				    has_period ? capture_sample_period(samples, &sample) : 0 },
			.snapshot = snapshot,
		};

		if ((sample.tid == IDLE_TID && !shows_idle) || sample.time < options->from_time ||
		    sample.time > options->to_time)
			continue;
		events->has_32_bit_copies |=
			sample.stack.size && sample.register_abi == PERF_SAMPLE_REGS_ABI_32;
		prefetch_next(records, &sample);
		if (unwinder_unwind(err, &events->unwinder, &samples->layout, &sample) < 0)
			return -1;
		payload.values[2] = events->unwinder.stack_low;
		payload.values[3] = events->unwinder.stack_high;
		if (add_stack(err, events, &payload.edge) < 0 ||
		    add_event(err, events, sample.pid, sample.tid,
			      (struct side_event){ .time = sample.time, .cpu = sample.cpu },
			      &payload) < 0)
			return -1;
	}
	return records.overrun ? error_damaged(err, "a sample is malformed") : 0;
}

static const char *why_stacks_end(const struct sample_events *events, uint64_t source)
{
	if (source == STACKS_LBR)
		return "they are deeper than the CPU's LBR, or began before the recording; record with --call-graph dwarf";
	if (source == STACKS_CALLCHAIN)
		return "they pass through code without frame pointers, or are deeper than the kernel follows them; record with --call-graph dwarf";
	if (events->has_32_bit_copies)
		return "the stack copies of 32-bit code are not unwound; record with `perf record -g`";
	return "they are deeper than the stack copy, or pass through code with neither unwind tables nor frame pointers";
}

void sample_events_explain(const struct sample_events *events, const char *name)
{
	const struct capture_info *info = &events->definitions->settings->info;
	bool lacks_code = events->unwinder.sites.reported_images.count;

	if (!events->sample_count)
		return;
	if (info->cycles_per_second)
		notice("%s has samples of cycles: their times are estimates, at the %.2f GHz that their spacing shows",
		       name, (double)info->cycles_per_second / 1e9);
	if (events->unmapped_count > events->sample_count / 10)
		notice("%s: %" PRIu64 " of %" PRIu64
		       " samples have no names or callers, because the file does not say what was mapped at their addresses; perf record loses that with too small a -m, and leaves it out with --overwrite or --synth=no",
		       name, events->unmapped_count, events->sample_count);
	if (info->stack_source == STACKS_NONE)
		notice("%s has no call stacks for %s, only the function of each sample; record with -g or --call-graph dwarf",
		       name, catalog_string(&events->definitions->catalog, events->perf_event));
	else if (info->stack_source == STACKS_OF_KERNEL)
		notice("%s has call stacks of the kernel only; record without --kernel-callchains",
		       name);
	else if (events->truncated_count > events->sample_count / 10)
		notice("%s: %" PRIu64 " of %" PRIu64 " stacks are cut short: %s%s", name,
		       events->truncated_count, events->sample_count,
		       lacks_code ? "their code is missing, or " : "",
		       why_stacks_end(events, info->stack_source));
}

int sample_events_take_calls(struct error *err, struct sample_events *events,
			     struct capture_list calls, uint32_t snapshot)
{
	struct frame_sites *sites = &events->unwinder.sites;
	struct capture_call call;

	while (capture_list_next(&calls, &call, sizeof(call))) {
		struct side_payload payload = {
			.edge = { .kind = EVENT_TIMED_CALL,
				  .has_from = call.address != 0,
				  .has_to = call.address && call.return_address,
				  .detail = call.is_goroutine != 0,
				  .value_count = call.short_waits ? 5 : 4 },
			.values = { call.return_time - call.entry_time, call.entry_time, call.stack,
				    call.return_tid, call.short_waits },
			.snapshot = snapshot,
		};
		struct code_scope scope;
		uint32_t site;

		if (call.return_time < call.entry_time)
			return error_damaged(err, "a timed call returns before it begins");
		if (call.address &&
		    (frame_sites_scope(err, sites, call.pid, call.entry_time, &scope) < 0 ||
		     frame_sites_find(err, sites, &scope, call.address, false, &site) < 0))
			return -1;
		if (call.address)
			payload.edge.from = sites->by_id.items[site].site;
		if (payload.edge.has_to &&
		    frame_sites_find(err, sites, &scope, call.return_address, true, &site) < 0)
			return -1;
		if (payload.edge.has_to)
			payload.edge.to = sites->by_id.items[site].site;
		if (add_event(err, events, call.pid, call.tid,
			      (struct side_event){ .time = call.entry_time, .cpu = UNKNOWN_ID },
			      &payload) < 0)
			return -1;
	}
	return 0;
}
