#include "pt-record/commands/inspect.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "common/capture/capture_reader.h"
#include "common/cli/options.h"
#include "common/elf/demangle.h"
#include "common/framing/destination.h"
#include "common/ptrec/facts.h"
#include "common/ptrec/histogram.h"
#include "common/store/store.h"
#include "common/util/hash.h"
#include "common/util/units.h"
#include "pt-record/settings/pt_terms.h"

struct thread_summary {
	uint32_t pid, tid;
	char name[17];
};

struct totals {
	uint64_t trace_bytes, memory_bytes, attachment_bytes;
	uint64_t snapshots, images, losses, lost_records;
	uint64_t samples[SAMPLE_COUNT + 1], wakeups, releases; /* samples by cause */
	uint64_t first_time, last_time;
	struct map streams;
	struct map thread_numbers; /* by pid and tid, from 1 */
	ARRAY(struct thread_summary) threads;
};

struct inspection {
	struct output *out;
	bool describes; /* else it only verifies */
	bool modelled_time, is_untimed, has_trigger;
	struct totals totals;
	struct buffer scratch;
	struct buffer spans; /* describes the latest histogram of the recording at hand */
	struct buffer facts; /* its latest, as struct capture_fact */
};

static void inspection_free(struct inspection *inspection)
{
	map_free(&inspection->totals.streams);
	map_free(&inspection->totals.thread_numbers);
	array_free(&inspection->totals.threads);
	buffer_free(&inspection->scratch);
	buffer_free(&inspection->spans);
	buffer_free(&inspection->facts);
}

PRINTF_LIKE(3)
static void put(struct inspection *inspection, const char *key, const char *format, ...)
{
	AUTO(free_memory) char *value = NULL;
	va_list arguments;

	if (!inspection->describes)
		return;
	va_start(arguments, format);
	if (vasprintf(&value, format, arguments) < 0)
		value = NULL;
	va_end(arguments);
	if (!value || !*value)
		return;
	output_printf(inspection->out, "%s:%*s", key, (int)(12 - strlen(key)), "");
	output_escaped(inspection->out, value);
	output_char(inspection->out, '\n');
}

static void describe_header(struct inspection *inspection, const struct capture_info *info)
{
	AUTO(buffer_free) struct buffer terms = { 0 };
	time_t seconds = (time_t)(info->anchor_realtime / NS_PER_SECOND);
	char date[32] = "";
	struct tm parts;

	if (seconds && gmtime_r(&seconds, &parts))
		strftime(date, sizeof(date), "%F %T UTC", &parts);
	pt_terms_format(&terms, info->pt_config);
	inspection->modelled_time = info->modelled_time;
	inspection->is_untimed = info->is_untimed;
	inspection->has_trigger = info->trigger && *info->trigger;
	put(inspection, "command", "%s", info->command);
	put(inspection, "date", "%s", date);
	put(inspection, "host", "%s", info->host);
	put(inspection, "kernel", "%s", info->kernel);
	put(inspection, "writer", "%s", info->writer);
	put(inspection, "engine", "%s%s", info->engine,
	    info->modelled_time ? " (time is modelled, not measured)" : "");
	put(inspection, "arch", "%s", info->architecture);
	if (info->cpu_family)
		put(inspection, "cpu", "%" PRIu64 "/%" PRIu64 "/%" PRIu64, info->cpu_family,
		    info->cpu_model, info->cpu_stepping);
	put(inspection, "pt terms", "%s", buffer_text(&terms));
	put(inspection, "traces", "%s%s%s", info->traces_user ? "user" : "",
	    info->traces_user && info->traces_kernel ? " and " : "",
	    info->traces_kernel ? "kernel" : "");
	put(inspection, "mode", "%s, by %s", info->ring_size ? "snapshots" : "full execution",
	    info->per_cpu ? "CPU" : "thread");
	if (info->ring_size > 1)
		put(inspection, "ring size", "%s", format_size(info->ring_size).text);
	put(inspection, "perf event", "%s%s", info->sample_event,
	    info->counts_events ? " (counts, not times)" : "");
	if (info->sample_period && !info->counts_events)
		put(inspection, "sampled", "every %s that a thread runs",
		    format_duration(info->sample_period).text);
	put(inspection, "filter", "%s", info->filter);
	put(inspection, "trigger", "%s", info->trigger);
	if (info->slower_than)
		put(inspection, "slower than", "%s", format_duration(info->slower_than).text);
}

