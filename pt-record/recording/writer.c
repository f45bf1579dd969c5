#include "pt-record/recording/writer.h"

#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>

#include "common/framing/destination.h"
#include "common/io/truncation.h"
#include "common/ptrec/recording_chunks.h"
#include "common/ptrec/trace_split.h"
#include "common/store/store.h"
#include "common/util/hash.h"
#include "common/util/notice.h"
#include "pt-record/recording/image_writer.h"
#include "pt-record/recording/overlap.h"
#include "pt-record/recording/packed_samples.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/memory_limit.h"

#define TRACE_BACKLOG (32 * MIB)
#define SNAPSHOT_BACKLOG (256 * MIB)

struct writer {
	pthread_t thread;
	bool running, can_stall, was_given_up;
	struct patience patience;
	size_t backlog_limit;

	/* Used only by the writer thread. */
	struct output out;
	struct tsc_conversion conversion;
	unsigned image_parts;
	struct store store; /* open if code goes there */
	struct map stream_sizes;
	uint64_t facts_version;
	struct overlaps overlaps;
	struct overlap overlap; /* the overlap that is left in the trace that is being written */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct write_batch queue;
	size_t size_in_hand;
	uint64_t written;
	int output_fd; /* -1 once it may be closed */
	/* Nothing is traced any more, so all CPUs may compress; also read unlocked. */
	atomic_bool closing;
	enum writer_ending ending;
	bool finished, failed;
	char *partial_file;
	struct error failure;
};

static int write_trace_piece(struct error *err, void *context, const struct capture_trace *piece)
{
	struct writer *writer = context;
	struct capture_repeat repeat = { *piece, writer->overlap.from,
					 (uint32_t)min_u64(writer->overlap.size,
							   piece->data.size) };

	if (!repeat.size)
		return recording_write(err, &writer->out,
				       &(struct capture_item){ CAPTURE_TRACE, .trace = *piece });
	writer->overlap.from += repeat.size;
	writer->overlap.size -= repeat.size;
	repeat.rest.data = blob_plain((struct span){ piece->data.bytes.data + repeat.size,
						     piece->data.size - repeat.size });
	return recording_write(err, &writer->out,
			       &(struct capture_item){ CAPTURE_REPEAT, .repeat = repeat });
}

static int write_trace(struct error *err, struct writer *writer, const struct batch_item *entry)
{
	struct capture_trace trace = entry->item.trace;

	trace.offset = map_get(&writer->stream_sizes, trace.stream);
	/* Otherwise a thread that moves to a fresh CPU would seem to have lost trace there. */
	if (!trace.offset && entry->is_from_start)
		trace.flags &= ~TRACE_RESTARTS;
	if (!trace.data.size) /* it only marks a loss */
		return write_trace_piece(err, writer, &trace);
	if (map_put(err, &writer->stream_sizes, trace.stream, trace.offset + trace.data.size) < 0 ||
	    overlaps_add(err, &writer->overlaps, &trace, &writer->overlap) < 0)
		return -1;
	return trace_split(err, &trace, &writer->conversion, write_trace_piece, writer);
}

/* Snapshots may overlap, and the recording has each record once. */
static int write_hooks(struct error *err, struct writer *writer, struct capture_item item)
{
	struct capture_trace *trace = &item.hooks.trace;
	uint64_t written = map_get(&writer->stream_sizes, trace->stream);
	uint64_t end = trace->offset + trace->data.size;
	struct cursor records = cursor_over(trace->data.bytes);

	if (end <= written && !(trace->flags & HOOKS_ARE_COMPLETE))
		return 0;
	cursor_take(&records, written - min_u64(written, trace->offset));
	trace->data = blob_plain(cursor_rest(&records));
	trace->offset = end - trace->data.size;
	if (end > written && map_put(err, &writer->stream_sizes, trace->stream, end) < 0)
		return -1;
	return recording_write(err, &writer->out, &item);
}

