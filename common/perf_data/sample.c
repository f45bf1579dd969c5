/* Finds the trace inside a sample. It is the last field, so every other must be stepped over. */
#include "common/perf_data/index.h"

static void skip_words(struct cursor *body, uint64_t count)
{
	cursor_take(body, count > UINT32_MAX ? UINT64_MAX : count * 8);
}

static void skip_fields(struct cursor *body, uint64_t present)
{
	skip_words(body, (uint64_t)__builtin_popcountll(present));
}

static void skip_counters(struct cursor *body, uint64_t format)
{
	uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(body) : 1;

	skip_fields(body,
		    format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
	skip_words(body,
		   (uint32_t)count * (1 + (uint64_t)__builtin_popcountll(
						  format & (PERF_FORMAT_ID | PERF_FORMAT_LOST))));
}

static void skip_branches(struct cursor *body, uint64_t branch_type)
{
	const uint64_t has_counters = UINT64_C(1)
				      << 19; /* PERF_SAMPLE_BRANCH_COUNTERS, Linux 6.8 */
	uint64_t count = (uint32_t)cursor_u64(body);

	skip_fields(body, branch_type & PERF_SAMPLE_BRANCH_HW_INDEX);
	skip_words(body, count * (branch_type & has_counters ? 4 : 3));
}

static void skip_registers(struct cursor *body, uint64_t mask)
{
	if (cursor_u64(body) != PERF_SAMPLE_REGS_ABI_NONE)
		skip_fields(body, mask);
}

static void skip_to_trace(struct cursor *body, const struct perf_event_attr *attr)
{
	uint64_t type = attr->sample_type;

	skip_fields(body, type & PERF_SAMPLE_PERIOD);
	if (type & PERF_SAMPLE_READ)
		skip_counters(body, attr->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN)
		skip_words(body, cursor_u64(body));
	if (type & PERF_SAMPLE_RAW)
		cursor_take(body, cursor_u32(body));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(body, attr->branch_sample_type);
	if (type & PERF_SAMPLE_REGS_USER)
		skip_registers(body, attr->sample_regs_user);
	if (type & PERF_SAMPLE_STACK_USER) {
		uint64_t size = cursor_u64(body);

		cursor_take(body, size);
		skip_words(body, size != 0);
	}
	skip_fields(body, type & (PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC |
				  PERF_SAMPLE_TRANSACTION));
	if (type & PERF_SAMPLE_REGS_INTR)
		skip_registers(body, attr->sample_regs_intr);
	skip_fields(body, type & (PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP |
				  PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE));
}

bool perf_read_sample(const struct perf_event_attr *attr, struct cursor body,
		      struct perf_sample *ret)
{
	uint64_t type = attr->sample_type;

	*ret = (struct perf_sample){ .tid = UNKNOWN_ID, .cpu = UNKNOWN_ID };
	if (type & PERF_SAMPLE_IDENTIFIER)
		ret->id = cursor_u64(&body);
	skip_fields(&body, type & PERF_SAMPLE_IP);
	if (type & PERF_SAMPLE_TID)
		ret->tid = (uint32_t)(cursor_u64(&body) >> 32);
	if (type & PERF_SAMPLE_TIME)
		ret->time = cursor_u64(&body);
	skip_fields(&body, type & PERF_SAMPLE_ADDR);
	if (type & PERF_SAMPLE_ID)
		ret->id = cursor_u64(&body);
	skip_fields(&body, type & PERF_SAMPLE_STREAM_ID);
	if (type & PERF_SAMPLE_CPU)
		ret->cpu = (uint32_t)cursor_u64(&body);
	if (type & PERF_SAMPLE_AUX) {
		skip_to_trace(&body, attr);
		ret->aux = cursor_span(&body, cursor_u64(&body));
	}
	return !body.overrun;
}
