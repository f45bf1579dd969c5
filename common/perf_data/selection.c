#include "common/perf_data/selection.h"

#include <inttypes.h>
#include <sys/utsname.h>

#include "common/perf_data/periods.h"
#include "common/util/notice.h"
#include "common/util/sort.h"

#define NAMES_SHOWN 8

static enum stack_source stack_source_of(const struct perf_event_attr *attr)
{
	if (attr->sample_type & PERF_SAMPLE_STACK_USER)
		return STACKS_COPIED;
	if (has_lbr_stacks(attr))
		return STACKS_LBR;
	if (!(attr->sample_type & PERF_SAMPLE_CALLCHAIN))
		return STACKS_NONE;
	return attr->exclude_callchain_user ? STACKS_OF_KERNEL : STACKS_CALLCHAIN;
}

/* The samples of --off-cpu are a BPF program's totals, with made-up times. */
static bool is_readable(const struct perf_recorded_event *event)
{
	return event->sample_count && event->attr.sample_type & PERF_SAMPLE_TID &&
	       !is_software_event(&event->attr, PERF_COUNT_SW_BPF_OUTPUT) &&
	       !is_software_event(&event->attr, PERF_COUNT_SW_DUMMY);
}

static bool is_tracepoint(const struct perf_event_attr *attr, uint32_t id)
{
	return attr->type == PERF_TYPE_TRACEPOINT && id && attr->config == id;
}

/* What the event's samples can be on a timeline; 0 if they have no place there. */
static enum sample_cause timed_use(const struct perf_index *index,
				   const struct perf_recorded_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	bool has_stacks = stack_source_of(attr) != STACKS_NONE;

	if (!is_readable(event) || !event->takes_samples ||
	    !(attr->sample_type & PERF_SAMPLE_TIME) || (index->has_pt_info && !has_stacks))
		return 0;
	if (is_clock_event(attr) || (is_cycles_event(attr) && perf_event_has_periods(attr)))
		return SAMPLE_TIMER;
	if (is_software_event(attr, PERF_COUNT_SW_CONTEXT_SWITCHES) ||
	    (has_stacks && is_tracepoint(attr, index->sched_formats.switch_id)))
		return SAMPLE_SWITCH;
	return attr->type == PERF_TYPE_BREAKPOINT ? SAMPLE_HIT : 0;
}

/* The one event to use for this purpose. Two timers would count the same time twice. Among sources
 * of switches, one with stacks is preferred. */
static struct perf_recorded_event *first_with_use(const struct perf_index *index,
						  enum sample_cause use)
{
	struct perf_recorded_event *first = NULL;

	ARRAY_EACH(event, &index->events.all) {
		if (timed_use(index, event) != use)
			continue;
		if (use != SAMPLE_SWITCH || stack_source_of(&event->attr) != STACKS_NONE)
			return event;
		first = first ?: event;
	}
	return first;
}

/* The event whose samples are to be counted: a clock or cycles if there is one, as for a
 * timeline. */
static struct perf_recorded_event *first_to_count(const struct perf_index *index)
{
	struct perf_recorded_event *first = NULL;

	ARRAY_EACH(event, &index->events.all) {
		if (!is_readable(event) || !event->takes_samples)
			continue;
		if (is_clock_event(&event->attr) || is_cycles_event(&event->attr))
			return event;
		first = first ?: event;
	}
	return first;
}

/* Two halves of one measurement: on two kinds of core, or in the kernel and outside it. */
static bool are_complementary(const struct perf_event_attr *a, const struct perf_event_attr *b)
{
	bool names_core = a->type == PERF_TYPE_HARDWARE || a->type == PERF_TYPE_HW_CACHE;

	if (a->type != b->type || (uint32_t)a->config != (uint32_t)b->config ||
	    a->config1 != b->config1)
		return false;
	if (a->config != b->config)
		return names_core && a->config >> 32 && b->config >> 32;
	return (a->exclude_user || b->exclude_user) && (a->exclude_kernel || b->exclude_kernel);
}

