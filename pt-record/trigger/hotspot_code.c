#include "pt-record/trigger/hotspot_code.h"

#include "common/util/cursor.h"

/* Where the method touches the stack below its frame, or makes that frame; or NULL. */
static const uint8_t *find_prologue(struct span code)
{
	const uint8_t *touch = memmem(code.data, code.size, "\x89\x84\x24\x00", 4);
	const uint8_t *frame = memmem(code.data, code.size, "\x48\x81\xec", 3);

	return touch && (!frame || touch < frame) ? touch : frame;
}

uint32_t hotspot_verified_entry(struct span code)
{
	const uint8_t *entry = find_prologue(code);

	return entry ? (uint32_t)(entry - code.data) : 0;
}

static bool skip_nop(struct cursor *code)
{
	static const struct {
		const char *opcode;
		size_t operand_size;
	} forms[] = { { "\x90", 0 },	     { "\x66", 0 },	    { "\x0f\x1f\x40", 1 },
		      { "\x0f\x1f\x44", 2 }, { "\x0f\x1f\x80", 4 }, { "\x0f\x1f\x84", 5 } };

	for (size_t i = 0; i < COUNT_OF(forms); i++) {
		if (cursor_skip_prefix(code, forms[i].opcode))
			return cursor_take(code, forms[i].operand_size) != NULL;
	}
	return false;
}

/* The check of the receiver ends in a jne, and padding. */
static bool is_check_before_jump(struct cursor code)
{
	if (!cursor_skip_prefix(&code, "\x0f\x85") || !cursor_take(&code, sizeof(uint32_t)))
		return false;
	while (skip_nop(&code))
		;
	return cursor_skip_prefix(&code, "\xe9");
}

/* A version that is given up ("not entrant") gets a jmp over its verified entry. One that C2 made
 * for a running loop to change to (OSR) begins with a trap or a call, which is never reached. */
bool hotspot_is_entered(struct span code)
{
	const uint8_t *prologue = find_prologue(code);
	struct cursor rest = cursor_over(code);

	if (code.size && (code.data[0] == 0xe9 || code.data[0] == 0xe8 || code.data[0] == 0xcc))
		return false;
	for (; cursor_left(&rest) && rest.position != prologue; cursor_take(&rest, 1)) {
		if (is_check_before_jump(rest))
			return false;
	}
	return true;
}
