/* read_common_packets with AVX-512, and with MTC packets too. It first finds where the packets
 * start, 64 bytes at a time, and then takes them 16 at a time. */
#include <immintrin.h>

#include "pt-decode/trace/token_writer.h"

#define WIDE                   \
	__attribute__((target( \
		"avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,popcnt")))

enum {
	BLOCK = 64,
	GROUP = 16,
	STOPPED = 127, /* in place of the offset of the packet after one that is not common */
	MTC_BYTE = 0x59
};

typedef uint8_t bytes_64 __attribute__((vector_size(64)));
typedef uint32_t numbers_16 __attribute__((vector_size(64)));
typedef uint64_t numbers_8 __attribute__((vector_size(64)));

#define EIGHT_FROM(n) n, (n) + 1, (n) + 2, (n) + 3, (n) + 4, (n) + 5, (n) + 6, (n) + 7
static const bytes_64 offsets = { EIGHT_FROM(0),  EIGHT_FROM(8),  EIGHT_FROM(16), EIGHT_FROM(24),
				  EIGHT_FROM(32), EIGHT_FROM(40), EIGHT_FROM(48), EIGHT_FROM(56) };

/* The packets of one round. */
struct packet_list {
	uint8_t first_bytes[ROUND_BYTES + BLOCK], second_bytes[ROUND_BYTES + BLOCK];
	uint16_t tip_offsets[ROUND_BYTES / 3 + BLOCK];
	size_t count, tip_count;
};

bool cpu_reads_wide_packets(void)
{
	return __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vbmi") &&
	       __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
	       __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512bw");
}

static inline WIDE __mmask64 bytes_match(__m512i bytes, uint8_t bits, uint8_t value)
{
	return _mm512_cmpeq_epi8_mask((__m512i)((bytes_64)bytes & bits),
				      _mm512_set1_epi8((char)value));
}

/* For each byte of the block: if a packet started there, where the next would. */
static inline WIDE __m512i find_successors(const uint8_t *block)
{
	/* By an odd first byte without its lowest bit: MTC, and each TIP that has an address. */
	static const uint8_t sizes[128] = { [MTC_BYTE / 2] = 2, [0x2d / 2] = 3, [0x4d / 2] = 5,
					    [0x6d / 2] = 7,	[0x8d / 2] = 7, [0xcd / 2] = 9 };
	__m512i first = _mm512_loadu_si512(block), second = _mm512_loadu_si512(block + 1);
	__m512i size =
		_mm512_permutex2var_epi8(_mm512_loadu_si512(sizes), _mm512_srli_epi16(first, 1),
					 _mm512_loadu_si512(sizes + 64));
	__mmask64 is_tnt = bytes_match(first, 1, 0) & ~bytes_match(first, 0xff, 0x02);
	/* SKD007: an OVF may stand in place of a CYC's second byte. */
	__mmask64 precedes_overflow = bytes_match(second, 0xff, 0x02) &
				      bytes_match(_mm512_loadu_si512(block + 2), 0xff, 0xf3);
	__mmask64 is_long_cyc =
		bytes_match(first, 7, 7) & bytes_match(second, 1, 0) & ~precedes_overflow;

	size = _mm512_mask_set1_epi8(size, is_tnt | bytes_match(first, 7, 3), 1);
	size = _mm512_mask_set1_epi8(size, is_long_cyc, 2);
	return _mm512_mask_add_epi8(_mm512_set1_epi8(STOPPED), _mm512_test_epi8_mask(size, size),
				    size, (__m512i)offsets);
}

/* Moves each offset on by `jumps`. One that has left the block stays as it is. */
static inline WIDE __m512i jump(__m512i from, __m512i jumps)
{
	return _mm512_permutex2var_epi8(jumps, from, (__m512i)(offsets + BLOCK));
}

/* Lane n gets the start of packet n, by a jump over 2^k packets for each bit k of n. `start`, which
 * is the same in all lanes, becomes that of the first packet past the block. */
static inline WIDE __m512i find_starts(__m512i jumps, __m512i *start)
{
	__m512i starts = *start;

#pragma GCC unroll 6
	for (uint8_t bit = 1; bit < BLOCK; bit *= 2) {
		starts = _mm512_mask_mov_epi8(starts, bytes_match((__m512i)offsets, bit, bit),
					      jump(starts, jumps));
		jumps = jump(jumps, jumps);
	}
	*start = jump(*start, jumps);
	return starts;
}