/* Gives the use to `first` and to the events that complement it. They must have times and periods
 * if `first` does, as cycles need both to serve as a timer. */
static void use_with_complements(struct perf_index *index, struct perf_recorded_event *first,
				 enum sample_cause use)
{
	const uint64_t needed = PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD;
	struct perf_recorded_event *parts[4] = { first };
	size_t count = 1;

	first->use = use;
	ARRAY_EACH(event, &index->events.all) {
		bool fits = !event->use && count < COUNT_OF(parts) && is_readable(event) &&
			    event->takes_samples == first->takes_samples &&
			    !((event->attr.sample_type ^ first->attr.sample_type) & needed);

		for (size_t i = 0; fits && i < count; i++)
			fits = are_complementary(&parts[i]->attr, &event->attr);
		if (fits) {
			event->use = use;
			parts[count++] = event;
		}
	}
}

/* Returns 1 if the timer's periods can be converted to nanoseconds. Otherwise leaves it unused, and
 * returns 0. */
static int use_timer(struct error *err, struct perf_index *index, struct perf_recorded_event *timer)
{
	use_with_complements(index, timer, SAMPLE_TIMER);
	if (is_clock_event(&timer->attr))
		return 1;
	if (perf_periods_measure_cycles(err, index, &index->info.cycles_per_second) < 0)
		return -1;
	if (index->info.cycles_per_second)
		return 1;
	ARRAY_EACH(event, &index->events.all)
		event->use = 0;
	notice("%s: too few samples of %s follow each other to show how long a cycle took, so they are %s",
	       index->name, timer->name, index->has_pt_info ? "left out" : "counts and no times");
	return 0;
}

/* Returns the first of the events that this uses, or NULL. */
static struct perf_recorded_event *use_switches_and_hits(struct perf_index *index)
{
	struct perf_recorded_event *switches = first_with_use(index, SAMPLE_SWITCH);

	if (switches)
		switches->use = SAMPLE_SWITCH;
	ARRAY_EACH(event, &index->events.all) {
		if (timed_use(index, event) == SAMPLE_HIT)
			event->use = SAMPLE_HIT;
	}
	return switches ?: first_with_use(index, SAMPLE_HIT);
}

/* Gives the event that the weights come from, if there is one. */
static int assign_uses(struct error *err, struct perf_index *index,
		       struct perf_recorded_event *wanted, struct perf_recorded_event **ret)
{
	struct perf_recorded_event *first = wanted ?: first_with_use(index, SAMPLE_TIMER);
	int is_timed =
		first && timed_use(index, first) == SAMPLE_TIMER ? use_timer(err, index, first) : 0;

	if (is_timed < 0)
		return -1;
	*ret = is_timed ? first : NULL;
	if (is_timed || index->has_pt_info || (!first && index->has_switches)) {
		struct perf_recorded_event *other = use_switches_and_hits(index);

		*ret = *ret ?: other;
	}
	if (*ret || index->has_pt_info)
		return 0;
	*ret = first ?: first_to_count(index);
	if (*ret)
		use_with_complements(index, *ret, SAMPLE_COUNT);
	return 0;
}

static const char *list_names(const struct perf_index *index, struct buffer *text,
			      bool (*is_listed)(const struct perf_index *index,
						const struct perf_recorded_event *event))
{
	size_t count = 0;

	ARRAY_EACH(event, &index->events.all) {
		if (is_listed(index, event) && ++count <= NAMES_SHOWN)
			buffer_printf(text, "%s%s", count > 1 ? ", " : "", event->name);
	}
	if (count > NAMES_SHOWN)
		buffer_printf(text, " and %zu more", count - NAMES_SHOWN);
	return buffer_text(text);
}

static bool can_be_asked_for(const struct perf_index *index,
			     const struct perf_recorded_event *event)
{
	return index->has_pt_info ? timed_use(index, event) == SAMPLE_TIMER : is_readable(event);
}

