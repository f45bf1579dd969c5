/* A history that has folded most of its records leads to the same state as all of the records. */
#include <sys/mman.h>

#include "pt-record/sideband/history.h"
#include "tests/unit_check.h"

enum {
	PROCESSES = 6,
	PAGES = 24,
	STEPS = 20000,
	CPUS = 3,
};

static struct error err;

/* What each process has mapped, page by page: the file offset there, or 0. */
static uint64_t expected[PROCESSES][PAGES];
static bool alive[PROCESSES] = { true };

static struct sideband_record random_mapping(uint32_t process, uint64_t time)
{
	uint64_t first = (uint64_t)random() % PAGES,
		 count = 1 + (uint64_t)random() % (PAGES - first);

	for (uint64_t i = 0; i < count; i++)
		expected[process][first + i] = (time * PAGES + i) * 4096;
	return (struct sideband_record){ .type = PERF_RECORD_MMAP2,
					 .mmap = { first * 4096, count * 4096, time * PAGES * 4096,
						   .protection = PROT_EXEC, .path = "/lib/a.so" } };
}

static struct sideband_record random_record(uint32_t process, uint64_t time)
{
	if (!alive[process]) {
		alive[process] = true;
		memcpy(expected[process], expected[0], sizeof(expected[0]));
		return (struct sideband_record){ .type = PERF_RECORD_FORK, .parent = { 100, 100 } };
	}
	if (!process || random() % 10)
		return random_mapping(process, time);
	memset(expected[process], 0, sizeof(expected[0]));
	alive[process] = random() % 2;
	if (!alive[process])
		return (struct sideband_record){ .type = PERF_RECORD_EXIT };
	return (struct sideband_record){ .type = PERF_RECORD_COMM,
					 .misc = PERF_RECORD_MISC_COMM_EXEC,
					 .comm = "next" };
}

static uint64_t offset_at(const struct process *process, uint64_t address)
{
	const struct process_mapping *mapping = process_mapping_at(process, address);

	return mapping ? mapping->offset + address - mapping->start : 0;
}

static void check_replay(const struct history *history)
{
	AUTO(record_list_free) struct record_list records = { 0 };
	AUTO(processes_free) struct processes replayed = { 0 };

	CHECK(history_collect(&err, history, 0, 0, &records) == 0);
	CHECK(records.records.count < 2 * (size_t)PROCESSES * PAGES);
	record_list_sort(&records);
	ARRAY_EACH(listed, &records.records) {
		struct sideband_record record = record_list_get(&records, listed);

		CHECK(processes_apply(&err, &replayed, &record, 0) == 0);
	}
	for (uint32_t process = 0; process < PROCESSES; process++) {
		for (uint64_t page = 0; page < PAGES; page++)
			CHECK_EQUAL(
				offset_at(processes_find(&replayed, 100 + process), page * 4096),
				expected[process][page]);
	}
}

static void check_folding(void)
{
	AUTO(history_free) struct history history = { .log_limit = 4096 };

	srandom(1);
	for (uint64_t time = 1; time <= STEPS; time++) {
		uint32_t process = (uint32_t)random() % PROCESSES;
		struct sideband_record record = random_record(process, time);

		record.pid = record.tid = 100 + process;
		record.time = time;
		CHECK(history_add(&err, &history, &record, time) == 0);
		if (time % 97 == 0)
			check_replay(&history);
	}
}

/* CPU 0 goes idle after one switch, while the others are busy. */
static void check_switches(void)
{
	AUTO(history_free) struct history history = { .switch_limit = 100 };
	AUTO(record_list_free) struct record_list records = { 0 };

	for (uint64_t time = 1; time <= STEPS; time++) {
		struct sideband_record record = { .type = PERF_RECORD_SWITCH,
						  .cpu = time == 1 ? 0 : 1 + time % (CPUS - 1),
						  .time = time };

		CHECK(history_add(&err, &history, &record, time) == 0);
	}
	CHECK_EQUAL(history_horizon(&history, 0), 0);
	CHECK_EQUAL(history_horizon(&history, 1), STEPS - 2 * 99);
	CHECK(history_collect(&err, &history, STEPS - 9, 0, &records) == 0);
	CHECK_EQUAL(records.records.count, 10 + CPUS);
	record_list_clear(&records);
	CHECK(history_collect(&err, &history, 0, STEPS - 4, &records) == 0);
	CHECK_EQUAL(records.records.count, 4);

	/* Each CPU keeps the switch that says who was running at the time that is given. */
	record_list_clear(&records);
	CHECK(history_forget(&err, &history, STEPS - 9) == 0);
	CHECK(history_collect(&err, &history, 0, 0, &records) == 0);
	CHECK_EQUAL(records.records.count, 10 + CPUS);
	CHECK_EQUAL(history_common_horizon(&history), STEPS - 10);
}

int main(void)
{
	check_folding();
	check_switches();
	return 0;
}