/* Returns the size of the packets that it lists. */
static WIDE size_t list_packets(const uint8_t *bytes, size_t size, struct packet_list *list)
{
	__m512i start = _mm512_setzero_si512();
	size_t count = 0, tip_count = 0, end = 0;

	for (size_t base = 0; base + BLOCK <= size && end >= base; base += BLOCK) {
		__m512i starts = find_starts(find_successors(bytes + base), &start);
		__m512i first = _mm512_permutexvar_epi8(starts, _mm512_loadu_si512(bytes + base));
		__mmask64 is_packet = bytes_match(starts, BLOCK, 0);

		end = base + ((bytes_64)start)[0];
		if (unlikely(end == base + STOPPED)) {
			is_packet >>= 1;
			end = base + ((bytes_64)starts)[__builtin_popcountll(is_packet)];
		}
		__mmask64 is_tip = is_packet & bytes_match(first, 0x1f, 0x0d);
		__m256i tips = _mm512_castsi512_si256(_mm512_maskz_compress_epi8(is_tip, starts));

		_mm512_storeu_si512(list->first_bytes + count, first);
		_mm512_storeu_si512(
			list->second_bytes + count,
			_mm512_permutexvar_epi8(starts, _mm512_loadu_si512(bytes + base + 1)));
		_mm512_storeu_si512(list->tip_offsets + tip_count,
				    _mm512_add_epi16(_mm512_cvtepu8_epi16(tips),
						     _mm512_set1_epi16((short)base)));
		count += (size_t)__builtin_popcountll(is_packet);
		tip_count += (size_t)__builtin_popcountll(is_tip);
		start = (__m512i)((bytes_64)start - BLOCK);
	}
	memset(list->first_bytes + count, 0, GROUP); /* padding fills the last group */
	list->count = count;
	list->tip_count = tip_count;
	return end;
}

static void add_targets(struct token_writer *writer, const uint8_t *bytes,
			const struct packet_list *list)
{
	uint64_t *targets = writer->tokens->targets.items + writer->tokens->targets.count;
	uint64_t address = writer->packets.last_address;
	const size_t count = list->tip_count;

	for (size_t i = 0; i < count; i++) {
		const uint8_t *tip = bytes + list->tip_offsets[i];

		targets[i] = address = packet_address(*tip >> 5, load_word(tip + 1), address);
	}
	writer->packets.last_address = address;
	writer->tokens->targets.count += count;
}

static inline WIDE __mmask16 numbers_match(numbers_16 numbers, uint32_t bits, uint32_t value)
{
	return _mm512_cmpeq_epi32_mask((__m512i)(numbers & bits), _mm512_set1_epi32((int)value));
}

static inline WIDE __m512i eight_times(uint64_t bytes)
{
	return _mm512_set1_epi64((long long)bytes);
}

/* Each of `packets` has a TNT's byte, or above that all ones for a TIP. Eight of them, from `first`
 * on, get eight bytes each: six for the TNT's bits, oldest first, and one for the TIP. */
static inline WIDE uint8_t *add_tokens(uint8_t *tokens, __m512i packets, uint8_t first)
{
	bytes_64 source = (offsets / 8 + first) * 4 + (bytes_64)eight_times(0x0201000000000000);
	__m512i spread = _mm512_permutexvar_epi8((__m512i)source, packets);
	/* A TNT has a bit if its stop bit is higher. */
	__mmask64 exists = _mm512_cmpge_epu8_mask(spread, eight_times(0xffff040810204080));
	__m512i types = _mm512_maskz_mov_epi8(
		_mm512_test_epi8_mask(spread, eight_times(0x00ff020408102040)),
		eight_times((uint64_t)TOKEN_TARGET << 48 | UINT64_C(0x010101010101) * TOKEN_TAKEN));

	_mm512_storeu_si512(tokens, _mm512_maskz_compress_epi8(exists, types));
	return tokens + __builtin_popcountll(exists);
}

static inline WIDE __m512i running_sums(__m512i numbers)
{
	const __m512i zero = _mm512_setzero_si512();

	numbers = _mm512_add_epi32(numbers, _mm512_alignr_epi32(numbers, zero, GROUP - 1));
	numbers = _mm512_add_epi32(numbers, _mm512_alignr_epi32(numbers, zero, GROUP - 2));
	numbers = _mm512_add_epi32(numbers, _mm512_alignr_epi32(numbers, zero, GROUP - 4));
	return _mm512_add_epi32(numbers, _mm512_alignr_epi32(numbers, zero, GROUP - 8));
}

/* `sums` has the group's tokens so far in its low byte, and its cycles above that. Of the CYCs
 * before one token only the last makes a mark, so there are at most eight. */
