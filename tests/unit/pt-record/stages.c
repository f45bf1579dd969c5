/* The stages of any trail follow each other and add up to the span, whatever is laid over them. */
#include "pt-record/spans/stages.h"

#include "tests/unit_check.h"

#define START 1000000000ULL
#define LENGTH 100000000
#define THRESHOLD (LENGTH / 4)

enum {
	READER = 7,
	WORKER
};

/* Before, in or after the span, or else unknown. */
static uint64_t any_time(void)
{
	return random() % 5 ? START - LENGTH / 4 + (uint64_t)random() % (3 * LENGTH / 2) : 0;
}

static struct open_span any_span(void)
{
	struct open_span span = { START, .tid = READER, .kind = SPAN_KEYED + random() % 2,
				  .is_in_go = random() % 4 == 0 };
	struct trail *trail = &span.trail;

	*trail = (struct trail){ any_time(),
				 any_time(),
				 any_time(),
				 .turns = { any_time(), any_time(), .called_at = any_time() },
				 .helper = { any_time(), any_time(), random() % 2 * WORKER,
					     .has_peers = random() % 2 },
				 .left_for_poll = random() % 2,
				 .changed_goroutine = random() % 2 };
	for (size_t i = 0; i < KEPT_STALLS; i++)
		trail->turns.stalls[i] = (struct stall){ any_time(), any_time() };
	trail->turns.starts_spans = random() % 2;
	trail->turns.is_loop = random() % 2;
	trail->turns.is_in_poll = random() % 2;
	return span;
}

static void check_whole(const struct stages *stages)
{
	uint64_t time = START;

	CHECK(stages->count < STAGE_LIMIT);
	for (const struct stage *stage = stages->all; stage < stages->all + stages->count;
	     stage++) {
		CHECK(stage->from == time && stage->to > time);
		time = stage->to;
	}
	CHECK_EQUAL(time, START + LENGTH);
}

static void check_any_trail(void)
{
	struct open_span span = any_span();
	struct stages stages;

	stages_find(&span, START + LENGTH, READER + random() % 2, THRESHOLD, &stages);
	check_whole(&stages);
	for (int i = 0; i < STAGE_LIMIT; i++) {
		uint64_t from = START + (uint64_t)random() % LENGTH;
		struct stage upstream = {
			from, min_u64(from + (uint64_t)random() % (LENGTH / 50), START + LENGTH),
			.kind = STAGE_UPSTREAM
		};

		if (stages_overlay(&stages, &upstream))
			CHECK(stages_time_in(&stages, STAGE_UPSTREAM) >=
			      upstream.to - upstream.from);
		check_whole(&stages);
	}
}

/* The worker answered another request 60 ms after this one came. */
static void check_pool(void)
{
	struct open_span span = { START, .tid = READER, .kind = SPAN_REQUEST,
				  .trail = { START + 1000, .paused_at = START + 3000,
					     .turns.last_event = START + 60000000 } };
	struct stages stages;

	stages_find(&span, START + LENGTH, WORKER, THRESHOLD, &stages);
	CHECK_EQUAL(stages_time_in(&stages, STAGE_SOCKET), 1000);
	CHECK_EQUAL(stages_time_in(&stages, STAGE_QUEUE), 60000000 - 3000);
	CHECK_EQUAL(stages_time_in(&stages, STAGE_SERVED), LENGTH - 60000000);
	CHECK(stages.all[stages.count - 1].tid == WORKER &&
	      stages.all[stages.count - 1].kind & STAGE_INFERRED);
}

/* The loop put the request aside, and was held up for 70 ms before it answered. */
static void check_loop(void)
{
	struct open_span span = {
		START, .tid = READER, .kind = SPAN_REQUEST,
		.trail = { START, .left_at = START + 1000,
			   .turns = { START + LENGTH, .is_loop = true,
				      .stalls[2] = { START + 30000000, START + LENGTH } } }
	};
	struct stages stages;

	stages_find(&span, START + LENGTH, READER, THRESHOLD, &stages);
	CHECK_EQUAL(stages_time_in(&stages, STAGE_SERVED), 0);
	CHECK_EQUAL(stages_time_in(&stages, STAGE_ASIDE), 30000000 - 1000);
	CHECK_EQUAL(stages_time_in(&stages, STAGE_LOOP), 70000000 + 1000);
}

/* The loop's second reply in a turn stood behind the first for certain only if there is one worker.
 */
static void check_second_reply(bool has_peers)
{
	struct open_span span = { START, .tid = READER, .kind = SPAN_REQUEST,
				  .trail = { START, .left_at = START + 1000,
					     .helper = { START + LENGTH, START + LENGTH, WORKER,
							 .has_peers = has_peers } } };
	struct stages stages;

	stages_find(&span, START + LENGTH, READER, THRESHOLD, &stages);
	CHECK_EQUAL(stages_time_in(&stages, STAGE_QUEUE), LENGTH - 1000);
	CHECK_EQUAL(!!(stages.all[stages.count - 1].kind & STAGE_MAY_FOLLOW_JOB), has_peers);
}

int main(void)
{
	check_second_reply(false);
	check_second_reply(true);
	check_pool();
	check_loop();
	for (int i = 0; i < 20000; i++)
		check_any_trail();
	return 0;
}
