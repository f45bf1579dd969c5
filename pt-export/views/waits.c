/* --waits: one wait a row. */
#include <inttypes.h>

#include "common/util/notice.h"
#include "common/util/text.h"
#include "common/util/units.h"
#include "pt-export/formats/quoting.h"
#include "pt-export/formats/wait_wording.h"
#include "pt-export/views/view.h"
#include "pt-export/waits/selection.h"
#include "pt-export/waits/wait_indexing.h"

#define PATH_WIDTH 74

struct wait_writer {
	struct output *out;
	struct wait_index index;
	wait_list waits;
	struct quoter fields, frames;
	struct buffer text;
};

static void wait_writer_free(struct wait_writer *writer)
{
	wait_index_free(&writer->index);
	array_free(&writer->waits);
	quoter_free(&writer->fields);
	quoter_free(&writer->frames);
	buffer_free(&writer->text);
}

static void put_number(struct wait_writer *writer, bool is_known, uint64_t number)
{
	if (is_known)
		output_decimal(writer->out, number);
	output_text(writer->out, is_known ? "\t" : "-\t");
}

static void put_text(struct wait_writer *writer, uint32_t text)
{
	if (text)
		quoter_write(&writer->fields, writer->out, text);
	output_text(writer->out, text ? "\t" : "-\t");
}

static void put_path(struct wait_writer *writer, uint32_t path)
{
	if (path)
		quoter_write_path(&writer->frames, writer->out, &writer->index.paths.tree, path);
	output_text(writer->out, path ? "\t" : "-\t");
}

static const char *flag_words(struct wait_writer *writer, const struct wait *wait)
{
	const struct {
		bool applies;
		const char *word;
	} words[] = {
		{ wait->waker.is_inferred, "inferred" },
		{ wait->is_retried, "retried" },
		{ wait->waker.tid != UNKNOWN_ID && wait->waker.track == NO_TRACK, "outside" },
		{ wait->waker.is_approximate, "approximate" },
		{ wait->flags & CALL_UNFINISHED, "unfinished" },
		{ wait->waker_path_is_sampled || wait->path.is_sampled, "sampled" },
		{ wait_recording(&writer->index, wait->track)->flags & SOURCE_MODELLED_TIME,
		  "modelled" },
	};

	writer->text.size = 0;
	for (size_t i = 0; i < COUNT_OF(words); i++) {
		if (words[i].applies)
			append_word(&writer->text, words[i].word);
	}
	return writer->text.size ? buffer_text(&writer->text) : "-";
}

static void put_row(struct wait_writer *writer, const struct wait *wait)
{
	const struct track *track = &writer->index.timeline->tracks.items[wait->track];
	const struct waker *waker = &wait->waker;

	put_number(writer, track->pid != UNKNOWN_ID, track->pid);
	put_number(writer, track->tid != UNKNOWN_ID, track->tid);
	put_number(writer, true, wait->start);
	put_number(writer, true, wait->end - wait->start);
	put_number(writer, wait_has_woken_time(wait), wait->end - wait->woken);
	output_printf(writer->out, "%s\t", time_kinds[wait->path.kind.own].word);
	put_path(writer, wait->path.path);
	output_printf(writer->out, "%s\t", waker->cause ? wait_cause_name(waker->cause) : "-");
	put_number(writer, waker->pid != UNKNOWN_ID, waker->pid);
	put_number(writer, waker->tid != UNKNOWN_ID, waker->tid);
	put_text(writer, waker->name);
	put_path(writer, wait->waker_path);
	output_printf(writer->out, "%s\t", flag_words(writer, wait));
	put_text(writer, wait_recording(&writer->index, wait->track)->name);
	output_printf(writer->out, "%u\t%s", wait->snapshot, wait->object ? "" : "-");
	if (wait->object)
		quoter_write(&writer->fields, writer->out, wait->object);
	output_char(writer->out, '\n');
}

/* Two paths do not fit in one line of a terminal. */
static void put_lines(struct wait_writer *writer, const struct wait *wait)
{
	const struct timeline *timeline = writer->index.timeline;
	const struct track *track = &timeline->tracks.items[wait->track];
	struct buffer *text = &writer->text;

	text->size = 0;
	buffer_printf(text, "%11s %8d %9s  %s", format_duration(wait->start - timeline->start).text,
		      (int)track->tid, format_duration(wait->end - wait->start).text,
		      time_kinds[wait->path.kind.own].phrase);
	describe_object(text, timeline->labels, wait->object);
	buffer_printf(text, " in\n      ");
	describe_path(text, &writer->index.paths, wait->path.path, 0, PATH_WIDTH);
	if (wait->flags & CALL_PREEMPTED && wait->waker.tid != UNKNOWN_ID) {
		buffer_printf(text, "\n    by ");
		describe_thread(text, timeline->labels, &wait->waker, track->pid);
	} else if (wait->waker.cause && !(wait->flags & CALL_PREEMPTED)) {
		buffer_printf(text, "\n    ");
		describe_waker(text, timeline->labels, &wait->waker, track->pid);
	}
	if (wait->waker_path) {
		buffer_printf(text, " in\n      ");
		describe_path(text, &writer->index.paths, wait->waker_path, 0, PATH_WIDTH);
	}
	output_printf(writer->out, "%s\n", buffer_text(text));
}

static int compare_starts(const void *left, const void *right)
{
	const struct wait *a = *(const struct wait *const *)left,
			  *b = *(const struct wait *const *)right;

	return compare_u64(a->recording, b->recording) ?: compare_u64(a->start, b->start) ?: (a > b) - (a < b);
}

static bool has_short_waits(const struct timeline *timeline)
{
	ARRAY_EACH(track, &timeline->tracks) {
		if (track->has_short_waits)
			return true;
	}
	return false;
}

int write_waits(struct error *err, const struct view_request *request)
{
	const struct labels *labels = request->timeline->labels;
	struct output *out = request->out;
	AUTO(wait_writer_free)
	struct wait_writer writer = { out, .fields = quoter_init(labels, escape_field),
				      .frames = quoter_init(labels, quote_frame) };
	bool lacks_wakeups = false;

	if (waits_select(err, &writer.index, request->timeline, &writer.waits) < 0 ||
	    wait_index_locate_wakers(err, &writer.index) < 0)
		return -1;
	ARRAY_SORT(&writer.waits, compare_starts);
	output_text(
		out,
		out->is_terminal
			? "      start   thread    length  wait\n"
			: "pid\ttid\tstart_ns\tdur_ns\trunnable_ns\tkind\tpath\tcause\twaker_pid\twaker_tid\twaker_name\twaker_path\tflags\trecording\tsnapshot\tobject\n");
	ARRAY_EACH(wait, &writer.waits) {
		lacks_wakeups |=
			!(wait_recording(&writer.index, (*wait)->track)->flags & SOURCE_WAKEUPS);
		if (out->is_terminal)
			put_lines(&writer, *wait);
		else
			put_row(&writer, *wait);
	}
	if (has_short_waits(request->timeline))
		notice("short waits were summed, and have no rows; other views show them as [short waits]");
	if (lacks_wakeups)
		notice("the recording has no wake-ups, so wakers are inferred or unknown; pt-record adds them when it runs as root");
	if (buffer_check(err, &writer.text) < 0 || quoter_check(err, &writer.fields) < 0)
		return -1;
	return quoter_check(err, &writer.frames);
}
