#include "pt-record/recording/held_snapshots.h"

#include "common/ptrec/recording_chunks.h"

enum part {
	/* A later snapshot may need these. */
	PART_SAMPLES,
	PART_WAKEUPS,
	PART_NOTES,
	PART_CALLS,
	PART_SWITCHES,
	/* These give the state at the start of this snapshot. */
	PART_SIDEBAND,
	PART_OPENING_SWITCHES,
	PART_OPENING_STACKS,
	PART_COUNT
};

struct held_snapshot {
	struct snapshot snapshot; /* without what is in `parts`, and with its rings compressed */
	struct blob parts[PART_COUNT]; /* it owns their bytes */
	struct map images;
	uint64_t first_time, latest_time;
	uint64_t calls_end; /* how many timed calls there had been */
	bool continues; /* it lacks what it shares with the one before it */
	bool has_given_way;
};

static void release_own_parts(struct held_snapshot *entry)
{
	for (size_t i = PART_SIDEBAND; i < PART_COUNT; i++)
		free((void *)TAKE(entry->parts[i].bytes.data));
	write_batch_free(&entry->snapshot.rings);
	map_free(&entry->images);
}

static void release(struct held_snapshot *entry)
{
	release_own_parts(entry);
	for (size_t i = 0; i < PART_SIDEBAND; i++)
		free((void *)TAKE(entry->parts[i].bytes.data));
	snapshot_free(&entry->snapshot);
}

void held_snapshots_free(struct held_snapshots *held)
{
	ARRAY_EACH(entry, &held->all)
		release(entry);
	array_free(&held->all);
}

int held_snapshots_list_images(struct error *err, const struct held_snapshots *held,
			       struct map *ret)
{
	ARRAY_EACH(entry, &held->all) {
		MAP_EACH(slot, &entry->images) {
			if (map_put(err, ret, slot->key, 1) < 0)
				return -1;
		}
	}
	return 0;
}

/* ---- Giving way */

static void remove_unneeded(struct held_snapshots *held)
{
	uint64_t needed_from = UINT64_MAX;

	for (size_t i = held->all.count; i-- > 0;) {
		struct held_snapshot *entry = &held->all.items[i];

		if (entry->has_given_way && entry->latest_time < needed_from) {
			release(entry);
			ARRAY_REMOVE(&held->all, i, 1);
		} else if (!entry->continues) {
			needed_from = UINT64_MAX;
		} else if (!entry->has_given_way) {
			needed_from = entry->first_time;
		}
	}
}

static bool is_ranked(const struct held_snapshot *entry)
{
	return !entry->has_given_way && entry->snapshot.hit.trigger.cause == TRIGGER_SLOW_CALL;
}

/* An incident ranks by its slowest span. */
struct rank {
	uint64_t incident, duration;
};

static struct rank lower_of(struct rank earlier, struct rank later)
{
	return earlier.incident && earlier.duration <= later.duration ? earlier : later;
}

/* The lowest-ranked incident, or zeros while there are fewer than `limit`. The snapshots of one
 * incident are adjacent. */
static struct rank last_place(const struct held_snapshots *held, uint64_t limit)
{
	struct rank lowest = { 0 }, current = { 0 };
	uint64_t count = 0;

	ARRAY_EACH(entry, &held->all) {
		const struct hit *hit = &entry->snapshot.hit;

		if (!is_ranked(entry))
			continue;
		if (hit->incident != current.incident) {
			lowest = lower_of(lowest, current);
			current = (struct rank){ hit->incident, 0 };
			count++;
		}
		current.duration = max_u64(current.duration, hit_duration(hit));
	}
	return count < limit ? (struct rank){ 0 } : lower_of(lowest, current);
}

uint64_t held_snapshots_bar(const struct held_snapshots *held, uint64_t limit)
{
	return last_place(held, limit).duration;
}

