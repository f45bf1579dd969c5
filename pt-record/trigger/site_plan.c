#include "pt-record/trigger/site_plan.h"

#include "common/arch/calls.h"
#include "common/arch/disassembly.h"
#include "common/arch/nonlocal_jumps.h"
#include "common/elf/symbols.h"
#include "common/elf/unwind_index.h"

#define MOST_TAIL_CALLEES 32

struct planner {
	const struct target *target;
	const struct elf_file *file;
	symbol_list symbols; /* loaded only for a file with the trigger or the unwinder */
	site_list ends; /* by link-time address */
};

static void planner_free(struct planner *planner)
{
	array_free(&planner->symbols);
	array_free(&planner->ends);
}

static const struct symbol *symbol_at(const struct planner *planner, uint64_t address)
{
	const struct symbol *found = NULL;

	ARRAY_EACH(symbol, &planner->symbols) {
		if (symbol->start == address && (!found || symbol->size > found->size))
			found = symbol;
	}
	return found;
}

static const struct symbol *symbol_named(const struct planner *planner, const char *name)
{
	ARRAY_EACH(symbol, &planner->symbols) {
		if (strcmp(symbol->name, name) == 0)
			return symbol;
	}
	return NULL;
}

static bool has_unwind_entry(const struct elf_file *file, uint64_t address)
{
	struct unwind_index index = unwind_index_of(file);

	for (uint64_t start; unwind_index_next(&index, &start);) {
		if (start == address)
			return true;
	}
	return false;
}

static int add_end(struct error *err, struct planner *planner, enum site_role role,
		   enum site_runtime runtime, uint64_t address)
{
	return ARRAY_PUSH(err, &planner->ends,
			  (struct site){ address, role, runtime, .may_be_patched = true });
}

/* `limit` is the first place after the site that a jump leads to. */
static void find_cheap_place(const struct elf_file *file, uint64_t address, uint64_t limit,
			     struct site *site)
{
	struct straight_run run = straight_run_from(elf_bytes_at(file, address, LONGEST_RUN));

	if (run.end != RUN_TO_EMULATED || (run.length && address + run.length >= limit))
		return;
	site->cheap = (struct cheap_place){ true, run.length, .stack_change = run.stack_change };
	for (size_t i = 0; i < ARGUMENT_LIMIT; i++) {
		struct operand operand = site->arguments[i];

		if (run.length && operand.kind == OPERAND_REGISTER)
			operand.general_register = run.holders[operand.general_register];
		if (operand.general_register != GPR_COUNT)
			site->cheap.arguments[i] = operand;
	}
}

static int find_way_back(struct error *err, const struct planner *planner,
			 const struct symbol *function, struct site *site)
{
	const struct symbol *reached[MOST_TAIL_CALLEES] = { function };

	for (size_t next = 0, count = 1; next < count && !site->has_all_returns; next++) {
		AUTO(function_shape_free) struct function_shape shape = { 0 };
		uint64_t start = reached[next]->start;

		if (function_shape_of(err, elf_bytes_at(planner->file, start, reached[next]->size),
				      &shape) < 0)
			return -1;
		ARRAY_EACH(distance, &shape.exits) {
			const struct symbol *callee =
				symbol_at(planner, start + (uint64_t)*distance);

			site->jumps_back |= callee == function;
			if (callee && callee != function && count < COUNT_OF(reached))
				reached[count++] = callee;
		}
	}
	return 0;
}

static int add_returns(struct error *err, struct planner *planner, const struct symbol *code,
		       const struct function_shape *shape, const struct site *site)
{
	ARRAY_EACH(offset, &shape->returns) {
		if (add_end(err, planner, SITE_RET, site->runtime, code->start + *offset) < 0)
			return -1;
	}
	return 0;
}

/* GCC moves a function's unlikely paths away, and jumps between the two parts. */
static const struct symbol *cold_part_of(const struct planner *planner,
					 const struct symbol *function)
{
	ARRAY_EACH(symbol, &planner->symbols) {
		if (starts_with(symbol->name, function->name) &&
		    starts_with(symbol->name + strlen(function->name), ".cold"))
			return symbol;
	}
	return NULL;
}

static int plan_cold_part(struct error *err, struct planner *planner, const struct symbol *function,
			  const struct symbol *cold, struct site *site)
{
	AUTO(function_shape_free) struct function_shape shape = { 0 };
	int is_read = function_shape_of(err, elf_bytes_at(planner->file, cold->start, cold->size),
					&shape);

	site->has_all_returns &= is_read > 0 && !shape.jumps_indirectly;
	ARRAY_EACH(distance, &shape.exits) {
		uint64_t offset = cold->start + (uint64_t)*distance - function->start;

		site->has_all_returns &= !*distance || (offset && offset < function->size);
	}
	return is_read <= 0 ? is_read : add_returns(err, planner, cold, &shape, site);
}

/* A Go function jumps back to its entry once it has grown its stack, before the call is under way,
 * and the compiler makes no tail calls. */
static int plan_function(struct error *err, struct planner *planner, const struct symbol *function,
			 struct site *site)
{
	uint64_t address = function->start + site->prologue;
	const struct symbol *cold = cold_part_of(planner, function);
	AUTO(function_shape_free) struct function_shape shape = { 0 };
	int is_read = function_shape_of(
		err, elf_bytes_at(planner->file, function->start, function->size), &shape);