static void describe_hit(struct inspection *inspection, const char *key,
			 const struct capture_trigger *hit)
{
	struct buffer *text = &inspection->scratch;

	text->size = 0;
	buffer_printf(text, "%s pid=%u tid=%u time_ns=%" PRIu64, trigger_cause_name(hit->cause),
		      hit->pid, hit->tid, hit->time);
	if (hit->address)
		buffer_printf(text, " address=0x%" PRIx64, hit->address);
	for (unsigned i = 0; i < COUNT_OF(hit->arguments); i++)
		if ((hit->cause == TRIGGER_HIT || hit->entry_time) &&
		    !(hit->unread_arguments >> i & 1))
			buffer_printf(text, " arg%u=%" PRIu64, i, hit->arguments[i]);
	if (hit->entry_time)
		buffer_printf(text, " dur_ns=%" PRIu64, hit->time - hit->entry_time);
	if (hit->signal)
		buffer_printf(text, " signal=%u (SIG%s)", hit->signal,
			      sigabbrev_np((int)hit->signal) ?: "RT");
	if (*hit->shown.text)
		buffer_printf(text, " shown: %s", hit->shown.text);
	put(inspection, key, "%s", buffer_text(text));
}

static void describe_switch_off(struct inspection *inspection,
				const struct capture_switch_off *function)
{
	struct buffer *name = &inspection->scratch;

	name->size = 0;
	demangle(name, *function->symbol ? function->symbol : "-", DEMANGLE_FULL);
	put(inspection, "hooks off", "time_ns=%" PRIu64 " address=0x%" PRIx64 " %s", function->time,
	    function->address, buffer_text(name));
}

static void note_histogram(struct buffer *text, const struct capture_histogram *histogram)
{
	uint64_t count = capture_histogram_count(histogram);

	text->size = 0;
	buffer_printf(text, "timed=%" PRIu64 " untimed=%" PRIu64, count, histogram->untimed);
	if (count)
		buffer_printf(text, " p50_ns=%" PRIu64 " p99_ns=%" PRIu64 " max_ns=%" PRIu64,
			      capture_histogram_percentile(histogram, 50),
			      capture_histogram_percentile(histogram, 99), histogram->longest);
	buffer_printf(text, " probe_cost_ns=%" PRIu64, histogram->probe_cost);
}

static int note_facts(struct error *err, struct buffer *kept, struct capture_list facts)
{
	kept->size = 0;
	for (struct capture_fact fact; capture_list_next(&facts, &fact, sizeof(fact));)
		buffer_append(kept, &fact, sizeof(fact));
	return buffer_check(err, kept);
}

static void describe_loss(struct inspection *inspection, const struct capture_fact *loss)
{
	struct buffer *text = &inspection->scratch;

	text->size = 0;
	if (loss->from)
		buffer_printf(text, " from_ns=%" PRIu64, loss->from);
	if (loss->to != UINT64_MAX)
		buffer_printf(text, " to_ns=%" PRIu64, loss->to);
	put(inspection, "loss", "%s count=%" PRIu64 "%s (%s)", fact_name(loss->kind), loss->value,
	    buffer_text(text), loss_description(loss->kind));
}

static void describe_facts(struct inspection *inspection, struct capture_list facts)
{
	struct buffer *text = &inspection->scratch;

	text->size = 0;
	for (uint32_t kind = FACT_RECORDER_PID; kind < FACT_OUTCOME_END; kind++) {
		uint64_t value = facts_value(facts, kind);
		bool counts_hits = kind == FACT_HITS || kind == FACT_HITS_KEPT;

		if (value || (counts_hits && inspection->has_trigger))
			buffer_printf(text, " %s=%" PRIu64, fact_name(kind), value);
	}
	put(inspection, "outcome", "%s=%s%s", fact_name(FACT_ENDING),
	    recording_ending_name(facts_value(facts, FACT_ENDING)), buffer_text(text));
	for (struct capture_fact fact; capture_list_next(&facts, &fact, sizeof(fact));) {
		if (fact_is_loss(fact.kind))
			describe_loss(inspection, &fact);
	}
}

