#include "pt-export/views/explain_waits.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/util/units.h"
#include "pt-export/analysis/blame.h"
#include "pt-export/formats/prose.h"
#include "pt-export/formats/wait_wording.h"
#include "pt-export/formats/wording.h"
#include "pt-export/waits/thread_places.h"
#include "pt-export/waits/wait_indexing.h"

#define LEAST_PATH_WIDTH 36
#define PREEMPTERS_LISTED 3
#define THREADS_LISTED 4

struct printer {
	struct output *out;
	const struct wait_chain *chain;
	const struct labels *labels;
	uint32_t pid, name;
	ARRAY(const struct chain_link *) shown; /* by parent, the longest first */
	struct buffer line;
	bool lacks_a_waker;
};

static void printer_free(struct printer *printer)
{
	array_free(&printer->shown);
	buffer_free(&printer->line);
}

static void end_line(struct output *out, struct buffer *line)
{
	output_printf(out, "%s\n", buffer_text(line));
	line->size = 0;
}

/* Ends the line with a path, which gets a line of its own if this one has too little room. */
static void put_path(struct output *out, struct buffer *line, const struct waiting_paths *paths,
		     uint32_t path, uint32_t first_name, int indent)
{
	AUTO(buffer_free) struct buffer text = { 0 };

	describe_path(&text, paths, path, first_name,
		      PROSE_WIDTH - min_u64(indent + 1, PROSE_WIDTH - LEAST_PATH_WIDTH));
	if (line->size + 1 + text.size > PROSE_WIDTH) {
		end_line(out, line);
		buffer_printf(line, "%*s", indent, "");
	}
	buffer_printf(line, " %s", buffer_text(&text));
	end_line(out, line);
}

static uint32_t id_of(const struct printer *printer, const struct chain_link *link)
{
	return (uint32_t)(link - printer->chain->links.items);
}

static bool has_children(const struct printer *printer, const struct chain_link *link)
{
	ARRAY_EACH(other, &printer->shown) {
		if ((*other)->key.parent == id_of(printer, link))
			return true;
	}
	return false;
}

static void put_share(struct printer *printer, const struct chain_link *link)
{
	buffer_printf(
		&printer->line, "%7s %3.0f%%  ", format_duration(link->time).text,
		percent((int64_t)link->time, (int64_t)printer->chain->links.items[link->top].time));
}

static void put_wait(struct printer *printer, const struct chain_link *link, int indent)
{
	struct buffer *line = &printer->line;

	if (link->key.parent)
		put_share(printer, link);
	else
		buffer_printf(line, "%s ", format_duration(link->time).text);
	buffer_printf(line, "%s", time_kinds[link->key.time_kind].phrase);
	describe_object(line, printer->labels, link_object(link));
	if (link->is_retried)
		buffer_printf(line, ", with retries,");
	else if (link->count > 1 && !link->is_sampled)
		buffer_printf(line, ", %" PRIu64 " times,", link->count);
	buffer_printf(line, " in");
	put_path(printer->out, line, &printer->chain->index->paths, link->key.path,
		 link->key.parent ? 0 : printer->name, indent + (link->key.parent ? 13 : 3));
}

static void put_running(struct printer *printer, const struct chain_link *link)
{
	struct buffer *line = &printer->line;
	struct short_text samples = { "" };

	if (link->is_sampled && link->weight.samples)
		snprintf(samples.text, sizeof(samples.text), " (%s%u sample%s)",
			 link->weight.samples < FEWEST_SURE_SAMPLES ? "only " : "",
			 (unsigned)link->weight.samples, link->weight.samples == 1 ? "" : "s");
	put_share(printer, link);
	describe_path(line, &printer->chain->index->paths, link->key.path, 0,
		      PROSE_WIDTH - min_u64(line->size + strlen(samples.text),
					    PROSE_WIDTH - LEAST_PATH_WIDTH));
	buffer_printf(line, "%s", samples.text);
	end_line(printer->out, line);
}

static void put_thread(struct printer *printer, const struct chain_link *link, int indent)
{
	const struct chain_link *above = &printer->chain->links.items[link->key.parent];
	const struct waker *waker = &link->key.waker;
	struct buffer *line = &printer->line;
	const char *ending = "";

	if (link->time < above->time - above->time / 10)
		buffer_printf(line, "%s: ", format_duration(link->time).text);
	if (link->key.kind == LINK_HOST) {
		describe_thread(line, printer->labels, waker, printer->pid);
		ending = has_children(printer, link)
				 ? ", on which it parked, meanwhile was in"
				 : ", on which it parked, has no trace of that time";
	} else if (link->key.kind == LINK_PREEMPTER) {
		describe_thread(line, printer->labels, waker, printer->pid);
		buffer_printf(line, "%s", waker->is_approximate ? " and others" : "");
		ending = has_children(printer, link) ? " ran instead, in" : " ran instead";
	} else if (!describe_waker(line, printer->labels, waker, printer->pid)) {
		buffer_printf(line, above->has_ended ? "what woke it is not known"
						     : "still waiting when the trace ends");
		printer->lacks_a_waker |= above->has_ended;
	} else if (waker_is_recorded(waker)) {
		ending = has_children(printer, link) ? ", which meanwhile was in"
			 : waker_hides_goroutine(printer->chain->index->timeline, waker)
				 ? ", for a goroutine that is not known"
				 : ", which has no trace of that time";
	} else if (waker->cause == WAIT_THREAD && waker->tid != UNKNOWN_ID) {
		ending = ", outside the recording";
	}
	if (line->size + strlen(ending) > PROSE_WIDTH) {
		buffer_printf(line, "%s", *ending == ',' ? "," : "");
		end_line(printer->out, line);
		buffer_printf(line, "%*s", indent, "");
		ending += strspn(ending, ", ");
	}
	buffer_printf(line, "%s", ending);
	end_line(printer->out, line);
}

