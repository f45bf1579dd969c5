#include "pt-decode/input/decoder.h"

#include <inttypes.h>

#include "common/pt/psb.h"
#include "common/ptrec/facts.h"
#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-decode/hooks/hook_rings.h"
#include "pt-decode/pt/jobs/scheduler.h"
#include "pt-decode/samples/sample_events.h"
#include "pt-decode/sideband/notes.h"
#include "pt-decode/sideband/thread_code.h"
#include "pt-decode/sideband/wakeups.h"

struct decoder {
	struct settings settings;
	struct code_history code;
	struct pending_sideband pending;
	struct threads threads;
	struct definitions definitions;
	struct event_writer writer;
	struct scheduler scheduler;
	struct hook_rings hooks;
	struct sample_events samples;
	struct buffer histogram, facts; /* the latest of each, as its chunk's payload */

	bool has_seen_psb, has_seen_hooks, has_seen_samples, has_seen_wanted_snapshot, damaged;
	uint32_t last_snapshot;
	uint64_t trace_size, lost_records;
};

static const char *shown_name(const struct decoder *decoder)
{
	return *decoder->settings.name ? decoder->settings.name : "standard input";
}

int decoder_create(struct error *err, const struct decode_options *options,
		   const struct capture_info *info, const char *name, struct output *out,
		   struct decoder **ret)
{
	AUTO(decoder_destroyp) struct decoder *decoder = calloc(1, sizeof(*decoder));

	if (!decoder)
		return error_memory(err);
	decoder->code.settings = &decoder->settings;
	decoder->code.images.symfs = options->symfs;
	decoder->threads.pending = &decoder->pending;
	decoder->threads.traces_kernel = info->traces_kernel;
	decoder->writer = (struct event_writer){ .definitions = &decoder->definitions,
						 .threads = &decoder->threads };
	decoder->scheduler = (struct scheduler){ .settings = &decoder->settings,
						 .threads = &decoder->threads,
						 .processes = &decoder->code.processes,
						 .pending = &decoder->pending,
						 .merge.writer = &decoder->writer };
	hook_rings_init(&decoder->hooks, &decoder->writer, &decoder->threads,
			&decoder->code.processes);
	decoder->samples = (struct sample_events){
		.threads = &decoder->threads,
		.pending = &decoder->pending,
		.definitions = &decoder->definitions,
		.names_stacks = info->trigger && *info->trigger,
		.unwinder.sites = { .processes = &decoder->code.processes,
				    .images = &decoder->code.images },
	};
	if (settings_init(err, &decoder->settings, options, info, name) < 0 ||
	    definitions_init(err, &decoder->definitions, &decoder->settings, out) < 0 ||
	    definitions_begin(err, &decoder->definitions, info) < 0)
		return -1;
	if (info->sample_event && *info->sample_event &&
	    string_table_add(err, &decoder->definitions.catalog.strings, info->sample_event,
			     &decoder->samples.perf_event) < 0)
		return -1;
	if (info->has_hooks && (options->level != LEVEL_CALLS || options->counts))
		notice("%s is of the instrument engine, which records calls and returns, but no packets, branches or instructions",
		       shown_name(decoder));
	*ret = TAKE(decoder);
	return 0;
}

void decoder_destroy(struct decoder *decoder)
{
	if (!decoder)
		return;
	scheduler_deinit(&decoder->scheduler);
	hook_rings_free(&decoder->hooks);
	sample_events_deinit(&decoder->samples);
	buffer_free(&decoder->histogram);
	buffer_free(&decoder->facts);
	event_writer_deinit(&decoder->writer);
	pending_sideband_clear(&decoder->pending);
	definitions_deinit(&decoder->definitions);
	threads_deinit(&decoder->threads);
	code_history_deinit(&decoder->code);
	settings_deinit(&decoder->settings);
	free(decoder);
}

void kept_code_deinit(struct kept_code *kept)
{
	idle_workers_free(&kept->workers);
	image_shelf_deinit(&kept->images);
}

