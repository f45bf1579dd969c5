#include "pt-decode/samples/unwinder.h"

#include "pt-decode/samples/prologue.h"

/* As many return addresses as fit the largest stack copy. */
#define FRAME_LIMIT 8192
#define STACK_ALIGNMENT 16

/* The state of unwinding one sample. */
struct unwinding {
	struct error *err;
	struct unwinder *unwinder;
	struct code_scope scope;
	size_t first_user_frame;
	bool is_whole;
	bool has_run_out; /* the stack copy ended, in a frame that could have been unwound */
	struct unwind_rule last_rule; /* of the outermost user frame so far */
	bool has_stack_copy; /* also if one was asked for and the kernel could read none of it */
	/* The rest of the kernel's frame-pointer chain, beyond the frames so far. */
	struct cursor chain;

	/* Of Go programs. common/perf/sample.h says what the recorder adds to their samples. */
	bool has_goroutine_chain;
	struct cursor goroutine_chain;
	bool runs_go; /* the thread is in Go code, or in the vDSO called from Go */
	uint64_t goroutine; /* R14 in the innermost Go frame */
	unsigned go_roles; /* a bit for each enum go_role that a frame has */
};

void unwinder_deinit(struct unwinder *unwinder)
{
	frame_sites_deinit(&unwinder->sites);
	array_free(&unwinder->frames);
}

static const struct frame_site *site_of(const struct unwinding *unwinding, uint32_t id)
{
	return &unwinding->unwinder->sites.by_id.items[id];
}

static int find_site(struct unwinding *unwinding, uint64_t address, bool is_return_address,
		     uint32_t *ret)
{
	return frame_sites_find(unwinding->err, &unwinding->unwinder->sites, &unwinding->scope,
				address, is_return_address, ret);
}

static int find_rule(struct unwinding *unwinding, uint32_t site, struct unwind_rule *ret)
{
	return frame_sites_rule(unwinding->err, &unwinding->unwinder->sites, site, ret);
}

static size_t user_frame_count(const struct unwinding *unwinding)
{
	return unwinding->unwinder->frames.count - unwinding->first_user_frame;
}

static int add_frame(struct unwinding *unwinding, uint32_t site)
{
	return ARRAY_PUSH(unwinding->err, &unwinding->unwinder->frames,
			  (struct unwound_frame){
				  site, site_of(unwinding, site)->is_call ? STACK_FRAME_CALL : 0 });
}

static bool has_go_role(const struct unwinding *unwinding, enum go_role role)
{
	return unwinding->go_roles >> role & 1;
}

static bool has_go_frames(const struct unwinding *unwinding)
{
	return unwinding->go_roles & ~(1u << GO_NONE);
}

/* A signal trampoline gets no frame of its own. It marks the frame inside it as a signal
 * handler's. */
static int add_user_frame(struct unwinding *unwinding, uint32_t site, struct unwind_rule *rule)
{
	if (find_rule(unwinding, site, rule) < 0)
		return -1;
	if (!has_go_frames(unwinding) && rule->go_role)
		unwinding->runs_go =
			!user_frame_count(unwinding) || rule->go_role == GO_BORROWS_STACK;
	unwinding->go_roles |= 1u << rule->go_role;
	unwinding->last_rule = *rule;
	if (!rule->is_signal_trampoline || !user_frame_count(unwinding))
		return add_frame(unwinding, site);
	ARRAY_LAST(&unwinding->unwinder->frames).flags |= STACK_FRAME_SIGNAL;
	return 0;
}

/* Takes the addresses between the next such PERF_CONTEXT_* mark and the mark after it. False if
 * there is no such mark. */
static bool take_callchain_part(struct cursor *chain, uint64_t context, struct cursor *ret)
{
	bool is_found = false;

	while (!is_found && cursor_left(chain))
		is_found = cursor_u64(chain) == context;
	struct cursor rest = *chain;
	size_t count = 0;

	while (cursor_left(&rest) && cursor_u64(&rest) < (uint64_t)PERF_CONTEXT_MAX)
		count++;
	*ret = cursor_over(cursor_span(chain, count * sizeof(uint64_t)));
	return is_found;
}