static inline WIDE void add_marks(struct marks *marks, const struct clock *clock, size_t position,
				  __m512i sums, __mmask16 is_cyc)
{
	const __m512i none = _mm512_set1_epi32(-1);
	numbers_16 cycs = (numbers_16)_mm512_mask_compress_epi32(none, is_cyc, sums);
	numbers_16 following = (numbers_16)_mm512_alignr_epi32(none, (__m512i)cycs, 1);
	__mmask16 is_last = (__mmask16)~numbers_match(cycs ^ following, 0xff, 0);
	numbers_8 kept = (numbers_8)_mm512_cvtepu32_epi64(
		_mm512_castsi512_si256(_mm512_maskz_compress_epi32(is_last, (__m512i)cycs)));
	numbers_8 positions = position + (kept & 0xff), cycles = clock->cycles + (kept >> 8);
	size_t at = marks->count - (marks->position[marks->count - 1] == positions[0]);

	_mm512_storeu_si512(
		marks->tsc + at,
		(__m512i)(clock->stamp + (cycles * clock->cycle_length >> CYCLE_LENGTH_SHIFT)));
	_mm256_storeu_epi32(marks->position + at, _mm512_cvtepi64_epi32((__m512i)positions));
	_mm256_storeu_epi32(marks->cycles + at,
			    _mm512_cvtepi64_epi32((__m512i)(clock->earlier_cycles + cycles)));
	marks->count = at + (size_t)__builtin_popcount(is_last);
}

/* The group has no MTC. */
static inline WIDE void add_group(struct tokens *tokens, struct clock *clock, numbers_16 first,
				  numbers_16 second)
{
	__mmask16 is_tnt = numbers_match(first, 1, 0) & ~numbers_match(first, 0xff, 0);
	__mmask16 is_tip = numbers_match(first, 3, 1), is_cyc = numbers_match(first, 3, 3);

	if (is_cyc) {
		__m512i sums = _mm512_maskz_sub_epi32(is_tnt, _mm512_set1_epi32(30),
						      _mm512_lzcnt_epi32((__m512i)first));

		sums = _mm512_mask_set1_epi32(sums, is_tip, 1);
		sums = _mm512_mask_mov_epi32(sums, is_cyc, (__m512i)(first >> 3 << 8));
		sums = running_sums(_mm512_mask_add_epi32(sums, numbers_match(first, 7, 7), sums,
							  (__m512i)(second >> 1 << 13)));
		add_marks(&tokens->marks, clock, tokens->list.count, sums, is_cyc);
		clock->cycles += ((numbers_16)sums)[GROUP - 1] >> 8;
	}
	__m512i packets = _mm512_mask_set1_epi32(_mm512_maskz_mov_epi32(is_tnt, (__m512i)first),
						 is_tip, 0xff00);
	uint8_t *list = tokens->list.items;

	tokens->list.count = (size_t)(add_tokens(add_tokens(list + tokens->list.count, packets, 0),
						 packets, GROUP / 2) -
				      list);
}

/* Adds the packets from `next` up to an MTC. Returns its index, or at least the count. */
static WIDE size_t add_groups(struct token_writer *writer, const struct packet_list *list,
			      size_t next)
{
	/* Copies, which the compiler knows that no store changes. */
	struct tokens tokens = *writer->tokens;
	struct clock clock = writer->clock;

	for (; next < list->count; next += GROUP) {
		__m128i first = _mm_loadu_epi8(list->first_bytes + next);
		unsigned is_mtc = _mm_cmpeq_epi8_mask(first, _mm_set1_epi8(MTC_BYTE));

		add_group(&tokens, &clock,
			  (numbers_16)_mm512_maskz_cvtepu8_epi32(
				  (__mmask16)((is_mtc - 1) & ~is_mtc), first),
			  (numbers_16)_mm512_cvtepu8_epi32(
				  _mm_loadu_epi8(list->second_bytes + next)));
		if (is_mtc) {
			next += (size_t)__builtin_ctz(is_mtc);
			break;
		}
	}
	writer->tokens->list.count = tokens.list.count;
	writer->tokens->marks.count = tokens.marks.count;
	writer->clock.cycles = clock.cycles;
	return next;
}

void read_wide_packets(struct token_writer *writer, const uint8_t *limit)
{
	const uint8_t *bytes = writer->packets.bytes.position;
	struct packet_list list;

	cursor_take(&writer->packets.bytes, list_packets(bytes, (size_t)(limit - bytes), &list));
	add_targets(writer, bytes, &list);
	for (size_t next = 0; (next = add_groups(writer, &list, next)) < list.count; next++)
		writer_take_timing(writer, &(struct packet){ .type = PACKET_MTC,
							     .payload = list.second_bytes[next] });
}
