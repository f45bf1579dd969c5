#include "pt-record/trigger/call_timer.h"

/* Calls left by longjmp cannot be told from those on a parked stack, so they stay until this. */
#define OPEN_CALL_LIMIT 16384
/* V8's functions pop their arguments as they return. */
#define POPPED_WORD_LIMIT 32

static uint64_t mix(uint64_t key, uint64_t more)
{
	key = (key ^ more) * UINT64_C(0x9e3779b97f4a7c15);
	return key ^ key >> 29;
}

static uint64_t stack_key(uint32_t pid, uint64_t slot)
{
	return mix(mix(0, pid), slot);
}

static uint64_t goroutine_key(const struct call_event *event, uint64_t slot,
			      uint64_t return_address)
{
	return mix(mix(stack_key(event->pid, event->registers[GPR_R14]), slot % GO_STACK_UNIT),
		   return_address);
}

struct open_call *call_timer_find_key(const struct call_timer *timer, uint64_t key)
{
	uint64_t number = map_get(&timer->numbers, key);

	return number ? &timer->calls.items[number - 1] : NULL;
}

static void take_out(struct call_timer *timer, struct open_call *call)
{
	map_remove(&timer->numbers, call->key);
	if (call != &ARRAY_LAST(&timer->calls)) {
		*call = ARRAY_LAST(&timer->calls);
		map_slot_for(&timer->numbers, call->key)->value =
			(uint64_t)(call - timer->calls.items) + 1;
	}
	timer->calls.count--;
}

/* The call was over by `time`, and its end was not seen. */
static void abandon(struct call_timer *timer, struct open_call *call, uint64_t time)
{
	uint64_t unseen_until = min_u64(call->gone_by ?: time, call->watched_since ?: time);

	if (call->entry.watch != WATCH_FROM_START &&
	    unseen_until - call->entry.time < timer->threshold)
		timer->passed++;
	else if (call->was_deferred)
		timer->overlooked++;
	else
		timer->abandoned += !call->was_reported_stuck;
	free(call->shown);
	take_out(timer, call);
}

static bool has_same_saved_registers(const struct call_event *a, const struct call_event *b)
{
	static const uint8_t saved[] = { GPR_BX, GPR_BP, GPR_R12, GPR_R13, GPR_R14, GPR_R15 };

	for (size_t i = 0; i < COUNT_OF(saved); i++) {
		if (a->registers[saved[i]] != b->registers[saved[i]])
			return false;
	}
	return true;
}

/* A tail call leaves the caller's frame as the first call found it. A new call from the same place,
 * after a longjmp or an exception, has nearly always moved on in some register. */
static bool is_tail_call(const struct open_call *earlier, const struct call_event *entry)
{
	return earlier->role == SITE_ENTRY && earlier->runtime != RUNTIME_GO &&
	       earlier->entry.watch == WATCH_FROM_START && !earlier->gone_by &&
	       earlier->entry.return_address == entry->return_address &&
	       has_same_saved_registers(&earlier->entry, entry);
}

/* Nearly every call of a hot trigger is one, so it takes over the entry of the call before. */
static bool is_quick_repeat(const struct call_timer *timer, const struct open_call *earlier,
			    const struct call_event *entry)
{
	return entry->watch == WATCH_DEFERRED && earlier->entry.watch == WATCH_DEFERRED &&
	       !earlier->gone_by && !earlier->watched_since && !earlier->shown &&
	       earlier->entry.tid == entry->tid && earlier->entry.address == entry->address &&
	       entry->time - earlier->entry.time < timer->threshold;
}

static bool has_same_owner(const struct open_call *call, enum site_runtime runtime,
			   const struct call_event *event)
{
	if (call->runtime == RUNTIME_GO && runtime == RUNTIME_GO)
		return call->entry.pid == event->pid &&
		       call->entry.registers[GPR_R14] == event->registers[GPR_R14];
	return call->entry.tid == event->tid;
}

/* An error path may never reach --until. A start that is no deeper in the stack shows that. */
static void abandon_unended(struct call_timer *timer, const struct site *site,
			    const struct call_event *entry)
{
	for (size_t i = timer->calls.count; i-- > 0;) {
		struct open_call *call = &timer->calls.items[i];

		if (call->role == SITE_FROM && has_same_owner(call, site->runtime, entry) &&
		    (site->runtime == RUNTIME_GO ||
		     call->entry.registers[GPR_SP] <= entry->registers[GPR_SP]))
			abandon(timer, call, entry->time);
	}
}

int call_timer_enter(struct error *err, struct call_timer *timer, const struct site *site,
		     const struct call_event *entry, struct open_call **ret)
{
	uint64_t slot = entry->registers[GPR_SP];
	uint64_t key = site->runtime == RUNTIME_GO
			       ? goroutine_key(entry, slot, entry->return_address)
			       : stack_key(entry->pid, slot);

	*ret = NULL;
	if (site->role == SITE_FROM)
		abandon_unended(timer, site, entry);

	struct open_call *earlier = call_timer_find_key(timer, key);

	if (earlier && is_quick_repeat(timer, earlier, entry)) {
		timer->passed++;
		earlier->entry = *entry;
		earlier->entry.stack = (struct span){ 0 };
		earlier->arguments = arguments_at(site, entry);
		*ret = earlier;
		return 0;
	}
	if (earlier && is_tail_call(earlier, entry))
		return 0;
	if (earlier && !earlier->gone_by && earlier->entry.tid != entry->tid)
		timer->calls_change_threads = true;
	/* The outermost call is the slowest, so the limit falls on the latest. */
	if (earlier || timer->calls.count == OPEN_CALL_LIMIT)
		abandon(timer, earlier ?: &ARRAY_LAST(&timer->calls), entry->time);

	struct open_call call = {
		.entry = *entry,
		.arguments = arguments_at(site, entry),
		.key = key,
		.function = site->address - site->prologue,
		.role = site->role,
		.runtime = site->runtime,
		.was_deferred = entry->watch == WATCH_DEFERRED,
	};

	call.entry.stack = (struct span){ 0 };
	if (site->role == SITE_FROM)
		call.entry.watch = WATCH_FROM_START;
	timer->has_jit_calls |= site->runtime == RUNTIME_JIT;
	if (ARRAY_PUSH(err, &timer->calls, call) < 0)
		return -1;
	*ret = &ARRAY_LAST(&timer->calls);
	if (map_put(err, &timer->numbers, key, timer->calls.count) == 0)
		return 0;
	timer->calls.count--;
	return -1;
}