bool held_snapshots_cover(const struct held_snapshots *held, uint64_t time)
{
	ARRAY_EACH(entry, &held->all) {
		if (!entry->has_given_way && entry->first_time <= time &&
		    time <= entry->snapshot.time)
			return true;
	}
	return false;
}

static int give_way(struct error *err, struct held_snapshot *entry, struct incidents *incidents)
{
	entry->has_given_way = true;
	release_own_parts(entry);
	return incidents_add_spare(err, incidents, &entry->snapshot.hit);
}

static int make_room_for_incident(struct error *err, struct held_snapshots *held, uint64_t limit,
				  const struct hit *hit, struct incidents *incidents)
{
	struct rank last = last_place(held, limit);

	if (!last.incident)
		return 1;
	if (hit_duration(hit) <= last.duration)
		return 0;
	ARRAY_EACH(entry, &held->all) {
		if (is_ranked(entry) && entry->snapshot.hit.incident == last.incident &&
		    give_way(err, entry, incidents) < 0)
			return -1;
	}
	remove_unneeded(held);
	return 1;
}

int held_snapshots_make_room(struct error *err, struct held_snapshots *held, uint64_t limit,
			     const struct hit *hit, struct incidents *incidents)
{
	struct held_snapshot *fastest = NULL;
	uint64_t count = 0, slowest = 0;

	ARRAY_EACH(entry, &held->all) {
		const struct hit *own = &entry->snapshot.hit;

		if (!is_ranked(entry) || own->incident != hit->incident)
			continue;
		count++;
		slowest = max_u64(slowest, hit_duration(own));
		if (!fastest || hit_duration(own) < hit_duration(&fastest->snapshot.hit))
			fastest = entry;
	}
	if (!fastest)
		return make_room_for_incident(err, held, limit, hit, incidents);
	if (count < INCIDENT_SNAPSHOT_LIMIT)
		return 1;
	/* An incident at its limit still takes a span that raises its rank, or that no snapshot
	 * covers yet. */
	if (hit_duration(hit) <= slowest && held_snapshots_cover(held, hit->trigger.time))
		return 0;
	if (give_way(err, fastest, incidents) < 0)
		return -1;
	remove_unneeded(held);
	return 1;
}

/* ---- Holding */

static int compress(struct error *err, struct span plain, struct blob *ret)
{
	AUTO(buffer_free) struct buffer frame = { 0 };

	if (blob_compress(err, blob_plain(plain), TRACE_LEVEL, &frame) < 0)
		return -1;

	uint8_t *fitting = malloc(frame.size);

	if (!fitting)
		return error_memory(err);
	memcpy(fitting, frame.data, frame.size);
	*ret = (struct blob){ { fitting, frame.size }, (uint32_t)plain.size, true };
	return 0;
}

static void append_record(struct buffer *part, const struct record_list *list,
			  const struct listed_record *listed)
{
	buffer_append(part, &listed->sequence, sizeof(listed->sequence));
	buffer_append(part, list->bytes.data + listed->offset, listed->size);
}

/* Leaves out the switches up to the sequence `known`. */
static void split_sideband(const struct snapshot *snapshot, uint64_t known, struct buffer *parts)
{
	const struct record_list *opening = &snapshot->samples.opening_switches;
	uint64_t first_time = snapshot_first_time(snapshot);

	ARRAY_EACH(listed, &snapshot->sideband.records) {
		uint32_t type = record_list_get(&snapshot->sideband, listed).type;

		if (type != PERF_RECORD_SWITCH || listed->time < first_time)
			append_record(&parts[PART_SIDEBAND], &snapshot->sideband, listed);
		else if (listed->sequence > known)
			append_record(&parts[PART_SWITCHES], &snapshot->sideband, listed);
	}
	ARRAY_EACH(listed, &opening->records)
		append_record(&parts[PART_OPENING_SWITCHES], opening, listed);
}