void decoder_keep_code(struct decoder *decoder, struct kept_code *kept)
{
	decoder->code.images.shelf = &kept->images;
	decoder->scheduler.idle = &kept->workers;
}

struct code_history *decoder_code(struct decoder *decoder)
{
	return &decoder->code;
}

bool decoder_has_trace(const struct decoder *decoder)
{
	return decoder->has_seen_psb;
}

static int take_sideband(struct error *err, struct decoder *decoder, uint64_t sample_type,
			 struct span bytes)
{
	struct cursor records = cursor_over(bytes);
	struct sideband_record record;

	while (sideband_next(&records, sample_type, &record)) {
		if (record.type == PERF_RECORD_LOST)
			decoder->lost_records += record.lost_count;
		if (code_history_take_record(err, &decoder->code, &record) < 0 ||
		    threads_take_record(err, &decoder->threads, &record) < 0)
			return -1;
	}
	return records.overrun ? error_damaged(err, "a sideband record is malformed") : 0;
}

static bool is_in_wanted_snapshot(const struct decoder *decoder)
{
	uint64_t wanted = decoder->settings.options.snapshot;

	return wanted == UINT64_MAX || wanted == decoder->scheduler.snapshot;
}

/* The first PSB shows whether the trace has time. That must be settled before any job starts. */
static int look_for_timing(struct error *err, struct decoder *decoder,
			   const struct capture_trace *trace)
{
	AUTO(buffer_free) struct buffer plain = { 0 };

	if (blob_append(err, trace->data, &plain) < 0)
		return -1;
	struct span bytes = buffer_span(&plain);
	size_t start = psb_find(bytes, 0);
	bool is_told = decoder->settings.info.pt_config & PT_CONFIG_BRANCH &&
		       decoder->settings.info.pt_config & PT_CONFIG_TSC;

	decoder->has_seen_psb = start < bytes.size;
	if (!decoder->has_seen_psb || is_told || psb_tsc(bytes, start, 0) ||
	    decoder->scheduler.job_count)
		return 0;
	decoder->settings.is_untimed = true;
	notice("%s has no timing packets: its times only show the order of events",
	       shown_name(decoder));
	return 0;
}

static int take_trace(struct error *err, struct decoder *decoder, const struct capture_trace *trace)
{
	if (!is_in_wanted_snapshot(decoder))
		return 0;
	if (!decoder->has_seen_psb && look_for_timing(err, decoder, trace) < 0)
		return -1;
	decoder->has_seen_wanted_snapshot = true;
	decoder->trace_size += trace->data.size;
	progress("%s of trace, %" PRIu64 " events", format_size(decoder->trace_size).text,
		 decoder->writer.event_count);
	return scheduler_add(err, &decoder->scheduler, trace);
}

static int take_hooks(struct error *err, struct decoder *decoder, const struct capture_hooks *piece)
{
	if (decoder->settings.options.level == LEVEL_PACKETS || !decoder->settings.info.has_hooks)
		return 0;
	decoder->has_seen_hooks = true;
	decoder->trace_size += piece->trace.data.size;
	progress("%s of trace, %" PRIu64 " events", format_size(decoder->trace_size).text,
		 decoder->writer.event_count);
	return hook_rings_add(err, &decoder->hooks, piece, is_in_wanted_snapshot(decoder));
}

static int take_switch_off(struct error *err, struct decoder *decoder,
			   const struct capture_switch_off *function)
{
	const struct code_image *image =
		(struct code_image *)map_get(&decoder->code.images.by_id, function->image);

	return image ? hook_code_switch_off(err, &decoder->hooks.code, image, function->address)
		     : 0;
}

