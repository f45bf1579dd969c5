/* However snapshots overlap and give way, those that are left have all of their own time between
 * them, each thing once, and nothing of any other time. */
#include "pt-record/recording/held_snapshots.h"

#include "tests/unit_check.h"

enum {
	END = 3000,
	WINDOW = 40,
	SEEDS = 200,
};

static struct error err;

/* Each is an incident of its own. */
static struct hit hit_at(uint64_t time, uint64_t duration)
{
	return (struct hit){ { TRIGGER_SLOW_CALL, .time = time + duration, .entry_time = time },
			     .incident = time };
}

/* One of each kind happens at every time, so a time is also a sequence and a count. */
static struct snapshot take(uint64_t time, uint64_t duration)
{
	uint64_t from = time - WINDOW;
	struct snapshot snapshot = {
		.hit = hit_at(time, duration),
		.time = time,
		.samples = { from, .end = { time, time, time, time } },
		.calls.dropped = from - 1,
		.last_sequence = time,
	};

	for (uint64_t at = from; at <= time; at++) {
		struct packed_sample sample = { at, at, .size = sizeof(sample) };
		struct sideband_record leaves = { .type = PERF_RECORD_SWITCH, .time = at };

		buffer_append(&snapshot.samples.packed, &sample, sizeof(sample));
		CHECK(ARRAY_PUSH(&err, &snapshot.samples.wakeups,
				 (struct capture_wakeup){ .time = at }) == 0);
		CHECK(timed_calls_add(&err, &snapshot.calls,
				      (struct capture_call){ .return_time = at }) == 0);
		CHECK(record_list_add(&err, &snapshot.sideband, &leaves, at) == 0);
	}
	buffer_append(&snapshot.samples.opening_stacks,
		      &(struct packed_sample){ .time = from, .size = sizeof(struct packed_sample) },
		      sizeof(struct packed_sample));
	return snapshot;
}

/* As the recorder writes it: without what is older than the end of the one before. */
static void count(struct snapshot *snapshot, struct sample_position *written,
		  unsigned counts[END][4])
{
	struct sample_copy *samples = &snapshot->samples;

	CHECK_EQUAL(packed_sample_next(&samples->opening_stacks, NULL)->time, samples->from);
	sample_copy_drop_until(samples, *written);
	for (const struct packed_sample *sample = NULL;
	     (sample = packed_sample_next(&samples->packed, sample));)
		counts[sample->time][0]++;
	ARRAY_EACH(wakeup, &samples->wakeups)
		counts[wakeup->time][1]++;
	for (size_t i = 0; i < snapshot->calls.calls.count; i++)
		counts[snapshot->calls.calls.items[i].return_time][2] +=
			snapshot->calls.dropped + i >= written->time;
	ARRAY_EACH(listed, &snapshot->sideband.records)
		counts[listed->time][3] += listed->sequence > written->sequence;
	*written = samples->end;
}

static void check_seed(unsigned seed)
{
	AUTO(held_snapshots_free) struct held_snapshots held = { 0 };
	AUTO(incidents_free) struct incidents incidents = { 0 };
	static unsigned counts[END][4];
	bool is_wanted[END] = { false };
	struct sample_position written = { 0 };
	struct snapshot snapshot;
	uint64_t limit = 1 + seed % 20, longest = 0, longest_given = 0, given = 0;

	srandom(seed);
	memset(counts, 0, sizeof(counts));
	for (uint64_t time = WINDOW + 1; time < END;
	     time += 1 + (uint64_t)random() % (1 + seed % 90)) {
		/* Under some seeds calls grow slower, so that most of them are held for a while. */
		uint64_t duration = (uint64_t)random() % 1000 + (seed % 2 ? time : 0);
		struct hit hit = hit_at(time, duration);

		longest = max_u64(longest, duration);
		if (held_snapshots_make_room(&err, &held, limit, &hit, &incidents) == 0)
			continue;
		snapshot = take(time, duration);
		CHECK(held_snapshots_add(&err, &held, &snapshot, time) == 0);
		CHECK(held.all.count <= limit * (WINDOW + 1));
	}
	for (; held_snapshots_next(&err, &held, &snapshot) == 1; given++) {
		longest_given = max_u64(longest_given, snapshot.hit.trigger.time - snapshot.time);
		memset(is_wanted + snapshot.samples.from, true, WINDOW + 1);
		count(&snapshot, &written, counts);
		snapshot_free(&snapshot);
	}
	CHECK_EQUAL(given, limit);
	CHECK_EQUAL(longest_given, longest);
	for (size_t time = 0; time < END; time++) {
		for (size_t kind = 0; kind < COUNT_OF(counts[0]); kind++)
			CHECK_EQUAL(counts[time][kind], is_wanted[time]);
	}
}

int main(void)
{
	for (unsigned seed = 1; seed <= SEEDS; seed++)
		check_seed(seed);
	return 0;
}
