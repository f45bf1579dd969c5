#include "pt-record/trigger/go_functions.h"

#include "common/util/cursor.h"

#define LONGEST_STACK_CHECK 26

/* Go's names have a package and a dot. So do a C compiler's copies, but those end in a number. */
bool go_has_register_arguments(const struct elf_file *file, const struct symbol *function)
{
	const char *dot = strrchr(function->name, '.');
	struct elf_section build_info;

	if (go_stack_check_length(file, function->start))
		return true;
	return dot && (dot[1] < '0' || dot[1] > '9') && strcmp(dot, ".abi0") != 0 &&
	       elf_find_section(file, ".go.buildinfo", &build_info);
}

/* Skips an instruction that begins with `opcode` and has `operand_size` more bytes. */
static bool skip_instruction(struct cursor *code, const char *opcode, size_t operand_size)
{
	return cursor_skip_prefix(code, opcode) && cursor_take(code, operand_size);
}

/* The compiler has three forms, by the size of the frame. Each compares with the goroutine's stack
 * guard, at 16(%r14). */
uint32_t go_stack_check_length(const struct elf_file *file, uint64_t address)
{
	struct span code = elf_bytes_at(file, address, LONGEST_STACK_CHECK);
	struct cursor rest = cursor_over(code);

	if (skip_instruction(&rest, "\x49\x89\xe4\x49\x81\xec", 4)) { /* mov %rsp,%r12; sub */
		if (!skip_instruction(&rest, "\x72", 1)) /* jb */
			skip_instruction(&rest, "\x0f\x82", 4);
	} else if (!skip_instruction(&rest, "\x4c\x8d\x64\x24", 1)) { /* lea N(%rsp),%r12 */
		skip_instruction(&rest, "\x4c\x8d\xa4\x24", 4);
	}
	if (!cursor_skip_prefix(&rest, "\x49\x3b\x66\x10") && /* cmp with %rsp */
	    !cursor_skip_prefix(&rest, "\x4d\x3b\x66\x10")) /* or with %r12 */
		return 0;
	if (!skip_instruction(&rest, "\x76", 1) &&
	    !skip_instruction(&rest, "\x0f\x86", 4)) /* jbe */
		return 0;
	return (uint32_t)(code.size - cursor_left(&rest));
}
