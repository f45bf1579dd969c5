/* The tracker and its rules of pairing, with no kernel: a script gives the hits. The target is this
 * process, so that the tracker finds return addresses on a real stack. */
#include "pt-record/spans/tracker.h"
#include "tests/unit_check.h"

enum {
	THRESHOLD = 1000,
	STUCK_AFTER = 50000000,
	FUNCTION = 0x402000,
	CALLER = 0x401000,
	OTHER_CALLER = 0x401100,
	GOROUTINE = 0xc000,
};

static const struct site entry = { .address = FUNCTION, .role = SITE_ENTRY };
static const struct site part = { .address = FUNCTION + 64, .role = SITE_ENTRY };
static const struct site go_entry = { .address = FUNCTION,
				      .role = SITE_ENTRY,
				      .runtime = RUNTIME_GO };
static const struct site own_return = { .address = FUNCTION + 9, .role = SITE_RET };
static const struct site jump = { .address = 0x500000, .role = SITE_NONLOCAL_JUMP };
static const struct site from = { .address = FUNCTION, .role = SITE_FROM };
static const struct site until = { .address = FUNCTION + 32, .role = SITE_UNTIL };

static uint64_t stack[4096];
#define SLOT(index) ((uintptr_t)&stack[index])

struct fixture {
	struct settings settings;
	struct span_source source;
	struct tracker *tracker;
	uint64_t watched_since; /* what the source says of every return address */
	uint32_t tid;
	uint64_t r14; /* a register that a call preserves, and Go's goroutine */
	size_t noted, acted, noted_at_first_act;
	uint64_t reach_at_first_act;
	struct span_report last;
};

static int note(struct error *err, void *context, const struct capture_call *call)
{
	(void)err, (void)call;
	((struct fixture *)context)->noted++;
	return 0;
}

static int act(struct error *err, void *context, const struct span_report *report)
{
	struct fixture *fixture = context;

	(void)err;
	if (!fixture->acted++) {
		fixture->noted_at_first_act = fixture->noted;
		fixture->reach_at_first_act = tracker_oldest_start(fixture->tracker);
	}
	fixture->last = *report;
	return 0;
}

static uint64_t watch_return(void *context, const struct open_span *span)
{
	(void)span;
	return ((struct fixture *)context)->watched_since;
}

static void finish(struct fixture *fixture)
{
	tracker_destroy(fixture->tracker);
}

/* The source is like breakpoints, which see only the return addresses that they are told of, or
 * else like the software engine, which sees everything. */
static void start(struct fixture *fixture, bool is_like_breakpoints)
{
	struct error err;

	fixture->settings.slower_than = THRESHOLD;
	fixture->source = (struct span_source){ fixture, .watch_return = watch_return };
	fixture->tid = (uint32_t)getpid();
	CHECK(tracker_create(&err, &fixture->settings,
			     (struct span_listener){ fixture, note, .act = act },
			     &fixture->tracker) == 0);
	tracker_set_source(fixture->tracker, is_like_breakpoints ? &fixture->source : NULL);
}

/* Returns the duration of the span that the hit has ended, or 0. */
static uint64_t hit(struct fixture *fixture, const struct site *site, uint64_t time,
		    uint64_t stack_pointer, uint64_t caller)
{
	struct call_event event = {
		(uint32_t)getpid(),
		fixture->tid,
		.time = time,
		.address = site ? site->address : caller,
		.registers = { [GPR_SP] = stack_pointer, [GPR_R14] = fixture->r14 },
		.return_address = caller
	};
	size_t acted = fixture->acted;
	struct error err;

	CHECK(tracker_hit(&err, fixture->tracker, site, &event) == 0);
	return fixture->acted == acted ? 0 : time - fixture->last.call.entry_time;
}

static void enter(struct fixture *fixture, const struct site *site, uint64_t time, size_t slot)
{
	stack[slot] = CALLER;
	CHECK_EQUAL(hit(fixture, site, time, SLOT(slot), CALLER), 0);
}

static uint64_t come_back(struct fixture *fixture, uint64_t time, size_t slot)
{
	return hit(fixture, NULL, time, SLOT(slot + 1), CALLER);
}

static struct span_census census_of(const struct fixture *fixture)
{
	struct span_census census;

	tracker_count(fixture->tracker, &census);
	return census;
}

static void check_calls(void)
{
	AUTO(finish) struct fixture fixture = { 0 };

	start(&fixture, true);
	enter(&fixture, &entry, 100, 100);
	CHECK_EQUAL(come_back(&fixture, 110, 50), 0); /* a deeper frame, by a jump */
	CHECK_EQUAL(hit(&fixture, NULL, 120, SLOT(101), OTHER_CALLER), 0);
	CHECK_EQUAL(come_back(&fixture, 100 + THRESHOLD - 1, 100), THRESHOLD - 1);
	CHECK_EQUAL(fixture.last.cause, 0);
	CHECK_EQUAL(come_back(&fixture, 1500, 100), 0);
	enter(&fixture, &entry, 2000, 100);
	CHECK_EQUAL(hit(&fixture, &own_return, 2000 + THRESHOLD, SLOT(100), CALLER), THRESHOLD);
	CHECK_EQUAL(fixture.last.cause, TRIGGER_SLOW_CALL);

	struct span_census census = census_of(&fixture);

	CHECK_EQUAL(census.counts.totals.timed, 2);
	CHECK_EQUAL(census.counts.totals.longest, THRESHOLD);
	CHECK_EQUAL(census_untimed(&census) + census.running, 0);
}

