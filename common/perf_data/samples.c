#include "common/perf_data/samples.h"

#include "common/perf_data/format.h"

/* Small enough that the records are still in the CPU's cache when they are unwound. */
#define ITEM_SIZE (128 * KIB)
/* With the other fields, a record must stay under 64 KiB. */
#define CHAIN_LIMIT 8000

struct chain {
	size_t count;
	uint64_t entries[CHAIN_LIMIT];
};

static void chain_add(struct chain *chain, uint64_t entry)
{
	if (chain->count < CHAIN_LIMIT)
		chain->entries[chain->count++] = entry;
}

/* Later stages know the kernel's addresses by their top bit, so a 32-bit kernel's are extended. */
static uint64_t kernel_address(uint64_t address)
{
	return address && address <= UINT32_MAX ? address | ~(uint64_t)UINT32_MAX : address;
}

/* Adds what comes before the user's part. Returns the mark that begins that part, or 0. */
static uint64_t add_kernel_part(struct chain *chain, struct cursor *entries)
{
	bool is_in_kernel = false;

	while (cursor_left(entries)) {
		uint64_t entry = cursor_u64(entries);

		if (entry == PERF_CONTEXT_USER || entry == PERF_CONTEXT_DEFERRED)
			return entry;
		if (entry >= (uint64_t)PERF_CONTEXT_MAX)
			is_in_kernel = entry == PERF_CONTEXT_KERNEL;
		chain_add(chain, is_in_kernel ? kernel_address(entry) : entry);
	}
	return 0;
}

/* With `--call-graph fp,defer`, the kernel walks the user's stack on its return to user space, and
 * writes it in a record of its own. */
static struct cursor deferred_part(const struct perf_index *index, uint64_t cookie)
{
	uint64_t number = map_get(&index->deferred_numbers, cookie);

	return cursor_over(number ? index->deferred_chains.items[number - 1] : NO_BYTES);
}

/* The records are of calls, innermost first. A call chain has return addresses, each of which is
 * named by the byte before it. So the call's address plus one stands for it. */
static void add_lbr_calls(struct chain *chain, struct span branches, uint64_t user_ip)
{
	struct cursor records = cursor_over(branches);
	struct perf_branch_entry call;

	if (user_ip)
		chain_add(chain, user_ip);
	while (cursor_read(&records, &call, sizeof(call)) && call.from &&
	       !is_kernel_address(call.from)) {
		if (!user_ip)
			chain_add(chain, user_ip = call.to);
		chain_add(chain, call.from + 1);
	}
}

static void build_chain(struct chain *chain, const struct perf_index *index,
			const struct perf_event_attr *attr, const struct sample *sample)
{
	struct cursor entries = cursor_over(sample->callchain);

	chain->count = 0;
	uint64_t mark = add_kernel_part(chain, &entries);

	if (mark == PERF_CONTEXT_DEFERRED)
		entries = deferred_part(index, cursor_u64(&entries));
	if (mark || has_lbr_stacks(attr))
		chain_add(chain, PERF_CONTEXT_USER);
	if (has_lbr_stacks(attr)) {
		add_lbr_calls(chain, sample->branches,
			      is_kernel_address(sample->ip) ? cursor_u64(&entries) : sample->ip);
		return;
	}
	while (cursor_left(&entries))
		chain_add(chain, cursor_u64(&entries));
}

static struct capture_samples describe(const struct perf_index *index, enum sample_cause use,
				       const struct perf_event_attr *attr)
{
	const uint64_t copied = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_CPU |
				PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
				PERF_SAMPLE_STACK_USER;
	struct capture_samples samples = {
		.cause = use,
		.layout = { (attr->sample_type & copied) | PERF_SAMPLE_TIME,
			    .user_registers = attr->sample_regs_user },
	};

	if (use == SAMPLE_TIMER && !index->has_own_periods)
		samples.period = index->info.sample_period;
	if (samples_have_own_periods(samples.cause, samples.period))
		samples.layout.sample_type |= PERF_SAMPLE_PERIOD;
	if (has_lbr_stacks(attr))
		samples.layout.sample_type |= PERF_SAMPLE_CALLCHAIN;
	return samples;
}

int perf_samples_next(struct error *err, const struct perf_index *index, size_t *next,
		      struct buffer *records, struct capture_samples *ret)
{
	const struct perf_sample_entry *first = &index->samples.items[*next];
	const struct perf_event_attr *attr = &index->events.all.items[first->taker].attr;
	struct chain chain;

	*ret = describe(index, index->events.all.items[first->event].use, attr);
	records->size = 0;
	for (const struct perf_sample_entry *entry = first;
	     *next < index->samples.count && entry->event == first->event &&
	     entry->taker == first->taker && records->size < ITEM_SIZE;
	     entry++, ++*next) {
		struct sample sample = perf_sample_at(index, entry);

		if ((sample.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL)
			sample.ip = kernel_address(sample.ip);
		build_chain(&chain, index, attr, &sample);
		sample.callchain = (struct span){ (const uint8_t *)chain.entries,
						  chain.count * sizeof(*chain.entries) };
		sample.time = entry->time;
		sample.period = entry->period;
		sample_encode(records, ret->layout.sample_type, &sample);
	}
	ret->records = buffer_span(records);
	return buffer_check(err, records);
}
