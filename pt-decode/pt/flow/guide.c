#include "pt-decode/pt/flow/guide.h"

static int read_code(uint8_t *bytes, size_t size, const struct pt_asid *asid, uint64_t address,
		     void *view)
{
	(void)asid;
	return (int)code_view_read(view, address, bytes, size) ?: -pte_nomap;
}

void guide_leave_bytes(struct guide *guide)
{
	pt_insn_free_decoder(TAKE(guide->decoder));
	guide->lost_its_way = false;
}

void guide_begin(struct guide *guide, const struct slice *slice, bool can_read_it)
{
	struct pt_config config = { .size = sizeof(config), .begin = (uint8_t *)slice->bytes.data };

	guide_leave_bytes(guide);
	*guide = (struct guide){ .view = guide->view };
	config.end = config.begin + min_u64(slice->bytes.size, slice->size + PSB_LOOKAHEAD);
	guide->decoder = can_read_it ? pt_insn_alloc_decoder(&config) : NULL;
	if (!guide->decoder)
		return;
	pt_image_set_callback(pt_insn_get_image(guide->decoder), read_code, guide->view);
	guide->status = pt_insn_sync_set(guide->decoder, 0);
}

static void read_next(struct guide *guide)
{
	guide->status = libipt_next(guide->decoder, guide->status, &guide->next,
				    &guide->next_is_interruption);
	guide->has_next = true;
}

/* Returns false if libipt is not at this instruction. */
static bool run_on_bytes(struct guide *guide, uint64_t address, struct instruction instruction,
			 uint64_t *next)
{
	while (!guide->has_next || guide->next_is_interruption)
		read_next(guide);
	if (guide->next.ip != address || guide->next.size != instruction.size || guide->status < 0)
		return false;
	read_next(guide);
	*next = guide->next.ip ?: *next;
	return true;
}

uint64_t guide_run(struct guide *guide, uint64_t address, struct instruction instruction,
		   struct probe_outcome outcome, uint64_t expected)
{
	bool is_compressed = instruction.class == CLASS_RETURN && outcome.kind == PROBE_BIT;
	uint8_t code[INSTRUCTION_MOST_BYTES];
	uint64_t next = expected;

	if (instruction.is_beyond_libipt) {
		guide_leave_bytes(guide);
		return expected;
	}
	/* The SDM has every return pop the stack; libipt pops it only for compressed ones. */
	guide->stacks_may_differ |= instruction.class == CLASS_RETURN && !is_compressed;
	if (guide->decoder) {
		bool is_on_track = run_on_bytes(guide, address, instruction, &next);

		if (is_on_track && !(is_compressed && guide->stacks_may_differ && next != expected))
			return next;
		guide_leave_bytes(guide);
		guide->lost_its_way = !is_on_track && guide->status != -pte_eos;
	}
	if (instruction.class < CLASS_JUMP ||
	    (instruction.class >= CLASS_CONDITIONAL && !outcome.kind))
		return expected;
	if (is_compressed)
		outcome = (struct probe_outcome){ PROBE_TARGET, expected };
	struct span bytes = { code, code_view_read(guide->view, address, code, sizeof(code)) };

	return libipt_probe(bytes, address, code_view_mode(guide->view, address), outcome, &next)
		       ? next
		       : expected;
}
