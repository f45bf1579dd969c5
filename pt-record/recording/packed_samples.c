#include "pt-record/recording/packed_samples.h"

#define WORD sizeof(uint64_t)
#define STACK_LIMIT (UINT16_MAX / WORD * WORD)
#define ITEM_SIZE (4 * MIB)
/* How far around the stack pointer an address counts as the stack's own. A pointer past the end of
 * the copy must be kept too: it tells the unwinder that the stack goes on. */
#define RED_ZONE 128
#define LARGEST_STACK (8 * MIB)
/* Go allocates goroutines and their stacks from one heap. */
#define LARGEST_GO_HEAP (UINT64_C(64) << 30)

struct scrubber {
	struct code_ranges code;
	uint64_t stack_start;
	bool keeps_goroutine, knows_goroutine;
};

static bool is_needed(const struct scrubber *scrubber, uint64_t word)
{
	return word - scrubber->stack_start < LARGEST_STACK ||
	       code_ranges_find(&scrubber->code, word);
}

static bool keeps_register(const struct scrubber *scrubber, unsigned number, uint64_t value)
{
	if (number == PERF_REG_X86_R14 && scrubber->knows_goroutine)
		return scrubber->keeps_goroutine;
	if (number == PERF_REG_X86_IP || is_needed(scrubber, value))
		return true;
	return scrubber->keeps_goroutine && number == PERF_REG_X86_R14 &&
	       scrubber->stack_start > LARGEST_GO_HEAP &&
	       value - scrubber->stack_start + LARGEST_GO_HEAP < 2 * LARGEST_GO_HEAP;
}

/* Where there are no frame pointers, the kernel's walk of the user stack strays into data. So a
 * user part of the chain ends before its first address that is not code. Two entries need not be
 * code: the instruction pointer, after a call through a bad pointer, and the word on top of a
 * goroutine's stack. */
static uint16_t append_chain(struct buffer *packed, const struct scrubber *scrubber,
			     struct span chain)
{
	struct cursor entries = cursor_over(chain);
	size_t start = packed->size, user_parts = 0, position = 0;
	bool has_strayed = false;

	while (cursor_left(&entries) >= WORD) {
		uint64_t address = cursor_u64(&entries);

		if (address == PERF_CONTEXT_USER && (!user_parts || scrubber->knows_goroutine)) {
			user_parts++;
			position = 0;
			has_strayed = false;
		} else if (user_parts) {
			bool is_code = code_ranges_find(&scrubber->code, address);

			if (position == GOROUTINE_CHAIN_TOP_WORD && user_parts > 1)
				address = is_code ? address : 0;
			else if (position || user_parts > 1)
				has_strayed |= !is_code;
			position++;
		}
		if (!has_strayed)
			buffer_append(packed, &address, WORD);
	}
	return (uint16_t)((packed->size - start) / WORD);
}

static uint16_t append_registers(struct buffer *packed, const struct scrubber *scrubber,
				 uint64_t mask, struct span registers)
{
	struct cursor values = cursor_over(registers);
	uint16_t count = 0;

	for (; mask && cursor_left(&values) >= WORD; mask &= mask - 1, count++) {
		uint64_t value = cursor_u64(&values);
		unsigned number = (unsigned)__builtin_ctzll(mask);

		if (!keeps_register(scrubber, number, value))
			value = 0;
		buffer_append(packed, &value, WORD);
	}
	return count;
}

static size_t word_size(uint64_t register_abi)
{
	return register_abi == PERF_SAMPLE_REGS_ABI_32 ? sizeof(uint32_t) : WORD;
}

static uint16_t append_stack(struct buffer *packed, const struct scrubber *scrubber,
			     struct span stack, size_t step)
{
	const struct scrubber local = *scrubber; /* a copy, which the stores below cannot alias */
	const uint64_t mask = step == WORD ? UINT64_MAX : UINT32_MAX;
	const uint64_t lowest = min_u64(local.code.start ?: UINT64_MAX, local.stack_start);
	uint16_t offsets[STACK_LIMIT / sizeof(uint32_t)], count = 0;
	uint64_t *words = (uint64_t *)buffer_reserve(packed, stack.size / step * WORD);

	for (size_t at = 0; words && at + WORD <= stack.size; at += step) {
		uint64_t word;

		memcpy(&word, stack.data + at, WORD);
		word &= mask;
		if (unlikely(word >= lowest) && is_needed(&local, word)) {
			words[count] = word;
			offsets[count++] = (uint16_t)at;
		}
	}
	packed->size += count * WORD;
	buffer_append(packed, offsets, count * sizeof(*offsets));
	return count;
}

