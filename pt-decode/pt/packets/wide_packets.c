/* read_common_packets with AVX-512, and with MTC packets too. It first finds where the packets
 * start, 64 bytes at a time, and then takes them 16 at a time. A CYC and the TNT or TIP after it
 * count as one packet here. */
#include <immintrin.h>

#include "pt-decode/pt/packets/token_writer.h"

#define WIDE                   \
	__attribute__((target( \
		"avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,popcnt")))

enum {
	BLOCK = 64,
	GROUP = 16,
	STOPPED = 127, /* stands for the next packet's offset, where a packet is not a common one */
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
	/* The packet's first byte, or the first after its leading CYC. */
	uint8_t branch_bytes[ROUND_BYTES + BLOCK];
	uint16_t tip_offsets[ROUND_BYTES / 3 + BLOCK];
	size_t count, tip_count;
};

static inline WIDE __mmask64 bytes_match(__m512i bytes, uint8_t bits, uint8_t value)
{
	return _mm512_cmpeq_epi8_mask((__m512i)((bytes_64)bytes & bits),
				      _mm512_set1_epi8((char)value));
}

/* For each byte of the block, supposing that a packet starts there: returns where the next packet
 * starts, and sets `branches` to where its TNT or TIP starts. */
static inline WIDE __m512i find_successors(const uint8_t *block, __m512i *branches)
{
	/* Packet sizes, indexed by an odd first byte over two: MTC, and each TIP that has an
	 * address. */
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
	__mmask64 is_short_cyc = bytes_match(first, 7, 3);

	size = _mm512_mask_set1_epi8(size, is_tnt, 1);
	__m512i branch_size = _mm512_maskz_mov_epi8(~bytes_match(first, 0xff, MTC_BYTE), size);

	size = _mm512_mask_set1_epi8(size, is_short_cyc, 1);
	size = _mm512_mask_set1_epi8(size, is_long_cyc, 2);
	__m512i next =
		_mm512_mask_add_epi8(_mm512_set1_epi8(STOPPED), _mm512_test_epi8_mask(size, size),
				     size, (__m512i)offsets);
	__m512i joined_size = _mm512_maskz_permutex2var_epi8(
		is_short_cyc | is_long_cyc, branch_size, next, _mm512_setzero_si512());

	*branches = _mm512_mask_mov_epi8((__m512i)offsets,
					 _mm512_test_epi8_mask(joined_size, joined_size), next);
	return _mm512_add_epi8(next, joined_size);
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
	for (int bit = 1; bit < BLOCK; bit *= 2) {
		starts = _mm512_mask_mov_epi8(starts, bytes_match((__m512i)offsets, bit, bit),
					      jump(starts, jumps));
		jumps = jump(jumps, jumps);
	}
	*start = jump(*start, jumps);
	return starts;
}

