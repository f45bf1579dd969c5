#include "pt-export/formats/perfetto_cpus.h"

#include "common/util/hash.h"

struct cpu_writer {
	struct packet_writer *writer;
	const struct timeline *timeline;
	uint64_t from, to;
	struct map snapshot_ends; /* by recording and snapshot */
	struct buffer name;
	uint64_t uuid; /* of the current CPU's track, or 0 */
};

static void cpu_writer_free(struct cpu_writer *cpus)
{
	map_free(&cpus->snapshot_ends);
	buffer_free(&cpus->name);
}

static int compare_sightings(const void *left, const void *right)
{
	const struct cpu_sighting *a = left, *b = right;

	return compare_u64(a->recording, b->recording) ?: compare_u64(a->cpu, b->cpu) ?: compare_u64(a->time, b->time) ?: b->leaves - a->leaves;
}

static uint64_t snapshot_key(const struct cpu_sighting *sighting)
{
	return (uint64_t)sighting->recording << 32 | sighting->snapshot;
}

static void add_track(struct cpu_writer *cpus, const struct cpu_sighting *first)
{
	const struct timeline *timeline = cpus->timeline;
	Perfetto__Track track = PERFETTO__TRACK__INIT;

	cpus->name.size = 0;
	buffer_printf(&cpus->name, "CPU %u", first->cpu);
	if (timeline->recordings.count > 1)
		buffer_printf(&cpus->name, ": %s",
			      labels_text(timeline->labels,
					  timeline->recordings.items[first->recording].name));
	track.name = (char *)buffer_text(&cpus->name);
	cpus->uuid = packet_write_track(cpus->writer, &track);
}

static void write_turn(struct cpu_writer *cpus, const struct cpu_sighting *turn, uint64_t to)
{
	const struct track *thread = &cpus->timeline->tracks.items[turn->track];
	const struct labels *labels = cpus->timeline->labels;
	const char *name = labels_text(labels, thread->name);
	uint64_t from = max_u64(turn->time, cpus->from);
	struct perfetto_event begin, end;

	to = min_u64(to, cpus->to);
	if (from >= to)
		return;
	if (!cpus->uuid)
		add_track(cpus, turn);
	event_init(&begin, PERFETTO__TRACK_EVENT__TYPE__BEGIN);
	event_init(&end, PERFETTO__TRACK_EVENT__TYPE__END);
	begin.event.name = (char *)(*name ? name : "[unnamed]");
	begin.event.has_track_uuid = end.event.has_track_uuid = true;
	begin.event.track_uuid = end.event.track_uuid = cpus->uuid;
	event_add_number(&begin, "pid", thread->pid);
	event_add_number(&begin, "tid", thread->tid);
	event_add_text(&begin, "process", labels_text(labels, thread->process_name));
	packet_write_event(cpus->writer, &begin, MARKER_SEQUENCE, from);
	packet_write_event(cpus->writer, &end, MARKER_SEQUENCE, to);
}

/* A turn lasts until its thread leaves or another is seen, or else to the end of the snapshot. */
static void write_cpu(struct cpu_writer *cpus, const struct cpu_sighting *first,
		      const struct cpu_sighting *end)
{
	const struct cpu_sighting *turn = NULL;

	cpus->uuid = 0;
	for (const struct cpu_sighting *next = first; next <= end; next++) {
		bool is_later_snapshot =
			next == end || (next > first && next->snapshot != next[-1].snapshot);

		if (turn && is_later_snapshot) {
			uint64_t until = min_u64(map_get(&cpus->snapshot_ends, snapshot_key(turn)),
						 next == end ? UINT64_MAX : next->time);

			write_turn(cpus, turn, until);
			turn = NULL;
		} else if (turn && next->leaves == (next->track == turn->track)) {
			write_turn(cpus, turn, next->time);
			turn = NULL;
		}
		if (next < end && !turn && !next->leaves)
			turn = next;
	}
}

int perfetto_write_cpus(struct error *err, struct packet_writer *writer, struct timeline *timeline,
			const shown_range_list *ranges)
{
	struct timeline *whole = timeline_unfiltered(timeline);
	AUTO(cpu_writer_free) struct cpu_writer cpus = { writer, whole, .from = UINT64_MAX };
	const struct cpu_sighting *first = whole->sightings.items;

	ARRAY_EACH(range, ranges) {
		cpus.from = min_u64(cpus.from, range->from);
		cpus.to = max_u64(cpus.to, range->to);
	}
	if (whole == timeline) {
		cpus.from = 0;
		cpus.to = UINT64_MAX;
	}
	ARRAY_SORT(&whole->sightings, compare_sightings);
	ARRAY_EACH(sighting, &whole->sightings) {
		uint64_t key = snapshot_key(sighting);

		if (map_put(err, &cpus.snapshot_ends, key,
			    max_u64(map_get(&cpus.snapshot_ends, key), sighting->time)) < 0)
			return -1;
	}
	ARRAY_EACH(last, &whole->sightings) {
		if (last != &ARRAY_LAST(&whole->sightings) && last[1].cpu == first->cpu &&
		    last[1].recording == first->recording)
			continue;
		write_cpu(&cpus, first, last + 1);
		first = last + 1;
	}
	return buffer_check(err, &cpus.name);
}