static bool returns_from(const struct open_call *call, const struct call_event *event)
{
	return call && call->role == SITE_ENTRY && call->entry.return_address == event->address &&
	       call->entry.time <= event->time;
}

struct open_call *call_timer_find_return(const struct call_timer *timer,
					 const struct call_event *event)
{
	uint64_t slot = event->registers[GPR_SP] - sizeof(uint64_t);
	struct open_call *call = call_timer_find_key(timer, stack_key(event->pid, slot));

	if (returns_from(call, event))
		return call;
	call = call_timer_find_key(timer, goroutine_key(event, slot, event->address));
	if (returns_from(call, event))
		return call;
	for (size_t i = 0; timer->has_jit_calls && i < POPPED_WORD_LIMIT; i++) {
		slot -= sizeof(uint64_t);
		call = call_timer_find_key(timer, stack_key(event->pid, slot));
		if (returns_from(call, event) && call->runtime == RUNTIME_JIT)
			return call;
	}
	return NULL;
}

struct open_call *call_timer_find_end(const struct call_timer *timer, const struct site *site,
				      const struct call_event *event)
{
	struct open_call *latest = NULL;

	if (site->role == SITE_RET)
		return call_timer_find_key(timer, stack_key(event->pid, event->registers[GPR_SP]));
	ARRAY_EACH(call, &timer->calls) {
		if (call->role == SITE_FROM && has_same_owner(call, site->runtime, event) &&
		    (!latest || call->entry.time > latest->entry.time))
			latest = call;
	}
	return latest;
}

/* A return address is also reached by a jump, and by other calls through the same pointer. So
 * where the call's own return may have gone unseen, there must be more to go on. */
static bool is_credible(const struct open_call *call, const struct call_event *end)
{
	if (end->time < call->entry.time || (call->gone_by && end->time > call->gone_by) ||
	    call->entry.watch == WATCH_DEFERRED)
		return false;
	return call->entry.watch != WATCH_DOUBTFUL || call->runtime != RUNTIME_NATIVE ||
	       has_same_saved_registers(&call->entry, end);
}

bool call_timer_end(struct call_timer *timer, struct open_call *call, const struct call_event *end,
		    struct open_call *ret)
{
	if (!is_credible(call, end)) {
		abandon(timer, call, end->time);
		return false;
	}
	*ret = *call;
	take_out(timer, call);
	timer->timed++;
	timer->slowest = max_u64(timer->slowest, end->time - ret->entry.time);
	timer->calls_change_threads |= end->tid != ret->entry.tid;
	return true;
}

int open_call_read_strings(struct error *err, struct open_call *call,
			   const struct settings *settings)
{
	call->shown = malloc(sizeof(*call->shown));
	if (!call->shown)
		return error_memory(err);
	arguments_describe(settings, &call->arguments, &call->entry, STRINGS_ALL, call->shown);
	return 0;
}

/* The calls stay for now, because a thread's exit may be read before its last return. */
void call_timer_thread_exited(struct call_timer *timer, uint32_t tid, uint64_t time)
{
	ARRAY_EACH(call, &timer->calls) {
		bool outlives_thread = call->runtime == RUNTIME_GO || timer->calls_change_threads;

		if ((outlives_thread ? call->entry.pid : call->entry.tid) == tid &&
		    !call->gone_by && call->entry.time <= time)
			call->gone_by = time;
	}
}

void call_timer_sweep(struct call_timer *timer, uint64_t time)
{
	for (size_t i = timer->calls.count; i-- > 0;) {
		struct open_call *call = &timer->calls.items[i];

		if (call->gone_by && call->gone_by < time)
			abandon(timer, call, time);
	}
}

void call_timer_unwatch(struct call_timer *timer, uint64_t return_address)
{
	ARRAY_EACH(call, &timer->calls) {
		if (call->role == SITE_ENTRY && call->entry.return_address == return_address &&
		    call->entry.watch == WATCH_FROM_START)
			call->entry.watch = WATCH_DOUBTFUL;
	}
}

void call_timer_forget(struct call_timer *timer, uint64_t time)
{
	for (size_t i = timer->calls.count; i-- > 0;) {
		if (timer->calls.items[i].entry.time <= time)
			abandon(timer, &timer->calls.items[i], UINT64_MAX);
	}
}

uint64_t call_timer_oldest_entry(const struct call_timer *timer)
{
	uint64_t oldest = UINT64_MAX;

	ARRAY_EACH(call, &timer->calls)
		oldest = min_u64(oldest, call->entry.time);
	return oldest;
}

uint64_t call_timer_untimed(const struct call_timer *timer)
{
	uint64_t count = timer->abandoned;

	ARRAY_EACH(call, &timer->calls)
		count += !call->was_deferred && !call->was_reported_stuck;
	return count;
}

void call_timer_free(struct call_timer *timer)
{
	call_timer_forget(timer, UINT64_MAX);
	array_free(&timer->calls);
	map_free(&timer->numbers);
}
