/* Every event is summed once in each tool. libdeflate 1.14 has no 512-bit path, so where the CPU
 * has one, long input is first folded here into a short block with the same checksum. */
#include "common/util/checksum.h"

#include <libdeflate.h>

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 4
#define BLOCK_SIZE (LANES * sizeof(__m512i))
#define XOR_OF_THREE 0x96

/* Carry-less multiplication moves each lane one block on, modulo the polynomial. */
__attribute__((target("avx512f,vpclmulqdq"))) static uint32_t
sum_blocks(uint32_t checksum, const uint8_t *data, size_t count)
{
	/* x^(2048-32) and x^(2048+32) modulo the polynomial, reflected: a shift by one block. */
	const __m512i shift = _mm512_broadcast_i32x4(_mm_set_epi64x(0x1322d1430, 0x11542778a));
	__m512i lanes[LANES];

	memcpy(lanes, data, BLOCK_SIZE);
	lanes[0] ^= _mm512_maskz_set1_epi32(1, (int)~checksum);
	while (--count) {
		data += BLOCK_SIZE;
#pragma GCC unroll 4
		for (size_t i = 0; i < LANES; i++)
			lanes[i] = _mm512_ternarylogic_epi64(
				_mm512_clmulepi64_epi128(lanes[i], shift, 0x00),
				_mm512_clmulepi64_epi128(lanes[i], shift, 0x11),
				_mm512_loadu_si512(data + i * sizeof(__m512i)), XOR_OF_THREE);
	}
	/* The lanes hold the starting value already. To libdeflate, all ones adds none. */
	return libdeflate_crc32(UINT32_MAX, lanes, BLOCK_SIZE);
}
#endif

uint32_t checksum_bytes(uint32_t checksum, struct span bytes)
{
#ifdef __x86_64__
	if (bytes.size >= 2 * BLOCK_SIZE && __builtin_cpu_supports("avx512f") &&
	    __builtin_cpu_supports("vpclmulqdq")) {
		size_t rest = bytes.size % BLOCK_SIZE;

		checksum = sum_blocks(checksum, bytes.data, bytes.size / BLOCK_SIZE);
		bytes = (struct span){ bytes.data + bytes.size - rest, rest };
	}
#endif
	return bytes.size ? libdeflate_crc32(checksum, bytes.data, bytes.size) : checksum;
}