/* What is known only at the end of a recording. */
static void describe_outcome(struct inspection *inspection)
{
	if (inspection->spans.size)
		put(inspection, "spans", "%s", buffer_text(&inspection->spans));
	if (inspection->facts.size)
		describe_facts(inspection,
			       (struct capture_list){ sizeof(struct capture_fact),
						      buffer_span(&inspection->facts) });
	inspection->spans.size = inspection->facts.size = 0;
}

static struct thread_summary *find_thread(const struct totals *totals, uint32_t pid, uint32_t tid)
{
	uint64_t number = map_get(&totals->thread_numbers, (uint64_t)pid << 32 | tid);

	return number && totals->threads.items ? &totals->threads.items[number - 1] : NULL;
}

static int name_thread(struct error *err, struct totals *totals, uint32_t pid, uint32_t tid,
		       const char *name)
{
	struct thread_summary named = { pid, tid, "" }, *thread = find_thread(totals, pid, tid);

	snprintf(named.name, sizeof(named.name), "%s", name);
	if (thread) {
		*thread = named;
		return 0;
	}
	if (ARRAY_PUSH(err, &totals->threads, named) < 0)
		return -1;
	return map_put(err, &totals->thread_numbers, (uint64_t)pid << 32 | tid,
		       totals->threads.count);
}

static int count_sideband(struct error *err, struct totals *totals, const struct capture_item *item)
{
	struct cursor records = cursor_over(item->sideband.records);
	struct sideband_record record;

	while (sideband_next(&records, item->sideband.sample_type, &record)) {
		const char *name = record.type == PERF_RECORD_COMM ? record.comm : NULL;

		if (record.type == PERF_RECORD_LOST)
			totals->lost_records += record.lost_count;
		if (record.type == PERF_RECORD_FORK) {
			const struct thread_summary *parent =
				find_thread(totals, record.parent.pid, record.parent.tid);

			name = parent ? parent->name : "";
		}
		if (name && name_thread(err, totals, record.pid, record.tid, name) < 0)
			return -1;
	}
	return records.overrun ? error_damaged(err, "a sideband record is malformed") : 0;
}

static int count_trace(struct error *err, struct totals *totals, const struct capture_trace *trace)
{
	totals->trace_bytes += trace->data.size;
	totals->losses += !!(trace->flags & TRACE_AFTER_LOSS);
	if (trace->first_time)
		totals->first_time = min_u64(totals->first_time, trace->first_time);
	if (trace->last_time != UINT64_MAX)
		totals->last_time = max_u64(totals->last_time, trace->last_time);
	return map_put(err, &totals->streams, trace->stream, 1);
}

static int count_samples(struct error *err, struct totals *totals,
			 const struct capture_samples *samples)
{
	struct cursor records = cursor_over(samples->records);

	for (struct sample sample; sample_next(&records, &samples->layout, &sample);) {
		totals->samples[samples->cause < COUNT_OF(totals->samples) ? samples->cause : 0]++;
		totals->first_time = min_u64(totals->first_time, sample.time);
		totals->last_time = max_u64(totals->last_time, sample.time);
	}
	return records.overrun ? error_damaged(err, "a sample is malformed") : 0;
}

static void count_wakeups(struct totals *totals, struct capture_list wakeups)
{
	for (struct capture_wakeup wakeup; capture_list_next(&wakeups, &wakeup, sizeof(wakeup));) {
		totals->wakeups += wakeup.cause < WAIT_PREEMPTED;
		totals->releases += (wakeup.cause & WAIT_OF_GOROUTINE) != 0;
	}
}

static uint64_t sample_count(const struct totals *totals)
{
	uint64_t count = 0;

	for (size_t cause = 0; cause < COUNT_OF(totals->samples); cause++)
		count += totals->samples[cause];
	return count;
}

static int verify_blob(struct error *err, struct inspection *inspection, struct blob blob)
{
	inspection->scratch.size = 0;
	return inspection->describes ? 0 : blob_append(err, blob, &inspection->scratch);
}

