/* What the ring of samples keeps of a stack, and of a wait that is older than the ring. */
#include "pt-record/recording/sample_ring.h"

#include <sys/mman.h>

#include "tests/unit_check.h"

enum {
	PID = 10,
	SLEEPER = 11,
	CODE = 0x400000,
};

#define STACK UINT64_C(0x7ffd00000000)
#define DATA UINT64_C(0x7365637265742121)

static const struct sample_layout layout = {
	PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
		PERF_SAMPLE_STACK_USER,
	.user_registers = 1 << PERF_REG_X86_BX | 1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP,
};

static struct error err;
static struct sample_ring ring;
static struct processes processes;
static size_t sample_count;

static void add(enum sample_cause cause, uint32_t tid, uint64_t time)
{
	const uint64_t chain[] = { PERF_CONTEXT_USER, CODE, DATA, CODE + 1 };
	const uint64_t registers[] = { DATA, STACK + 8, STACK };
	const uint64_t stack[] = { DATA,	STACK + 4096, CODE + 4095,
				   CODE + 4096, CODE - 1,     STACK - MIB };
	struct sample sample = { .pid = PID,
				 .tid = tid,
				 .time = time,
				 .callchain = SPAN_OF(chain),
				 .register_abi = PERF_SAMPLE_REGS_ABI_64,
				 .registers = SPAN_OF(registers),
				 .stack = SPAN_OF(stack),
				 .stack_room = sizeof(stack) };

	AUTO(buffer_free) struct buffer packed = { 0 };

	packed_sample_append(&packed, (struct sample_kind){ cause, .layout = layout }, &sample,
			     processes_find(&processes, PID), 0);
	CHECK(packed.size && sample_ring_add(&err, &ring, packed_sample_next(&packed, NULL)) == 0);
}

static bool holds(struct span got, struct span wanted)
{
	return got.size == wanted.size && memcmp(got.data, wanted.data, got.size) == 0;
}

static int check_item(struct error *error, void *context, const struct capture_item *item)
{
	const uint64_t chain[] = { PERF_CONTEXT_USER, CODE };
	const uint64_t registers[] = { 0, STACK + 8, STACK };
	const uint64_t stack[] = { 0, STACK + 4096, CODE + 4095, 0, 0, 0 };
	struct cursor records = cursor_over(item->samples.records);

	(void)error;
	for (struct sample sample; sample_next(&records, &item->samples.layout, &sample);
	     sample_count++) {
		CHECK(holds(sample.callchain, SPAN_OF(chain)) &&
		      holds(sample.registers, SPAN_OF(registers)) &&
		      holds(sample.stack, SPAN_OF(stack)));
		CHECK(sample.time >= *(const uint64_t *)context);
	}
	return 0;
}

static size_t count_checked(const struct buffer *packed, uint64_t from)
{
	sample_count = 0;
	CHECK(packed_samples_expand(&err, buffer_span(packed), check_item, &from) == 0);
	return sample_count;
}

static void note_switch(uint64_t time, uint16_t misc)
{
	struct sideband_record record = {
		.type = PERF_RECORD_SWITCH, .misc = misc, .pid = PID, .tid = SLEEPER, .time = time
	};

	CHECK(sample_ring_note(&err, &ring, &record) == 0);
}

int main(void)
{
	struct sideband_record mapping = { .type = PERF_RECORD_MMAP2,
					   .pid = PID,
					   .tid = PID,
					   .mmap = { CODE, 4096, .protection = PROT_EXEC,
						     .path = "/a" } };
	struct sample_copy first = { 0 }, second = { 0 };

	sample_ring_init(&ring, 0, 4 * KIB);
	CHECK(processes_apply(&err, &processes, &mapping, 0) == 0);
	/* An executable stack is no code, so the word that points far down it is dropped. */
	mapping.mmap = (typeof(mapping.mmap)){ STACK - 2 * MIB, 4 * MIB, .protection = PROT_EXEC,
					       .path = "//anon" };
	CHECK(processes_apply(&err, &processes, &mapping, 0) == 0);
	note_switch(2, PERF_RECORD_MISC_SWITCH_OUT);
	add(SAMPLE_SWITCH, SLEEPER, 1);
	for (uint64_t time = 3; time <= 1000; time++)
		add(SAMPLE_TIMER, PID, time);
	CHECK(sample_ring_copy(&err, &ring, 0, 1000, &first) == 0);
	CHECK(first.from > 900 && first.packed.size < 5 * KIB);
	CHECK_EQUAL(count_checked(&first.packed, first.from), 1001 - first.from);
	CHECK_EQUAL(count_checked(&first.opening_stacks, first.from), 1);
	CHECK_EQUAL(first.opening_switches.records.count, 1);

	/* The sleeper's next wait has no sample, and must not be given the old one. */
	note_switch(1001, 0);
	note_switch(1002, PERF_RECORD_MISC_SWITCH_OUT);
	add(SAMPLE_TIMER, PID, 1004);
	CHECK(sample_ring_copy(&err, &ring, 1003, 1005, &second) == 0);
	sample_copy_drop_until(&second, first.end);
	CHECK_EQUAL(count_checked(&second.packed, 1003), 1);
	CHECK_EQUAL(second.opening_switches.records.count, 1);
	CHECK_EQUAL(second.opening_stacks.size, 0);
	sample_copy_free(&first);
	sample_copy_free(&second);
	sample_ring_free(&ring);
	processes_free(&processes);
	return 0;
}