static int add_kernel_frames(struct unwinding *unwinding, const struct sample *sample)
{
	struct cursor parts = cursor_over(sample->callchain), chain;
	uint32_t site;

	take_callchain_part(&parts, PERF_CONTEXT_KERNEL, &chain);
	if (!cursor_left(&chain) && is_kernel_address(sample->ip))
		chain = cursor_over(SPAN_OF(sample->ip));
	if (cursor_left(&chain) &&
	    frame_sites_scope(unwinding->err, &unwinding->unwinder->sites, UNKNOWN_ID, sample->time,
			      &unwinding->scope) < 0)
		return -1;
	while (cursor_left(&chain)) {
		uint64_t address = cursor_u64(&chain);

		if (!is_kernel_address(address))
			break;
		if (find_site(unwinding, address, unwinding->unwinder->frames.count, &site) < 0 ||
		    add_frame(unwinding, site) < 0)
			return -1;
	}
	return 0;
}

static uint64_t function_start(const struct frame_site *found)
{
	const struct code_address *at = &found->site;

	return at->function ? at->address - (at->link_address - at->function->start) : 0;
}

/* Gives 0 unless the word at that stack address follows a call in mapped code. */
static int find_call_at(struct unwinding *unwinding, const struct machine *machine, uint64_t slot,
			uint32_t *ret)
{
	uint64_t word;

	*ret = 0;
	if (!machine_read(machine, slot, &word) || !space_find(unwinding->scope.space, word))
		return 0;
	if (find_site(unwinding, word, true, ret) < 0)
		return -1;
	if (site_of(unwinding, *ret)->evidence < CALL_PRESENT)
		*ret = 0;
	return 0;
}

/* A call through a bad pointer faults at its target, with the return address on top of the stack.
 * The ABI's stack alignment distinguishes that from a return to a bad address, which leaves nothing
 * there. */
static int is_after_wild_call(struct unwinding *unwinding, uint32_t site,
			      const struct machine *machine)
{
	uint64_t stack_pointer = machine->registers[REGISTER_SP];
	uint32_t call;

	if (site_of(unwinding, site)->site.image || site_of(unwinding, site)->is_call ||
	    stack_pointer % STACK_ALIGNMENT != sizeof(uint64_t))
		return 0;
	return find_call_at(unwinding, machine, stack_pointer, &call) < 0 ? -1 : call != 0;
}

/* A function with no frame of its own may have its return address on top of the stack. */
static int correct_for_leaf(struct unwinding *unwinding, const struct machine *machine,
			    struct unwind_rule *rule)
{
	uint32_t call;

	if (find_call_at(unwinding, machine, machine->registers[REGISTER_SP], &call) < 0)
		return -1;
	if (call && site_of(unwinding, call)->evidence == CALL_PRESENT)
		*rule = (struct unwind_rule){ .kind = RULE_FRAME_SIZE };
	return 0;
}

/* A stack that was read from /proc has no %rbp, so look for the return address above it. That is
 * where the prologue says, or further up. Further up, only a direct call of this function is
 * accepted, since older calls leave stale addresses behind. */
static int recover_frame_pointer(struct unwinding *unwinding, uint32_t site,
				 struct machine *machine)
{
	const uint64_t word = sizeof(uint64_t), start = function_start(site_of(unwinding, site));
	uint64_t first = machine->registers[REGISTER_SP] +
			 prologue_frame_size(&site_of(unwinding, site)->site);
	uint32_t call;

	for (uint64_t at = first; at - machine->stack_address < machine->stack.size; at += word) {
		if (find_call_at(unwinding, machine, at + word, &call) < 0)
			return -1;
		if (call && (at == first || (start && site_of(unwinding, call)->callee == start))) {
			machine->registers[REGISTER_BP] = at;
			machine->known |= 1u << REGISTER_BP;
			return 0;
		}
	}
	return 0;
}

