/* Makes a random program, runs it in thought, and encodes the run with libipt's encoder, taking
 * every freedom that the SDM gives a CPU.
 *
 *	random_trace SEED INSTRUCTIONS CODE TRACE	prints the address of each instruction that
 *ran
 *
 * The code belongs at 0x7f0000fff000, so that it straddles a 16 MiB line and needs long addresses.
 */
#include <intel-pt.h>

#include "common/util/base.h"
#include "tests/unit_check.h"

#define BASE UINT64_C(0x7f0000fff000)

enum {
	SLOTS = 2000,
	SLOT_SIZE = 6,
	STACK_SIZE = 64,
	LONG_TNT_BITS = 47
};
enum operation {
	NOP,
	BRANCH,
	JUMP,
	CALL,
	RETURN,
	JUMP_INDIRECT,
	CALL_INDIRECT,
	SYSCALL,
	PTWRITE,
	OPERATIONS
};

static struct slot {
	enum operation operation;
	unsigned target;
} slots[SLOTS];

static struct {
	bool long_tnt, defers, compresses, is_timed;
} cpu;

static struct pt_encoder *encoder;
static uint64_t random_state, last_address, bits, tsc = 1 << 20, deferred[LONG_TNT_BITS];
static unsigned bit_count, deferred_count, returns[STACK_SIZE], return_count;

static unsigned random_below(unsigned limit)
{
	random_state = random_state * UINT64_C(6364136223846793005) + 1442695040888963407;
	return (unsigned)(random_state >> 33) % limit;
}

static uint64_t address_of(unsigned slot)
{
	return BASE + (uint64_t)slot * SLOT_SIZE;
}

/* Prefixes that change nothing pad each instruction to the size of a slot. */
static void write_slot(FILE *file, unsigned index)
{
	static const struct {
		const char *bytes;
		bool is_relative;
	} forms[OPERATIONS] = {
		{ "\x90", false },     { "\x0f\x85", true },  { "\xe9", true },
		{ "\xe8", true },      { "\xc3", false },     { "\xff\xe0", false },
		{ "\xff\xd0", false }, { "\x0f\x05", false }, { "\xf3\x0f\xae\xe0", false },
	};
	const char *bytes = forms[slots[index].operation].bytes;
	size_t distance_size = forms[slots[index].operation].is_relative ? 4 : 0;
	int32_t distance = (int32_t)(address_of(slots[index].target) - address_of(index + 1));

	for (size_t size = strlen(bytes) + distance_size; size < SLOT_SIZE; size++)
		fputc(0x2e, file);
	fputs(bytes, file);
	fwrite(&distance, 1, distance_size, file);
}

/* Direct jumps and calls go forward, so that every loop uses trace. */
static void make_program(const char *path)
{
	static const enum operation mix[] = { NOP,	     NOP,	    NOP,     NOP,    BRANCH,
					      BRANCH,	     BRANCH,	    BRANCH,  BRANCH, JUMP,
					      CALL,	     CALL,	    RETURN,  RETURN, RETURN,
					      JUMP_INDIRECT, CALL_INDIRECT, SYSCALL, PTWRITE };
	FILE *file = fopen(path, "wb");

	CHECK(file);
	for (unsigned i = 0; i < SLOTS; i++) {
		slots[i].operation =
			i == SLOTS - 1 ? JUMP_INDIRECT : mix[random_below(COUNT_OF(mix))];
		slots[i].target = slots[i].operation == BRANCH
					  ? random_below(SLOTS)
					  : min_u64(i + 1 + random_below(40), SLOTS - 1);
		write_slot(file, i);
	}
	CHECK(fclose(file) == 0);
}

static void put(struct pt_packet packet)
{
	CHECK(pt_enc_next(encoder, &packet) > 0);
}

static void put_filler(void)
{
	if (!random_below(8))
		put((struct pt_packet){ .type = ppt_pad });
	if (cpu.is_timed && random_below(2))
		put((struct pt_packet){ .type = ppt_cyc,
					.payload.cyc.value =
						1 + random_below(1u << random_below(15)) });
}

static void put_address(enum pt_packet_type type, uint64_t address)
{
	enum pt_ip_compression forms[5] = { pt_ipc_full, pt_ipc_sext_48 };
	unsigned count = 2;

	for (unsigned i = 0; i < 3; i++) {
		if (!((address ^ last_address) >> (48 - 16 * i)))
			forms[count++] =
				(enum pt_ip_compression[]){ pt_ipc_update_48, pt_ipc_update_32,
							    pt_ipc_update_16 }[i];
	}
	put_filler();
	put((struct pt_packet){
		.type = type,
		.payload.ip = { address ? forms[random_below(count)] : pt_ipc_suppressed,
				address } });
	last_address = address ?: last_address;
}

static void flush_bits(void)
{
	if (bit_count) {
		put_filler();
		put((struct pt_packet){ .type = bit_count > 6 || (cpu.long_tnt && random_below(2))
							? ppt_tnt_64
							: ppt_tnt_8,
					.payload.tnt = { (uint8_t)bit_count, bits } });
	}
	for (unsigned i = 0; i < deferred_count; i++)
		put_address(ppt_tip, deferred[i]);
	bits = bit_count = deferred_count = 0;
}