static void free_parts(struct buffer (*parts)[PART_COUNT])
{
	for (size_t i = 0; i < PART_COUNT; i++)
		buffer_free(&(*parts)[i]);
}

/* `previous` is the snapshot that it continues, or NULL. */
static int compress_parts(struct error *err, struct held_snapshot *entry,
			  const struct held_snapshot *previous)
{
	struct snapshot *snapshot = &entry->snapshot;
	struct sample_copy *samples = &snapshot->samples;
	AUTO(free_parts) struct buffer parts[PART_COUNT] = { 0 };

	if (previous) {
		uint64_t new_calls = entry->calls_end - previous->calls_end;

		sample_copy_drop_until(samples, previous->snapshot.samples.end);
		ARRAY_REMOVE(&snapshot->calls.calls, 0,
			     snapshot->calls.calls.count -
				     min_u64(new_calls, snapshot->calls.calls.count));
	}
	split_sideband(snapshot, previous ? previous->snapshot.last_sequence : 0, parts);

	const struct span plain[PART_COUNT] = {
		[PART_SAMPLES] = buffer_span(&samples->packed),
		[PART_WAKEUPS] = CAPTURE_LIST_OF(&samples->wakeups).entries,
		[PART_NOTES] = CAPTURE_LIST_OF(&samples->notes).entries,
		[PART_CALLS] = CAPTURE_LIST_OF(&snapshot->calls.calls).entries,
		[PART_OPENING_STACKS] = buffer_span(&samples->opening_stacks),
	};

	for (size_t i = 0; i < PART_COUNT; i++) {
		if (buffer_check(err, &parts[i]) < 0 ||
		    compress(err, plain[i].size ? plain[i] : buffer_span(&parts[i]),
			     &entry->parts[i]) < 0)
			return -1;
	}
	sample_copy_free(samples);
	record_list_free(&snapshot->sideband);
	array_free(&snapshot->calls.calls);
	return 0;
}

static int compress_rings(struct error *err, struct snapshot *snapshot)
{
	ARRAY_EACH(copy, &snapshot->copies)
		buffer_free(&copy->bytes);
	ARRAY_EACH(ring, &snapshot->rings.items) {
		struct blob *data = &ring->item.trace.data;

		if (compress(err, data->bytes, data) < 0)
			return -1;
		free(ring->owned);
		ring->owned = (void *)data->bytes.data;
	}
	return 0;
}

int held_snapshots_add(struct error *err, struct held_snapshots *held, struct snapshot *snapshot,
		       uint64_t latest_time)
{
	if (ARRAY_PUSH(err, &held->all,
		       (struct held_snapshot){ *snapshot,
					       .first_time = snapshot_first_time(snapshot),
					       .latest_time = max_u64(latest_time, snapshot->time),
					       .calls_end = snapshot->calls.dropped +
							    snapshot->calls.calls.count }) < 0)
		return -1;
	*snapshot = (struct snapshot){ 0 };

	struct held_snapshot *entry = &ARRAY_LAST(&held->all);
	const struct held_snapshot *previous = held->all.count > 1 ? entry - 1 : NULL;

	entry->continues = previous && previous->first_time <= entry->first_time &&
			   previous->snapshot.samples.from <= entry->snapshot.samples.from;
	if (sample_copy_list_images(err, &entry->snapshot.samples, &entry->images) < 0 ||
	    compress_parts(err, entry, entry->continues ? previous : NULL) < 0)
		return -1;
	return compress_rings(err, &entry->snapshot);
}

/* ---- Giving back */

static int add_records(struct error *err, struct blob part, uint64_t from, struct record_list *list)
{
	AUTO(buffer_free) struct buffer plain = { 0 };

	if (blob_append(err, part, &plain) < 0)
		return -1;
	for (struct cursor records = cursor_over(buffer_span(&plain)); cursor_left(&records);) {
		uint64_t sequence = cursor_u64(&records);
		struct sideband_record record;

		if (sideband_next(&records, SIDEBAND_SAMPLE_TYPE, &record) && record.time >= from &&
		    record_list_add(err, list, &record, sequence) < 0)
			return -1;
	}
	return 0;
}