static int inspect_item(struct error *err, struct inspection *inspection,
			const struct capture_item *item)
{
	struct totals *totals = &inspection->totals;

	switch (item->type) {
	case CAPTURE_INFO:
		describe_outcome(inspection);
		describe_header(inspection, &item->info);
		return 0;
	case CAPTURE_SIDEBAND:
		return count_sideband(err, totals, item);
	case CAPTURE_IMAGE:
		totals->images++;
		put(inspection, "image", "%s %s",
		    item->image.build_id.size ? build_id_format(&item->image.build_id).text : "-",
		    item->image.path);
		return 0;
	case CAPTURE_REFERENCE:
		put(inspection, "stored as", "%s", store_entry_name(&item->reference.hash).text);
		return 0;
	case CAPTURE_IMAGE_PART:
		return verify_blob(err, inspection, item->image_part.data);
	case CAPTURE_MEMORY:
		totals->memory_bytes += item->memory.code.size;
		return verify_blob(err, inspection, item->memory.code);
	case CAPTURE_ATTACHMENT:
		totals->attachment_bytes += item->attachment.data.size;
		return verify_blob(err, inspection, item->attachment.data);
	case CAPTURE_SWITCH_OFF:
		describe_switch_off(inspection, &item->switch_off);
		return 0;
	case CAPTURE_TRACE:
	case CAPTURE_HOOKS:
		return count_trace(err, totals, &item->trace) < 0
			       ? -1
			       : verify_blob(err, inspection, item->trace.data);
	case CAPTURE_SAMPLES:
		return count_samples(err, totals, &item->samples);
	case CAPTURE_WAKEUPS:
		count_wakeups(totals, item->wakeups);
		return 0;
	case CAPTURE_HISTOGRAM:
		note_histogram(&inspection->spans, &item->histogram);
		return buffer_check(err, &inspection->spans);
	case CAPTURE_FACTS:
		return note_facts(err, &inspection->facts, item->facts);
	case CAPTURE_SNAPSHOT:
		totals->snapshots++;
		put(inspection, "snapshot", "%u time_ns=%" PRIu64 "%s", item->snapshot.number,
		    item->snapshot.time,
		    item->snapshot.number ? "" : " (baseline of ordinary calls)");
		return 0;
	case CAPTURE_TRIGGER:
		describe_hit(inspection, "event", &item->trigger);
		return 0;
	case CAPTURE_BYSTANDER:
		describe_hit(inspection, "bystander", &item->trigger);
		return 0;
	default:
		return 0;
	}
}

static void describe_totals(struct inspection *inspection)
{
	const struct totals *totals = &inspection->totals;

	describe_outcome(inspection);
	ARRAY_EACH(thread, &totals->threads)
		put(inspection, "thread", "%u/%u %s", thread->pid, thread->tid, thread->name);
	if (totals->streams.count || !sample_count(totals))
		put(inspection, "trace", "%s (%" PRIu64 " bytes) in %zu stream%s",
		    format_size(totals->trace_bytes).text, totals->trace_bytes,
		    totals->streams.count, totals->streams.count == 1 ? "" : "s");
	if (totals->samples[SAMPLE_COUNT])
		put(inspection, "samples", "%" PRIu64 " (count=%" PRIu64 ")", sample_count(totals),
		    totals->samples[SAMPLE_COUNT]);
	else if (sample_count(totals))
		put(inspection, "samples",
		    "%" PRIu64 " (timer=%" PRIu64 " switch=%" PRIu64 " hit=%" PRIu64
		    " parked=%" PRIu64 ")",
		    sample_count(totals), totals->samples[SAMPLE_TIMER],
		    totals->samples[SAMPLE_SWITCH], totals->samples[SAMPLE_HIT],
		    totals->samples[SAMPLE_PARKED]);
	if (totals->wakeups)
		put(inspection, "wake-ups", "%" PRIu64, totals->wakeups);
	if (totals->releases)
		put(inspection, "releases", "%" PRIu64 " of goroutines, with %" PRIu64 " samples",
		    totals->releases, totals->samples[SAMPLE_RELEASE]);
	if (totals->first_time <= totals->last_time && !inspection->is_untimed)
		put(inspection, "time", "%" PRIu64 "..%" PRIu64 " (%s%s)", totals->first_time,
		    totals->last_time, format_duration(totals->last_time - totals->first_time).text,
		    inspection->modelled_time ? ", modelled" : "");
	if (totals->memory_bytes)
		put(inspection, "copied code", "%s", format_size(totals->memory_bytes).text);
	if (totals->attachment_bytes)
		put(inspection, "attachments", "%s", format_size(totals->attachment_bytes).text);
	if (totals->losses || totals->lost_records)
		put(inspection, "lost",
		    "trace in %" PRIu64 " places, and %" PRIu64 " sideband records", totals->losses,
		    totals->lost_records);
}