static int write_parts(struct error *err, struct writer *writer, const struct batch_item *entry)
{
	const struct capture_image *image = &entry->item.image;

	if (writer->store.path)
		return store_write_file(err, &writer->store, image, entry->file,
					writer->image_parts, &writer->out);
	return image_write(err, &writer->out, entry->file, image->id, writer->image_parts,
			   &writer->closing);
}

/* A file that has been truncated reads as zeros, which must not pass for its code. */
static int write_file(struct error *err, struct writer *writer, const struct batch_item *entry)
{
	struct span bytes = entry->file->bytes;
	int result = truncation_has_spared(bytes) ? write_parts(err, writer, entry) : 0;

	if (truncation_has_spared(bytes))
		return result;
	ledger_lose(LOSS_CODE, 1);
	notice("%s was truncated before its code could be saved; decode with a copy of it under --symfs",
	       entry->file->name);
	return output_flush(err, &writer->out);
}

static int write_item(struct error *err, void *context, const struct capture_item *item)
{
	struct writer *writer = context;

	return recording_write(err, &writer->out, item);
}

static int write_entry(struct error *err, struct writer *writer, const struct batch_item *entry)
{
	if (entry->item.type == CAPTURE_SNAPSHOT)
		overlaps_begin_snapshot(&writer->overlaps);
	if (entry->item.type == CAPTURE_TRACE)
		return write_trace(err, writer, entry);
	if (entry->item.type == CAPTURE_HOOKS)
		return write_hooks(err, writer, entry->item);
	if (entry->item.type == CAPTURE_SAMPLES)
		return packed_samples_expand(err, entry->item.samples.records, write_item, writer);
	if (entry->old_names)
		return old_names_write(err, entry->old_names, entry->item, &writer->out);
	if (entry->file)
		return writer->image_parts ? write_file(err, writer, entry) : 0;
	return recording_write(err, &writer->out, &entry->item);
}

static int write_changed_facts(struct error *err, struct writer *writer)
{
	AUTO(buffer_free) struct buffer facts = { 0 };

	ledger_copy_if_changed(&writer->facts_version, &facts);
	if (buffer_check(err, &facts) < 0)
		return -1;

	struct capture_item item = { CAPTURE_FACTS, .facts = { sizeof(struct capture_fact),
							       buffer_span(&facts) } };

	return facts.size ? recording_write(err, &writer->out, &item) : 0;
}

static int write_items(struct error *err, struct writer *writer, const struct write_batch *batch)
{
	ARRAY_EACH(entry, &batch->items) {
		if (write_entry(err, writer, entry) < 0)
			return -1;
	}
	return write_changed_facts(err, writer) < 0 ? -1 : output_flush(err, &writer->out);
}

/* Returns false when no more will come. */
static bool take_queue(struct writer *writer, struct write_batch *ret)
{
	pthread_mutex_lock(&writer->lock);
	writer->size_in_hand = 0;
	pthread_cond_broadcast(&writer->changed);
	while (!writer->queue.items.count && !writer->closing)
		pthread_cond_wait(&writer->changed, &writer->lock);
	*ret = writer->queue;
	writer->queue = (struct write_batch){ 0 };
	writer->size_in_hand = ret->size;
	pthread_mutex_unlock(&writer->lock);
	return ret->items.count;
}

static int write_everything(struct error *err, struct writer *writer)
{
	/* With its header, the file is a recording, even if we are killed before anything follows.
	 */
	if (output_flush(err, &writer->out) < 0)
		return -1;
	for (;;) {
		AUTO(write_batch_free) struct write_batch batch = { 0 };

		if (!take_queue(writer, &batch))
			break;
		if (write_items(err, writer, &batch) < 0)
			return -1;
	}
	if (writer->ending != ENDS_UNSTARTED && write_changed_facts(err, writer) < 0)
		return -1;
	if (writer->ending >= ENDS_EARLY)
		chunk_write_end(&writer->out, false);
	return output_flush(err, &writer->out);
}

