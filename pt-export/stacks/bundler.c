#include "pt-export/stacks/bundler.h"

#include "pt-export/stacks/event_time.h"

/* Fewer calls take less room in a timeline than a bundle does. */
#define FEWEST_BUNDLE_CALLS (BUNDLE_WORDS / 2 + 1)
/* A bundle that is opened for one of its calls is replayed whole, so it should not be long. */
#define MOST_BUNDLE_CALLS 1024
/* Waking another thread takes as long as bundling this many events. */
#define FEWEST_TASK_EVENTS 2048
#define LONGEST_DELAY ((1 << SHORT_DELAY_BITS) - 1)

enum plain_kind {
	PLAIN_NONE, /* the edge is new, or it needs the stack rules */
	PLAIN_CALL,
	PLAIN_RETURN,
	PLAIN_WITHIN,
	PLAIN_CALL_STUB,
	PLAIN_JUMP,
};

/* What an edge does inside a bundle. Other threads may read the other fields once `kind` is set. */
struct plain_edge {
	uint64_t return_address;
	uint32_t function;
	uint32_t label; /* of a call or a tail call */
	uint32_t label_after_stub;
	uint8_t kind, call_site;
};

/* A call that has been entered in this batch, and may yet turn out short and whole. */
struct open_frame {
	uint64_t return_address;
	uint32_t function;
	uint32_t label; /* 0 while it is in a stub */
	uint32_t event; /* its call event, or that of the root of its chain of tail calls */
	bool is_tail_call;
};

/* A call that began and ended in this batch. */
struct whole_call {
	uint32_t head, label; /* the indexes of its first head and its first label */
	uint32_t label_end;
	uint32_t start; /* in the batch's time */
};

/* One worker thread's scratch space for a batch. */
struct workbench {
	/* The steps of all plain events, in a block's encoding. */
	ARRAY(uint8_t) heads;
	ARRAY(uint16_t) labels;
	/* By event: the number of events in the whole call that it begins; 1 if it has no step;
	 * otherwise 0. */
	ARRAY(uint16_t) lengths;
	ARRAY(struct whole_call) calls; /* by event, where the length is over 1 */
};

struct bundler {
	struct rebuild_options options;
	struct pool *pool;
	const bundle_store_list *stores; /* by thread */
	ARRAY(struct workbench) benches; /* likewise */
	ARRAY(struct plain_edge) edges;
};

int bundler_create(struct error *err, struct timeline *timeline, struct rebuild_options options,
		   struct bundler **ret)
{
	struct bundler *bundler = *ret = calloc(1, sizeof(*bundler));
	size_t count = options.thread_count;

	if (!bundler)
		return error_memory(err);
	bundler->options = options;
	bundler->stores = &timeline->bundle_stores;
	if (bundle_stores_provide(err, &timeline->bundle_stores, count) < 0 ||
	    ARRAY_EXTEND(err, &bundler->benches, count) < 0)
		return -1;
	return pool_create(err, count, &bundler->pool);
}

void bundler_destroy(struct bundler *bundler)
{
	if (!bundler)
		return;
	pool_destroy(bundler->pool);
	ARRAY_EACH(bench, &bundler->benches) {
		array_free(&bench->heads);
		array_free(&bench->labels);
		array_free(&bench->lengths);
		array_free(&bench->calls);
	}
	array_free(&bundler->benches);
	array_free(&bundler->edges);
	free(bundler);
}

/* ---- Edges */

static int cover_edges(struct error *err, struct bundler *bundler, const struct catalog *catalog)
{
	/* The table is about to be reallocated, so no worker may be reading it. */
	if (catalog->edges.count > bundler->edges.capacity)
		pool_await_all(bundler->pool);
	return ARRAY_EXTEND(err, &bundler->edges, catalog->edges.count);
}

/* Whether the label is of the function that the question is about. Its calls are left unbundled,
 * which saves searching the bundles for them. This only catches its usual names; the search finds
 * the rest. */
