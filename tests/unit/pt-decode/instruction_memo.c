/* The memo against Zydis, from each of many random bytes. Tests of whole traces cover real code. */
#include "pt-decode/code/instruction_memo.h"

#include "tests/unit_check.h"

static struct instruction_memo memo;

static void compare_everywhere(const uint8_t *bytes, size_t size, enum cpu_mode mode)
{
	for (size_t at = 0; at < size; at++) {
		struct span code = { bytes + at, min_u64(size - at, INSTRUCTION_MOST_BYTES) };
		struct instruction got = instruction_recall(&memo, code, 0x400000 + at, mode);
		struct instruction wanted = instruction_decode(code, 0x400000 + at, mode);

		CHECK_EQUAL(got.size, wanted.size);
		CHECK_EQUAL(got.class, wanted.class);
		CHECK_EQUAL(got.target, wanted.target);
		CHECK_EQUAL(got.is_beyond_libipt, wanted.is_beyond_libipt);
	}
}

int main(void)
{
	static const uint8_t system_call_and_trap[32] = { 0xcd, 0x80, 0xcd, 0x03 };
	static uint8_t bytes[200000];
	uint64_t state = 1;
	size_t remembered = 0;

	compare_everywhere(system_call_and_trap, sizeof(system_call_and_trap), MODE_64_BIT);
	for (size_t i = 0; i < sizeof(bytes); i++) {
		state = state * UINT64_C(6364136223846793005) + 1;
		bytes[i] = state >> 56;
	}
	compare_everywhere(bytes, sizeof(bytes), MODE_64_BIT);
	compare_everywhere(bytes, sizeof(bytes) / 10, MODE_32_BIT);
	for (size_t i = 0; i < COUNT_OF(memo.entries); i++)
		remembered += memo.entries[i] != 0;
	CHECK(remembered > COUNT_OF(memo.entries) / 4);
	return 0;
}
