/* When generated code is next scanned for, on a clock of the test's own. */
#include "pt-record/perf/memory_code.h"

#include "pt-record/system/clock.h"
#include "tests/unit_check.h"

int main(void)
{
	const uint64_t start = 3600 * NS_PER_SECOND, tick = 10 * NS_PER_MS, cost = 5 * NS_PER_MS;
	struct memory_code code = { 0 };
	uint64_t spent = 0, now = start;

	/* One scan that was preempted does not put off the next. */
	memory_code_rest_after(&code, now, now + cost);
	CHECK(code.rests_until <= now + tick);

	/* Scans that are all slow take a 400th of the time, beside what was saved up. */
	for (now += tick; now < start + 400 * NS_PER_SECOND; now += tick) {
		if (now < code.rests_until)
			continue;
		memory_code_rest_after(&code, now, now + cost);
		spent += cost;
	}
	CHECK(spent >= NS_PER_SECOND && spent <= NS_PER_SECOND + 25 * NS_PER_MS);

	/* Snapshots scan without resting, and run up no debt. */
	for (int i = 0; i < 1000; i++, now += tick)
		memory_code_rest_after(&code, now, now + cost);
	CHECK(code.rests_until <= now + 400 * cost);
	return 0;
}
