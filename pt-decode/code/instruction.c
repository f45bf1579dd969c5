#include "pt-decode/code/instruction.h"

#include "common/util/cursor.h"
#include "pt-decode/code/libipt_probe.h"

static void init_decoder(ZydisDecoder *decoder, enum cpu_mode mode)
{
	if (mode == MODE_32_BIT)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
	else if (mode == MODE_16_BIT)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_16, ZYDIS_STACK_WIDTH_16);
	else
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
}

static enum instruction_class classify_one_byte(const ZydisDecodedInstruction *decoded)
{
	static const uint8_t group_five[8] = { [2] = CLASS_INDIRECT_CALL,
					       [3] = CLASS_FAR,
					       [4] = CLASS_INDIRECT_JUMP,
					       [5] = CLASS_FAR };

	switch (decoded->opcode) {
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3: /* loop, jrcxz */
		return CLASS_CONDITIONAL;
	case 0xe8:
		return CLASS_CALL;
	case 0xe9:
	case 0xeb:
		return CLASS_JUMP;
	case 0xc2:
	case 0xc3:
		return CLASS_RETURN;
	case 0xff:
		return group_five[decoded->raw.modrm.reg & 7];
	case 0xcd:
		return decoded->raw.imm[0].value.u == 0x80 ? CLASS_SYSCALL : CLASS_TRAP;
	case 0xcc:
	case 0xce:
	case 0xf1:
		return CLASS_TRAP;
	case 0xcf:
		return CLASS_KERNEL_RETURN;
	case 0x9a:
	case 0xca:
	case 0xcb:
	case 0xea:
		return CLASS_FAR;
	default:
		return CLASS_OTHER;
	}
}

static enum instruction_class classify_two_byte(const ZydisDecodedInstruction *decoded)
{
	if (decoded->opcode >= 0x80 && decoded->opcode <= 0x8f)
		return CLASS_CONDITIONAL;
	if (decoded->opcode == 0x22 && decoded->raw.modrm.reg == 3 && !decoded->raw.rex.R)
		return CLASS_WRITES_CR3;
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_SYSCALL:
	case ZYDIS_MNEMONIC_SYSENTER:
		return CLASS_SYSCALL;
	case ZYDIS_MNEMONIC_SYSRET:
	case ZYDIS_MNEMONIC_SYSEXIT:
	case ZYDIS_MNEMONIC_UIRET:
		return CLASS_KERNEL_RETURN;
	case ZYDIS_MNEMONIC_VMLAUNCH:
	case ZYDIS_MNEMONIC_VMRESUME:
		return CLASS_VM_ENTRY;
	case ZYDIS_MNEMONIC_VMCALL:
		return CLASS_FAR;
	case ZYDIS_MNEMONIC_PTWRITE:
		return CLASS_PTWRITE;
	default:
		return CLASS_OTHER;
	}
}

/* Branches that are newer than both Zydis 4.0 and libipt 2.0. */
static struct instruction decode_new_branch(struct span code, enum cpu_mode mode)
{
	struct cursor bytes = cursor_over(code);
	uint32_t start = cursor_u32(&bytes);

	if ((start | 1) == 0xca010ff3) /* erets, eretu */
		return (struct instruction){ .size = 4,
					     .class = CLASS_KERNEL_RETURN,
					     .is_beyond_libipt = true };
	if (mode == MODE_64_BIT && (start & 0xff88ff) == 0xa100d5 && code.size >= 11) /* jmpabs */
		return (struct instruction){ .size = 11,
					     .class = CLASS_INDIRECT_JUMP,
					     .is_beyond_libipt = true };
	return (struct instruction){ 0 };
}

static uint8_t head_size_of(const ZydisDecodedInstruction *decoded)
{
	bool is_int = decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && decoded->opcode == 0xcd;

	/* These cannot be known by their head: the last byte of a 3DNow! instruction is its opcode,
	 * and the last byte of an int decides whether it is a system call. */
	if (is_int || decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW ||
	    decoded->mnemonic == ZYDIS_MNEMONIC_UIRET)
		return 0;
	if (decoded->raw.disp.size)
		return decoded->raw.disp.offset;
	return decoded->raw.imm[0].size ? decoded->raw.imm[0].offset : decoded->length;
}

struct instruction instruction_decode(struct span code, uint64_t address, enum cpu_mode mode)
{
	struct instruction result = decode_new_branch(code, mode);
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	if (result.size)
		return result;
	init_decoder(&decoder, mode);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
	if (ZYAN_FAILED(
		    ZydisDecoderDecodeInstruction(&decoder, NULL, code.data, code.size, &decoded)))
		return (struct instruction){ .size = libipt_plain_instruction_size(code, mode) };
	result.size = decoded.length;
	result.head_size = head_size_of(&decoded);
	result.is_beyond_libipt = decoded.mnemonic == ZYDIS_MNEMONIC_UIRET;
	if (decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return result;
	if (decoded.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT)
		result.class = classify_one_byte(&decoded);
	else if (decoded.opcode_map == ZYDIS_OPCODE_MAP_0F)
		result.class = classify_two_byte(&decoded);
	if (instruction_is_direct(result)) {
		result.target = address + result.size + (uint64_t)decoded.raw.imm[0].value.s;
		/* Outside 64-bit mode addresses wrap, which libipt overlooks. */
		result.is_beyond_libipt = mode != MODE_64_BIT && result.target > UINT32_MAX;
		if (result.is_beyond_libipt)
			result.target = (uint32_t)result.target;
	}
	return result;
}

bool instruction_decode_fully(struct span code, enum cpu_mode mode,
			      ZydisDecodedInstruction *decoded,
			      ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT])
{
	ZydisDecoder decoder;

	init_decoder(&decoder, mode);
	return code.size && ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size,
								decoded, operands));
}

void instruction_disassemble(struct span code, uint64_t address, enum cpu_mode mode,
			     struct buffer *text)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisFormatter formatter;
	char line[256] = "(unknown)";

	ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
				  ZYDIS_PADDING_DISABLED);
	if (instruction_decode_fully(code, mode, &decoded, operands))
		ZydisFormatterFormatInstruction(&formatter, &decoded, operands,
						decoded.operand_count_visible, line, sizeof(line),
						address, NULL);
	buffer_printf(text, "%s", line);
}