static void check_recursion(void)
{
	AUTO(finish) struct fixture fixture = { 0 };

	start(&fixture, true);
	for (size_t depth = 0; depth < 30; depth++)
		enter(&fixture, &entry, 100 + depth, 4000 - 100 * depth);
	for (size_t depth = 30; --depth > 0;)
		CHECK_EQUAL(come_back(&fixture, 200 - depth, 4000 - 100 * depth), 0);
	CHECK_EQUAL(come_back(&fixture, 300, 4000), 200);
	CHECK_EQUAL(census_of(&fixture).counts.totals.started, 1);
}

static void check_fibers(void)
{
	AUTO(finish) struct fixture fixture = { 0 };

	start(&fixture, true);
	enter(&fixture, &entry, 100, 4000);
	enter(&fixture, &entry, 200, 10); /* too far down to be on the same stack */
	fixture.tid++;
	CHECK_EQUAL(come_back(&fixture, 300, 4000), 200);
	CHECK_EQUAL(fixture.last.call.return_tid, fixture.last.call.tid + 1);
	CHECK_EQUAL(come_back(&fixture, 350, 10), 150);
}

/* Breakpoints cannot tell a call that comes again by a jump from one that follows an exception. */
static void check_tail_calls(bool is_like_breakpoints)
{
	AUTO(finish) struct fixture fixture = { 0 };

	start(&fixture, is_like_breakpoints);
	enter(&fixture, &entry, 100, 100);
	enter(&fixture, &part, 150, 100);
	CHECK_EQUAL(come_back(&fixture, 200, 100), 100);
	enter(&fixture, &entry, 1000, 100);
	enter(&fixture, &entry, 5000, 100);
	CHECK_EQUAL(come_back(&fixture, 5010, 100), is_like_breakpoints ? 10 : 4010);
	CHECK_EQUAL(census_of(&fixture).counts.totals.untimed, is_like_breakpoints);
	enter(&fixture, &entry, 6000, 100);
	fixture.r14++;
	enter(&fixture, &entry, 9000, 100);
	CHECK_EQUAL(come_back(&fixture, 9010, 100), 10);
}

static void check_exceptions(void)
{
	AUTO(finish) struct fixture fixture = { 0 };

	start(&fixture, false);
	enter(&fixture, &entry, 100, 100);
	CHECK_EQUAL(hit(&fixture, &jump, 200, SLOT(90), 0), 0); /* caught within the call */
	CHECK_EQUAL(hit(&fixture, &jump, 3000, SLOT(140), 0), 2900);
	CHECK_EQUAL(fixture.last.cause, TRIGGER_SLOW_CALL);
}

static void check_goroutines(void)
{
	AUTO(finish) struct fixture fixture = { .r14 = GOROUTINE };
	const size_t moved = 100 + 3 * GO_STACK_UNIT / sizeof(*stack);

	start(&fixture, true);
	enter(&fixture, &go_entry, 100, 100);
	fixture.r14 = GOROUTINE + 512;
	CHECK_EQUAL(come_back(&fixture, 200, 100), 0);
	fixture.r14 = GOROUTINE;
	fixture.tid++;
	CHECK_EQUAL(come_back(&fixture, 250, moved + 1), 0);
	CHECK_EQUAL(come_back(&fixture, 300, moved), 200);
	CHECK_EQUAL(fixture.last.call.stack, GOROUTINE);
}

static void check_from_until(void)
{
	AUTO(finish) struct fixture fixture = { 0 };

	start(&fixture, true);
	CHECK_EQUAL(hit(&fixture, &until, 50, SLOT(100), 0), 0);
	enter(&fixture, &from, 100, 100); /* an error path, which never gets to the end */
	enter(&fixture, &from, 5000, 100);
	enter(&fixture, &from, 5100, 50);
	CHECK_EQUAL(hit(&fixture, &until, 5200, SLOT(50), 0), 100);
	fixture.tid++;
	CHECK_EQUAL(hit(&fixture, &until, 5250, SLOT(100), 0), 0);
	fixture.tid--;
	CHECK_EQUAL(hit(&fixture, &until, 5300, SLOT(100), 0), 300);
	CHECK_EQUAL(census_of(&fixture).counts.totals.untimed, 1);
}