/* Returns the exit status, or -1. */
static int inspect_file(struct error *err, const char *path, const char *store, bool describes,
			struct output *out)
{
	AUTO(capture_closep) struct capture_reader *reader = NULL;
	AUTO(inspection_free)
	struct inspection inspection = { out, describes, .totals.first_time = UINT64_MAX };
	struct capture_item item;
	int result;

	if (capture_open(err, path, &reader) < 0)
		return -1;
	if (!describes)
		capture_use_store(reader, store_chosen(store), true);
	put(&inspection, "file", "%s", capture_name(reader));
	while ((result = capture_next(err, reader, &item)) > 0) {
		if (inspect_item(err, &inspection, &item) < 0)
			return error_prepend(err, "%s: ", capture_name(reader));
	}
	if (result < 0)
		return -1;
	describe_totals(&inspection);
	if (!describes) {
		output_escaped(out, capture_name(reader));
		output_printf(out, ": %s; trace: %s, images: %" PRIu64 ", snapshots: %" PRIu64,
			      capture_damaged(reader) ? "damaged" : "ok",
			      format_size(inspection.totals.trace_bytes).text,
			      inspection.totals.images, inspection.totals.snapshots);
		if (sample_count(&inspection.totals))
			output_printf(out, ", samples: %" PRIu64, sample_count(&inspection.totals));
		output_char(out, '\n');
	}
	return capture_damaged(reader) ? EXIT_DAMAGED : EXIT_DONE;
}

static int inspect(struct error *err, struct command_spec command, bool describes, int argc,
		   char **argv)
{
	AUTO(array_free) string_list paths = { 0 };
	AUTO(output_deinit) struct output out = { 0 };
	const char *output = NULL, *store = NULL;
	const struct option_spec options[] = {
		{ "output", 'o', OPTION_STRING, &output, "FILE",
		  "write here, not to standard output" },
		{ "store", 0, OPTION_STRING, &store, "DIR",
		  "where the recording keeps its code (default: $PT_STORE)" },
	};
	int status = EXIT_DONE;

	command.options = options;
	command.option_count = describes ? 1 : COUNT_OF(options);

	int parsed = options_parse(err, &command, argc, argv, &paths);

	if (parsed <= 0)
		return parsed;
	if (!paths.count && ARRAY_PUSH(err, &paths, "-") < 0)
		return -1;
	if (destination_spare_inputs(err, output, paths.items, paths.count) < 0 ||
	    destination_open(err, &out, output, 0) < 0)
		return -1;
	ARRAY_EACH(path, &paths) {
		if (describes && path != paths.items)
			output_char(&out, '\n');

		int result = inspect_file(err, *path, store, describes, &out);

		output_drain(&out);
		if (result < 0)
			return -1;
		status = result ?: status;
	}
	return output_finish(err, &out) < 0 ? -1 : status;
}

int info_command(struct error *err, int argc, char **argv)
{
	struct command_spec command = {
		.name = "pt-record info",
		.usage = "usage: pt-record info [FILE...]\n"
			 "Describes a recording or a perf.data, without decoding it.",
		.examples = "Example:\n  pt-record info spike.ptrec | grep ^event",
	};

	return inspect(err, command, true, argc, argv);
}

int verify_command(struct error *err, int argc, char **argv)
{
	struct command_spec command = {
		.name = "pt-record verify",
		.usage = "usage: pt-record verify [FILE...]\n"
			 "Checks every checksum, compressed block and reference to a store.\n"
			 "Exits with 3 if there is damage.",
		.examples = "Example:\n  pt-record verify archive/*.ptrec",
	};

	return inspect(err, command, false, argc, argv);
}