/* If the copy has no `from`, its only sample is the stack at the hit, which no other snapshot
 * shares. */
static int add_samples(struct error *err, struct blob part, bool is_own, struct sample_copy *copy)
{
	AUTO(buffer_free) struct buffer plain = { 0 };

	if (blob_append(err, part, &plain) < 0)
		return -1;
	for (const struct packed_sample *sample = NULL;
	     (sample = packed_sample_next(&plain, sample));) {
		if (is_own || (copy->from && sample->time >= copy->from))
			buffer_append(&copy->packed, sample, sample->size);
	}
	return buffer_check(err, &copy->packed);
}

/* Appends the items of a part to an array of their type. */
#define ADD_ITEMS(err, part, array)                                                                \
	({                                                                                         \
		size_t old_count_ = (array)->count;                                                \
		(part).size == 0 ? 0                                                               \
		: ARRAY_EXTEND(err, array, old_count_ + (part).size / sizeof(*(array)->items)) < 0 \
			? -1                                                                       \
			: blob_expand_into(err, part, (uint8_t *)((array)->items + old_count_));   \
	})

static int add_shared_parts(struct error *err, const struct held_snapshot *source,
			    const struct held_snapshot *entry, struct snapshot *ret)
{
	const struct blob *parts = source->parts;

	if (add_samples(err, parts[PART_SAMPLES], source == entry, &ret->samples) < 0 ||
	    ADD_ITEMS(err, parts[PART_WAKEUPS], &ret->samples.wakeups) < 0 ||
	    ADD_ITEMS(err, parts[PART_NOTES], &ret->samples.notes) < 0 ||
	    ADD_ITEMS(err, parts[PART_CALLS], &ret->calls.calls) < 0)
		return -1;
	ARRAY_DROP_BEFORE(&ret->samples.wakeups, time, ret->samples.from ?: entry->first_time);
	ARRAY_DROP_BEFORE(&ret->samples.notes, time, ret->samples.from ?: entry->first_time);
	timed_calls_forget(&ret->calls, entry->first_time);
	ret->calls.dropped = entry->calls_end - ret->calls.calls.count;
	return add_records(err, parts[PART_SWITCHES], entry->first_time, &ret->sideband);
}

static int expand_own_parts(struct error *err, const struct blob *parts, struct snapshot *ret)
{
	ARRAY_EACH(ring, &ret->rings.items) {
		AUTO(buffer_free) struct buffer plain = { 0 };

		if (blob_append(err, ring->item.trace.data, &plain) < 0)
			return -1;
		free(ring->owned);
		ring->item.trace.data = blob_plain(buffer_span(&plain));
		ring->owned = TAKE(plain.data);
	}
	if (add_records(err, parts[PART_SIDEBAND], 0, &ret->sideband) < 0 ||
	    add_records(err, parts[PART_OPENING_SWITCHES], 0, &ret->samples.opening_switches) < 0)
		return -1;
	return blob_append(err, parts[PART_OPENING_STACKS], &ret->samples.opening_stacks);
}

int held_snapshots_next(struct error *err, struct held_snapshots *held, struct snapshot *ret)
{
	size_t first = held->given, last = first;

	while (last < held->all.count && held->all.items[last].has_given_way)
		last++;
	if (last == held->all.count)
		return 0;

	struct held_snapshot *entry = &held->all.items[last];

	held->given = last + 1;
	*ret = entry->snapshot;
	entry->snapshot = (struct snapshot){ 0 };
	for (size_t i = first; i <= last; i++) {
		if (add_shared_parts(err, &held->all.items[i], entry, ret) < 0)
			return -1;
	}
	return expand_own_parts(err, entry->parts, ret) < 0 ? -1 : 1;
}