/* Returns 1 if `caller`, which the rule of `callee` led to, can be believed. */
static int is_plausible(struct unwinding *unwinding, uint32_t callee,
			const struct unwind_rule *rule, uint32_t caller)
{
	const struct frame_site *found = site_of(unwinding, caller);
	struct unwind_rule next;

	if (!found->site.image)
		return 0;
	/* In these cases the frame pointer was an outer frame's, and following it has skipped
	 * callers. */
	if (rule->kind == RULE_FRAME_POINTER &&
	    (found->evidence == CALL_INTO_TABLE ||
	     (rule->lacks_frame && found->callee &&
	      found->callee != function_start(site_of(unwinding, callee)))))
		return 0;
	if (found->evidence != CALL_ABSENT || rule->is_hook)
		return 1;
	/* Return addresses that no call pushed: the kernel's, Go's, and makecontext's. */
	if (find_rule(unwinding, caller, &next) < 0)
		return -1;
	return next.is_signal_trampoline || next.kind == RULE_OUTERMOST ||
	       /* V8 and HotSpot push those of their own stubs when they deoptimise. */
	       next.kind == RULE_FRAME_POINTER;
}

static void note_extent(struct unwinder *unwinder, const struct machine *machine, bool is_innermost)
{
	uint64_t stack_pointer = machine->registers[REGISTER_SP];

	if (is_innermost)
		unwinder->stack_low = stack_pointer;
	if (is_innermost || stack_pointer - machine->stack_address <= machine->stack.size)
		unwinder->stack_high = stack_pointer + 1;
}

static bool has_reached_goroutine(const struct unwinding *unwinding)
{
	return unwinding->last_rule.go_role == GO_SAVES_GOROUTINE &&
	       cursor_left(&unwinding->goroutine_chain);
}

static bool table_denies_frame_pointer(const struct unwind_rule *rule)
{
	return rule->kind == RULE_TABLE && !rule->keeps_frame_pointer;
}

/* Returns 1 if the callchain's next address can be believed. After a function that keeps no frame
 * pointer, the address belongs to an outer frame at best. If the sample has only the chain, as from
 * `perf record -g`, it is accepted provided that it leads back into code that keeps frame
 * pointers. */
static int may_follow(struct unwinding *unwinding, uint32_t caller)
{
	const struct unwind_rule *rule = &unwinding->last_rule;
	uint32_t callee = ARRAY_LAST(&unwinding->unwinder->frames).site;
	struct unwind_rule next;

	if (!site_of(unwinding, caller)->site.image)
		return 0;
	if (rule->go_role)
		return 1;
	if (unwinding->has_stack_copy)
		return rule->keeps_frame_pointer ? is_plausible(unwinding, callee, rule, caller)
						 : 0;
	if (!table_denies_frame_pointer(rule))
		return 1;
	if (find_rule(unwinding, caller, &next) < 0)
		return -1;
	if (table_denies_frame_pointer(&next) && !next.starts_thread)
		return 0;
	return is_plausible(unwinding, callee, rule, caller);
}

/* The kernel followed frame pointers, and took whatever it found for return addresses. */
static int follow_callchain(struct unwinding *unwinding, struct cursor chain)
{
	struct unwind_rule rule = { .kind = RULE_UNKNOWN };
	uint32_t site;

	while (cursor_left(&chain) && rule.kind != RULE_OUTERMOST &&
	       !has_reached_goroutine(unwinding)) {
		bool was_preempted = rule.go_role && rule.caller_was_interrupted;
		bool is_return_address = user_frame_count(unwinding) && !was_preempted;

		if (find_site(unwinding, cursor_u64(&chain), is_return_address, &site) < 0)
			return -1;
		int is_believed = user_frame_count(unwinding) ? may_follow(unwinding, site) : 1;

		if (is_believed <= 0)
			return is_believed;
		if (add_user_frame(unwinding, site, &rule) < 0)
			return -1;
		unwinding->is_whole = rule.kind == RULE_OUTERMOST || rule.starts_thread;
		/* Frame pointers pass over the caller of a function that has no frame. */
		if (was_preempted && !rule.frame_size)
			break;
	}
	return 0;
}

/* The callchain keeps step with the unwinding of the copy. It has one address for each frame that
 * changed %rbp. If that is not the frame's return address, %rbp held something else, and the chain
 * has strayed. At a uprobe, Linux 6.12 adds the return address of a function that has no frame yet.
 */
static void advance_callchain(struct unwinding *unwinding, const struct machine *machine,
			      uint64_t callee_frame_pointer, bool is_innermost)
{
	struct cursor rest = unwinding->chain;
	bool agrees = cursor_u64(&rest) == machine->registers[REGISTER_IP];

	if (machine->registers[REGISTER_BP] != callee_frame_pointer)
		unwinding->chain = agrees ? rest : cursor_over(NO_BYTES);
	else if (is_innermost && agrees)
		unwinding->chain = rest;
}

