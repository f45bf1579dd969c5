/* The lifetimes of random names against the rule itself, tried on every pair. */
#include "pt-decode/code/name_lifetimes.h"

#include "tests/unit_check.h"

enum {
	NAME_COUNT = 300,
	LAST_TIME = 3 * NAME_COUNT
};

static struct name {
	uint64_t start, end;
	const char *symbol;
	struct name_arrival arrival;
} names[NAME_COUNT];

static bool holds(size_t index, uint64_t time)
{
	const struct name *name = &names[index];

	for (const struct name *other = names; other < names + NAME_COUNT; other++) {
		if (other->start >= name->end || other->end <= name->start)
			continue;
		if (other < name && time < name->arrival.latest)
			return false;
		if (other > name &&
		    time >= (other->symbol == name->symbol ? other->arrival.latest
							   : other->arrival.earliest))
			return false;
	}
	return true;
}

static bool is_renamed_at(struct name_lifetimes *lifetimes, const struct name *name, uint64_t time)
{
	size_t first = name_lifetimes_renamings_by(lifetimes, time - 1);

	for (size_t i = first; i < name_lifetimes_renamings_by(lifetimes, time); i++)
		if (lifetimes->renamings.items[i].start == name->start &&
		    lifetimes->renamings.items[i].end == name->end)
			return true;
	return false;
}

int main(void)
{
	static const char *const symbols[] = { "a", "b", "c", "d" };
	AUTO(name_lifetimes_deinit) struct name_lifetimes lifetimes = { 0 };
	struct error err = { 0 };
	uint64_t now = 0;

	for (struct name *name = names; name < names + NAME_COUNT; name++) {
		uint64_t start = random() % 2000, earliest = now;

		now += random() % 4;
		*name = (struct name){
			start, start + 1 + random() % 40, symbols[random() % 4], { earliest, now }
		};
		CHECK(name_lifetimes_add(&err, &lifetimes, name->start, name->end, name->symbol,
					 name->arrival) == 0);
	}
	for (size_t i = 0; i < NAME_COUNT; i++) {
		for (uint64_t time = 0; time <= LAST_TIME; time++) {
			CHECK_EQUAL(name_lifetimes_holds(&lifetimes, i, time), holds(i, time));
			if (time && holds(i, time) != holds(i, time - 1))
				CHECK(is_renamed_at(&lifetimes, &names[i], time));
		}
	}
	return 0;
}
