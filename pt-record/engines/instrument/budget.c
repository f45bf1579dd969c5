#include "pt-record/engines/instrument/budget.h"

#include "common/util/notice.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/proc.h"

#define SAMPLE_RECORDS 4096
/* The rest of --overhead is for samples, waits and the sites that are off. */
#define HOOKS_PART 0.3
/* A hook costs this many rdtsc instructions: it also takes room in the caches and the branch
 * predictor. */
#define COST_PER_RDTSC 1.5
/* If two records are further apart than this, the thread may have slept in between. */
#define LONGEST_SURE_RUN 20000
#define TOLERATED_EXCESS 100000 /* nanoseconds for each function; the excess halves each second */
/* Judging costs CPU time, so it is this rare unless the clock alone shows an excess. */
#define CALM_INTERVAL (50 * NS_PER_MS)
#define TOLD_EXCESS 5e7
#define DEEPEST_SAMPLED_STACK 256

struct suspect {
	struct hooked_function *function;
	const struct loaded_module *module;
};

typedef ARRAY(struct suspect) suspect_list;

static double measure_rdtsc(void)
{
	enum {
		TRIES = 8,
		READS = 1000
	};
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < TRIES; i++) {
		uint64_t start = clock_ns(CLOCK_MONOTONIC);

		for (int k = 0; k < READS; k++)
			__asm__ volatile("rdtsc" ::: "rax", "rdx");
		least = min_u64(least, clock_ns(CLOCK_MONOTONIC) - start);
	}
	return (double)least / READS;
}

void budget_init(struct budget *budget, struct tenants *tenants, double overhead)
{
	*budget = (struct budget){ tenants, HOOKS_PART * overhead / (1 + HOOKS_PART * overhead),
				   .record_cost = COST_PER_RDTSC * measure_rdtsc() };
}

void budget_free(struct budget *budget)
{
	buffer_free(&budget->sample);
}

/* Counts each function's records and time in the sample. Adds to `run_ticks` the time for which the
 * thread surely ran. */
static int tally(struct error *err, const struct budget *budget, const struct tenant *tenant,
		 suspect_list *suspects, uint64_t *run_ticks)
{
	const struct hook_record *records = (const struct hook_record *)budget->sample.data;
	const struct hook_record *open[DEEPEST_SAMPLED_STACK];
	uint64_t longest = tsc_clock_ticks(budget->tenants->clock, LONGEST_SURE_RUN);
	size_t depth = 0;

	for (size_t i = 0; i < budget->sample.size / sizeof(*records); i++) {
		const struct hook_record *record = &records[i];
		struct suspect suspect;

		*run_ticks += i ? min_u64(record->tsc - record[-1].tsc, longest) : 0;
		suspect.function = tenants_function_at(tenant, hook_record_address(record) - 1,
						       &suspect.module);
		if (!suspect.function)
			continue;
		suspect.function->is_pinned |=
			record->place >> HOOKED_KIND_SHIFT & HOOKED_IN_TRIGGER;
		if (!suspect.function->records++ && ARRAY_PUSH(err, suspects, suspect) < 0)
			return -1;
		while (depth && open[depth - 1]->slot < record->slot)
			depth--;
		if (hook_record_kind(record) == HOOKED_ENTRY && depth < COUNT_OF(open))
			open[depth++] = record;
		else if (depth && open[depth - 1]->slot == record->slot)
			suspect.function->ticks +=
				min_u64(record->tsc - open[--depth]->tsc, longest);
	}
	return 0;
}

/* The function's number of records, divided by the length of one call: hot and tiny ranks first. */
static double guilt(const struct suspect *suspect)
{
	double records = (double)suspect->function->records;

	return records * records / (records + (double)suspect->function->ticks);
}

static int compare_suspects(const void *a, const void *b)
{
	return (guilt(a) < guilt(b)) - (guilt(a) > guilt(b));
}

static int switch_off(struct error *err, struct budget *budget, const struct tenant *tenant,
		      const struct suspect *suspect)
{
	struct hooked_function *function = suspect->function;
	struct monitor *monitor = budget->tenants->monitor;
	struct capture_switch_off listed = { .address = function->start,
					     .time = clock_ns(CLOCK_MONOTONIC),
					     .symbol = function->symbol ?: "" };

	function->is_off = true;
	ledger_set(FACT_SWITCHED_OFF, ++budget->switched_off);
	if (ARRAY_PUSH(err, &suspect->module->file->switched_off, function) < 0 ||
	    monitor_read_sideband(err, monitor) < 0)
		return -1;
	return recorder_switch_off(err, monitor->context.recorder, tenant->patcher.pid,
				   suspect->module->bias + function->start, listed);
}