/* Where the copy lacks a return address, the callchain has it if that frame keeps a frame pointer.
 */
static int extend_by_callchain(struct unwinding *unwinding)
{
	struct unwinder *unwinder = unwinding->unwinder;
	size_t count = unwinder->frames.count;

	if (unwinding->is_whole || !unwinding->last_rule.keeps_frame_pointer)
		return 0;
	if (follow_callchain(unwinding, unwinding->chain) < 0)
		return -1;
	if (unwinder->frames.count > count)
		unwinder->stack_low = unwinder->stack_high = 0;
	return 0;
}

/* Adds the frame, and gives its rule, corrected by what the sample itself shows. */
static int enter_frame(struct unwinding *unwinding, uint32_t site, struct machine *machine,
		       struct unwind_rule *rule)
{
	bool had_go_frames = has_go_frames(unwinding);
	int is_wild = is_after_wild_call(unwinding, site, machine);

	if (is_wild < 0 || add_user_frame(unwinding, site, rule) < 0 ||
	    (rule->lacks_frame && correct_for_leaf(unwinding, machine, rule) < 0))
		return -1;
	if (is_wild)
		*rule = (struct unwind_rule){ .kind = RULE_FRAME_SIZE };
	if (rule->go_role && !had_go_frames && !rule->has_stale_goroutine)
		machine_register(machine, REGISTER_R14, &unwinding->goroutine);
	if (!(machine->known >> REGISTER_BP & 1) && rule_needs_frame_pointer(rule))
		return recover_frame_pointer(unwinding, site, machine);
	return 0;
}

static int unwind_stack_copy(struct unwinding *unwinding, struct machine *machine)
{
	const uint64_t *registers = machine->registers;
	struct unwind_rule rule;
	uint32_t site;

	cursor_u64(&unwinding->chain); /* it begins with the instruction pointer */
	if (find_site(unwinding, registers[REGISTER_IP], false, &site) < 0)
		return -1;
	for (size_t steps = 0; steps < FRAME_LIMIT; steps++) {
		if (enter_frame(unwinding, site, machine, &rule) < 0)
			return -1;
		uint64_t stack_pointer = registers[REGISTER_SP];
		uint64_t frame_pointer = registers[REGISTER_BP];
		uint32_t callee = site;

		note_extent(unwinding->unwinder, machine, !steps);
		unwinding->is_whole = rule.kind == RULE_OUTERMOST;
		if (!rule_apply(&unwinding->unwinder->sites.rules, &rule, machine)) {
			unwinding->has_run_out = rule.kind == RULE_FRAME_SIZE;
			/* Code with no table is only presumed to keep a frame pointer. */
			return rule.kind == RULE_FRAME_POINTER && frame_pointer < stack_pointer
				       ? 0
				       : extend_by_callchain(unwinding);
		}
		/* Only the innermost function can have popped its return address, as vfork has. */
		if (!rule.is_signal_trampoline &&
		    registers[REGISTER_SP] < stack_pointer + (steps > 0))
			return 0;
		advance_callchain(unwinding, machine, frame_pointer, !steps);
		if (find_site(unwinding, registers[REGISTER_IP], !rule.caller_was_interrupted,
			      &site) < 0)
			return -1;
		int plausible = is_after_wild_call(unwinding, site, machine)
					?: is_plausible(unwinding, callee, &rule, site);

		if (plausible <= 0)
			return plausible;
	}
	return 0;
}

/* The word on top of the goroutine's stack is a return address if its function has no frame yet. */
static int follow_goroutine_chain(struct unwinding *unwinding)
{
	struct cursor chain = unwinding->goroutine_chain;
	uint64_t address = cursor_u64(&chain), top_word = cursor_u64(&chain);
	struct unwind_rule rule;
	uint32_t site, call;

	unwinding->goroutine_chain = cursor_over(NO_BYTES);
	unwinding->is_whole = false;
	if (find_site(unwinding, address, false, &site) < 0 ||
	    find_site(unwinding, address, true, &call) < 0 || find_rule(unwinding, site, &rule) < 0)
		return -1;
	if (!rule.go_role)
		return 0;
	/* A goroutine that has not run yet is at the start of its function. */
	if (address != function_start(site_of(unwinding, site)))
		site = call;
	if (rule.go_role != GO_PLACEHOLDER && add_user_frame(unwinding, site, &rule) < 0)
		return -1;
	if (rule.frame_size)
		return follow_callchain(unwinding, chain);
	if (follow_callchain(unwinding, cursor_over(SPAN_OF(top_word))) < 0)
		return -1;
	return top_word && !unwinding->is_whole ? follow_callchain(unwinding, chain) : 0;
}