static int end_round(struct error *err, struct decoder *decoder, uint64_t time)
{
	if (decoder->has_seen_hooks &&
	    (scheduler_drain(err, &decoder->scheduler) < 0 ||
	     event_writer_take_sideband(err, &decoder->writer, &decoder->pending) < 0 ||
	     hook_rings_write(err, &decoder->hooks, time, decoder->scheduler.snapshot) < 0))
		return -1;
	return scheduler_end_round(err, &decoder->scheduler, time);
}

static int take_trigger(struct error *err, struct decoder *decoder,
			const struct capture_trigger *hit)
{
	AUTO(free_memory) struct side_payload *trigger = calloc(1, sizeof(*trigger));
	struct traced_thread *thread;
	uint32_t shown;

	if (!trigger)
		return error_memory(err);
	if (intern_add(err, &decoder->threads.names, hit->shown.text, strlen(hit->shown.text),
		       &shown) < 0)
		return -1;
	*trigger = (struct side_payload){
		{ .kind = EVENT_TRIGGER,
		  .detail = (hit->cause & 0xff) | (hit->signal & 0xff) << 8,
		  .has_from = hit->address != 0,
		  .value_count = hit->unread_arguments ? 5 : 4 },
		{ hit->arguments[0], hit->arguments[1], hit->entry_time,
		  hit->entry_time ? hit->time - hit->entry_time : 0, hit->unread_arguments },
		.snapshot = decoder->scheduler.snapshot,
		.text = intern_key(&decoder->threads.names, shown),
	};
	if (threads_get(err, &decoder->threads, hit->pid, hit->tid, &thread) < 0 ||
	    (hit->address && thread_locate(err, &decoder->code.processes, thread, hit->time,
					   hit->address, &trigger->edge.from) < 0))
		return -1;
	return pending_sideband_add_event(err, &decoder->pending, thread,
					  (struct side_event){ .time = hit->time,
							       .kind = EVENT_TRIGGER,
							       .payload = TAKE(trigger) });
}

static int take_samples(struct error *err, struct decoder *decoder, const struct capture_item *item)
{
	uint32_t snapshot = decoder->scheduler.snapshot;

	if (!is_in_wanted_snapshot(decoder) || decoder->settings.options.level == LEVEL_PACKETS)
		return 0;
	decoder->has_seen_wanted_snapshot = decoder->has_seen_samples = true;
	progress("%" PRIu64 " samples", decoder->samples.sample_count);
	return item->type == CAPTURE_CALLS
		       ? sample_events_take_calls(err, &decoder->samples, item->calls, snapshot)
		       : sample_events_take_samples(err, &decoder->samples, &item->samples,
						    snapshot);
}

static bool decodes_a_part(const struct decoder *decoder)
{
	const struct decode_options *options = &decoder->settings.options;

	return options->snapshot != UINT64_MAX || options->from_time ||
	       options->to_time != UINT64_MAX;
}

/* The histogram cannot be cut down to a part of the recording, so a part gets none. If each part
 * had all the counts, joined parts would count every span many times. */
static int take_histogram(struct error *err, struct decoder *decoder,
			  const struct capture_histogram *all)
{
	bool is_part = decodes_a_part(decoder);
	struct histogram_header header = { all->time,	    all->shortest,
					   all->longest,    all->untimed,
					   all->probe_cost, .entry_size = all->buckets.entry_size };

	if (is_part)
		header = (struct histogram_header){ .probe_cost = all->probe_cost,
						    .flags = HISTOGRAM_LEFT_OUT };
	decoder->histogram.size = 0;
	buffer_append(&decoder->histogram, &header, sizeof(header));
	if (!is_part)
		buffer_append(&decoder->histogram, all->buckets.entries.data,
			      all->buckets.entries.size);
	return buffer_check(err, &decoder->histogram);
}

static int take_facts(struct error *err, struct decoder *decoder, struct capture_list facts)
{
	struct capture_fact fact = { FACT_PARTIAL, .value = 1, .to = UINT64_MAX };
	uint32_t entry_size = sizeof(fact);

	decoder->facts.size = 0;
	buffer_append(&decoder->facts, &entry_size, sizeof(entry_size));
	if (decodes_a_part(decoder))
		buffer_append(&decoder->facts, &fact, sizeof(fact));
	while (capture_list_next(&facts, &fact, sizeof(fact)))
		buffer_append(&decoder->facts, &fact, sizeof(fact));
	return buffer_check(err, &decoder->facts);
}

