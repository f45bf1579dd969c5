#include "pt-record/engines/valgrind/clocks.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "pt-record/engines/valgrind/tool/protocol.h"
#include "pt-record/system/clock.h"

/* A thread that is marked as due (tool/turns.h) has by this time either returned or fallen asleep.
 * When all threads wait, none is left to find out which. */
#define DOUBT_LIMIT (100 * NS_PER_MS)

int clocks_map(struct error *err, int fd, struct clock_table **ret)
{
	struct stat status;

	if (fstat(fd, &status) < 0 || !clock_table_capacity((uint64_t)status.st_size))
		return error_set(
			err,
			"the software engine did not share its clocks; raise ulimit -n and -f");

	void *table = mmap(NULL, sizeof(**ret), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (table == MAP_FAILED)
		return error_errno(err, "cannot map the software engine's clocks");
	*ret = table;
	return 0;
}

static size_t slot_count(const struct clock_table *table)
{
	return min_u64(table->count, CLOCK_SLOT_LIMIT);
}

uint64_t clocks_present(const struct clock_table *table)
{
	if (!table)
		return 0;

	uint64_t now = clock_ns(CLOCK_MONOTONIC), idle_since = table->real_idle_since;
	uint64_t idle = idle_since ? now - min_u64(now, idle_since) : 0;
	uint64_t present = table->reached + idle * MODEL_TICKS_PER_NS;

	for (const struct clock_slot *slot = table->slots; slot < table->slots + slot_count(table);
	     slot++) {
		uint64_t time = slot_next_time(slot);

		if (slot->state == SLOT_WAITING && time != NEVER && idle > DOUBT_LIMIT)
			time = slot->time;
		if (slot->state != SLOT_EXITING || idle <= DOUBT_LIMIT)
			present = min_u64(present, time);
	}
	return present / MODEL_TICKS_PER_NS;
}

void clocks_forget_process(struct clock_table *table, uint32_t pid)
{
	for (size_t i = 0; table && i < slot_count(table); i++) {
		struct clock_slot *slot = &table->slots[i];

		if (slot->pid == pid && slot->state > SLOT_NEW && slot->state != SLOT_EXITING)
			slot->is_absent = true;
	}
}

void clocks_release(struct clock_table *table)
{
	if (!table)
		return;
	table->has_ended = true;
	munmap(table, sizeof(*table));
}
