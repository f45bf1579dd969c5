/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/instrument.h"

#include <libvex_guest_amd64.h>
#include <pub_tool_libcprint.h>

#include "pt-record/engines/valgrind/tool/channel.h"
#include "pt-record/engines/valgrind/tool/code.h"
#include "pt-record/engines/valgrind/tool/options.h"
#include "pt-record/engines/valgrind/tool/packets.h"
#include "pt-record/engines/valgrind/tool/stack_switches.h"
#include "pt-record/engines/valgrind/tool/threads.h"
#include "pt-record/engines/valgrind/tool/triggers.h"

#define PAUSE_TICKS 128 /* about what the instruction takes on a recent CPU */

enum branch_kind {
	NOT_A_BRANCH, /* or one with no packet: a direct jump, a call to the next instruction */
	CONDITIONAL,
	DIRECT_CALL,
	INDIRECT_CALL,
	INDIRECT_JUMP,
	RETURN,
	SOFTWARE_INTERRUPT,
};

struct translation {
	IRSB *out;
	ULong uncounted; /* instructions that the clock does not include yet */
	Addr address, next_address; /* of the current instruction */
	enum branch_kind kind;
	Bool loads_stack_pointer; /* the next write of RSP may be a stack switch */
	Bool enters_fiber; /* it is one */
};