static int take_item(struct error *err, struct decoder *decoder, const struct capture_item *item)
{
	switch (item->type) {
	case CAPTURE_SIDEBAND:
		return take_sideband(err, decoder, item->sideband.sample_type,
				     item->sideband.records);
	case CAPTURE_IMAGE:
		return image_store_define(err, &decoder->code.images, &item->image);
	case CAPTURE_IMAGE_PART:
		return image_store_add_part(err, &decoder->code.images, &item->image_part);
	case CAPTURE_MEMORY:
		return code_history_take_memory(err, &decoder->code, &item->memory);
	case CAPTURE_ATTACHMENT:
		return code_history_take_attachment(err, &decoder->code, &item->attachment);
	case CAPTURE_TRACE:
		return take_trace(err, decoder, &item->trace);
	case CAPTURE_HOOKS:
		return take_hooks(err, decoder, &item->hooks);
	case CAPTURE_SWITCH_OFF:
		return take_switch_off(err, decoder, &item->switch_off);
	case CAPTURE_SNAPSHOT:
		decoder->scheduler.snapshot = decoder->last_snapshot = item->snapshot.number;
		decoder->scheduler.snapshot_time = item->snapshot.time;
		decoder->has_seen_wanted_snapshot |= is_in_wanted_snapshot(decoder);
		return 0;
	case CAPTURE_TRIGGER:
	case CAPTURE_BYSTANDER:
		return is_in_wanted_snapshot(decoder) ? take_trigger(err, decoder, &item->trigger)
						      : 0;
	case CAPTURE_SAMPLES:
	case CAPTURE_CALLS:
		return take_samples(err, decoder, item);
	case CAPTURE_WAKEUPS:
	case CAPTURE_NOTES:
		if (!is_in_wanted_snapshot(decoder) ||
		    decoder->settings.options.level == LEVEL_PACKETS)
			return 0;
		return (item->type == CAPTURE_NOTES ? notes_take : wakeups_take)(
			err, &decoder->threads, item->wakeups, decoder->scheduler.snapshot);
	case CAPTURE_HISTOGRAM:
		return take_histogram(err, decoder, &item->histogram);
	case CAPTURE_FACTS:
		return take_facts(err, decoder, item->facts);
	case CAPTURE_PAUSE:
		return ARRAY_PUSH(err, &decoder->pending.pauses, item->pause);
	case CAPTURE_ROUND:
		return is_in_wanted_snapshot(decoder) ? end_round(err, decoder, item->round_time)
						      : 0;
	default:
		scheduler_note_damage(&decoder->scheduler);
		return 0;
	}
}

/* Prefixes the error with the input's name, unless it is an error in writing, which names its own
 * file. */
static int name_input(struct error *err, const struct decoder *decoder)
{
	return decoder->definitions.out->errno_value
		       ? -1
		       : error_prepend(err, "%s: ", shown_name(decoder));
}

/* Turns an error from damaged input into a notice, so that only the damaged part is lost. */
static int settle(struct error *err, struct decoder *decoder, int result)
{
	if (result == 0)
		return 0;
	if (err->status != EXIT_DAMAGED)
		return name_input(err, decoder);
	if (!decoder->damaged)
		notice("%s: %s; that part is left out", shown_name(decoder), err->message);
	decoder->damaged = true;
	scheduler_note_damage(&decoder->scheduler);
	return 0;
}

static int add_held_trace(struct error *err, struct decoder *decoder)
{
	return settle(err, decoder, scheduler_add_held(err, &decoder->scheduler));
}

