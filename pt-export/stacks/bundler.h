/* Makes bundles (timeline/bundles.h) of a batch's short, whole calls.
 *
 * A call that is entered and left within one batch, by ordinary calls, returns and tail calls, has
 * the same steps whatever stack lies below it. So any thread can bundle any batch, in any order.
 * The stack rules stay on one thread, and see each bundle as a single event.
 *
 * An edge is bundled only after the stack rules have followed it once, and have told the bundler
 * what it does. So labels are made in the same order with any number of threads. */
#pragma once

#include "common/ptev/event_reader.h"
#include "common/util/pool.h"
#include "pt-export/stacks/edge_actions.h"
#include "pt-export/timeline/rebuild_options.h"
#include "pt-export/timeline/timeline.h"

/* No call in a bundle has more events, and so none is deeper. */
#define BUNDLED_CALL_EVENTS 4095

/* A bundle, and the events that it stands for. */
struct bundled_events {
	uint32_t first, last;
	uint64_t start; /* the time of its first step */
	uint64_t call_sites; /* as in struct frame, for the frame that it runs in */
	struct bundle bundle;
};

/* The bundles of one batch. Zero it to start; it can serve one batch after another. */
struct bundling {
	struct task task;
	struct bundler *bundler;
	struct batch batch;
	bool is_deferred; /* the batch is too small to be worth a worker thread */
	bool failed;
	struct error failure;
	ARRAY(struct bundled_events) found; /* in order */
};

struct bundler;

/* The bundles' steps go to the timeline's stores. */
int bundler_create(struct error *err, struct timeline *timeline, struct rebuild_options options,
		   struct bundler **ret);
/* Free the bundler's bundlings first. NULL is fine. */
void bundler_destroy(struct bundler *bundler);

/* Tells the bundler about an edge whose action has just been prepared. */
int bundler_learn(struct error *err, struct bundler *bundler, const struct edge_actions *actions,
		  uint32_t edge_id);

/* Starts to add the batch's bundles to `found`. The batch's bytes must stay in place until
 * bundling_finish. */
int bundling_begin(struct error *err, struct bundling *bundling, struct bundler *bundler,
		   const struct catalog *catalog, const struct batch *batch);
bool bundling_is_ready(struct bundling *bundling);
/* Waits for the bundles. */
int bundling_finish(struct error *err, struct bundling *bundling);
/* Waits for any thread that works on the bundling, and frees it. */
void bundling_free(struct bundling *bundling);