	find_cheap_place(planner->file, address,
			 is_read > 0 ? function->start + shape.first_target : address, site);
	if (is_read <= 0 || !function->size || site->role != SITE_ENTRY)
		return is_read < 0 ? -1 : 0;
	site->has_all_returns = !shape.jumps_indirectly;
	ARRAY_EACH(distance, &shape.exits)
		site->has_all_returns &=
			cold && function->start + (uint64_t)*distance - cold->start < cold->size;
	if (add_returns(err, planner, function, &shape, site) < 0 ||
	    (cold && plan_cold_part(err, planner, function, cold, site) < 0))
		return -1;
	site->has_all_returns |= site->runtime == RUNTIME_GO;
	return find_way_back(err, planner, function, site);
}

static int plan_site(struct error *err, struct planner *planner, struct site *site)
{
	const struct target *target = site->role == SITE_UNTIL && planner->target->until
					      ? planner->target->until
					      : planner->target;
	uint64_t address;

	if (!elf_offset_to_address(planner->file, site->address, &address))
		return 0;

	const struct symbol *function = symbol_at(planner, address - site->prologue);
	bool is_function = function || has_unwind_entry(planner->file, address - site->prologue);

	site->may_be_patched = is_function || target->kind != TARGET_ADDRESS;
	if (function && target->is_timed)
		return plan_function(err, planner, function, site);
	find_cheap_place(planner->file, address,
			 is_function && target->is_timed ? UINT64_MAX : address, site);
	return 0;
}

/* Searching every file would read all of the program's code. */
static bool may_have_nonlocal_jumps(const struct planner *planner)
{
	static const char *const libraries[] = { "libc.so", "libc-", "ld-musl", "libgcc_s" };

	for (size_t i = 0; i < COUNT_OF(libraries); i++) {
		if (starts_with(path_last_part(planner->file->name), libraries[i]))
			return true;
	}
	return symbol_named(planner, "_longjmp") || symbol_named(planner, "_Unwind_Resume");
}

static enum jump_kind jump_kind_at(const struct planner *planner, uint64_t address)
{
	ARRAY_EACH(symbol, &planner->symbols) {
		if (address - symbol->start >= symbol->size ||
		    !starts_with(symbol->name, "_Unwind_"))
			continue;
		if (strcmp(symbol->name, "_Unwind_RaiseException") == 0)
			return JUMP_THROW;
		return strcmp(symbol->name, "_Unwind_Resume") == 0 ? JUMP_RESUME : JUMP_RARE;
	}
	return JUMP_LONGJMP;
}

static int find_nonlocal_jumps(struct error *err, struct planner *planner)
{
	struct elf_section text;

	if (!may_have_nonlocal_jumps(planner) || !elf_find_section(planner->file, ".text", &text))
		return 0;
	for (size_t at = 0; (at = find_nonlocal_jump(text.bytes, at)) < text.bytes.size;) {
		if (add_end(err, planner, SITE_NONLOCAL_JUMP, RUNTIME_NATIVE,
			    text.header.sh_addr + at) < 0)
			return -1;
		ARRAY_LAST(&planner->ends).jump = jump_kind_at(planner, text.header.sh_addr + at);
	}
	return 0;
}

/* runtime.recovery ends by calling gogo with the goroutine's saved registers. */
static int find_go_recovery(struct error *err, struct planner *planner)
{
	const struct symbol *recovery = symbol_named(planner, "runtime.recovery");
	const struct symbol *gogo =
		symbol_named(planner, "runtime.gogo.abi0") ?: symbol_named(planner, "runtime.gogo");

	for (uint64_t end = LONGEST_CALL; recovery && gogo && end <= recovery->size; end++) {
		uint64_t next = recovery->start + end;
		int32_t distance;

		if (ends_in_direct_call(
			    elf_bytes_at(planner->file, next - LONGEST_CALL, LONGEST_CALL),
			    &distance) &&
		    next + (uint64_t)distance == gogo->start)
			return add_end(err, planner, SITE_GO_RECOVERY, RUNTIME_GO,
				       next - DIRECT_CALL_SIZE);
	}
	return 0;
}

static bool has_site_at(const site_list *sites, uint64_t offset)
{
	ARRAY_EACH(site, sites) {
		if (site->address == offset)
			return true;
	}
	return false;
}

int site_plan(struct error *err, const struct target *target, const struct elf_file *file,
	      site_list *sites)
{
	AUTO(planner_free) struct planner planner = { .target = target, .file = file };

	if (file->is_32_bit)
		return 0;
	if ((sites->count || starts_with(path_last_part(file->name), "libgcc_s")) &&
	    symbols_load(err, file, &planner.symbols) < 0)
		return -1;
	ARRAY_EACH(site, sites) {
		if (plan_site(err, &planner, site) < 0)
			return -1;
	}
	if (target->is_timed && target->role == SITE_ENTRY &&
	    (find_nonlocal_jumps(err, &planner) < 0 || find_go_recovery(err, &planner) < 0))
		return -1;
	ARRAY_EACH(end, &planner.ends) {
		if (!elf_address_to_offset(file, end->address, &end->address))
			continue;
		/* A function that is nothing but a return cannot have both sites, so it is timed by
		 * its return address. */
		ARRAY_EACH(site, sites)
			site->has_all_returns &= site->address != end->address;
		if (!has_site_at(sites, end->address) && ARRAY_PUSH(err, sites, *end) < 0)
			return -1;
	}
	return 0;
}

bool file_may_copy_code(const struct elf_file *file)
{
	static const char name[] = "mprotect";
	const char *library = path_last_part(file->name);
	struct elf_section names;

	if (starts_with(library, "libc.so") || starts_with(library, "ld-"))
		return false;
	/* Nothing shows what a static program calls, unless it is Go's, which moves no code. */
	if (!elf_find_section(file, ".dynstr", &names))
		return !elf_find_section(file, ".go.buildinfo", &names);
	return memmem(names.bytes.data, names.bytes.size, name, sizeof(name));
}