void packed_sample_append(struct buffer *packed, struct sample_kind kind,
			  const struct sample *sample, struct process *process, uint64_t sequence)
{
	struct scrubber scrubber = { .keeps_goroutine = kind.keeps_goroutine,
				     .knows_goroutine = kind.knows_goroutine };
	bool has_own_period = samples_have_own_periods(kind.cause, kind.period);
	size_t start = packed->size;
	struct packed_sample head = {
		.sequence = sequence,
		.time = sample->time,
		.ip = sample->ip,
		.period = has_own_period ? sample->period : kind.period,
		.has_own_period = has_own_period,
		.sample_type = kind.layout.sample_type & SAMPLE_ENCODED_TYPES &
			       ~(uint64_t)(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ADDR),
		.register_mask = kind.layout.user_registers,
		.pid = sample->pid,
		.tid = sample->tid,
		.cpu = sample->cpu,
		.cause = (uint16_t)kind.cause,
		.misc = sample->misc,
		.register_abi = (uint16_t)sample->register_abi,
		.stack_size = (uint16_t)min_u64(sample->stack.size / WORD * WORD, STACK_LIMIT),
		.stack_room = (uint16_t)min_u64(sample->stack_room, STACK_LIMIT),
	};

	if (sample_register(&kind.layout, sample, PERF_REG_X86_SP, &scrubber.stack_start)) {
		process_note_data(process, scrubber.stack_start);
		scrubber.stack_start -= RED_ZONE;
	} else {
		scrubber.stack_start = -LARGEST_STACK;
	}
	scrubber.code = process_code_ranges(process);
	buffer_append_zeros(packed, sizeof(head));
	head.chain_length = append_chain(packed, &scrubber, sample->callchain);
	head.register_count =
		append_registers(packed, &scrubber, head.register_mask, sample->registers);
	head.word_count = append_stack(packed, &scrubber,
				       (struct span){ sample->stack.data, head.stack_size },
				       word_size(head.register_abi));
	buffer_append_zeros(packed, -packed->size % WORD);
	head.size = (uint32_t)(packed->size - start);
	if (!packed->failed)
		memcpy(packed->data + start, &head, sizeof(head));
}

void packed_sample_set_images(struct buffer *packed, const id_list *images)
{
	size_t size = images->count * sizeof(*images->items);

	buffer_append_zeros(packed, -size % WORD);
	buffer_append(packed, images->items, size);
	if (packed->failed)
		return;

	struct packed_sample *sample = (struct packed_sample *)packed->data;

	sample->size = (uint32_t)packed->size;
	sample->image_count = (uint16_t)images->count;
}

uint64_t packed_sample_user_ip(const struct packed_sample *sample)
{
	const uint64_t bit = UINT64_C(1) << PERF_REG_X86_IP;
	int index = __builtin_popcountll(sample->register_mask & (bit - 1));

	if ((sample->register_mask & bit) && index < sample->register_count)
		return packed_sample_values(sample)[sample->chain_length + index];
	return is_kernel_address(sample->ip) ? 0 : sample->ip;
}

int packed_samples_list_images(struct error *err, const struct buffer *packed, struct map *ret)
{
	for (const struct packed_sample *sample = NULL;
	     (sample = packed_sample_next(packed, sample));) {
		for (size_t i = 0; i < sample->image_count; i++) {
			if (map_put(err, ret, packed_sample_images(sample)[i], 1) < 0)
				return -1;
		}
	}
	return 0;
}

static void encode(struct buffer *records, const struct packed_sample *packed)
{
	const uint64_t *chain = packed_sample_values(packed);
	const uint64_t *registers = chain + packed->chain_length;
	const uint64_t *words = registers + packed->register_count;
	const uint16_t *offsets = (const uint16_t *)(words + packed->word_count);
	uint8_t stack[STACK_LIMIT];
	struct sample sample = {
		.misc = packed->misc,
		.pid = packed->pid,
		.tid = packed->tid,
		.cpu = packed->cpu,
		.ip = packed->ip,
		.time = packed->time,
		.period = packed->period,
		.callchain = { (const uint8_t *)chain, packed->chain_length * WORD },
		.register_abi = packed->register_abi,
		.registers = { (const uint8_t *)registers, packed->register_count * WORD },
		.stack = { stack, packed->stack_size },
		.stack_room = packed->stack_room,
	};

	memset(stack, 0, packed->stack_size);
	for (size_t i = 0; i < packed->word_count; i++)
		memcpy(stack + offsets[i], &words[i], word_size(packed->register_abi));
	sample_encode(records, packed->sample_type, &sample);
}

static uint64_t period_of_kind(const struct packed_sample *sample)
{
	return sample->has_own_period ? 0 : sample->period;
}

static int compare_kinds(const struct packed_sample *a, const struct packed_sample *b)
{
	return compare_u64(a->cause, b->cause) ?: compare_u64(period_of_kind(a), period_of_kind(b)) ?: compare_u64(a->sample_type, b->sample_type) ?: compare_u64(a->register_mask, b->register_mask);
}

static int compare_samples(const void *left, const void *right)
{
	const struct packed_sample *a = *(const void *const *)left,
				   *b = *(const void *const *)right;

	return compare_kinds(a, b) ?: compare_u64(a->time, b->time) ?: compare_u64(a->sequence, b->sequence);
}

int packed_samples_expand(struct error *err, struct span packed,
			  int (*take)(struct error *err, void *context,
				      const struct capture_item *item),
			  void *context)
{
	const struct buffer all = { .data = (uint8_t *)packed.data, .size = packed.size };
	AUTO(array_free) ARRAY(const struct packed_sample *) sorted = { 0 };
	AUTO(buffer_free) struct buffer records = { 0 };

	for (const struct packed_sample *sample = NULL;
	     (sample = packed_sample_next(&all, sample));) {
		if (ARRAY_PUSH(err, &sorted, sample) < 0)
			return -1;
	}
	ARRAY_SORT(&sorted, compare_samples);
	for (size_t i = 0; i < sorted.count; i++) {
		const struct packed_sample *sample = sorted.items[i];

		encode(&records, sample);
		if (records.size < ITEM_SIZE && i + 1 < sorted.count &&
		    compare_kinds(sample, sorted.items[i + 1]) == 0)
			continue;

		struct capture_item item = {
			CAPTURE_SAMPLES, .samples = { sample->cause,
						      period_of_kind(sample),
						      { sample->sample_type,
							.user_registers = sample->register_mask },
						      buffer_span(&records) }
		};

		if (buffer_check(err, &records) < 0 || take(err, context, &item) < 0)
			return -1;
		records.size = 0;
	}
	return 0;
}