/* Whether the user could have chosen this unused event. On a timeline, the scheduler's tracepoints
 * do not count, since they are read for the wake-ups. */
static bool is_passed_over(const struct perf_index *index, const struct perf_recorded_event *event)
{
	bool tells_wakeups = is_tracepoint(&event->attr, index->sched_formats.waking_id) ||
			     is_tracepoint(&event->attr, index->sched_formats.switch_id);

	return !event->use && can_be_asked_for(index, event) &&
	       (index->info.counts_events || !tells_wakeups);
}

/* pt-record unpack writes the stacks of parked goroutines as samples of the dummy event. */
static bool is_unreadable(const struct perf_index *index, const struct perf_recorded_event *event)
{
	(void)index;
	return event->sample_count && !is_readable(event) &&
	       !is_software_event(&event->attr, PERF_COUNT_SW_DUMMY);
}

/* "cycles" also stands for "cycles:u" and "cycles/period=1000/". */
static int find_wanted(struct error *err, const struct perf_index *index, const char *name,
		       struct perf_recorded_event **ret)
{
	AUTO(buffer_free) struct buffer names = { 0 };
	size_t length = strlen(name);

	*ret = NULL;
	ARRAY_EACH(event, &index->events.all) {
		if (!can_be_asked_for(index, event) || !starts_with(event->name, name))
			continue;
		if (!event->name[length] || (!*ret && strchr(":/", event->name[length])))
			*ret = event;
	}
	if (*ret)
		return 0;
	list_names(index, &names, can_be_asked_for);
	return error_usage(err, "%s has no samples of %s%s; --event can be: %s", index->name, name,
			   index->has_pt_info ? " that can stand beside its trace" : "",
			   names.size ? buffer_text(&names) : "nothing");
}

static int refuse_empty(struct error *err, const struct perf_index *index)
{
	AUTO(buffer_free) struct buffer names = { 0 };

	if (index->damaged)
		return error_damaged(err, "%s: no Intel PT trace or sample comes before the damage",
				     index->name);
	error_set(err, "%s is a perf.data with no Intel PT in it, and ", index->name);
	if (*list_names(index, &names, is_unreadable))
		return error_append(err, "its samples of %s cannot be read; use `perf report`",
				    buffer_text(&names));
	if (index->omissions.guest_samples)
		return error_append(err, "its samples are of a virtual machine; use `perf kvm`");
	if (index->has_other_aux)
		return error_append(err, "its trace is of another kind; use `perf script`");
	return error_append(
		err,
		"no samples; record for longer, with `pt-record`, `perf record -e intel_pt//u` or `perf record --call-graph dwarf`");
}

static void tell_omissions(const struct perf_index *index)
{
	AUTO(buffer_free) struct buffer passed_over = { 0 }, unreadable = { 0 };
	const struct perf_omissions *omissions = &index->omissions;
	const struct perf_recorded_event *switches = first_with_use(index, SAMPLE_SWITCH);

	if (*list_names(index, &passed_over, is_passed_over))
		notice("%s: reading the samples of %s; --event chooses others: %s", index->name,
		       index->info.sample_event, buffer_text(&passed_over));
	if (*list_names(index, &unreadable, is_unreadable))
		notice("%s: the samples of %s cannot be read, and are left out; use `perf report`",
		       index->name, buffer_text(&unreadable));
	if (switches && switches->use && !index->has_switches && !index->has_pt_info)
		notice("%s tells where threads left the CPU, but not for how long; record with --switch-events",
		       index->name);
	if (omissions->guest_samples)
		notice("%s: %" PRIu64 " samples of a virtual machine are left out; use `perf kvm`",
		       index->name, omissions->guest_samples);
	/* Since version 6.1, perf also counts the samples among the lost records in this way. */
	if (omissions->lost_samples && !omissions->lost_records)
		notice("%s: %" PRIu64 " samples were lost, so shares may be off", index->name,
		       omissions->lost_samples);
	if (omissions->throttlings)
		notice("%s: the kernel throttled sampling %" PRIu64
		       " times, so shares may be off; record at a lower rate",
		       index->name, omissions->throttlings);
}

