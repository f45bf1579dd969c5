/* Pairs the ends of spans at the probes, and reports the slow spans and a random sample of the
 * others to the recorder. */
#pragma once

#include "pt-record/bpf/kernel/stacks.h"
#include "pt-record/spans/pairing.h"

#define TIME_BETWEEN_REPORTS (10 * MS)

SIZED_MAP(table, BPF_MAP_TYPE_ARRAY, uint32_t, struct span_table, BPF_F_MMAPABLE);
SIZED_MAP(strings, BPF_MAP_TYPE_ARRAY, uint32_t, struct argument_string, BPF_F_MMAPABLE);
SIZED_MAP(probes, BPF_MAP_TYPE_HASH, uint64_t, struct probe, 0);
SIZED_MAP(returns, BPF_MAP_TYPE_LRU_HASH, uint64_t, struct return_step, 0);

/* A hit, and all that is known of it. */
struct visit {
	struct probe_hit hit;
	uint64_t registers[GPR_COUNT], address;
	bool is_breakpoint, is_32_bit;
};

INLINE uint64_t read_return_address(uint64_t slot, bool is_32_bit)
{
	return is_32_bit ? read_word(slot) >> 32 : read_word(slot);
}

PAIRING bool has_lost_return_address(const struct open_span *span)
{
	uint64_t slot = span->kind == SPAN_GO_CALL
				? read_word(span->goroutine + GO_STACK_TOP) - span->depth
				: span->slot;
	uint64_t word = read_word(slot);

	return word != span->return_address && word >> 32 != span->return_address;
}

INLINE struct open_span *span_with_number(uint32_t number)
{
	struct span_table *spans = element(&table, 0);

	return spans ? span_numbered(spans, number) : NULL;
}

INLINE struct open_span *span_of(uint64_t key)
{
	struct span_table *spans = key ? element(&table, 0) : NULL;
	struct open_span *span = spans ? span_find(spans, key) : NULL;

	return span && span->start ? span : NULL;
}

INLINE bool find_pairing(struct pairing *ret, struct followed_thread *thread)
{
	struct kernel_state *shared = element(&state, 0);
	struct cpu_state *cpu = element(&cpus, bpf_get_smp_processor_id());
	struct span_table *spans = element(&table, 0);

	if (!shared || !cpu || !spans || !thread)
		return false;
	*ret = (struct pairing){ spans, &cpu->counts, shared->threshold, thread->latest_span,
				 &thread->turns };
	return true;
}

/* ---- Starts */

APART int read_argument(struct argument_values *ret, const struct probe *probe,
			const struct visit *visit, uint64_t number)
{
	if (!ret || !probe || !visit || number >= ARGUMENT_LIMIT)
		return 0;

	const struct operand *operand = &probe->arguments[number];
	uint64_t word = operand->value, source = operand->general_register;

	ret->values[number] = 0;
	if (operand->kind == OPERAND_UNKNOWN || visit->is_32_bit)
		return 0;
	__asm__ volatile("" : "+r"(source));
	if (operand->kind != OPERAND_CONSTANT)
		word += visit->registers[source % GPR_COUNT];
	if (operand->kind == OPERAND_MEMORY &&
	    bpf_probe_read_user(&word, sizeof(word), (void *)word) < 0)
		return 0;
	ret->values[number] = operand_narrow(operand, word);
	ret->known |= 1 << number;
	return 0;
}

APART int read_string(struct argument_string *ret, const struct argument_values *arguments,
		      uint64_t number)
{
	if (!ret || !arguments || number >= ARGUMENT_LIMIT)
		return 0;

	const void *address = (void *)arguments->values[number];
	uint64_t next = number + 1;

	if (!arguments->strings_have_lengths) {
		ret->is_read = bpf_probe_read_user_str(ret->text, sizeof(ret->text), address) > 0;
		return 0;
	}
	__asm__ volatile("" : "+r"(next));

	uint64_t length = next < ARGUMENT_LIMIT ? arguments->values[next] : 0;

	__asm__ volatile("" : "+r"(length));
	if (length > sizeof(ret->text) - 1)
		length = sizeof(ret->text) - 1;
	__asm__ volatile("" : "+r"(length));
	ret->is_read = bpf_probe_read_user(ret->text, length, address) == 0;
	ret->text[length] = '\0';
	return 0;
}