/* Charges the excess to the suspects, and switches the worst off. Each sampled record stands for
 * `weight` nanoseconds of hooks, and `excess` nanoseconds are over the budget. */
static int blame(struct error *err, struct budget *budget, const struct tenant *tenant,
		 suspect_list *suspects, double weight, double excess)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC) / NS_PER_SECOND;

	ARRAY_EACH(suspect, suspects)
		excess -=
			suspect->function->is_off ? weight * (double)suspect->function->records : 0;
	ARRAY_SORT(suspects, compare_suspects);
	ARRAY_EACH(suspect, suspects) {
		struct hooked_function *function = suspect->function;
		double cost = weight * (double)function->records;

		if (excess <= 0 || function->is_off || function->is_pinned)
			continue;
		function->excess >>= min_u64(now - function->excess_at, 63);
		function->excess += (uint64_t)(cost < excess ? cost : excess);
		function->excess_at = now;
		excess -= cost * (1 - budget->share);
		if (function->excess > TOLERATED_EXCESS &&
		    switch_off(err, budget, tenant, suspect) < 0)
			return -1;
	}
	if (excess <= 0 || budget->forced_excess > TOLD_EXCESS)
		return 0;
	budget->forced_excess += excess;
	if (budget->forced_excess > TOLD_EXCESS && budget->tenants->times_trigger)
		notice("the trigger is called so often that its own hooks slow the program by more than --overhead; a caller of it would cost less");
	return 0;
}

/* The kernel's count of CPU time lags by a tick, or by a second on a CPU that has none. So the
 * records themselves give a lower bound on the time. Returns 1 if the thread was over the budget,
 * 0, or -1. */
static int judge(struct error *err, struct budget *budget, const struct arena *arena,
		 struct ring_state *ring)
{
	struct record_range range = arena_records(arena, ring);
	const struct tenant *tenant = tenants_of_ring(budget->tenants, arena, ring);
	uint64_t count = range.end - min_u64(ring->judged, range.end), run_ticks = 0;
	uint64_t now = clock_ns(CLOCK_MONOTONIC), elapsed = now - ring->judged_at;
	double cost = (double)count * budget->record_cost;

	if (!tenant || count < (ring->exit_time ? 2 : SAMPLE_RECORDS) ||
	    (elapsed < CALM_INTERVAL && cost <= budget->share * (double)elapsed))
		return 0;

	uint64_t cpu_time = ring->is_verified ? proc_cpu_time(ring->pid, ring->tid) : 0;
	double time = ring->judged_cpu_time && cpu_time > ring->judged_cpu_time
			      ? (double)(cpu_time - ring->judged_cpu_time)
			      : 0;
	AUTO(array_free) suspect_list suspects = { 0 };

	ring->judged = range.end;
	ring->judged_at = now;
	ring->judged_cpu_time = cpu_time;
	if (cost <= budget->share * time)
		return 0;
	range.first = max_u64(range.first, range.end - min_u64(count, SAMPLE_RECORDS));
	arena_copy(arena, ring, &range, &budget->sample);

	int result = buffer_check(err, &budget->sample) < 0
			     ? -1
			     : tally(err, budget, tenant, &suspects, &run_ticks);
	double sampled = (double)max_u64(range.end - range.first, 1);
	double run = (double)run_ticks * 1e9 / (double)budget->tenants->clock->ticks_per_second *
		     (double)count / sampled;
	double excess = cost - budget->share * (time > run ? time : run);

	if (result == 0 && excess > 0)
		result = blame(err, budget, tenant, &suspects, cost / sampled, excess);
	ARRAY_EACH(suspect, &suspects)
		suspect->function->records = suspect->function->ticks = 0;
	return result < 0 ? -1 : excess > 0;
}

int budget_enforce(struct error *err, struct budget *budget)
{
	uint64_t before = budget->switched_off;
	int is_over = 0;

	if (!budget->share)
		return 0;
	ARRAY_EACH(arena, &budget->tenants->arenas) {
		ARENA_EACH_RING(ring, *arena)
		{
			int verdict = judge(err, budget, *arena, ring);

			if (verdict < 0)
				return -1;
			is_over |= verdict;
		}
	}
	if (budget->switched_off != before && tenants_catch_up(err, budget->tenants) < 0)
		return -1;
	return is_over;
}
