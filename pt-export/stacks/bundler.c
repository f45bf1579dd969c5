#include "pt-export/stacks/bundler.h"

#include "pt-export/stacks/event_time.h"

/* Fewer steps take less time one by one. */
#define FEWEST_BUNDLE_WORDS 4
/* A bundle that is opened for one of its calls is replayed whole, so it should not be long. */
#define MOST_BUNDLE_WORDS 2048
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

/* What an edge does inside a bundle. Other threads may read the rest once `kind` is set. */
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
	uint32_t event, word, time; /* where it began. A tail call has its caller's `event` */
	bool is_tail_call;
};

/* By the event that calls it. */
struct whole_call {
	uint32_t word, word_count;
	uint32_t start, end; /* in the batch's time */
};

/* One thread's room for a batch. */
struct workbench {
	ARRAY(uint32_t) words; /* the steps of all plain events */
	/* By event: how many events the whole call that it begins has; 1 if it has no step; or 0.
	 */
	ARRAY(uint8_t) lengths;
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
	size_t count = max_u64(options.thread_count, 1);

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
		array_free(&bench->words);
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
	/* The table is about to move. */
	if (catalog->edges.count > bundler->edges.capacity)
		pool_await_all(bundler->pool);
	return ARRAY_EXTEND(err, &bundler->edges, catalog->edges.count);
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
	uint32_t *words, word_count;
	uint32_t time, clock; /* of the event, and of the last step */
	uint8_t *lengths;
	struct whole_call *calls;
	bool *may_have;
	bool nests_tail_calls;
};

static inline void put(struct walk *walk, enum step_kind kind, uint32_t label)
{
	walk->words[walk->word_count++] =
		(walk->time - walk->clock) << SHORT_CODE_BITS | step_code(kind, label);
	walk->clock = walk->time;
}

static inline void call(struct walk *walk, const struct plain_edge *edge, uint32_t event)
{
	*++walk->top = (struct open_frame){ .return_address = edge->return_address,
					    .function = edge->function,
					    .label = edge->label,
					    .event = event,
					    .word = walk->word_count,
					    .time = walk->time };
}

static inline void leave(struct walk *walk)
{
	walk->may_have[walk->top->label] = true;
	walk->top--;
	put(walk, STEP_LEAVE, 0);
}

static inline bool follow_return(struct walk *walk, const struct plain_edge *edge, uint32_t event)
{
	if (walk->top == walk->bottom || walk->top->return_address != edge->return_address ||
	    event - walk->top->event >= BUNDLED_CALL_EVENTS)
		return false;
	while (walk->top->is_tail_call)
		leave(walk);

	const struct open_frame *frame = walk->top;

	/* A piece that was outlined from its caller has no slice. */
	if (!frame->label) {
		walk->top--;
		return true;
	}
	leave(walk);
	walk->lengths[frame->event] = (uint8_t)(event - frame->event + 1);
	walk->calls[frame->event] =
		(struct whole_call){ frame->word, walk->word_count - frame->word, frame->time,
				     walk->time };
	return true;
}

/* The top frame goes on as another function. */
static inline void become(struct walk *walk, uint32_t function, uint32_t label)
{
	walk->top->function = function;
	walk->top->label = label;
	put(walk, STEP_ENTER, label);
}

/* As tail_call in branches.c. */
static inline void tail_call(struct walk *walk, const struct plain_edge *edge)
{
	struct open_frame *top = walk->top, *link = top;

	while (link->is_tail_call && link->function != edge->function)
		link--;
	if (walk->nests_tail_calls && link->function != edge->function) {
		*++walk->top = *top;
		walk->top->is_tail_call = true;
	} else {
		while (walk->top >= link)
			leave(walk);
		walk->top = link;
	}
	become(walk, edge->function, edge->label);
}

static inline bool follow_jump(struct walk *walk, const struct plain_edge *edge)
{
	struct open_frame *top = walk->top;

	if (top == walk->bottom || (!top->label && top->word != walk->word_count))
		return false;
	if (top->label) {
		tail_call(walk, edge);
	} else {
		top->time = walk->time;
		become(walk, edge->function, edge->label_after_stub);
	}
	return true;
}

