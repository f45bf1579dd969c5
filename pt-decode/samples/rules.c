#include "pt-decode/samples/rules.h"

#include <dwarf.h>

#include "common/arch/calls.h"
#include "common/elf/go_table.h"
#include "pt-decode/samples/debug_frame.h"
#include "pt-decode/samples/prologue.h"

#define WORD sizeof(uint64_t)
#define EXPRESSION_LIMIT 64
#define MAKE_FRAME "\x55\x48\x89\xe5" /* push %rbp; mov %rsp,%rbp */

struct image_tables {
	Dwarf_CFI *cfi;
	struct go_table go;
	struct debug_frame debug_frame;
};

void rule_store_deinit(struct rule_store *store)
{
	ARRAY_EACH(tables, &store->tables) {
		if ((*tables)->cfi)
			dwarf_cfi_end((*tables)->cfi);
		debug_frame_deinit(&(*tables)->debug_frame);
		free(*tables);
	}
	array_free(&store->tables);
	array_free(&store->registers);
	array_free(&store->ops);
	map_free(&store->tables_by_image);
}

static int tables_of(struct error *err, struct rule_store *store, const struct elf_file *file,
		     struct image_tables **ret)
{
	*ret = (struct image_tables *)map_get(&store->tables_by_image, (uintptr_t)file);
	if (*ret)
		return 0;
	AUTO(free_memory) struct image_tables *tables = calloc(1, sizeof(*tables));

	if (!tables || ARRAY_PUSH(err, &store->tables, tables) < 0)
		return error_memory(err);
	/* libdw reads these by itself, so they must be fetched. */
	elf_find_section(file, ".eh_frame", &(struct elf_section){ 0 });
	elf_find_section(file, ".eh_frame_hdr", &(struct elf_section){ 0 });
	tables->cfi = dwarf_getcfi_elf(file->elf);
	tables->go = go_table_find(file);
	*ret = TAKE(tables);
	if (!(*ret)->go.bytes.size && debug_frame_init(err, &(*ret)->debug_frame, file) < 0)
		return -1;
	return map_put(err, &store->tables_by_image, (uintptr_t)file, (uintptr_t)*ret);
}

static int keep_ops(struct error *err, struct rule_store *store, const Dwarf_Op *ops, size_t count,
		    struct register_rule *ret)
{
	if (count == 1 && ops[0].atom == DW_OP_bregx && ops[0].number < REGISTER_COUNT) {
		*ret = (struct register_rule){ .base = ops[0].number, .offset = ops[0].number2 };
		return 0;
	}
	if (count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst) {
		*ret = (struct register_rule){ .base = BASE_CFA, .offset = ops[1].number };
		return 0;
	}
	if (count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_stack_value) {
		*ret = (struct register_rule){ .base = BASE_CFA, .is_value = true };
		return 0;
	}
	*ret = (struct register_rule){
		.base = BASE_EXPRESSION,
		.first = (uint32_t)store->ops.count,
		.count = count <= EXPRESSION_LIMIT ? count : 0,
		.is_value = ops[count - 1].atom == DW_OP_stack_value || ops[0].atom == DW_OP_regx,
	};
	for (size_t i = 0; i < ret->count; i++) {
		if (ARRAY_PUSH(err, &store->ops, ops[i]) < 0)
			return -1;
	}
	return 0;
}

/* GCC copies the return address when it realigns the stack, and then gives the place of the saved
 * %rbp by an expression. */
static bool row_keeps_frame_pointer(Dwarf_Frame *row, const struct register_rule *cfa)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(row, REGISTER_BP, room, &ops, &count) != 0 || !count)
		return false;
	const Dwarf_Op *last = &ops[count - 1];

	if (cfa->base == BASE_EXPRESSION)
		return last->atom == DW_OP_breg6 && !last->number;
	return cfa->base == REGISTER_BP && cfa->offset == 2 * WORD &&
	       last->atom == DW_OP_plus_uconst && last->number == -2 * WORD;
}