static bool is_subject(const char *subject, const struct edge_actions *actions, uint32_t label)
{
	const struct catalog *catalog = actions->catalog;

	if (!subject || !label)
		return false;
	if (!*subject)
		subject = catalog_string(catalog, catalog_source(catalog)->trigger);

	const char *name = labels_name(actions->labels, label);

	return *subject && starts_with(name, subject) && strchr("(.", name[strlen(subject)]);
}

static enum plain_kind plain_kind_of(const struct catalog *catalog, const struct edge *edge,
				     const struct edge_action *action)
{
	if (edge->value_count || action->label >= BUNDLE_LABEL_LIMIT ||
	    action->plain_jump_label >= BUNDLE_LABEL_LIMIT)
		return PLAIN_NONE;
	switch (action->kind) {
	case ACTION_CALL:
		return PLAIN_CALL;
	case ACTION_RETURN:
		return PLAIN_RETURN;
	case ACTION_WITHIN:
		return PLAIN_WITHIN;
	case ACTION_CALL_STUB:
		/* With a line, the label depends on both this call and the stub's jump. */
		return catalog_place(catalog, edge->from)->file ? PLAIN_NONE : PLAIN_CALL_STUB;
	default:
		return action->plain_jump_label ? PLAIN_JUMP : PLAIN_NONE;
	}
}

int bundler_learn(struct error *err, struct bundler *bundler, const struct edge_actions *actions,
		  uint32_t edge_id)
{
	const struct catalog *catalog = actions->catalog;
	const struct edge_action *action = &actions->by_edge.items[edge_id];
	uint8_t kind = plain_kind_of(catalog, &catalog->edges.items[edge_id], action);

	if (is_subject(bundler->options.subject, actions, action->label))
		return 0;
	if (cover_edges(err, bundler, catalog) < 0)
		return -1;

	struct plain_edge *plain = &bundler->edges.items[edge_id];

	plain->return_address = action->return_address;
	plain->function = action->function;
	plain->label = action->label;
	plain->label_after_stub = action->plain_jump_label;
	plain->call_site = action->call_site;
	__atomic_store_n(&plain->kind, kind, __ATOMIC_RELEASE);
	return 0;
}

/* ---- Finding the whole calls */

/* The state of a walk through a batch, which lives in registers. */
struct walk {
	struct open_frame *bottom, *top; /* `bottom` stands for the frames that are not known */
	uint8_t *heads;
	uint16_t *labels;
	uint32_t head_count, label_count;
	uint32_t time, clock; /* of the event, and of the last step */
	uint16_t *lengths;
	struct whole_call *calls;
	bool *may_have;
	bool nests_tail_calls;
};

static inline void put_head(struct walk *walk, enum step_kind kind)
{
	uint32_t delay = walk->time - walk->clock;

	for (; unlikely(delay >= FILLER_DELAY); delay -= FILLER_DELAY)
		walk->heads[walk->head_count++] = FILLER_HEAD;
	walk->heads[walk->head_count++] = (uint8_t)(delay << 1 | kind);
	walk->clock = walk->time;
}

/* Makes the top frame a call of this function. */
static inline void enter(struct walk *walk, uint32_t function, uint32_t label)
{
	walk->top->function = function;
	walk->top->label = label;
	walk->labels[walk->label_count++] = (uint16_t)label;
	put_head(walk, STEP_ENTER);
}

static inline void leave(struct walk *walk)
{
	walk->may_have[walk->top->label] = true;
	walk->top--;
	put_head(walk, STEP_LEAVE);
}

static inline void call(struct walk *walk, const struct plain_edge *edge, uint32_t event)
{
	*++walk->top =
		(struct open_frame){ .return_address = edge->return_address, .event = event };
	walk->calls[event] =
		(struct whole_call){ walk->head_count, walk->label_count, .start = walk->time };
}

static inline bool follow_return(struct walk *walk, const struct plain_edge *edge, uint32_t event)
{
	uint32_t first = walk->top->event;

	if (walk->top == walk->bottom || walk->top->return_address != edge->return_address ||
	    event - first >= BUNDLED_CALL_EVENTS)
		return false;
	/* A piece that was outlined from its caller has no slice. */
	if (!walk->top->label) {
		walk->top--;
		return true;
	}
	while (walk->top->is_tail_call)
		leave(walk);
	leave(walk);
	walk->lengths[first] = (uint16_t)(event - first + 1);
	walk->calls[first].label_end = walk->label_count;
	return true;
}

