#include "common/arch/hook_sites.h"

#define ENDBR64 "\xf3\x0f\x1e\xfa"

bool starts_with_hook_site(struct span code, size_t *ret)
{
	/* Clang's, from -fpatchable-function-entry=5. */
	static const uint8_t nop[] = { 0x0f, 0x1f, 0x44, 0x00, 0x08 };
	struct cursor rest = cursor_over(code);

	*ret = cursor_skip_prefix(&rest, ENDBR64) ? strlen(ENDBR64) : 0;

	const uint8_t *site = cursor_take(&rest, sizeof(nop));

	return site && (memcmp(site, GCC_ENTRY_SITE, sizeof(nop)) == 0 ||
			memcmp(site, nop, sizeof(nop)) == 0);
}

bool starts_with_jump(struct span code, int64_t *ret)
{
	struct cursor rest = cursor_over(code);
	uint8_t opcode = cursor_u8(&rest);

	/* notrack, bnd, cs and REX */
	while (opcode == 0x3e || opcode == 0xf2 || opcode == 0x2e || (opcode & 0xf0) == 0x40)
		opcode = cursor_u8(&rest);
	*ret = 0;
	if (opcode == 0xff)
		return (cursor_u8(&rest) >> 3 & 7) == 4;
	if (opcode != 0xe9 && opcode != 0xeb)
		return false;
	*ret = opcode == 0xe9 ? (int32_t)cursor_u32(&rest) : (int8_t)cursor_u8(&rest);
	*ret += (int64_t)(code.size - cursor_left(&rest));
	return !rest.overrun;
}