INLINE void describe_start(struct open_span *span, const struct probe *probe,
			   const struct visit *visit)
{
	span->site = visit->hit.site;
	span->function = visit->address - probe->function_offset;
	span->cpu = bpf_get_smp_processor_id();
	span->may_tail_call = probe->may_tail_call;
	span->arguments.known = 0;
	span->arguments.strings_have_lengths = probe->strings_have_lengths;
	UNROLLED
	for (uint64_t i = 0; i < ARGUMENT_LIMIT; i++) {
		if (settings.wanted_arguments >> i & 1)
			read_argument(&span->arguments, probe, visit, i);
	}
}

INLINE void report_return(const struct open_span *span, uint64_t now)
{
	struct return_record *record = bpf_ringbuf_reserve(&span_ring, sizeof(*record), 0);
	uint64_t on_page = STACK_PAGE - span->slot % STACK_PAGE;

	if (!record)
		return;
	fill_head(&record->head, RECORD_RETURN, (struct ids){ span->pid, span->tid }, now);
	record->site = span->site;
	__asm__ volatile("" : "+r"(on_page));
	if (bpf_probe_read_user(record->stack, sizeof(record->stack), (void *)span->slot) < 0 &&
	    on_page <= sizeof(record->stack))
		bpf_probe_read_user(record->stack, on_page, (void *)span->slot);
	record->stack[0] = span->return_address;
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

INLINE struct return_step *follow_return(struct return_step *step, uint64_t *key, uint64_t *slot)
{
	if (!step || !step->next_slot)
		return step;
	*slot += step->next_slot;
	*key = return_key(*key, read_word(*slot));
	return bpf_map_lookup_elem(&returns, key);
}

/* Whether the call's return will hit a probe. If not, asks the recorder for one. */
APART int is_return_watched(const struct open_span *span, uint64_t layout, uint64_t now)
{
	if (!span)
		return false;

	uint64_t key = return_key(layout, span->return_address), slot = span->slot;
	struct return_step *step = bpf_map_lookup_elem(&returns, &key);

	_Static_assert(MOST_RETURN_STEPS == 4, "clang will not unroll this as a loop");
	step = follow_return(follow_return(follow_return(step, &key, &slot), &key, &slot), &key,
			     &slot);
	if (step && (step->is_watched || now < step->reported_at + TIME_BETWEEN_REPORTS))
		return step->is_watched;
	if (step)
		step->reported_at = now;
	if (step ||
	    bpf_map_update_elem(&returns, &key, &(struct return_step){ now }, BPF_NOEXIST) == 0)
		report_return(span, now);
	return false;
}

APART int complete_span(uint32_t number, const struct followed_thread *thread,
			const struct probe *probe, const struct visit *visit)
{
	const struct kernel_state *shared = element(&state, 0);
	struct open_span *span = span_with_number(number);

	if (!span || !thread || !probe || !visit || !shared)
		return 0;
	describe_start(span, probe, visit);
	span->is_sampled = bpf_get_prandom_u32() <= shared->sampled_below;
	UNROLLED
	for (uint32_t i = 0; i < ARGUMENT_LIMIT; i++) {
		if (i < settings.string_count)
			read_string(element(&strings, span->index * settings.string_count + i),
				    &span->arguments, settings.string_arguments[i]);
	}

	bool is_watched = !span_is_call(span) ||
			  (probe->has_watched_returns && (visit->is_breakpoint || !shared->is_hot));

	if (!is_watched || (span_is_call(span) && shared->learns_returns && !visit->is_breakpoint))
		is_watched |= is_return_watched(span, visit->is_breakpoint ? 0 : thread->layout,
						visit->hit.time);
	/* Read the clock again, so that the span includes little of this program's own time. */
	span_open(span, bpf_ktime_get_ns(), is_watched ? 0 : NEVER_WATCHED);
	return 0;
}

/* Returns the number of the new span, or 0. The caller completes the span, because a chain of BPF
 * calls has only 512 bytes of stack. */
APART uint32_t start_span(struct followed_thread *thread, const struct probe *probe,
			  const struct visit *visit)
{
	struct pairing pairing;

	if (!probe || !visit || !find_pairing(&pairing, thread))
		return 0;

	struct open_span *span = pair_start(&pairing, &visit->hit);

	if (!span)
		return 0;
	thread->latest_span = pairing.latest;
	if (probe->is_stepped)
		count(&pairing.counts->totals.stepped_starts, 1);
	return span->index + 1;
}

/* ---- Ends and reports */

/* Returns the number of the span that was timed, or 0. */
APART uint32_t end_span(struct followed_thread *thread, const struct visit *visit)
{
	struct pairing pairing;
	struct open_span *span =
		visit && find_pairing(&pairing, thread) ? pair_end(&pairing, &visit->hit) : NULL;

	return span ? span->index + 1 : 0;
}

INLINE struct span_record *reserve_span(const struct probe_hit *hit)
{
	struct span_record *record = bpf_ringbuf_reserve(
		&span_ring, sizeof(*record) + settings.string_count * sizeof(*record->strings), 0);

	if (record)
		fill_head(&record->head, RECORD_SPAN, (struct ids){ hit->pid, hit->tid },
			  hit->time);
	return record;
}

/* NULL if the budget for such stacks is spent. */
INLINE struct stack_record *take_hit_stack(void *context, struct kernel_state *shared,
					   struct ids ids, uint64_t now)
{
	return may_spend(&shared->hit_budget, now, MS, 100)
		       ? take_stack(context, STACK_HIT, ids, now)
		       : NULL;
}

INLINE void send_hit_stack(void *context, struct kernel_state *shared, const struct visit *visit)
{
	const struct probe_hit *hit = &visit->hit;
	struct stack_record *stack =
		take_hit_stack(context, shared, (struct ids){ hit->pid, hit->tid }, hit->time);

	if (!stack)
		return;
	stack->address = visit->address;
	send_stack(stack);
}

/* Half of the ring is kept for slow spans. */
INLINE bool is_worth_reporting(const struct open_span *span, bool is_slow)
{
	return is_slow || (span->is_sampled && !is_fuller_than(&span_ring, 4));
}

/* This and report_span return whether the ring had room. */

APART int report_hit(const struct probe *probe, const struct visit *visit)
{
	struct span_record *record = probe && visit ? reserve_span(&visit->hit) : NULL;

	if (!record)
		return false;
	record->span =
		(struct open_span){ visit->hit.time, .pid = visit->hit.pid, .tid = visit->hit.tid };
	describe_start(&record->span, probe, visit);
	UNROLLED
	for (uint32_t i = 0; i < ARGUMENT_LIMIT; i++) {
		if (i < settings.string_count)
			read_string(&record->strings[i], &record->span.arguments,
				    settings.string_arguments[i]);
	}
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
	return true;
}

APART int report_span(const struct open_span *span, const struct probe_hit *end, bool is_slow)
{
	struct span_record *record = span && end ? reserve_span(end) : NULL;

	if (!record)
		return false;
	bpf_probe_read_kernel(&record->span, sizeof(record->span), span);
	UNROLLED
	for (uint32_t i = 0; i < ARGUMENT_LIMIT; i++) {
		if (i < settings.string_count)
			bpf_probe_read_kernel(
				&record->strings[i], sizeof(*record->strings),
				element(&strings, span->index * settings.string_count + i));
	}
	bpf_ringbuf_submit(record, wake_flag(&span_ring, is_slow));
	return true;
}

/* ---- Hits */

APART int describe_hit(struct visit *visit, const struct probe *probe)
{
	const struct saved_registers *saved = registers_of(bpf_get_current_task_btf());

	if (!visit || !probe)
		return 0;

	struct probe_hit *hit = &visit->hit;

	order_registers(visit->registers, saved);
	visit->is_32_bit = saved->cs == USER32_CS;
	hit->kind = probe->kind;
	hit->site = visit->address - probe->site_offset;
	hit->is_in_go = probe->is_in_go;
	hit->may_be_repeat = !visit->is_breakpoint | probe->jumps_back;
	hit->is_exact = visit->is_breakpoint && probe->kind == PROBE_RETURN_ADDRESS;
	hit->slot = visit->registers[GPR_SP] + probe->slot_offset;
	hit->goroutine = visit->registers[GPR_GOROUTINE];
	hit->saved = registers_hash_saved(visit->registers);
	if (probe->kind == PROBE_GO_RECOVERY) {
		uint64_t saved_registers = read_word(visit->registers[GPR_SP]);

		hit->goroutine = saved_registers - GO_SAVED_STACK_POINTER;
		hit->slot = read_word(saved_registers) - sizeof(uint64_t);
	}
	if (visit->is_32_bit && !hit->is_exact)
		hit->slot -= sizeof(uint32_t);
	hit->return_address = visit->address;
	if (!hit->is_exact && probe->kind != PROBE_FROM && probe->kind != PROBE_UNTIL)
		hit->return_address = read_return_address(hit->slot, visit->is_32_bit);
	hit->depth = hit->is_in_go ? read_word(hit->goroutine + GO_STACK_TOP) - hit->slot : 0;
	return 0;
}

/* Reads the argument that --key names. False if it cannot be read. */
APART int read_key(struct visit *visit, const struct probe *probe)
{
	struct argument_values arguments = {};

	if (!visit || !probe)
		return false;

	uint64_t number = settings.key_arguments[probe->kind == PROBE_UNTIL];

	read_argument(&arguments, probe, visit, number);
	__asm__ volatile("" : "+r"(number));
	visit->hit.key = number < ARGUMENT_LIMIT ? arguments.values[number] : 0;
	visit->hit.has_key = true;
	return arguments.known != 0;
}

INLINE bool may_start(const struct kernel_state *shared, const struct followed_thread *thread,
		      const struct probe *probe, const struct visit *visit)
{
	return visit->is_breakpoint == shared->uses_breakpoints &&
	       (!probe->layout || probe->layout == thread->layout) &&
	       probe->phase != (shared->is_hot ? PHASE_COLD : PHASE_HOT);
}

INLINE void visit_end(void *context, struct kernel_state *shared, struct span_totals *totals,
		      struct followed_thread *thread, struct probe *probe,
		      const struct visit *visit)
{
	struct span_table *spans = element(&table, 0);
	struct open_span *span = spans ? span_numbered(spans, end_span(thread, visit)) : NULL;

	if (!span && probe->kind == PROBE_RETURN_ADDRESS && !visit->is_breakpoint) {
		count(&totals->stray_hits, 1);
		probe->stray_hits++;
	}
	if (!span)
		return;

	bool is_slow = visit->hit.time - span->start >= shared->threshold;

	/* A worker's stack shows which of its calls were the span's. */
	if (is_slow &&
	    (settings.keeps_return_stacks || (settings.has_key && settings.takes_samples)))
		send_hit_stack(context, shared, visit);
	if (is_worth_reporting(span, is_slow) && !report_span(span, &visit->hit, is_slow))
		count(&totals->unreported, is_slow);
	span_release(spans, span);
}

INLINE int visit_probe(void *context, uint64_t cookie)
{
	struct visit visit = { .hit.time = bpf_ktime_get_ns(), .is_breakpoint = !cookie };
	struct task_struct *task = bpf_get_current_task_btf();
	struct ids ids = ids_of(task);
	struct followed_thread *thread = thread_of(task, ids);
	struct kernel_state *shared = element(&state, 0);
	struct cpu_state *cpu = element(&cpus, bpf_get_smp_processor_id());

	if (!thread || !shared || !cpu)
		return 0;
	visit.address = registers_of(task)->ip;
	visit.hit.pid = ids.pid;
	visit.hit.tid = ids.tid;

	struct probe *probe =
		bpf_map_lookup_elem(&probes, &(uint64_t){ cookie ?: visit.address })
			?: bpf_map_lookup_elem(&probes, &(uint64_t){ ANY_RETURN_ADDRESS });
	struct span_totals *totals = &cpu->counts.totals;

	if (!probe)
		return 0;
	count(probe->is_stepped ? &totals->stepped_hits : &totals->hits, 1);
	describe_hit(&visit, probe);
	if (settings.has_key && !read_key(&visit, probe)) {
		count(&totals->lost, probe->kind == PROBE_FROM);
	} else if (probe->kind > PROBE_FROM) {
		visit_end(context, shared, totals, thread, probe, &visit);
	} else if (!may_start(shared, thread, probe, &visit)) {
		return 0;
	} else if (probe->kind != PROBE_HIT) {
		complete_span(start_span(thread, probe, &visit), thread, probe, &visit);
	} else {
		send_hit_stack(context, shared, &visit);
		count(&totals->unreported, !report_hit(probe, &visit));
	}
	return 0;
}

SEC("uprobe") int on_uprobe(void *context)
{
	return visit_probe(context, bpf_get_attach_cookie(context));
}

/* Returning 0 keeps the hit from becoming a perf sample. */
SEC("perf_event") int on_breakpoint(void *context)
{
	return visit_probe(context, 0);
}