#define CALL(translation, function, ...) \
	add_call(translation, #function, function, (IRExpr *[]){ __VA_ARGS__, NULL })

static Bool is_prefix(UChar byte)
{
	return (byte & 0xf0) == 0x40 || (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 ||
	       byte == 0xf0 || byte == 0xf2 || byte == 0xf3;
}

static enum branch_kind classify(const UChar *code, UInt size)
{
	for (; size > 1 && is_prefix(*code); size--)
		code++;
	if (size == 0)
		return NOT_A_BRANCH;
	switch (code[0]) {
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return CONDITIONAL;
	case 0x0f:
		return (code[1] & 0xf0) == 0x80 ? CONDITIONAL : NOT_A_BRANCH;
	case 0xe8:
		return code[1] | code[2] | code[3] | code[4] ? DIRECT_CALL : NOT_A_BRANCH;
	case 0xc2:
	case 0xc3:
		return RETURN;
	case 0xcc:
	case 0xcd:
		return SOFTWARE_INTERRUPT;
	case 0xff:
		if ((code[1] >> 3 & 7) == 2)
			return INDIRECT_CALL;
		return (code[1] >> 3 & 7) == 4 ? INDIRECT_JUMP : NOT_A_BRANCH;
	default:
		return NOT_A_BRANCH;
	}
}

static IRExpr *constant(ULong value)
{
	return IRExpr_Const(IRConst_U64(value));
}

static IRExpr *assign(struct translation *translation, IRExpr *value)
{
	IRTemp temporary = newIRTemp(translation->out->tyenv, Ity_I64);

	addStmtToIRSB(translation->out, IRStmt_WrTmp(temporary, value));
	return IRExpr_RdTmp(temporary);
}

/* The function's first argument is the count of instructions; `arguments` are the others. */
static void add_call(struct translation *translation, const HChar *name, void *function,
		     IRExpr **arguments)
{
	IRExpr **all = mkIRExprVec_4(constant(translation->uncounted), NULL, NULL, NULL);

	for (UInt i = 0; arguments[i]; i++)
		all[i + 1] = arguments[i];
	addStmtToIRSB(translation->out, IRStmt_Dirty(unsafeIRDirty_0_N(0, name, function, all)));
	translation->uncounted = 0;
}

static void advance_clock(struct translation *translation)
{
	if (!translation->uncounted)
		return;
	IRExpr *address = constant((Addr)&thread_clock);
	IRExpr *before = assign(translation, IRExpr_Load(Iend_LE, Ity_I64, address));
	IRExpr *sum = IRExpr_Binop(Iop_Add64, before, constant(translation->uncounted));

	addStmtToIRSB(translation->out, IRStmt_Store(Iend_LE, address, assign(translation, sum)));
	translation->uncounted = 0;
}

static void software_interrupt(ULong instructions, Addr from)
{
	(void)from;
	thread_clock += instructions;
	trace_enter_kernel();
}

/* Valgrind runs its own code in place of the vsyscall page. */
static void redirected(ULong instructions, Addr from, Addr to)
{
	thread_clock += instructions;
	trace_interrupt(from);
	trace_resume(to);
}

static void not_understood(ULong instructions, Addr address)
{
	const UChar *code = (const UChar *)address;

	thread_clock += instructions;
	if (code[0] == 0x0f && (code[1] == 0x0b || code[1] == 0xb9 || code[1] == 0xff))
		return; /* ud2, ud1 and ud0 are meant to fault */
	VG_(printf)("pt-record: the software engine cannot run the instruction at %#lx ", address);
	VG_(printf)("(AVX-512 or PTWRITE, perhaps), so the program gets SIGILL\n");
}

static void instrument_exit(struct translation *translation, const IRStmt *exit)
{
	if (exit->Ist.Exit.jk != Ijk_Boring)
		return;
	if (translation->kind != CONDITIONAL) {
		advance_clock(translation);
		return;
	}
	IRExpr *taken = assign(translation, IRExpr_Unop(Iop_1Uto64, exit->Ist.Exit.guard));

	if (exit->Ist.Exit.dst->Ico.U64 == translation->next_address)
		taken = assign(translation, IRExpr_Binop(Iop_Xor64, taken, constant(1)));
	CALL(translation, trace_conditional, constant(translation->address), taken);
	translation->kind = NOT_A_BRANCH;
}

static void instrument_put(struct translation *translation, const IRStmt *put)
{
	Int rsp = offsetof(VexGuestAMD64State, guest_RSP);
	Int r14 = offsetof(VexGuestAMD64State, guest_R14);

	/* VEX drops the instruction's own write if a push follows at once. */
	if (!translation->loads_stack_pointer || put->Ist.Put.offset != rsp)
		return;

	IRExpr *from = assign(translation, IRExpr_Get(rsp, Ity_I64));

	if (translation->enters_fiber)
		CALL(translation, fiber_entered, from, put->Ist.Put.data);
	else
		CALL(translation, stack_pointer_loaded, from, put->Ist.Put.data,
		     assign(translation, IRExpr_Get(r14, Ity_I64)));
	translation->loads_stack_pointer = translation->enters_fiber = False;
}

/* `target` is where the block goes from this instruction. */
static void finish_instruction(struct translation *translation, IRExpr *target)
{
	IRExpr *from = constant(translation->address), *next = constant(translation->next_address);

	switch (translation->kind) {
	case NOT_A_BRANCH:
		break;
	case CONDITIONAL:
		CALL(translation, trace_conditional, from, constant(!eqIRAtom(target, next)));
		break;
	case DIRECT_CALL:
		CALL(translation, trace_direct_call, from, next);
		break;
	case INDIRECT_CALL:
		CALL(translation, trace_indirect_call, from, target, next);
		break;
	case INDIRECT_JUMP:
		CALL(translation, trace_indirect_jump, from, target);
		break;
	case RETURN:
		if (options.time_calls)
			CALL(translation, trigger_check_return, from, target);
		else
			CALL(translation, trace_return, from, target);
		break;
	case SOFTWARE_INTERRUPT:
		CALL(translation, software_interrupt, from);
		break;
	}
}

static void begin_instruction(struct translation *translation, Addr address, UInt size)
{
	translation->address = address;
	translation->next_address = address + size;
	translation->kind = classify((const UChar *)address, size);
	translation->loads_stack_pointer |= loads_stack_pointer((const UChar *)address, size);
	translation->enters_fiber |= enters_fiber((const UChar *)address, size);
	if (triggers_contain(address))
		CALL(translation, trigger_reached, constant(address));
	translation->uncounted++;
}

IRSB *instrument(VgCallbackClosure *closure, IRSB *block, const VexGuestLayout *layout,
		 const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
		 IRType host_word)
{
	(void)layout, (void)host, (void)guest_word, (void)host_word;
	if (!channel_is_open())
		return block;

	struct translation translation = { .out = deepCopyIRSBExceptStmts(block) };

	trace_select(closure->tid);
	for (UInt i = 0; i < extents->n_used; i++)
		code_will_run(extents->base[i], extents->len[i]);
	for (Int i = 0; i < block->stmts_used; i++) {
		IRStmt *statement = block->stmts[i];

		if (statement->tag == Ist_IMark) {
			Addr address = statement->Ist.IMark.addr;

			if (!translation.address && closure->nraddr != address)
				CALL(&translation, redirected, constant(closure->nraddr),
				     constant(address));
			finish_instruction(&translation, constant(address));
			begin_instruction(&translation, address, statement->Ist.IMark.len);
		} else if (statement->tag == Ist_Exit) {
			instrument_exit(&translation, statement);
		} else if (statement->tag == Ist_Put) {
			instrument_put(&translation, statement);
		}
		addStmtToIRSB(translation.out, statement);
	}
	if (block->jumpkind == Ijk_NoDecode)
		CALL(&translation, not_understood, constant(translation.address));
	else
		finish_instruction(&translation, block->next);
	if (block->jumpkind == Ijk_Yield)
		translation.uncounted += PAUSE_TICKS;
	advance_clock(&translation);
	return translation.out;
}