static int read_table_row(struct error *err, struct rule_store *store, Dwarf_Frame *row,
			  struct unwind_rule *rule)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_info(row, NULL, NULL, &rule->is_signal_trampoline) != REGISTER_IP ||
	    dwarf_frame_register(row, REGISTER_IP, room, &ops, &count) != 0)
		return 0;
	if (!count) {
		/* An undefined return address marks the outermost frame. */
		rule->kind = ops ? RULE_OUTERMOST : RULE_UNKNOWN;
		return 0;
	}
	if (dwarf_frame_cfa(row, &ops, &count) != 0 || !count)
		return 0;
	if (keep_ops(err, store, ops, count, &rule->cfa) < 0)
		return -1;
	rule->first_register = (uint32_t)store->registers.count;
	for (unsigned number = 0; number < REGISTER_COUNT; number++) {
		struct register_rule saved;

		/* A register that the row does not mention keeps its value, although libdw calls
		 * some of those undefined, %rbx among them. */
		if (dwarf_frame_register(row, (int)number, room, &ops, &count) != 0 || !count)
			continue;
		if (keep_ops(err, store, ops, count, &saved) < 0)
			return -1;
		saved.number = number;
		if (ARRAY_PUSH(err, &store->registers, saved) < 0)
			return -1;
		rule->register_count++;
	}
	rule->kind = RULE_TABLE;
	rule->keeps_frame_pointer = row_keeps_frame_pointer(row, &rule->cfa);
	rule->caller_was_interrupted = rule->is_signal_trampoline;
	return 0;
}

static struct cursor code_at(const struct code_address *site, uint64_t back)
{
	return cursor_over(site->function ? code_address_bytes(site, back) : NO_BYTES);
}

/* After a call of assembly code, the compiler clears X15 and reads R14 from thread-local storage.
 * Position-independent code first puts the variable's offset there. */
static bool reloads_goroutine(const struct code_address *site)
{
	struct cursor code = code_at(site, 0);

	cursor_skip_prefix(&code, "\x45\x0f\x57\xff");
	cursor_skip_prefix(&code, "\x49\xc7\xc6\xf8\xff\xff\xff");
	return cursor_skip_prefix(&code, "\x64\x4c\x8b\x34\x25") ||
	       cursor_skip_prefix(&code, "\x64\x4d\x8b\x36");
}

static struct unwind_rule go_rule(const struct code_address *site, const struct go_frame *frame)
{
	static const struct {
		const char *name;
		enum go_role role;
		bool is_outermost;
	} special[] = {
		{ "runtime.goexit", GO_PLAIN, true },
		{ "runtime.mstart", GO_SYSTEM_ROOT, true },
		{ "runtime.rt0_go", GO_SYSTEM_ROOT, true },
		{ "runtime.sigtramp", GO_SYSTEM_ROOT, false },
		{ "runtime.cgoSigtramp", GO_SYSTEM_ROOT, false },
		/* These two start afresh on the scheduler's stack, and may never come back. */
		{ "runtime.mcall", GO_SAVES_GOROUTINE, true },
		{ "runtime.morestack", GO_SAVES_GOROUTINE, true },
		{ "runtime.systemstack", GO_SAVES_GOROUTINE, false },
		{ "runtime.asmcgocall", GO_SAVES_GOROUTINE, false },
		{ "runtime.systemstack_switch", GO_PLACEHOLDER, false },
	};
	struct unwind_rule rule = {
		.kind = frame->switches_stacks ? RULE_UNKNOWN : RULE_FRAME_SIZE,
		.go_role = frame->switches_stacks ? GO_BORROWS_STACK : GO_PLAIN,
		.keeps_frame_pointer = frame->size || frame->switches_stacks,
		.has_stale_goroutine = reloads_goroutine(site),
		.frame_size = frame->size,
		.caller_was_interrupted = strcmp(frame->function, "runtime.asyncPreempt") == 0,
	};

	for (size_t i = 0; i < COUNT_OF(special); i++) {
		if (strcmp(frame->function, special[i].name) != 0)
			continue;
		rule.go_role = special[i].role;
		rule.kind = special[i].is_outermost ? RULE_OUTERMOST : rule.kind;
	}
	return rule;
}

/* The signal trampolines of musl and Go have no unwind entry. */
static bool returns_to_sigreturn(const struct code_address *call)
{
	struct cursor code = code_at(call, 0);

	return cursor_take(&code, 1) && starts_with_sigreturn(cursor_rest(&code));
}

/* A fiber's first function returns to code that never called it. With glibc's makecontext, that
 * code is the start of a function that loads the next stack pointer. With Boost, it follows a jump,
 * and exits. */
