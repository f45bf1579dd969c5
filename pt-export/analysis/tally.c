#include "pt-export/analysis/tally.h"

/* A call's note holds its path, and above that the kind of its self time. */
#define KIND_SHIFT 32

void tally_add(struct tally *sum, const struct tally *part)
{
	sum->calls += part->calls;
	sum->self_time += part->self_time;
	sum->unmeasured += part->unmeasured;
	sum->samples += part->samples;
	sum->sampled_parks += part->sampled_parks;
	sum->sampled_time += part->sampled_time;
}

int tallier_init(struct error *err, struct tallier *tallier, const struct labels *labels,
		 uint32_t root_name)
{
	/* These names tell a lock wait where the lock spins, or the futex call's number is unknown.
	 */
	static const char *const locks[] = {
		"*pthread_mutex_*lock", "*pthread_rwlock_*lock", "*pthread_spin_lock",
		"*lll_lock_wait*",	"*futex_wait*",		 "*::lock_contended*",
	};
	uint32_t root;

	tallier->labels = labels;
	for (size_t i = 0; i < COUNT_OF(locks); i++)
		if (name_set_add_functions(err, &tallier->lock_names, labels, locks[i]) < 0)
			return -1;
	if (path_tree_add(err, &tallier->paths, 0, root_name, &root) < 0)
		return -1;
	return ARRAY_EXTEND(err, &tallier->by_path, ROOT_PATH + 1);
}

void tallier_free(struct tallier *tallier)
{
	path_tree_free(&tallier->paths);
	array_free(&tallier->lock_names);
	array_free(&tallier->by_path);
	array_free(&tallier->touched);
}

void tallier_clear(struct tallier *tallier)
{
	ARRAY_EACH(path, &tallier->touched)
		tallier->by_path.items[*path] = (struct path_tally){ 0 };
	memset(tallier->by_kind, 0, sizeof(tallier->by_kind));
	tallier->touched.count = tallier->trace_begins = tallier->last_path = 0;
}

static enum time_kind kind_of(const struct call *call)
{
	return call->note >> KIND_SHIFT;
}

static enum time_kind classify(const struct tallier *tallier, const struct call *call)
{
	const struct label *label = labels_get(tallier->labels, call->label);
	enum time_kind outer = kind_of(call - 1);

	if (label->kind == LABEL_GAP || label->kind == LABEL_UNTRACED)
		return TIME_LOST;
	if (label->kind == LABEL_UNSAMPLED)
		return TIME_UNSAMPLED;
	if (label->kind == LABEL_SHORT_WAITS)
		return TIME_BLOCKED;
	if (label->kind == LABEL_PARKED)
		return TIME_PARKED;
	if (call->flags & CALL_PREEMPTED)
		return TIME_PREEMPTED;
	if (label->kind == LABEL_PAGE_FAULT)
		return TIME_PAGE_FAULT;
	if (label->kind == LABEL_INTERRUPT || call->flags & CALL_SIGNAL)
		return TIME_INTERRUPT;
	if (outer != TIME_COMPUTE)
		return outer;
	if (name_set_has(&tallier->lock_names, call->name) ||
	    (label->detail && starts_with(labels_text(tallier->labels, label->detail), "futex")))
		return TIME_LOCK;
	if (label->kind == LABEL_OFF_CPU)
		return TIME_BLOCKED;
	return label->kind == LABEL_SYSCALL ? TIME_SYSCALL : TIME_COMPUTE;
}

static int count_entry(struct error *err, struct tallier *tallier, uint32_t path)
{
	if (tallier->by_path.items[path].sum.calls++)
		return 0;
	return ARRAY_PUSH(err, &tallier->touched, path);
}

static int enter_child(struct error *err, struct tallier *tallier, uint32_t parent, uint32_t name,
		       uint32_t *ret)
{
	if (path_tree_child(err, &tallier->paths, parent, name, ret) < 0 ||
	    ARRAY_EXTEND(err, &tallier->by_path, tallier->paths.by_id.count) < 0)
		return -1;
	return count_entry(err, tallier, *ret);
}

int tallier_enter_root(struct error *err, struct tallier *tallier, struct call *call)
{
	call->note = ROOT_PATH;
	if (call->label)
		call->note |= (uint64_t)classify(tallier, call) << KIND_SHIFT;
	return count_entry(err, tallier, ROOT_PATH);
}

static int follow_entry(struct error *err, struct tallier *tallier, struct call *call)
{
	uint32_t path;

	if (enter_child(err, tallier, tallied_path(call - 1), call->name, &path) < 0)
		return -1;
	call->note = (uint64_t)classify(tallier, call) << KIND_SHIFT | path;
	return 0;
}

static void follow_exit(struct tallier *tallier, const struct replay *replay)
{
	const struct call *call = replay->call;
	struct path_tally *tally = &tallier->by_path.items[tallied_path(call)];
	uint64_t cost = call->duration;

	if (tallier->counts_instructions) {
		cost = replay_call_counts(replay).instructions;
		tally->sum.self_time += cost;
		/* The caller adds all of its own when it ends, which undoes any wrap-around. */
		if (replay_depth(replay))
			tallier->by_path.items[tallied_path(call - 1)].sum.self_time -= cost;
	} else {
		tally->sum.self_time += call_self_time(call);
		tallier->by_kind[kind_of(call)].self_time += call_self_time(call);
	}
	tally->sum.sampled_parks += kind_of(call) == TIME_PARKED && call->flags & CALL_SAMPLED;
	if (cost >= tally->longest.duration)
		tally->longest =
			(struct longest_slice){ call->start, cost, call->label, replay->running_on,
						is_one_call(call->flags) };
	if (call->flags & CALL_UNFINISHED && !tallier->last_path)
		tallier->last_path = tallied_path(call);
}

static int follow_mark(struct error *err, struct tallier *tallier, const struct replay *replay)
{
	const struct label *label = labels_get(tallier->labels, replay->mark.label);
	uint32_t path = tallied_path(replay->top);
	uint64_t period = replay_sample_period(replay);
	struct tally part = { .samples = period != 0, .sampled_time = period };

	if (label->kind == LABEL_BRANCH) {
		if (enter_child(err, tallier, path, label->name, &path) < 0)
			return -1;
		tallier->by_path.items[path].is_branch = true;
		return 0;
	}
	if (label->kind == LABEL_TRIGGER)
		tallier->last_path = path;
	if (label->kind == LABEL_TRACE_BEGINS)
		tallier->trace_begins = replay->time;
	if (label->kind == LABEL_UNMEASURED)
		part.unmeasured = replay->mark.values[0];
	if (!tallier->counts_instructions) {
		tally_add(&tallier->by_path.items[path].sum, &part);
		tally_add(&tallier->by_kind[kind_of(replay->top)], &part);
	}
	return 0;
}

int tallier_follow(struct error *err, struct tallier *tallier, struct replay *replay,
		   enum replay_step step)
{
	if (step == REPLAY_ENTER && tallied_path(replay->call - 1))
		return follow_entry(err, tallier, replay->call);
	if (step == REPLAY_LEAVE && tallied_path(replay->call))
		follow_exit(tallier, replay);
	if (step == REPLAY_MARK && replay->top != replay->stack.items && tallied_path(replay->top))
		return follow_mark(err, tallier, replay);
	return 0;
}