/* A pipe has no build ids, and nor has a file from --no-buildid. */
static void tell_missing_build_ids(const struct perf_index *index)
{
	struct utsname own;

	if (index->images.count || index->maps_have_build_ids || index->has_pt_info ||
	    !*index->info.host || uname(&own) < 0 || strcmp(own.nodename, index->info.host) == 0)
		return;
	notice("%s is from %s and has no build ids, so its names are right only if the files here, or under --symfs, are the ones that ran; `perf inject -b` there adds the ids",
	       index->name, index->info.host);
}

static int keep_used_samples(struct error *err, struct perf_index *index)
{
	size_t kept = 0;

	ARRAY_EACH(entry, &index->samples) {
		const struct perf_recorded_event *event = &index->events.all.items[entry->event];

		if (event->attr.type == PERF_TYPE_TRACEPOINT && event->takes_samples &&
		    !index->info.counts_events && ARRAY_PUSH(err, &index->tracepoints, *entry) < 0)
			return -1;
		if (event->use)
			index->samples.items[kept++] = *entry;
	}
	index->samples.count = kept;
	return 0;
}

/* Counts must not be mixed with the lengths of waits. */
static void drop_switches(struct perf_index *index)
{
	size_t kept = 0;

	ARRAY_EACH(entry, &index->sideband) {
		struct sideband_record record = perf_sideband_at(entry);

		if (!sideband_is_switch(&record))
			index->sideband.items[kept++] = *entry;
	}
	index->sideband.count = kept;
}

/* Without time stamps, only the order in the file shows which code a sample ran in. */
static int use_order_for_time(struct error *err, struct perf_index *index)
{
	ARRAY_EACH(entry, &index->samples)
		entry->time = entry->order;
	ARRAY_EACH(entry, &index->sideband)
		entry->time = entry->order;
	return ARRAY_SORT_BY_START(err, &index->samples) < 0
		       ? -1
		       : ARRAY_SORT_BY_START(err, &index->sideband);
}

static void describe_samples(struct perf_index *index, const struct perf_recorded_event *event)
{
	const struct perf_event_attr *taken = &index->events.all.items[event->taker].attr;
	struct capture_info *info = &index->info;

	info->sample_event = event->name;
	info->stack_source = stack_source_of(taken);
	info->counts_events = event->use == SAMPLE_COUNT;
	info->is_untimed = !(taken->sample_type & PERF_SAMPLE_TIME);
	if (!index->has_pt_info) {
		info->traces_user = info->traces_kernel = 0;
		ARRAY_EACH(each, &index->events.all) {
			info->traces_user |= each->use == event->use && !each->attr.exclude_user;
			info->traces_kernel |=
				each->use == event->use && !each->attr.exclude_kernel;
		}
	}
	if (info->counts_events && !perf_event_has_periods(taken))
		notice("%s does not tell the periods of %s, so each sample counts as 1",
		       index->name, event->name);
}

int perf_select_samples(struct error *err, struct perf_index *index, const char *wanted)
{
	struct perf_recorded_event *first = NULL;
	struct capture_info *info = &index->info;

	if (perf_periods_from_counters(err, index) < 0 ||
	    (wanted && find_wanted(err, index, wanted, &first) < 0) ||
	    assign_uses(err, index, first, &first) < 0)
		return -1;
	if (!first && !index->has_pt_info)
		return refuse_empty(err, index);
	if (first)
		describe_samples(index, first);
	if (info->counts_events)
		drop_switches(index);
	if (keep_used_samples(err, index) < 0 ||
	    (info->is_untimed && use_order_for_time(err, index) < 0))
		return -1;
	perf_periods_finish(index);
	info->sample_period = max_u64(info->sample_period, first != NULL);
	tell_omissions(index);
	tell_missing_build_ids(index);
	return 0;
}