/* False if the event needs the stack rules. */
static inline bool follow_event(struct walk *walk, const struct plain_edge *edge, uint32_t event)
{
	uint8_t kind = __atomic_load_n(&edge->kind, __ATOMIC_ACQUIRE);

	if (kind == PLAIN_CALL) {
		call(walk, edge, event);
		put(walk, STEP_ENTER, edge->label);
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
						       struct workbench *bench, bool *may_have)
{
	struct open_frame frames[BUNDLED_CALL_EVENTS + 1];
	const struct plain_edge *edges = bundler->edges.items;
	const struct event *events = batch->events;
	const uint32_t count = batch->header.event_count;
	struct walk walk = { frames,
			     frames,
			     bench->words.items,
			     .lengths = bench->lengths.items,
			     .calls = bench->calls.items,
			     .may_have = may_have,
			     .nests_tail_calls = bundler->options.tail_calls == TAIL_CALLS_NESTED };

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
}

/* ---- Making bundles of them */

/* Takes the whole calls in a row from the event `first` on, which begins one. The bundle's offset
 * is an index into the bench's words. */
static struct bundled_events take_row(const struct plain_edge *edges, const struct batch *batch,
				      const struct workbench *bench, uint32_t first)
{
	const struct whole_call *calls = bench->calls.items;
	struct bundled_events row = { first, .start = batch_start(batch) + calls[first].start,
				      .bundle.offset = calls[first].word };
	uint32_t next = first;

	for (; next < batch->header.event_count && bench->lengths.items[next] &&
	       row.bundle.word_count < MOST_BUNDLE_WORDS;
	     next += bench->lengths.items[next]) {
		if (bench->lengths.items[next] == 1)
			continue;
		row.call_sites |= UINT64_C(1) << edges[batch->events[next].edge].call_site;
		row.bundle.word_count += calls[next].word_count;
		row.bundle.call_time += calls[next].end - calls[next].start;
		row.bundle.duration = calls[next].end - calls[first].start;
	}
	row.last = next - 1;
	return row;
}

/* The words between the bundles are stored too, because they are few. */
static void store_bundles(struct bundling *bundling, struct workbench *bench, size_t thread)
{
	struct spool *spool = &bundling->bundler->stores->items[thread]->spool;
	const struct bundle last = ARRAY_LAST(&bundling->found).bundle;
	uint64_t first = bundling->found.items[0].bundle.offset;
	uint64_t end = last.offset + last.word_count;
	uint32_t *words = bench->words.items;

	ARRAY_EACH(row, &bundling->found)
		words[row->bundle.offset] = short_step_code(words[row->bundle.offset]);

	uint64_t offset = spool_append(spool, words + first, (end - first) * sizeof(*words));

	ARRAY_EACH(row, &bundling->found) {
		row->bundle.store = thread;
		row->bundle.read_count = min_u64(end - row->bundle.offset, BUNDLE_READ_WORDS);
		row->bundle.offset = offset + (row->bundle.offset - first) * sizeof(*words);
	}
}

static int bundle_batch(struct error *err, struct bundling *bundling, size_t thread)
{
	const struct bundler *bundler = bundling->bundler;
	const struct batch *batch = &bundling->batch;
	struct bundle_store *store = bundler->stores->items[thread];
	struct workbench *bench = &bundler->benches.items[thread];
	size_t count = batch->header.event_count;

	/* A tail call is one event, and has two steps. */
	if (ARRAY_RESERVE(err, &bench->words, 2 * count) < 0 ||
	    ARRAY_RESERVE(err, &bench->calls, count) < 0 ||
	    ARRAY_RESERVE(err, &bench->lengths, count) < 0)
		return -1;
	memset(ARRAY_ITEMS(&bench->lengths), 0, count);
	find_whole_calls(bundler, batch, bench, store->may_have);
	for (uint32_t i = 0; i < count; i++) {
		if (bench->lengths.items[i] <= 1)
			continue;

		struct bundled_events row = take_row(bundler->edges.items, batch, bench, i);

		if (row.bundle.word_count >= FEWEST_BUNDLE_WORDS &&
		    ARRAY_PUSH(err, &bundling->found, row) < 0)
			return -1;
		i = row.last;
	}
	if (bundling->found.count)
		store_bundles(bundling, bench, thread);
	return spool_check(err, &store->spool);
}

static void run_bundling(struct task *task, size_t thread)
{
	struct bundling *bundling = (struct bundling *)task;

	bundling->failed = bundle_batch(&bundling->failure, bundling, thread) < 0;
}

/* ---- Batches */

/* Counts, inlined calls and marked branches all put more than calls and returns on the timeline. */
static bool is_plain(const struct bundler *bundler, const struct catalog *catalog,
		     const struct batch *batch)
{
	return !batch->counts && catalog->inlined_calls.count <= 1 &&
	       !(bundler->options.marks_branches &&
		 catalog_source(catalog)->flags & (SOURCE_BRANCHES | SOURCE_INSNS));
}

int bundling_begin(struct error *err, struct bundling *bundling, struct bundler *bundler,
		   const struct catalog *catalog, const struct batch *batch)
{
	bundling->task.run = run_bundling;
	bundling->bundler = bundler;
	bundling->batch = *batch;
	bundling->found.count = 0;
	bundling->is_deferred = false;
	if (batch->header.event_count < FEWEST_BUNDLE_WORDS || !is_plain(bundler, catalog, batch))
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
	return pool_is_done(bundling->bundler->pool, &bundling->task);
}

int bundling_finish(struct error *err, struct bundling *bundling)
{
	if (bundling->is_deferred)
		run_bundling(&bundling->task, 0);
	bundling->is_deferred = false;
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
