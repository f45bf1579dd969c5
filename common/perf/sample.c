#include "common/perf/sample.h"

#define WORD sizeof(uint64_t)

struct sample_layout sample_layout_of(const struct perf_event_attr *attr)
{
	return (struct sample_layout){ attr->sample_type, attr->read_format,
				       attr->branch_sample_type, attr->sample_regs_user,
				       attr->sample_regs_intr };
}

static struct span take_words(struct cursor *body, uint64_t count)
{
	return cursor_span(body, count > UINT32_MAX ? UINT64_MAX : count * WORD);
}

static void skip_fields(struct cursor *body, uint64_t present)
{
	take_words(body, (uint64_t)__builtin_popcountll(present));
}

#define COUNTER_TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

/* A group has its times before its counters, and a single counter after its value. */
static struct span take_counters(struct cursor *body, uint64_t format)
{
	uint64_t count = 1, fields = format & (COUNTER_TIMES | PERF_FORMAT_ID | PERF_FORMAT_LOST);

	if (format & PERF_FORMAT_GROUP) {
		count = (uint32_t)cursor_u64(body);
		skip_fields(body, format & COUNTER_TIMES);
		fields &= ~(uint64_t)COUNTER_TIMES;
	}
	return take_words(body, count * (1 + (uint64_t)__builtin_popcountll(fields)));
}

bool sample_next_counter(struct cursor *counters, uint64_t format, uint64_t *id, uint64_t *value)
{
	*value = cursor_u64(counters);
	skip_fields(counters, format & PERF_FORMAT_GROUP ? 0 : format & COUNTER_TIMES);
	*id = format & PERF_FORMAT_ID ? cursor_u64(counters) : 0;
	skip_fields(counters, format & PERF_FORMAT_LOST);
	return !counters->overrun;
}

static struct span take_branches(struct cursor *body, uint64_t branch_type)
{
	/* PERF_SAMPLE_BRANCH_COUNTERS, since Linux 6.8. */
	const uint64_t has_counters = UINT64_C(1) << 19;
	uint64_t count = (uint32_t)cursor_u64(body);

	skip_fields(body, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX);
	struct span branches = take_words(body, count * sizeof(struct perf_branch_entry) / WORD);

	take_words(body, branch_type & has_counters ? count : 0);
	return branches;
}

static struct span take_registers(struct cursor *body, uint64_t mask, uint64_t *abi)
{
	*abi = cursor_u64(body);
	return take_words(
		body, *abi == PERF_SAMPLE_REGS_ABI_NONE ? 0 : (uint64_t)__builtin_popcountll(mask));
}

static void read_fixed_fields(struct cursor *body, uint64_t type, struct sample *sample)
{
	if (type & PERF_SAMPLE_IDENTIFIER)
		sample->id = cursor_u64(body);
	if (type & PERF_SAMPLE_IP)
		sample->ip = cursor_u64(body);
	if (type & PERF_SAMPLE_TID) {
		sample->pid = cursor_u32(body);
		sample->tid = cursor_u32(body);
	}
	if (type & PERF_SAMPLE_TIME)
		sample->time = cursor_u64(body);
	if (type & PERF_SAMPLE_ADDR)
		sample->address = cursor_u64(body);
	if (type & PERF_SAMPLE_ID)
		sample->id = cursor_u64(body);
	skip_fields(body, type & PERF_SAMPLE_STREAM_ID);
	if (type & PERF_SAMPLE_CPU)
		sample->cpu = (uint32_t)cursor_u64(body);
	if (type & PERF_SAMPLE_PERIOD)
		sample->period = cursor_u64(body);
}

static void read_stack(struct cursor *body, struct sample *sample)
{
	sample->stack_room = cursor_u64(body);
	sample->stack = cursor_span(body, sample->stack_room);
	if (sample->stack_room)
		sample->stack.size = min_u64(sample->stack.size, cursor_u64(body));
}

