/* Losses keep their count and stay within their times, however many stretches there are. */
#include "pt-record/system/ledger.h"

#include "tests/unit_check.h"

int main(void)
{
	AUTO(buffer_free) struct buffer bytes = { 0 };
	uint64_t version = 0, covered = 0, stretches = 0;

	for (uint64_t second = 1; second <= 100; second++)
		ledger_lose_between(LOSS_SAMPLES, 3, second * NS_PER_SECOND,
				    second * NS_PER_SECOND + 5);
	ledger_lose(LOSS_TRACE, 0);
	ledger_copy_if_changed(&version, &bytes);

	struct capture_list facts = { sizeof(struct capture_fact), buffer_span(&bytes) };

	CHECK(facts_are_sound(facts));
	CHECK_EQUAL(facts_value(facts, LOSS_SAMPLES), 300);
	for (struct capture_fact fact; capture_list_next(&facts, &fact, sizeof(fact));
	     stretches++) {
		CHECK_EQUAL(fact.kind, LOSS_SAMPLES);
		CHECK_EQUAL(fact.value, 3 * (1 + (fact.to - fact.from) / NS_PER_SECOND));
		covered += 1 + (fact.to - fact.from) / NS_PER_SECOND;
	}
	CHECK(covered == 100 && stretches == 16);
	bytes.size = 0;
	ledger_lose_in_all(LOSS_SAMPLES, 300);
	ledger_copy_if_changed(&version, &bytes);
	CHECK_EQUAL(bytes.size, 0);
	for (uint32_t kind = LOSS_FIRST; kind < LOSS_END; kind++)
		CHECK(fact_name(kind) && loss_description(kind));
	return 0;
}