/* As tail_call in branches.c. */
static inline void tail_call(struct walk *walk, const struct plain_edge *edge)
{
	struct open_frame *top = walk->top, *link = top;

	while (link->is_tail_call && link->function != edge->function)
		link--;
	if (walk->nests_tail_calls && link->function != edge->function) {
		*++walk->top = (struct open_frame){ top->return_address, .event = top->event,
						    .is_tail_call = true };
	} else {
		while (walk->top >= link)
			leave(walk);
		walk->top = link;
	}
	enter(walk, edge->function, edge->label);
}

static inline bool follow_jump(struct walk *walk, const struct plain_edge *edge)
{
	struct whole_call *stub = &walk->calls[walk->top->event];

	if (walk->top->label) {
		tail_call(walk, edge);
		return true;
	}
	if (walk->top == walk->bottom || stub->head != walk->head_count)
		return false;
	stub->start = walk->time;
	enter(walk, edge->function, edge->label_after_stub);
	return true;
}

/* False if the event needs the stack rules. */
static inline bool follow_event(struct walk *walk, const struct plain_edge *edge, uint32_t event)
{
	uint8_t kind = __atomic_load_n(&edge->kind, __ATOMIC_ACQUIRE);

	if (kind == PLAIN_CALL) {
		call(walk, edge, event);
		enter(walk, edge->function, edge->label);
		return true;
	}
	if (kind == PLAIN_RETURN)
		return follow_return(walk, edge, event);
	if (kind == PLAIN_CALL_STUB)
		call(walk, edge, event);
	else if (kind == PLAIN_WITHIN)
		walk->lengths[event] = 1;
	else
		return kind == PLAIN_JUMP && follow_jump(walk, edge);
	return true;
}

static __attribute__((noinline)) void find_whole_calls(const struct bundler *bundler,
						       const struct batch *batch,
						       struct workbench *bench,
						       struct bundle_store *store)
{
	struct open_frame frames[BUNDLED_CALL_EVENTS + 1];
	const struct plain_edge *edges = bundler->edges.items;
	const struct event *events = batch->events;
	const uint32_t count = batch->header.event_count;
	struct walk walk = { frames,
			     frames,
			     bench->heads.items,
			     bench->labels.items,
			     .lengths = bench->lengths.items,
			     .calls = bench->calls.items,
			     .may_have = store->may_have,
			     .nests_tail_calls = bundler->options.tail_calls == TAIL_CALLS_NESTED };

	frames[0] = (struct open_frame){ 0 };
	for (uint32_t i = 0; i < count; i++) {
		uint32_t latest = walk.time;

		walk.time = events[i].time;
		if (likely(walk.time >= latest && walk.time - walk.clock <= LONGEST_DELAY &&
			   walk.top != &frames[BUNDLED_CALL_EVENTS] &&
			   follow_event(&walk, &edges[events[i].edge], i)))
			continue;
		/* None of the open calls can be in a bundle now. */
		walk.top = walk.bottom;
		walk.clock = walk.time = max_u64(walk.time, latest);
	}
	bench->heads.count = walk.head_count;
	bench->labels.count = walk.label_count;
}

/* ---- Making bundles of them */

/* Makes a bundle of the consecutive whole calls from the event `first` on, which must begin one. */
static struct bundled_events take_row(const struct plain_edge *edges, const struct batch *batch,
				      const struct workbench *bench, uint32_t first)
{
	const struct whole_call *calls = bench->calls.items;
	const uint16_t *lengths = bench->lengths.items;
	struct bundled_events row = { first, .start = batch_start(batch) + calls[first].start };
	struct bundle *bundle = &row.bundle;
	uint32_t next = first;

	bundle->labels_at = calls[first].label * sizeof(uint16_t);
	bundle->heads_at = bench->labels.count * sizeof(uint16_t) + calls[first].head;
	for (; next < batch->header.event_count && lengths[next] &&
	       bundle->call_count < MOST_BUNDLE_CALLS;
	     next += lengths[next]) {
		uint32_t end = batch->events[next + lengths[next] - 1].time;

		if (lengths[next] == 1)
			continue;
		row.call_sites |= UINT64_C(1) << edges[batch->events[next].edge].call_site;
		bundle->call_count = calls[next].label_end - calls[first].label;
		bundle->call_time += end - calls[next].start;
		bundle->duration = end - calls[first].start;
	}
	row.last = next - 1;
	return row;
}