static int close_output(struct error *err, struct writer *writer, int result)
{
	struct placement *placement = &writer->out.placement;
	bool has_contents =
		writer->out.flushed && !(writer->closing && writer->ending == ENDS_UNSTARTED);

	if (placement->final_path && has_contents &&
	    strcmp(placement->temporary_path, placement->final_path) != 0)
		writer->partial_file = strdup(placement->temporary_path);
	if (result == 0 && writer->ending == ENDS_WHOLE)
		result = output_finish(err, &writer->out);
	placement_deinit(placement, has_contents);
	output_deinit(&writer->out);
	return result;
}

static void *run_thread(void *argument)
{
	struct writer *writer = argument;
	struct error err = { 0 };
	int result = write_everything(&err, writer);

	pthread_mutex_lock(&writer->lock);
	writer->output_fd = -1;
	writer->written = writer->out.flushed;
	pthread_mutex_unlock(&writer->lock);
	result = close_output(&err, writer, result);
	pthread_mutex_lock(&writer->lock);
	writer->failed = result < 0;
	writer->failure = err;
	writer->finished = true;
	pthread_cond_broadcast(&writer->changed);
	pthread_mutex_unlock(&writer->lock);
	return NULL;
}

DEFINE_CLEANUP(struct writer *, writer_destroy)

int writer_start(struct error *err, const struct settings *settings,
		 const struct capture_info *info, struct patience patience, struct writer **ret)
{
	AUTO(writer_destroyp) struct writer *writer = malloc(sizeof(*writer));
	struct stat status;

	if (!writer)
		return error_memory(err);
	*writer = (struct writer){ .patience = patience,
				   .backlog_limit = min_u64(SNAPSHOT_BACKLOG, memory_limit() / 16),
				   .conversion = info->tsc,
				   .image_parts = embedding_parts(settings->embed),
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .changed = PTHREAD_COND_INITIALIZER };
	if (store_chosen(settings->store) && writer->image_parts &&
	    store_open(err, &writer->store, store_chosen(settings->store), STORE_ADD) < 0)
		return -1;
	if (destination_open(err, &writer->out, settings->output, RECORDING_OUTPUT | OUTPUT_LIVE) <
		    0 ||
	    recording_write(err, &writer->out,
			    &(struct capture_item){ CAPTURE_INFO, .info = *info }) < 0)
		return -1;
	writer->output_fd = writer->out.fd;
	writer->can_stall = fstat(writer->out.fd, &status) < 0 || !S_ISREG(status.st_mode);
	errno = pthread_create(&writer->thread, NULL, run_thread, writer);
	if (errno)
		return error_errno(err, "cannot start a thread");
	writer->running = true;
	*ret = TAKE(writer);
	return 0;
}

static size_t backlog(const struct writer *writer)
{
	return writer->finished ? 0 : writer->queue.size + writer->size_in_hand;
}

static bool has_room(const struct writer *writer)
{
	return writer->queue.size <= writer->backlog_limit ||
	       backlog(writer) <= 2 * writer->backlog_limit;
}

static bool has_caught_up(const struct writer *writer)
{
	return !backlog(writer);
}

static bool has_finished(const struct writer *writer)
{
	return writer->finished;
}

/* The lock must be held. Fails if a write has. */
static int await(struct error *err, struct writer *writer, bool (*is_done)(const struct writer *))
{
	while (!is_done(writer) && !writer->was_given_up) {
		uint64_t end = clock_ns(CLOCK_REALTIME) + NS_PER_SECOND / 10;

		pthread_cond_timedwait(&writer->changed, &writer->lock,
				       &(struct timespec){ (time_t)(end / NS_PER_SECOND),
							   (long)(end % NS_PER_SECOND) });
		writer->was_given_up =
			!is_done(writer) && writer->patience.has_ended(writer->patience.context);
	}
	if (writer->was_given_up)
		return error_set(err,
				 "a second signal came before the whole recording was delivered");
	if (!writer->failed)
		return 0;
	*err = writer->failure;
	return -1;
}