static bool returns_to_fiber_end(const struct code_address *call)
{
	struct cursor boost = code_at(call, 2), glibc = code_at(call, 0);
	uint8_t before = cursor_u8(&glibc);

	return cursor_skip_prefix(&boost, "\x55\xff\xe3\x48\x31\xff\xe8") ||
	       ((before == 0 || before == 0x90) &&
		cursor_skip_prefix(&glibc, "\x48\x89\xdc\x48\x8b\x3c\x24"));
}

/* The trampoline that Python 3.12 and 3.13 put around each function under -X perf has a frame of
 * one word, and no frame pointer. True from its call up to its return. */
static bool is_in_python_trampoline(const struct code_address *site)
{
	for (uint64_t back = 0; back <= 2; back++) {
		struct cursor code = code_at(site, back);

		/* call *%rcx; add $8,%rsp; ret */
		if (cursor_skip_prefix(&code, "\xff\xd1\x48\x83\xc4\x08\xc3"))
			return true;
	}
	return false;
}

/* The frame pointer is the caller's until the prologue has run, and again at the return. */
static struct unwind_rule rule_from_code(const struct code_address *site, bool is_call)
{
	const struct code_function *function = site->function;
	struct unwind_rule rule = { .kind = RULE_FRAME_POINTER,
				    .lacks_frame = !function_may_keep_frame_pointer(site) };

	rule.keeps_frame_pointer = !rule.lacks_frame;
	if (is_in_python_trampoline(site))
		return (struct unwind_rule){ .kind = RULE_FRAME_SIZE, .frame_size = WORD };
	if (is_call || !function)
		return rule.lacks_frame ? (struct unwind_rule){ .kind = RULE_UNKNOWN } : rule;
	struct cursor here = code_at(site, 0), before = code_at(site, 1);

	if ((!(function->flags & FUNCTION_UNBOUNDED) && site->link_address == function->start) ||
	    cursor_skip_prefix(&here, "\xc3") /* ret */ || cursor_skip_prefix(&here, MAKE_FRAME))
		return (struct unwind_rule){ .kind = RULE_FRAME_SIZE };
	if (cursor_skip_prefix(&before, MAKE_FRAME))
		return (struct unwind_rule){ .kind = RULE_FRAME_SIZE, .frame_size = WORD };
	return rule;
}

/* The dynamic linker's entry point has no unwind entry. */
static bool is_entry_point(const struct code_address *site)
{
	const uint64_t longest = 64;
	GElf_Ehdr header;

	return gelf_getehdr(site->image->elf->elf, &header) && header.e_entry &&
	       site->link_address - header.e_entry < longest;
}

/* Whether the call is the C library's call of main or of a thread's start routine. That is an
 * indirect call in a function with no epilogue. Functions such as qsort also call the program, but
 * they return. */
static bool starts_thread(const struct code_address *call)
{
	const char *name = path_last_part(call->image->path);

	return (starts_with(name, "libc.so") || starts_with(name, "libc-") ||
		starts_with(name, "libpthread") || starts_with(name, "ld-musl")) &&
	       (!call->function || !call->image->elf ||
		(ends_in_indirect_call(code_address_bytes(call, LONGEST_CALL - 1)) &&
		 !function_has_epilogue(call)));
}

static int find_step(struct error *err, struct rule_store *store, const struct code_address *site,
		     bool is_call, struct unwind_rule *ret)
{
	AUTO(free_memory) Dwarf_Frame *row = NULL;
	struct image_tables *tables;
	struct go_frame go_frame;

	*ret = (struct unwind_rule){ .kind = RULE_UNKNOWN };
	if (site->image->kind != IMAGE_ELF) {
		*ret = rule_from_code(site, is_call);
		return 0;
	}
	/* Without the file, nothing says that its code keeps a frame pointer. */
	if (!site->function)
		return 0;
	if (is_call && returns_to_fiber_end(site)) {
		ret->kind = RULE_OUTERMOST;
		return 0;
	}
	if (tables_of(err, store, site->image->elf, &tables) < 0)
		return -1;
	if (dwarf_cfi_addrframe(tables->cfi, site->link_address, &row) == 0 ||
	    dwarf_cfi_addrframe(tables->debug_frame.cfi, site->link_address, &row) == 0)
		return read_table_row(err, store, row, ret);
	if (is_call && returns_to_sigreturn(site))
		*ret = (struct unwind_rule){ .kind = RULE_SIGNAL_CONTEXT,
					     .is_signal_trampoline = true,
					     .caller_was_interrupted = true };
	else if (go_table_frame(&tables->go, site->link_address, &go_frame))
		*ret = go_rule(site, &go_frame);
	else if (is_entry_point(site))
		ret->kind = RULE_OUTERMOST;
	else if (!site->function->unwind_id) /* if it has an unwind entry, that entry is damaged */
		*ret = rule_from_code(site, is_call);
	return 0;
}

