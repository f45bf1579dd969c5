#include "pt-export/analysis/tally.h"

void tally_add(struct tally *sum, const struct tally *part)
{
	sum->calls += part->calls;
	sum->self_time += part->self_time;
	sum->sampled_time += part->sampled_time;
	sum->preempted += part->preempted;
	sum->samples += part->samples;
	sum->periods += part->periods;
	sum->sampled_parks += part->sampled_parks;
	sum->is_unsampled |= part->is_unsampled;
}

int tallier_init(struct error *err, struct tallier *tallier, struct labels *labels,
		 uint32_t root_name)
{
	uint32_t root;

	tallier->labels = labels;
	tallier->classifier = classifier_init(labels);
	tallier->unsampled_label = labels_add(
		labels, (struct label){ LABEL_UNSAMPLED, CALL_SAMPLED,
					.name = labels_add_text(labels, "[unsampled]") });
	if (path_tree_add(err, &tallier->paths, 0, root_name, &root) < 0)
		return -1;
	return ARRAY_EXTEND(err, &tallier->by_path, ROOT_PATH + 1);
}

void tallier_free(struct tallier *tallier)
{
	path_tree_free(&tallier->paths);
	map_free(&tallier->syscall_paths);
	classifier_free(&tallier->classifier);
	weigher_free(&tallier->weigher);
	array_free(&tallier->by_path);
	array_free(&tallier->touched);
	array_free(&tallier->waits);
}

void tallier_clear(struct tallier *tallier)
{
	ARRAY_EACH(path, &tallier->touched) {
		tallier->by_path.items[*path].sum = (struct tally){ 0 };
		tallier->by_path.items[*path].longest.duration = 0;
	}
	tallier->touched.count = tallier->waits.count = 0;
	tallier->running = tallier->trace_begins = tallier->last_path = 0;
}

/* `label` is 0 where the path has no slice. */
static int count_entry(struct error *err, struct tallier *tallier, uint32_t path, uint32_t label)
{
	struct path_tally *tally = &tallier->by_path.items[path];

	if (tally->sum.calls++)
		return 0;
	tally->kind = tallier->by_path.items[tallier->paths.by_id.items[path].parent].kind;
	tally->longest.label = label;
	tally->sum.is_unsampled = labels_get(tallier->labels, label)->kind == LABEL_UNSAMPLED;
	if (label && stack_kind_extend(err, &tallier->classifier, &tally->kind, label) < 0)
		return -1;
	return ARRAY_PUSH(err, &tallier->touched, path);
}

static int find_child(struct error *err, struct tallier *tallier, uint32_t parent, uint32_t name,
		      uint32_t *ret)
{
	return path_tree_child(err, &tallier->paths, parent, name, ret) < 0
		       ? -1
		       : ARRAY_EXTEND(err, &tallier->by_path, tallier->paths.by_id.count);
}

/* All system calls are named [syscall], but a read is not a futex wait. So each kind of wait has a
 * path of its own. */
static int find_syscall(struct error *err, struct tallier *tallier, uint32_t parent, uint32_t label,
			uint32_t *ret)
{
	struct stack_kind kind = tallier->by_path.items[parent].kind;

	if (stack_kind_extend(err, &tallier->classifier, &kind, label) < 0)
		return -1;

	uint64_t key = (uint64_t)parent << 32 | labels_get(tallier->labels, label)->name << 5 |
		       kind.waiting;

	*ret = (uint32_t)map_get(&tallier->syscall_paths, key);
	if (!*ret && (path_tree_add(err, &tallier->paths, parent,
				    labels_get(tallier->labels, label)->name, ret) < 0 ||
		      map_put(err, &tallier->syscall_paths, key, *ret) < 0))
		return -1;
	return ARRAY_EXTEND(err, &tallier->by_path, tallier->paths.by_id.count);
}

int tallier_touch(struct error *err, struct tallier *tallier, uint32_t path)
{
	for (; path && !tallier->by_path.items[path].sum.calls;
	     path = tallier->paths.by_id.items[path].parent) {
		tallier->by_path.items[path].sum.calls = 1;
		if (ARRAY_PUSH(err, &tallier->touched, path) < 0)
			return -1;
	}
	return 0;
}

int tallier_enter_root(struct error *err, struct tallier *tallier, struct call *call)
{
	call->note = ROOT_PATH;
	return count_entry(err, tallier, ROOT_PATH, call->label);
}

static bool continues_call(const struct tallier *tallier, const struct path_tally *tally,
			   const struct call *call)
{
	return call->flags & CALL_SAMPLED && tally->sum.calls > 1 &&
	       call->start == tallier->blind_to && tally->left_at == tallier->blind_from;
}

static int follow_entry(struct error *err, struct tallier *tallier, const struct replay *replay)
{
	struct call *call = replay->call;
	uint32_t path, kind = labels_get(tallier->labels, call->label)->kind;

	if ((kind == LABEL_SYSCALL && tallier->tells_syscalls_apart
		     ? find_syscall(err, tallier, tallied_path(call - 1), call->label, &path)
		     : find_child(err, tallier, tallied_path(call - 1), call->name, &path)) < 0 ||
	    count_entry(err, tallier, path, call->label) < 0)
		return -1;
	call->note = path;
	if (kind == LABEL_FUNCTION && continues_call(tallier, &tallier->by_path.items[path], call))
		tallier->by_path.items[path].sum.calls--;
	else
		tallier->by_path.items[path].joined = 0;
	if (kind != LABEL_OFF_CPU && kind != LABEL_PARKED)
		return 0;
	return ARRAY_PUSH(err, &tallier->waits,
			  (struct tallied_wait){ call->start, call->start, path, call->label,
						 replay->running_on });
}

