#include "common/arch/calls.h"

bool ends_in_direct_call(struct span code, int32_t *ret)
{
	struct cursor call = cursor_within(code, LONGEST_CALL - DIRECT_CALL_SIZE, DIRECT_CALL_SIZE);
	uint8_t opcode = cursor_u8(&call);

	*ret = (int32_t)cursor_u32(&call);
	return opcode == 0xe8;
}

/* The length of call *operand, by its ModRM and SIB bytes; 0 if it is another instruction. */
static size_t indirect_call_size(struct cursor code)
{
	uint8_t opcode = cursor_u8(&code), modrm = cursor_u8(&code), mode = modrm >> 6;
	bool has_sib = mode != 3 && (modrm & 7) == 4;
	uint8_t base = (has_sib ? cursor_u8(&code) : modrm) & 7;

	if (opcode != 0xff || (modrm >> 3 & 7) != 2)
		return 0;
	return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

static size_t indirect_call_size_before(struct span code)
{
	for (size_t size = 2; size <= LONGEST_CALL; size++) {
		if (indirect_call_size(cursor_within(code, LONGEST_CALL - size, size)) == size)
			return size;
	}
	return 0;
}

bool ends_in_indirect_call(struct span code)
{
	return indirect_call_size_before(code);
}

size_t call_size_before(struct span code)
{
	return ends_in_direct_call(code, &(int32_t){ 0 }) ? DIRECT_CALL_SIZE
							  : indirect_call_size_before(code);
}

/* A jmp *N(%rip), perhaps after an endbr64 and with a bnd prefix. */
bool starts_with_stub(struct span code, int64_t *ret)
{
	struct cursor rest = cursor_over(code);

	cursor_skip_prefix(&rest, "\xf3\x0f\x1e\xfa");
	cursor_skip_prefix(&rest, "\xf2");
	if (!cursor_skip_prefix(&rest, "\xff\x25"))
		return false;
	*ret = (int32_t)cursor_u32(&rest);
	*ret += (int64_t)(code.size - cursor_left(&rest));
	return !rest.overrun;
}

bool starts_with_sigreturn(struct span code)
{
	/* mov $SYS_rt_sigreturn,%rax; syscall */
	static const uint8_t sigreturn[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };

	return code.size >= sizeof(sigreturn) &&
	       memcmp(code.data, sigreturn, sizeof(sigreturn)) == 0;
}