int rule_find(struct error *err, struct rule_store *store, const struct code_address *site,
	      bool is_call, struct unwind_rule *ret)
{
	if (find_step(err, store, site, is_call, ret) < 0)
		return -1;
	ret->starts_thread = is_call && starts_thread(site);
	ret->is_hook = site->function && site->function->elf_symbol &&
		       starts_with(site->function->elf_symbol, "pt_tools_");
	return 0;
}

static inline bool evaluate(const struct rule_store *store, const struct register_rule *rule,
			    const struct machine *machine, uint64_t cfa, uint64_t *ret)
{
	if (rule->base == BASE_EXPRESSION)
		return rule->count && machine_evaluate(machine, &store->ops.items[rule->first],
						       rule->count, cfa, ret);
	*ret = cfa;
	if (rule->base != BASE_CFA && !machine_register(machine, rule->base, ret))
		return false;
	*ret += rule->offset;
	return true;
}

static bool apply_table(const struct rule_store *store, const struct unwind_rule *rule,
			struct machine *machine)
{
	const struct register_rule *saved = &store->registers.items[rule->first_register];
	uint32_t known = machine->known & ~(1u << REGISTER_IP);
	uint64_t cfa, values[REGISTER_COUNT];

	if (!evaluate(store, &rule->cfa, machine, 0, &cfa))
		return false;
	for (size_t i = 0; i < rule->register_count; i++) {
		uint32_t bit = 1u << saved[i].number;
		uint64_t value = 0;
		bool is_known = evaluate(store, &saved[i], machine, cfa, &value);

		/* In an epilogue the table still names slots that have been popped, so the register
		 * already has its value. */
		if (is_known && !saved[i].is_value && value < machine->registers[REGISTER_SP]) {
			values[i] = machine->registers[saved[i].number];
			continue;
		}
		is_known = is_known && (saved[i].is_value || machine_read(machine, value, &value));
		values[i] = value;
		known = is_known ? known | bit : known & ~bit;
	}
	machine->registers[REGISTER_SP] = cfa;
	for (size_t i = 0; i < rule->register_count; i++)
		machine->registers[saved[i].number] = values[i];
	machine->known = known;
	return known >> REGISTER_IP & 1;
}

/* `slot` holds the return address. A frame pointer that points just below it was saved there. */
static bool return_through(struct machine *machine, uint64_t slot)
{
	uint64_t *registers = machine->registers;

	registers[REGISTER_SP] = slot + WORD;
	return machine_read(machine, slot, &registers[REGISTER_IP]) &&
	       (registers[REGISTER_BP] != slot - WORD ||
		machine_read(machine, slot - WORD, &registers[REGISTER_BP]));
}

/* The stack pointer is at the kernel's struct ucontext. */
static bool restore_context(struct machine *machine)
{
	static const uint8_t order[] = { 8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16 };
	uint64_t saved = machine->registers[REGISTER_SP] + 5 * WORD;

	machine->known = (1u << REGISTER_COUNT) - 1;
	for (size_t i = 0; i < COUNT_OF(order); i++) {
		if (!machine_read(machine, saved + i * WORD, &machine->registers[order[i]]))
			return false;
	}
	return true;
}

bool rule_apply(const struct rule_store *store, const struct unwind_rule *rule,
		struct machine *machine)
{
	uint64_t stack_pointer = machine->registers[REGISTER_SP], frame_pointer;

	switch (rule->kind) {
	case RULE_TABLE:
		return apply_table(store, rule, machine);
	case RULE_FRAME_SIZE:
		return return_through(machine, stack_pointer + rule->frame_size);
	case RULE_FRAME_POINTER:
		/* Nothing says where this frame saved the other registers. */
		machine->known &= 1u << REGISTER_BP | 1u << REGISTER_SP | 1u << REGISTER_IP;
		return machine_register(machine, REGISTER_BP, &frame_pointer) &&
		       frame_pointer >= stack_pointer &&
		       return_through(machine, frame_pointer + WORD);
	case RULE_SIGNAL_CONTEXT:
		return restore_context(machine);
	default:
		return false;
	}
}