static void put_links(struct printer *printer, uint32_t parent, int indent)
{
	size_t preempters = 0;

	ARRAY_EACH(each, &printer->shown) {
		const struct chain_link *link = *each;

		if (link->key.parent != parent ||
		    (link->key.kind == LINK_PREEMPTER && ++preempters > PREEMPTERS_LISTED))
			continue;
		output_text(printer->out, parent ? "" : "\n");
		buffer_printf(&printer->line, "%*s", indent, "");
		if (link->key.kind == LINK_WAIT) {
			put_wait(printer, link, indent);
		} else if (link->key.kind == LINK_RUNNING) {
			put_running(printer, link);
		} else if (link->key.kind == LINK_RUNNABLE) {
			buffer_printf(&printer->line,
				      "%s runnable after the wake-up, waiting for a CPU",
				      format_duration(link->time).text);
			end_line(printer->out, &printer->line);
		} else {
			put_thread(printer, link, indent);
		}
		put_links(printer, id_of(printer, link), indent + 2);
	}
}

static int compare_links(const void *left, const void *right)
{
	const struct chain_link *a = *(const struct chain_link *const *)left;
	const struct chain_link *b = *(const struct chain_link *const *)right;

	return compare_u64(a->key.kind == LINK_RUNNABLE, b->key.kind == LINK_RUNNABLE) ?: compare_u64(b->time, a->time) ?: (a > b) - (a < b);
}

int explain_waits(struct error *err, struct output *out, struct wait_chain *chain,
		  const struct function_call *slow)
{
	const struct timeline *timeline = chain->index->timeline;
	uint32_t track = slow->track;
	uint64_t duration = slow->duration;
	AUTO(printer_free)
	struct printer printer = { out, chain, timeline->labels, timeline->tracks.items[track].pid,
				   .name = slow->name };
	bool matters = false;

	ARRAY_EACH(link, &chain->links)
		matters |= link->time > duration / SMALLEST_SHARE;
	if (!matters)
		return 0;
	if (wait_chain_follow(err, chain) < 0)
		return -1;
	ARRAY_EACH(link, &chain->links) {
		uint64_t whole = link->key.parent ? chain->links.items[link->top].time : duration;

		if (link->time > whole / SMALLEST_SHARE &&
		    ARRAY_PUSH(err, &printer.shown, link) < 0)
			return -1;
	}
	ARRAY_SORT(&printer.shown, compare_links);
	put_links(&printer, 0, 0);
	if (printer.lacks_a_waker && !(wait_recording(chain->index, track)->flags & SOURCE_WAKEUPS))
		output_text(
			out,
			"Note: the recording has no wake-ups. pt-record adds them when it runs as root.\n");
	return buffer_check(err, &printer.line);
}

static void put_place(struct output *out, struct buffer *line, const struct wait_index *index,
		      const struct thread_place *place)
{
	if (place->state == THREAD_WAITING)
		buffer_printf(line, "    %s in", time_kinds[place->path.kind.own].phrase);
	else if (place->state == THREAD_RUNNING &&
		 index->timeline->tracks.items[place->track].has_short_waits)
		buffer_printf(line, "    " RUNNING_OR_WAITING " in");
	else
		buffer_printf(line, place->state == THREAD_RUNNING ? "    running in"
								   : "    last seen in");
	put_path(out, line, &index->paths, place->path.path, 0, 5);
}

int explain_stuck_threads(struct error *err, struct output *out, struct wait_index *index,
			  const struct trigger_hit *stuck, bool is_parked)
{
	const struct timeline *timeline = index->timeline;
	AUTO(array_free) thread_place_list places = { 0 };
	AUTO(buffer_free) struct buffer line = { 0 };
	uint32_t track = stuck->track;
	uint64_t time = stuck->time;
	size_t alike = 0;

	if (wait_index_build(err, index) < 0 ||
	    thread_places_find(err, index, track, time, &places) < 0)
		return -1;
	output_text(out, "\nWhere every thread was at the snapshot:\n");
	ARRAY_EACH(place, &places) {
		struct waker thread = waker_of_track(timeline, place->track, time);

		if (alike++ < THREADS_LISTED) {
			buffer_printf(&line, "  ");
			describe_thread(&line, timeline->labels, &thread,
					timeline->tracks.items[track].pid);
			if (place->track == track)
				buffer_printf(&line, is_parked ? " (began the stuck call)"
							       : " (the stuck call)");
			if (place->state != THREAD_RUNNING && place->since < time)
				buffer_printf(&line,
					      place->state == THREAD_WAITING ? ", for %s"
									     : ", %s before",
					      format_duration(time - place->since).text);
			end_line(out, &line);
		}
		if (place != &ARRAY_LAST(&places) && thread_places_alike(place, place + 1))
			continue;
		if (alike > THREADS_LISTED)
			output_printf(out, "  and %zu more\n", alike - THREADS_LISTED);
		put_place(out, &line, index, place);
		alike = 0;
	}
	return buffer_check(err, &line);
}