int writer_submit(struct error *err, struct writer *writer, struct write_batch *batch)
{
	pthread_mutex_lock(&writer->lock);
	int result = await(err, writer, has_room) < 0
			     ? -1
			     : write_batch_join(err, &writer->queue, batch);

	pthread_cond_broadcast(&writer->changed);
	pthread_mutex_unlock(&writer->lock);
	write_batch_free(batch);
	return result;
}

int writer_submit_item(struct error *err, struct writer *writer, struct capture_item item)
{
	AUTO(write_batch_free) struct write_batch batch = { 0 };

	if (write_batch_add(err, &batch, (struct batch_item){ .item = item }) < 0)
		return -1;
	return writer_submit(err, writer, &batch);
}

int writer_submit_bytes(struct error *err, struct writer *writer, struct capture_item item,
			struct buffer *bytes)
{
	AUTO(write_batch_free) struct write_batch batch = { 0 };

	if (write_batch_add_bytes(err, &batch, item, bytes) < 0)
		return -1;
	return writer_submit(err, writer, &batch);
}

static bool backlog_exceeds(struct writer *writer, size_t limit)
{
	pthread_mutex_lock(&writer->lock);
	bool exceeds = backlog(writer) > limit;

	pthread_mutex_unlock(&writer->lock);
	return exceeds;
}

bool writer_is_behind(struct writer *writer)
{
	return backlog_exceeds(writer, min_u64(TRACE_BACKLOG, writer->backlog_limit));
}

bool writer_is_overloaded(struct writer *writer)
{
	return backlog_exceeds(writer, writer->backlog_limit);
}

int writer_catch_up(struct error *err, struct writer *writer)
{
	pthread_mutex_lock(&writer->lock);
	int result = await(err, writer, has_caught_up);

	pthread_mutex_unlock(&writer->lock);
	return result;
}

int writer_check(struct error *err, struct writer *writer)
{
	int result = 0;

	pthread_mutex_lock(&writer->lock);
	struct pollfd output = { .fd = writer->output_fd };

	if (writer->failed) {
		*err = writer->failure;
		result = -1;
	} else if (poll(&output, 1, 0) > 0) {
		result = output_report_lost_reader(err, &writer->out);
	}
	pthread_mutex_unlock(&writer->lock);
	return result;
}

bool writer_can_stall(const struct writer *writer)
{
	return writer->can_stall;
}

static void begin_closing(struct writer *writer, enum writer_ending ending)
{
	pthread_mutex_lock(&writer->lock);
	if (!writer->closing)
		writer->ending = ending;
	writer->closing = true;
	pthread_cond_broadcast(&writer->changed);
	pthread_mutex_unlock(&writer->lock);
}

int writer_finish(struct error *err, struct writer *writer, enum writer_ending ending,
		  uint64_t *ret)
{
	begin_closing(writer, ending);
	pthread_mutex_lock(&writer->lock);
	int result = await(err, writer, has_finished);

	*ret = writer->written;
	pthread_mutex_unlock(&writer->lock);
	return result;
}

bool writer_was_given_up(const struct writer *writer)
{
	return writer->was_given_up;
}

const char *writer_partial_file(const struct writer *writer)
{
	return writer->partial_file;
}

void writer_destroy(struct writer *writer)
{
	if (!writer)
		return;
	if (writer->running) {
		begin_closing(writer, ENDS_CUT_SHORT);
		pthread_join(writer->thread, NULL);
	}
	free(writer->partial_file);
	output_deinit(&writer->out);
	write_batch_free(&writer->queue);
	map_free(&writer->stream_sizes);
	overlaps_free(&writer->overlaps);
	store_close(&writer->store);
	free(writer);
}