/* Returns how many bytes the listed packets take. */
static WIDE size_t list_packets(const uint8_t *bytes, size_t size, struct packet_list *list)
{
	__m512i start = _mm512_setzero_si512();
	size_t count = 0, tip_count = 0, end = 0;

	for (size_t base = 0; base + BLOCK <= size && end >= base; base += BLOCK) {
		__m512i block = _mm512_loadu_si512(bytes + base), branches;
		__m512i starts = find_starts(find_successors(bytes + base, &branches), &start);
		__m512i branch_starts = _mm512_permutexvar_epi8(starts, branches);
		__m512i branch = _mm512_permutexvar_epi8(branch_starts, block);
		__mmask64 is_packet = bytes_match(starts, BLOCK, 0);

		end = base + ((bytes_64)start)[0];
		if (unlikely(end == base + STOPPED)) {
			is_packet >>= 1;
			end = base + ((bytes_64)starts)[__builtin_popcountll(is_packet)];
		}
		__mmask64 is_tip = is_packet & bytes_match(branch, 0x1f, 0x0d);
		__m256i tips =
			_mm512_castsi512_si256(_mm512_maskz_compress_epi8(is_tip, branch_starts));

		_mm512_storeu_si512(list->branch_bytes + count, branch);
		_mm512_storeu_si512(list->first_bytes + count,
				    _mm512_permutexvar_epi8(starts, block));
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
	/* Padding fills the last group. */
	memset(list->first_bytes + count, 0, GROUP);
	memset(list->branch_bytes + count, 0, GROUP);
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

/* Each lane of `packets` holds a TNT's byte, or 0xff00 for a TIP. Eight lanes, from `first` on, are
 * spread to eight bytes each: six for the TNT's bits, oldest first, and one for the TIP. */
static inline WIDE uint8_t *add_tokens(uint8_t *tokens, __m512i packets, uint8_t first)
{
	bytes_64 source = (offsets / 8 + first) * 4 + (bytes_64)eight_times(0x0201000000000000);
	__m512i spread = _mm512_permutexvar_epi8((__m512i)source, packets);
	/* A bit of a TNT exists if it is below the stop bit. */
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

static inline WIDE __m512i times_after(const struct clock *clock, __m256i more_cycles)
{
	numbers_8 cycles = clock->cycles + (numbers_8)_mm512_cvtepu32_epi64(more_cycles);

	return (__m512i)(clock->stamp + (cycles * clock->cycle_length >> CYCLE_LENGTH_SHIFT));
}

/* For each packet, `sums` has the number of the group's earlier tokens in its low byte, and the
 * cycles so far above that. Of several CYCs before one token, only the last makes a timestamp. */
static inline WIDE void add_timestamps(struct timestamps *timestamps, const struct clock *clock,
				       size_t token_index, numbers_16 sums, __mmask16 is_cyc)
{
	const __m512i none = _mm512_set1_epi32(-1);
	numbers_16 cycs = (numbers_16)_mm512_mask_compress_epi32(none, is_cyc, (__m512i)sums);
	numbers_16 following = (numbers_16)_mm512_alignr_epi32(none, (__m512i)cycs, 1);
	__mmask16 is_last = _knot_mask16(numbers_match(cycs ^ following, 0xff, 0));

	if (unlikely(is_last & (is_last + 1)))
		cycs = (numbers_16)_mm512_maskz_compress_epi32(is_last, (__m512i)cycs);
	numbers_16 token_indexes = (uint32_t)token_index + (cycs & 0xff), cycles = cycs >> 8;
	size_t at = timestamps->count -
		    (timestamps->token_index[timestamps->count - 1] == token_indexes[0]);

	_mm512_storeu_si512(timestamps->token_index + at, (__m512i)token_indexes);
	_mm512_storeu_si512(timestamps->cycles + at,
			    (__m512i)((uint32_t)(clock->earlier_cycles + clock->cycles) + cycles));
	_mm512_storeu_si512(timestamps->tsc + at,
			    times_after(clock, _mm512_castsi512_si256((__m512i)cycles)));
	_mm512_storeu_si512(timestamps->tsc + at + GROUP / 2,
			    times_after(clock, _mm512_extracti64x4_epi64((__m512i)cycles, 1)));
	timestamps->count = at + (size_t)__builtin_popcount(is_last);
}

/* The group has no MTC. */
static inline WIDE void add_group(struct tokens *tokens, struct clock *clock, numbers_16 first,
				  numbers_16 second, numbers_16 branch)
{
	__mmask16 is_tnt = numbers_match(branch, 1, 0) & ~numbers_match(branch, 0xff, 0);
	__mmask16 is_tip = numbers_match(branch, 3, 1), is_cyc = numbers_match(first, 3, 3);

	if (is_cyc) {
		__m512i counts = _mm512_maskz_sub_epi32(is_tnt, _mm512_set1_epi32(30),
							_mm512_lzcnt_epi32((__m512i)branch));
		__m512i cycles = _mm512_maskz_mov_epi32(is_cyc, (__m512i)(first >> 3 << 8));

		counts = _mm512_mask_set1_epi32(counts, is_tip, 1);
		cycles = _mm512_mask_add_epi32(cycles, numbers_match(first, 7, 7), cycles,
					       (__m512i)(second >> 1 << 13));
		numbers_16 sums = (numbers_16)running_sums(_mm512_add_epi32(counts, cycles));

		add_timestamps(&tokens->timestamps, clock, tokens->list.count,
			       sums - (numbers_16)counts, is_cyc);
		clock->cycles += sums[GROUP - 1] >> 8;
	}
	__m512i packets = _mm512_mask_set1_epi32(_mm512_maskz_mov_epi32(is_tnt, (__m512i)branch),
						 is_tip, 0xff00);
	uint8_t *list = tokens->list.items;

	tokens->list.count = (size_t)(add_tokens(add_tokens(list + tokens->list.count, packets, 0),
						 packets, GROUP / 2) -
				      list);
}

static inline WIDE numbers_16 load_group(const uint8_t *bytes, __mmask16 wanted)
{
	return (numbers_16)_mm512_maskz_cvtepu8_epi32(wanted, _mm_loadu_epi8(bytes));
}

/* Adds the packets from `next` up to an MTC. Returns the MTC's index, or at least list->count if
 * there is none. */
static WIDE size_t add_groups(struct token_writer *writer, const struct packet_list *list,
			      size_t next)
{
	/* Local copies, so that the compiler knows that no store changes them. */
	struct tokens tokens = *writer->tokens;
	struct clock clock = writer->clock;

	for (; next < list->count; next += GROUP) {
		__m128i first = _mm_loadu_epi8(list->first_bytes + next);
		/* As an int, GCC 12 may spill 16 bits of it and read back 32. */
		__mmask16 is_mtc = _mm_cmpeq_epi8_mask(first, _mm_set1_epi8(MTC_BYTE));
		__mmask16 before_mtc = (__mmask16)((is_mtc - 1) & ~is_mtc);

		add_group(&tokens, &clock, load_group(list->first_bytes + next, before_mtc),
			  load_group(list->second_bytes + next, before_mtc),
			  load_group(list->branch_bytes + next, before_mtc));
		if (is_mtc) {
			next += (size_t)__builtin_ctz(is_mtc);
			break;
		}
	}
	writer->tokens->list.count = tokens.list.count;
	writer->tokens->timestamps.count = tokens.timestamps.count;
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
