/* Decodes one recording into one event stream.
 *
 * The items of a recording come in order, and each kind takes its own way to the output:
 *
 *	images, mappings -> code/ ------- address spaces --------.
 *	                                                          v
 *	trace -> aux_stream -> jobs -> [ tokens -> flow -> job_events ] -> merge --.
 *	                                                          ^                v
 *	switches, names  -> sideband/threads -- who ran when -----'       event_writer
 *	                             v                                             ^
 *	triggers, samples -> sideband/pending -------------------------------------|
 *	the instrument engine's rings -> hooks/ -----------------------------------'
 *
 * The part in brackets runs on the workers, -j of them, of which the main thread is one. All else
 * runs on the main thread, which takes jobs back in the order in which it gave them out.
 *
 * The main thread alone touches the threads, the processes' histories, the definitions and the
 * output. A worker owns its graph and caches, and a job from when it starts it until it is done. An
 * address space never changes once it is built, so workers read it without a lock. Only three
 * mutable things are shared, each under its own lock: the pool's queue, an image as it loads (and
 * the shelf that it may come from), and the edge registry.
 *
 * Any -j writes the same bytes. For that, ids are given only on the main thread
 * (output/edge_registry.h), and sideband takes effect at fixed points (sideband/pending.h). */
#pragma once

#include "common/io/output.h"
#include "pt-decode/code/code_history.h"
#include "pt-decode/code/image_shelf.h"
#include "pt-decode/pt/jobs/worker.h"
#include "pt-decode/settings/settings.h"

struct decoder;

/* Totals over all the recordings of a run. */
struct decode_totals {
	uint64_t gap_counts[GAP_CAUSE_COUNT];
	bool damaged;
};

/* What one recording of a run has learnt about its code, kept to speed up the next. It does not
 * affect the events. */
struct kept_code {
	struct image_shelf images;
	idle_workers workers;
};

#define KEPT_CODE_EMPTY ((struct kept_code){ .images = IMAGE_SHELF_EMPTY })
void kept_code_deinit(struct kept_code *kept);

/* `name` must outlive the decoder; it is "" for standard input. */
int decoder_create(struct error *err, const struct decode_options *options,
		   const struct capture_info *info, const char *name, struct output *out,
		   struct decoder **ret);
void decoder_destroy(struct decoder *decoder);
DEFINE_CLEANUP(struct decoder *, decoder_destroy)

/* Call this before the first item. `kept` must outlive the decoder, and only one decoder may use it
 * at a time. */
void decoder_keep_code(struct decoder *decoder, struct kept_code *kept);

/* For input whose code does not come as items, such as raw trace. */
struct code_history *decoder_code(struct decoder *decoder);

bool decoder_has_trace(const struct decoder *decoder);

int decoder_take(struct error *err, struct decoder *decoder, const struct capture_item *item);
/* Writes everything that can be written. Call this before waiting for more input. */
int decoder_catch_up(struct error *err, struct decoder *decoder);
int decoder_finish(struct error *err, struct decoder *decoder, bool input_damaged,
		   struct decode_totals *totals);