int decoder_take(struct error *err, struct decoder *decoder, const struct capture_item *item)
{
	if (item->type != CAPTURE_TRACE && add_held_trace(err, decoder) < 0)
		return -1;
	return settle(err, decoder, take_item(err, decoder, item));
}

int decoder_catch_up(struct error *err, struct decoder *decoder)
{
	if (add_held_trace(err, decoder) < 0)
		return -1;
	if (scheduler_drain(err, &decoder->scheduler) < 0)
		return name_input(err, decoder);
	return output_flush(err, decoder->definitions.out);
}

static void explain_outcome(const struct decoder *decoder)
{
	const struct settings *settings = &decoder->settings;
	const char *name = shown_name(decoder);

	/* perf has samples and sideband in one ring. */
	if (decoder->lost_records)
		notice("%s: the kernel dropped %" PRIu64 " %s", name, decoder->lost_records,
		       decoder->samples.perf_event
			       ? "records, so shares may be off, and code or threads unknown; give perf record a larger -m"
			       : "sideband records, so code or threads may be unknown");
	sample_events_explain(&decoder->samples, name);
	if (capture_has_only_samples(&settings->info) && !decoder->has_seen_samples)
		notice("%s holds %s", name,
		       settings->options.level == LEVEL_PACKETS
			       ? "samples, and no packets"
			       : "no samples: its threads hardly ran");
	else if (!decoder->has_seen_psb && !decoder->has_seen_hooks && !decoder->has_seen_samples)
		notice("%s holds no trace that can be decoded: %s", name,
		       decoder->trace_size ? "it has no PSB packet" : "it has none");
	else if (!decoder->writer.event_count && settings->options.level != LEVEL_PACKETS &&
		 (settings->options.from_time || settings->options.to_time != UINT64_MAX))
		notice("%s has no events in that --time; `pt-record info` gives the times that it covers",
		       name);
	else if (decoder->has_seen_psb && !settings->info.tsc.mult && !settings->is_untimed)
		notice("%s does not tell the rate of its clock: times are TSC ticks, not nanoseconds",
		       name);
}

int decoder_finish(struct error *err, struct decoder *decoder, bool input_damaged,
		   struct decode_totals *totals)
{
	const struct decode_options *options = &decoder->settings.options;

	if (options->snapshot != UINT64_MAX && !decoder->has_seen_wanted_snapshot && !input_damaged)
		return error_set(err,
				 "%s has no snapshot %" PRIu64
				 "; its last is number %u (see `pt-record info`)",
				 shown_name(decoder), options->snapshot, decoder->last_snapshot);
	if (add_held_trace(err, decoder) < 0)
		return -1;
	if ((is_in_wanted_snapshot(decoder) &&
	     settle(err, decoder, end_round(err, decoder, UINT64_MAX)) < 0))
		return -1;
	if (scheduler_drain(err, &decoder->scheduler) < 0)
		return name_input(err, decoder);
	if (image_store_check(err, &decoder->code.images) < 0 && settle(err, decoder, -1) < 0)
		return -1;
	if (event_writer_finish(err, &decoder->writer) < 0)
		return -1;
	explain_outcome(decoder);
	definitions_write_new(&decoder->definitions);
	if (!options->as_text && decoder->histogram.size)
		chunk_write_optional(decoder->definitions.out, CHUNK_HISTOGRAM,
				     buffer_span(&decoder->histogram));
	if (!options->as_text && decoder->facts.size)
		chunk_write_optional(decoder->definitions.out, CHUNK_FACTS,
				     buffer_span(&decoder->facts));
	if (!options->as_text)
		chunk_write_end(decoder->definitions.out, input_damaged || decoder->damaged);
	totals->damaged |= input_damaged || decoder->damaged;
	for (size_t cause = 0; cause < GAP_CAUSE_COUNT; cause++)
		totals->gap_counts[cause] += decoder->writer.gap_counts[cause];
	/* Flush now, so that the next stage need not wait while everything is freed. */
	return output_flush(err, decoder->definitions.out);
}
