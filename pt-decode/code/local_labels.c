#include "pt-decode/code/local_labels.h"

#include "common/util/cursor.h"
#include "pt-decode/code/instruction.h"

#define LONGEST_SWEEP (256 * KIB)
/* Only code from the same object file can refer to a local symbol, and that lies near it. */
#define REFERENCE_RANGE (32 * KIB)

void label_run_deinit(struct label_run *run)
{
	map_free(&run->reached);
}

/* A call does not count, because the callee may never return. */
static bool falls_through(const ZydisDecodedInstruction *decoded)
{
	return decoded->meta.category != ZYDIS_CATEGORY_UNCOND_BR &&
	       decoded->meta.category != ZYDIS_CATEGORY_RET &&
	       decoded->meta.category != ZYDIS_CATEGORY_CALL &&
	       decoded->meta.category != ZYDIS_CATEGORY_INTERRUPT &&
	       decoded->meta.category != ZYDIS_CATEGORY_SYSCALL &&
	       decoded->mnemonic != ZYDIS_MNEMONIC_UD2 && decoded->mnemonic != ZYDIS_MNEMONIC_HLT;
}

static int sweep(struct error *err, struct label_run *run)
{
	struct span code =
		elf_bytes_at(run->file, run->start, min_u64(run->end - run->start, LONGEST_SWEEP));
	enum cpu_mode mode = run->file->is_32_bit ? MODE_32_BIT : MODE_64_BIT;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	bool is_reached = false;

	run->is_swept = true;
	for (size_t at = 0; at < code.size; at++) {
		uint64_t address = run->start + at;
		ZyanU64 target;

		if (is_reached && map_put(err, &run->reached, address, true) < 0)
			return -1;
		if (!instruction_decode_fully((struct span){ code.data + at, code.size - at }, mode,
					      &decoded, operands)) {
			is_reached = false;
			continue;
		}
		if ((decoded.meta.category == ZYDIS_CATEGORY_COND_BR ||
		     decoded.meta.category == ZYDIS_CATEGORY_UNCOND_BR) &&
		    operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
		    ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&decoded, operands, address, &target)) &&
		    map_put(err, &run->reached, target, true) < 0)
			return -1;
		/* Code after padding is reached only if the code before the padding falls
		 * through. */
		if (decoded.mnemonic != ZYDIS_MNEMONIC_NOP)
			is_reached = falls_through(&decoded);
		at += decoded.length - 1;
	}
	return 0;
}

/* Whether nearby code calls the address, or loads it with an lea as a function pointer. Every byte
 * offset is tried. */
static bool is_called(const struct elf_file *file, uint64_t address)
{
	uint64_t back = min_u64(address, REFERENCE_RANGE);

	while (back && elf_bytes_at(file, address - back, back + 1).size <= back)
		back -= 1 + (back - 1) % KIB; /* to the start of the segment */
	struct span code = elf_bytes_at(file, address - back, back + REFERENCE_RANGE);

	for (size_t at = 1; at < code.size; at++) {
		if (code.data[at] != 0xe8 &&
		    (code.data[at - 1] != 0x8d || (code.data[at] & 0xc7) != 0x05))
			continue;
		struct cursor distance = cursor_within(code, at + 1, sizeof(int32_t));

		if (at + 1 + sizeof(int32_t) + (uint64_t)(int32_t)cursor_u32(&distance) == back &&
		    !distance.overrun)
			return true;
	}
	return false;
}

int label_is_inside_function(struct error *err, struct label_run *run, const char *function_name,
			     const char *label, uint64_t address)
{
	/* NASM and Yasm write the label .loop in the function f as f.loop. */
	if (starts_with(label, function_name) && label[strlen(function_name)] == '.')
		return true;
	if (!run->is_swept && sweep(err, run) < 0)
		return -1;
	return map_get(&run->reached, address) && !is_called(run->file, address);
}
