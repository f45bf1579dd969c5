/* Spans that overlap share a place, and no incident goes on for ever. */
#include "pt-record/recording/held_snapshots.h"
#include "tests/unit_check.h"

static struct error err;

static struct hit place(struct incidents *incidents, uint64_t start, uint64_t end)
{
	struct hit hit = { .trigger = { TRIGGER_SLOW_CALL, .time = end, .entry_time = start } };

	hit.incident = incidents_place(incidents, &hit.trigger);
	return hit;
}

static void check_that_incidents_end(void)
{
	struct incidents level = { 0 }, worsening = { 0 };

	/* Ten spans are open at any time. */
	for (uint64_t i = 0; i < 1000; i++) {
		place(&level, 1 + 10 * i, 101 + 10 * i);
		place(&worsening, 1 + 10 * i, 101 + 10 * i + i / 10);
	}
	CHECK(level.count >= 1000 / 20);
	CHECK(worsening.count >= 1000 / 40);
}

static void check_that_victims_stay_together(void)
{
	struct incidents incidents = { 0 };

	/* An unrelated span ends while the lock is held, and more victims come after that. */
	CHECK_EQUAL(place(&incidents, 50, 150).incident, 1);
	for (uint64_t i = 0; i < 10; i++)
		CHECK_EQUAL(place(&incidents, 100 + 20 * i, 400 + i).incident, 1);
	CHECK_EQUAL(place(&incidents, 410, 500).incident, 2);
}

static void offer(struct held_snapshots *held, struct incidents *incidents, uint64_t start,
		  uint64_t end)
{
	struct hit hit = place(incidents, start, end);
	int has_place = held_snapshots_make_room(&err, held, 2, &hit, incidents);
	struct snapshot snapshot = { hit, .time = end, .samples.from = start - 500 };

	CHECK(has_place >= 0);
	CHECK((has_place ? held_snapshots_add(&err, held, &snapshot, end)
			 : incidents_add_spare(&err, incidents, &hit)) == 0);
}

static void check_ranking(void)
{
	AUTO(held_snapshots_free) struct held_snapshots held = { 0 };
	AUTO(incidents_free) struct incidents incidents = { 0 };
	uint64_t spans[5] = { 0 }, snapshots = 0;

	offer(&held, &incidents, 1000, 1100);
	offer(&held, &incidents, 3000, 3200);
	/* Its first victims are the least slow of all spans, and its last the slowest. */
	for (uint64_t i = 0; i < 100; i++)
		offer(&held, &incidents, 5990 - 4 * i, 6000 + i);
	offer(&held, &incidents, 9000, 9150);
	CHECK_EQUAL(held_snapshots_bar(&held, 2), 200);
	for (struct snapshot next; held_snapshots_next(&err, &held, &next) == 1; snapshots++) {
		CHECK(incidents_hand_over(&err, &incidents, &next) == 0);
		spans[next.hit.incident]++;
		ARRAY_EACH(other, &next.other_hits)
			spans[other->incident]++;
		snapshot_free(&next);
	}
	CHECK(spans[1] == 0 && spans[2] == 1 && spans[3] == 100 && spans[4] == 0);
	CHECK_EQUAL(snapshots, 1 + INCIDENT_SNAPSHOT_LIMIT);
}

static bool always(const void *context, uint64_t end)
{
	(void)context;
	return end;
}

static void check_a_flood(void)
{
	AUTO(incidents_free) struct incidents incidents = { 0 };
	bool has_slowest = false;

	for (uint64_t i = 1; i < 20000; i++) {
		struct hit hit = place(&incidents, 1000 * i, 1000 * i + (i == 5 ? 900 : i % 100));

		CHECK(incidents_thin_out(&incidents, always, NULL) < 100);
		CHECK(incidents_add_spare(&err, &incidents, &hit) == 0);
		CHECK(incidents.spare.count <= 4096);
	}
	ARRAY_EACH(spare, &incidents.spare)
		has_slowest |= hit_duration(spare) == 900;
	CHECK(has_slowest);
}

int main(void)
{
	check_that_incidents_end();
	check_that_victims_stay_together();
	check_ranking();
	check_a_flood();
	return 0;
}