/* Identifies the stack by its goroutine. Go code keeps a struct g in R14, which the recorder zeroes
 * unless the trigger is in Go. On a system stack, that g is the thread's own and not a user
 * goroutine. A stack in C code keeps its range of addresses, by which a call of a trigger in C is
 * matched. */
static void name_goroutine(struct unwinding *unwinding, uint64_t recorded)
{
	struct unwinder *unwinder = unwinding->unwinder;
	bool is_on_own_stack = !has_go_role(unwinding, GO_SAVES_GOROUTINE) &&
			       !has_go_role(unwinding, GO_SYSTEM_ROOT) &&
			       (unwinding->is_whole || unwinding->has_run_out);

	if (unwinding->has_goroutine_chain && recorded)
		unwinder->stack_low = unwinder->stack_high = recorded;
	else if (unwinding->runs_go)
		unwinder->stack_low = unwinder->stack_high =
			is_on_own_stack ? unwinding->goroutine : 0;
}

static int unwind_from_registers(struct unwinding *unwinding, struct machine *machine)
{
	uint64_t recorded = machine->registers[REGISTER_R14];
	bool has_only_goroutine = !machine->stack.size && !cursor_left(&unwinding->chain) &&
				  cursor_left(&unwinding->goroutine_chain);

	if (!has_only_goroutine && unwind_stack_copy(unwinding, machine) < 0)
		return -1;
	if ((has_only_goroutine || has_reached_goroutine(unwinding)) &&
	    follow_goroutine_chain(unwinding) < 0)
		return -1;
	name_goroutine(unwinding, recorded);
	return 0;
}

static int add_user_frames(struct unwinding *unwinding, const struct sample_layout *layout,
			   const struct sample *sample)
{
	struct cursor parts = cursor_over(sample->callchain), chain;
	struct machine machine;
	bool has_registers = machine_from_sample(layout, sample, &machine);

	take_callchain_part(&parts, PERF_CONTEXT_USER, &chain);
	unwinding->has_goroutine_chain =
		take_callchain_part(&parts, PERF_CONTEXT_USER, &unwinding->goroutine_chain);
	if (frame_sites_scope(unwinding->err, &unwinding->unwinder->sites, sample->pid,
			      sample->time, &unwinding->scope) < 0)
		return -1;
	unwinding->chain = chain;
	unwinding->has_stack_copy = has_registers && sample->stack_room &&
				    sample->register_abi == PERF_SAMPLE_REGS_ABI_64;
	if (unwinding->has_stack_copy || (has_registers && !cursor_left(&chain)))
		return unwind_from_registers(unwinding, &machine);
	if (!cursor_left(&chain) && sample->ip && !is_kernel_address(sample->ip))
		chain = cursor_over(SPAN_OF(sample->ip));
	/* A kernel thread has no user frames to miss, nor has one that is exiting. */
	unwinding->is_whole = unwinding->first_user_frame > 1 && !cursor_left(&chain);
	return follow_callchain(unwinding, chain);
}

int unwinder_unwind(struct error *err, struct unwinder *unwinder,
		    const struct sample_layout *layout, const struct sample *sample)
{
	struct unwinding unwinding = { .err = err, .unwinder = unwinder };

	unwinder->frames.count = unwinder->stack_low = unwinder->stack_high = 0;
	if (add_kernel_frames(&unwinding, sample) < 0)
		return -1;
	unwinding.first_user_frame = unwinder->frames.count;
	if (add_user_frames(&unwinding, layout, sample) < 0)
		return -1;
	if (!unwinding.is_whole && unwinder->frames.count)
		ARRAY_LAST(&unwinder->frames).flags |= STACK_FRAME_TRUNCATED;
	return 0;
}