/* The call may have returned unseen, and something else have come to its return address. */
static void check_unwatched_returns(void)
{
	AUTO(finish) struct fixture fixture = { .watched_since = NEVER_WATCHED };

	start(&fixture, true);
	enter(&fixture, &entry, 100, 100);
	CHECK_EQUAL(come_back(&fixture, 9000, 100), 0);
	fixture.watched_since = 0;
	enter(&fixture, &entry, 10000, 100);
	tracker_unwatch(fixture.tracker, CALLER);
	CHECK_EQUAL(come_back(&fixture, 19000, 100), 0);
	CHECK_EQUAL(census_of(&fixture).counts.totals.untimed, 2);
}

static void check_losses(void)
{
	AUTO(finish) struct fixture fixture = { 0 };

	start(&fixture, true);
	enter(&fixture, &entry, 100, 100);
	tracker_lose_hits(fixture.tracker, 300, 50000);
	CHECK_EQUAL(come_back(&fixture, 200, 100), 100);
	enter(&fixture, &entry, 300, 100);
	enter(&fixture, &entry, 400, 4000); /* from another ring, while the first was full */
	CHECK_EQUAL(come_back(&fixture, 60000, 100), 0);
	CHECK_EQUAL(come_back(&fixture, 60010, 4000), 0);
	enter(&fixture, &entry, 70000, 100);
	CHECK_EQUAL(come_back(&fixture, 75000, 100), 5000);
	CHECK_EQUAL(census_of(&fixture).counts.totals.lost, 2);
}

static void check_stuck_calls(void)
{
	AUTO(finish) struct fixture fixture = { .settings.stuck_after = STUCK_AFTER };
	struct error err;

	start(&fixture, true);
	enter(&fixture, &entry, 100, 4000);
	enter(&fixture, &entry, 200, 10);
	stack[10] = 0; /* this one has gone */
	CHECK(tracker_look(&err, fixture.tracker, STUCK_AFTER / 2) == 0);
	CHECK_EQUAL(fixture.acted, 0);
	CHECK(tracker_next_look(fixture.tracker) <= 100 + STUCK_AFTER);
	CHECK_EQUAL(tracker_oldest_start(fixture.tracker), 100);
	CHECK(tracker_look(&err, fixture.tracker, 2 * STUCK_AFTER) == 0);
	CHECK(tracker_look(&err, fixture.tracker, 40 * STUCK_AFTER) == 0);
	CHECK_EQUAL(fixture.acted, 1);
	CHECK_EQUAL(fixture.last.cause, TRIGGER_STUCK);
	CHECK_EQUAL(fixture.last.call.stack, SLOT(4000));
	CHECK_EQUAL(census_of(&fixture).counts.totals.untimed, 1);
}

static void check_ended_threads(void)
{
	AUTO(finish) struct fixture fixture = { 0 };

	start(&fixture, true);
	enter(&fixture, &entry, 100, 100);
	tracker_thread_ended(fixture.tracker, fixture.tid, 200);
	CHECK_EQUAL(come_back(&fixture, 9000, 100), 0); /* a new thread has that stack */
	CHECK_EQUAL(census_of(&fixture).counts.totals.untimed_quick, 1);
}

/* As after the recorder has been off the CPU. The first snapshot must reach back to both. */
static void check_batches(void)
{
	AUTO(finish) struct fixture fixture = { 0 };
	const struct ended_span spans[] = { { { .start = 5000 }, .end = 7000 },
					    { { .start = 100 }, .end = 8000 } };
	struct error err;

	start(&fixture, false);
	CHECK(tracker_take(&err, fixture.tracker, spans, COUNT_OF(spans)) == 0);
	CHECK_EQUAL(fixture.noted_at_first_act, 2);
	CHECK_EQUAL(fixture.reach_at_first_act, 100);
	CHECK_EQUAL(tracker_oldest_start(fixture.tracker), UINT64_MAX);
}

static void check_full_table(void)
{
	AUTO(finish) struct fixture fixture = { 0 };
	const uint64_t count = 2 * SPAN_LIMIT;

	start(&fixture, true);
	for (uint64_t i = 0; i < count; i++, fixture.tid++)
		hit(&fixture, &from, 1 + i, SLOT(100), 0);

	struct span_census census = census_of(&fixture);

	CHECK(census.running > SPAN_LIMIT * 9 / 10);
	CHECK_EQUAL(census.running + census.counts.totals.without_room, count);
}

static void check_buckets(void)
{
	for (uint64_t duration = 0; duration < 3600 * NS_PER_SECOND;
	     duration += 1 + duration / 100) {
		uint64_t bucket = bucket_of(duration);

		CHECK(bucket_start(bucket) <= duration && duration < bucket_start(bucket + 1));
		CHECK(duration - bucket_start(bucket) <= duration / 32);
	}
	CHECK_EQUAL(bucket_of(UINT64_MAX), BUCKET_COUNT - 1);
}

int main(void)
{
	check_calls();
	check_recursion();
	check_fibers();
	check_tail_calls(true);
	check_tail_calls(false);
	check_exceptions();
	check_goroutines();
	check_from_until();
	check_unwatched_returns();
	check_losses();
	check_stuck_calls();
	check_ended_threads();
	check_batches();
	check_full_table();
	check_buckets();
	return 0;
}