static void add_weight(struct tallier *tallier, const struct replay *replay, struct tally *sum)
{
	const struct call *call = replay->call;
	struct weight weight = weigher_weight(&tallier->weigher, replay);

	sum->self_time += weight.exact;
	sum->preempted += call->flags & CALL_PREEMPTED ? weight.exact : 0;
	sum->samples += weight.samples;
	sum->periods += weight.periods;
	tallier->running += weight.running;
	if (tallier->waits.count && ARRAY_LAST(&tallier->waits).path == tallied_path(call)) {
		ARRAY_LAST(&tallier->waits).end = replay->time;
		sum->sampled_parks += !!(call->flags & CALL_SAMPLED);
	}
}

static void follow_exit(struct tallier *tallier, const struct replay *replay)
{
	const struct call *call = replay->call;
	struct path_tally *tally = &tallier->by_path.items[tallied_path(call)];
	uint64_t cost = call->duration;
	uint32_t kind = labels_get(tallier->labels, call->label)->kind;

	if (tallier->counts_instructions) {
		cost = replay_call_counts(replay).instructions;
		tally->sum.self_time += cost;
		/* This may wrap around. The caller adds its own total when it ends, which undoes
		 * that. */
		if (replay_depth(replay))
			tallier->by_path.items[tallied_path(call - 1)].sum.self_time -= cost;
	} else {
		add_weight(tallier, replay, &tally->sum);
	}
	tally->left_at = replay->time;
	if (call->flags & CALL_PREEMPTED || kind == LABEL_SHORT_WAITS || kind == LABEL_UNSAMPLED) {
		tallier->blind_from =
			call->start == tallier->blind_to ? tallier->blind_from : call->start;
		tallier->blind_to = replay->time;
	}
	if (call->flags & CALL_SAMPLED)
		cost = tally->joined += cost;
	else
		tally->has_traced_call = true;
	if (cost >= tally->longest.duration)
		tally->longest =
			(struct longest_slice){ cost, call->label, is_one_call(call->flags) };
	if (call->flags & CALL_UNFINISHED && !tallier->last_path)
		tallier->last_path = tallied_path(call);
}

static int follow_mark(struct error *err, struct tallier *tallier, const struct replay *replay)
{
	const struct label *label = labels_get(tallier->labels, replay->mark.label);
	uint32_t path = tallied_path(replay->top);

	if (label->kind == LABEL_TRIGGER)
		tallier->last_path = path;
	if (label->kind == LABEL_TRACE_BEGINS)
		tallier->trace_begins = replay->time;
	if (label->kind != LABEL_BRANCH)
		return 0;
	if (find_child(err, tallier, path, label->name, &path) < 0)
		return -1;
	tallier->by_path.items[path].is_branch = true;
	return count_entry(err, tallier, path, 0);
}

int tallier_follow(struct error *err, struct tallier *tallier, struct replay *replay,
		   enum replay_step step)
{
	if (weigher_follow(err, &tallier->weigher, replay, step) < 0)
		return -1;
	if (step == REPLAY_ENTER && tallied_path(replay->call - 1))
		return follow_entry(err, tallier, replay);
	if (step == REPLAY_LEAVE && tallied_path(replay->call))
		follow_exit(tallier, replay);
	if (step == REPLAY_MARK && replay->top != replay->stack.items && tallied_path(replay->top))
		return follow_mark(err, tallier, replay);
	return 0;
}

int tallier_unsampled_path(struct error *err, struct tallier *tallier, uint32_t *ret)
{
	if (find_child(err, tallier, ROOT_PATH,
		       labels_get(tallier->labels, tallier->unsampled_label)->name, ret) < 0)
		return -1;
	return tallier->by_path.items[*ret].sum.calls
		       ? 0
		       : count_entry(err, tallier, *ret, tallier->unsampled_label);
}

int tallier_share_out(struct error *err, struct tallier *tallier)
{
	struct weight all = { .running = tallier->running };
	uint32_t unsampled;

	ARRAY_EACH(path, &tallier->touched) {
		all.samples += tallier->by_path.items[*path].sum.samples;
		all.periods += tallier->by_path.items[*path].sum.periods;
	}

	uint64_t left = weight_sampled_time(all), rest = all.running - left;

	tallier->running = 0;
	ARRAY_EACH(path, &tallier->touched) {
		struct tally *sum = &tallier->by_path.items[*path].sum;
		uint64_t share = share_of(left, sum->periods, all.periods);

		sum->self_time += share;
		sum->sampled_time += share;
		left -= share;
		all.periods -= sum->periods;
	}
	if (rest && tallier_unsampled_path(err, tallier, &unsampled) < 0)
		return -1;
	if (rest)
		tallier->by_path.items[unsampled].sum.self_time += rest;
	return 0;
}