static void put_bit(bool is_taken)
{
	bits = 2 * bits + is_taken;
	if (++bit_count == (cpu.long_tnt ? LONG_TNT_BITS : 6) || !random_below(30))
		flush_bits();
}

static void put_target(unsigned slot, bool may_defer)
{
	if (may_defer && cpu.defers && bit_count && deferred_count < LONG_TNT_BITS &&
	    random_below(4)) {
		deferred[deferred_count++] = address_of(slot);
		return;
	}
	flush_bits();
	put_address(ppt_tip, address_of(slot));
}

static void put_psb(uint64_t address)
{
	flush_bits();
	put((struct pt_packet){ .type = ppt_psb });
	last_address = return_count = 0;
	if (cpu.is_timed) {
		put((struct pt_packet){ .type = ppt_tsc,
					.payload.tsc.tsc = tsc += random_below(400000) });
		put((struct pt_packet){ .type = ppt_cbr,
					.payload.cbr.ratio = 10 + random_below(30) });
	}
	put((struct pt_packet){ .type = ppt_mode,
				.payload.mode = { pt_mol_exec, .bits.exec.csl = 1 } });
	if (address)
		put_address(ppt_fup, address);
	put((struct pt_packet){ .type = ppt_psbend });
}

static void leave_and_come_back(unsigned slot)
{
	put_address(ppt_tip_pgd, 0);
	if (!random_below(20))
		put_psb(0);
	put_address(ppt_tip_pge, address_of(slot));
}

static void push_return(unsigned slot)
{
	if (return_count == STACK_SIZE)
		memmove(returns, returns + 1, --return_count * sizeof(*returns));
	returns[return_count++] = slot;
}

static unsigned run_return(void)
{
	bool comes_back = return_count && random_below(20);
	unsigned to = comes_back ? returns[return_count - 1] : random_below(SLOTS);

	return_count -= return_count > 0;
	if (comes_back && cpu.compresses)
		put_bit(true);
	else
		put_target(to, false);
	return to;
}

static void run_ptwrite(unsigned at)
{
	bool has_fup = random_below(2);

	flush_bits();
	put((struct pt_packet){
		.type = ppt_ptw,
		.payload.ptw = { .payload = at, .plc = random_below(2), .ip = has_fup } });
	if (has_fup)
		put_address(ppt_fup, address_of(at));
}

static unsigned run_slot(unsigned at)
{
	unsigned anywhere = random_below(SLOTS);

	printf("0x%" PRIx64 "\n", address_of(at));
	switch (slots[at].operation) {
	case BRANCH:
		put_bit(anywhere & 1);
		return anywhere & 1 ? slots[at].target : at + 1;
	case CALL:
		if (slots[at].target != at + 1)
			push_return(at + 1);
		return slots[at].target;
	case JUMP:
		return slots[at].target;
	case RETURN:
		return run_return();
	case CALL_INDIRECT:
		push_return(at + 1);
		put_target(anywhere, true);
		return anywhere;
	case JUMP_INDIRECT:
		put_target(anywhere, true);
		return anywhere;
	case SYSCALL:
		flush_bits();
		leave_and_come_back(at + 1);
		return at + 1;
	case PTWRITE:
		run_ptwrite(at);
		return at + 1;
	default:
		return at + 1;
	}
}

/* What can happen between any two instructions. Returns where execution goes on. */
static unsigned disturb(unsigned at)
{
	unsigned kind = random_below(400), elsewhere = random_below(SLOTS);

	if (kind > 5)
		return at;
	flush_bits();
	if (kind == 0) {
		put_psb(address_of(at));
		return at;
	}
	if (kind <= 2)
		put((struct pt_packet){
			.type = ppt_mode,
			.payload.mode = { pt_mol_tsx,
					  .bits.tsx = { .intx = kind == 1, .abrt = kind == 2 } } });
	put_address(ppt_fup, address_of(at));
	if (kind == 2 || kind == 3) {
		put_address(ppt_tip, address_of(elsewhere));
		return elsewhere;
	}
	if (kind > 3)
		leave_and_come_back(at);
	if (kind == 5) {
		put((struct pt_packet){ .type = ppt_ovf });
		last_address = return_count = 0;
		put_address(random_below(2) ? ppt_fup : ppt_tip_pge, address_of(elsewhere));
		return elsewhere;
	}
	return at;
}

int main(int argc, char **argv)
{
	CHECK(argc == 5);
	uint64_t count = strtoull(argv[2], NULL, 10), size;
	struct pt_config config = { .size = sizeof(config), .begin = malloc(count * 16 + KIB) };
	unsigned at = 0;

	random_state = strtoull(argv[1], NULL, 10);
	cpu = (typeof(cpu)){ random_state & 1, random_state & 2, random_state % 5,
			     random_state % 7 };
	config.end = config.begin + count * 16 + KIB;
	encoder = pt_alloc_encoder(&config);
	CHECK(encoder);
	make_program(argv[3]);
	put_psb(address_of(at));
	while (count--)
		at = disturb(run_slot(at));
	flush_bits();
	put_address(ppt_fup, address_of(at));
	put_address(ppt_tip_pgd, 0);
	FILE *file = fopen(argv[4], "wb");

	CHECK(file && pt_enc_get_offset(encoder, &size) == 0 &&
	      fwrite(config.begin, 1, size, file) == size && fclose(file) == 0);
	pt_free_encoder(encoder);
	free(config.begin);
	return 0;
}