/* The steps between the bundles are stored too, because they are few. */
static void store_block(struct bundling *bundling, const struct workbench *bench, size_t thread)
{
	struct spool *spool = &bundling->bundler->stores->items[thread]->spool;
	size_t labels_size = bench->labels.count * sizeof(uint16_t);
	uint64_t offset = spool_append(spool, bench->labels.items, labels_size);

	spool_append(spool, bench->heads.items, bench->heads.count);
	ARRAY_EACH(row, &bundling->found) {
		row->bundle.store = thread;
		row->bundle.block_offset = offset;
		row->bundle.block_size = labels_size + bench->heads.count;
	}
}

static int bundle_batch(struct error *err, struct bundling *bundling, size_t thread)
{
	const struct bundler *bundler = bundling->bundler;
	const struct batch *batch = &bundling->batch;
	struct bundle_store *store = bundler->stores->items[thread];
	struct workbench *bench = &bundler->benches.items[thread];
	size_t count = batch->header.event_count;

	/* An event makes at most one entry, an entry has one exit, and only an event's first step
	 * has a delay. */
	if (ARRAY_RESERVE(err, &bench->heads, count * (2 + LONGEST_DELAY / FILLER_DELAY)) < 0 ||
	    ARRAY_RESERVE(err, &bench->labels, count) < 0 ||
	    ARRAY_RESERVE(err, &bench->calls, count) < 0 ||
	    ARRAY_RESERVE(err, &bench->lengths, count) < 0)
		return -1;
	memset(ARRAY_ITEMS(&bench->lengths), 0, count * sizeof(uint16_t));
	find_whole_calls(bundler, batch, bench, store);
	for (uint32_t i = 0; i < count; i++) {
		if (bench->lengths.items[i] <= 1)
			continue;

		struct bundled_events row = take_row(bundler->edges.items, batch, bench, i);

		if (row.bundle.call_count >= FEWEST_BUNDLE_CALLS &&
		    ARRAY_PUSH(err, &bundling->found, row) < 0)
			return -1;
		i = row.last;
	}
	if (bundling->found.count)
		store_block(bundling, bench, thread);
	return spool_check(err, &store->spool);
}

static void run_bundling(struct task *task, size_t thread)
{
	struct bundling *bundling = (struct bundling *)task;

	bundling->failed = bundle_batch(&bundling->failure, bundling, thread) < 0;
}

/* ---- Batches */

int bundling_begin(struct error *err, struct bundling *bundling, struct bundler *bundler,
		   const struct catalog *catalog, const struct batch *batch)
{
	bundling->task.run = run_bundling;
	bundling->bundler = bundler;
	bundling->batch = *batch;
	if (!batch->header.event_count)
		return 0;
	if (cover_edges(err, bundler, catalog) < 0)
		return -1;
	bundling->is_deferred = batch->header.event_count < FEWEST_TASK_EVENTS;
	if (!bundling->is_deferred)
		pool_give(bundler->pool, &bundling->task);
	return 0;
}

bool bundling_is_ready(struct bundling *bundling)
{
	return !bundling->bundler || pool_is_done(bundling->bundler->pool, &bundling->task);
}

int bundling_finish(struct error *err, struct bundling *bundling)
{
	if (bundling->is_deferred)
		run_bundling(&bundling->task, 0);
	bundling->is_deferred = false;
	if (bundling->bundler)
		pool_await(bundling->bundler->pool, &bundling->task);
	if (bundling->failed)
		*err = bundling->failure;
	return bundling->failed ? -1 : 0;
}

void bundling_free(struct bundling *bundling)
{
	if (bundling->bundler)
		pool_await(bundling->bundler->pool, &bundling->task);
	array_free(&bundling->found);
}