/* `body` follows the record's header. False if it is too short for the layout. */
static bool sample_parse(const struct sample_layout *layout, struct cursor body, struct sample *ret)
{
	uint64_t type = layout->sample_type, interrupt_abi;

	*ret = (struct sample){ .pid = UNKNOWN_ID, .tid = UNKNOWN_ID, .cpu = UNKNOWN_ID };
	read_fixed_fields(&body, type, ret);
	if (type & PERF_SAMPLE_READ)
		ret->counters = take_counters(&body, layout->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN)
		ret->callchain = take_words(&body, cursor_u64(&body));
	if (type & PERF_SAMPLE_RAW)
		ret->raw = cursor_span(&body, cursor_u32(&body));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		ret->branches = take_branches(&body, layout->branch_sample_type);
	if (type & PERF_SAMPLE_REGS_USER)
		ret->registers = take_registers(&body, layout->user_registers, &ret->register_abi);
	if (type & PERF_SAMPLE_STACK_USER)
		read_stack(&body, ret);
	skip_fields(&body, type & (PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC |
				   PERF_SAMPLE_TRANSACTION));
	if (type & PERF_SAMPLE_REGS_INTR)
		take_registers(&body, layout->interrupt_registers, &interrupt_abi);
	skip_fields(&body, type & (PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP |
				   PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE));
	if (type & PERF_SAMPLE_AUX)
		ret->aux = cursor_span(&body, cursor_u64(&body));
	return !body.overrun;
}

bool sample_next(struct cursor *records, const struct sample_layout *layout, struct sample *ret)
{
	while (cursor_left(records)) {
		struct perf_event_header header;

		cursor_read(records, &header, sizeof(header));
		/* A size under the header's own wraps around, and overruns. */
		struct span body = cursor_span(records, (uint64_t)header.size - sizeof(header));

		if (header.type != PERF_RECORD_SAMPLE)
			continue;
		if (!sample_parse(layout, cursor_over(body), ret))
			records->overrun = true;
		ret->misc = header.misc;
		return !records->overrun;
	}
	return false;
}

bool sample_register(const struct sample_layout *layout, const struct sample *sample,
		     unsigned number, uint64_t *ret)
{
	uint64_t bit = UINT64_C(1) << number;
	uint64_t index = (uint64_t)__builtin_popcountll(layout->user_registers & (bit - 1));
	struct cursor value = cursor_within(sample->registers, index * WORD, WORD);

	return (layout->user_registers & bit) && cursor_read(&value, ret, WORD);
}

static void put_word(struct buffer *records, bool present, uint64_t value)
{
	buffer_append(records, &value, present ? WORD : 0);
}

/* A stack copy that did not fill its room keeps one spare word, so that a reader can still see that
 * it was not cut short. */
static void put_stack(struct buffer *records, size_t record_start, const struct sample *sample)
{
	size_t used = records->size - record_start + 2 * WORD;
	size_t limit = (UINT16_MAX - min_u64(used, UINT16_MAX)) / WORD * WORD;
	size_t size = min_u64(sample->stack.size / WORD * WORD, limit);
	size_t room = min_u64(size + (size < sample->stack_room ? WORD : 0), limit);

	put_word(records, true, room);
	buffer_append(records, sample->stack.data, size);
	buffer_append_zeros(records, room - size);
	put_word(records, room, size);
}

void sample_encode(struct buffer *records, uint64_t sample_type, const struct sample *sample)
{
	struct perf_event_header header = { PERF_RECORD_SAMPLE, sample->misc, 0 };
	size_t start = records->size;

	buffer_append_zeros(records, sizeof(header));
	put_word(records, sample_type & PERF_SAMPLE_IDENTIFIER, sample->id);
	put_word(records, sample_type & PERF_SAMPLE_IP, sample->ip);
	put_word(records, sample_type & PERF_SAMPLE_TID, (uint64_t)sample->tid << 32 | sample->pid);
	put_word(records, sample_type & PERF_SAMPLE_TIME, sample->time);
	put_word(records, sample_type & PERF_SAMPLE_ADDR, sample->address);
	put_word(records, sample_type & PERF_SAMPLE_CPU, sample->cpu);
	put_word(records, sample_type & PERF_SAMPLE_PERIOD, sample->period);
	if (sample_type & PERF_SAMPLE_CALLCHAIN) {
		put_word(records, true, sample->callchain.size / WORD);
		buffer_append(records, sample->callchain.data, sample->callchain.size);
	}
	if (sample_type & PERF_SAMPLE_REGS_USER) {
		put_word(records, true, sample->register_abi);
		buffer_append(records, sample->registers.data, sample->registers.size);
	}
	if (sample_type & PERF_SAMPLE_STACK_USER)
		put_stack(records, start, sample);
	header.size = (uint16_t)(records->size - start);
	if (!records->failed)
		memcpy(records->data + start, &header, sizeof(header));
}
