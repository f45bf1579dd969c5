#include "pt-decode/pt/flow/libipt_backend.h"

static int read_code(uint8_t *bytes, size_t size, const struct pt_asid *asid, uint64_t address,
		     void *view)
{
	(void)asid;
	return (int)code_view_read(view, address, bytes, size) ?: -pte_nomap;
}

void libipt_backend_drop_decoder(struct libipt_backend *libipt)
{
	pt_insn_free_decoder(TAKE(libipt->decoder));
	libipt->disagrees = false;
}

void libipt_backend_begin(struct libipt_backend *libipt, const struct psb_segment *segment,
			  bool can_read_it)
{
	struct pt_config config = { .size = sizeof(config),
				    .begin = (uint8_t *)segment->bytes.data };

	libipt_backend_drop_decoder(libipt);
	*libipt = (struct libipt_backend){ .view = libipt->view };
	config.end = config.begin + min_u64(segment->bytes.size, segment->size + PSB_LOOKAHEAD);
	libipt->decoder = can_read_it ? pt_insn_alloc_decoder(&config) : NULL;
	if (!libipt->decoder)
		return;
	pt_image_set_callback(pt_insn_get_image(libipt->decoder), read_code, libipt->view);
	libipt->status = pt_insn_sync_set(libipt->decoder, 0);
}

static void read_next(struct libipt_backend *libipt)
{
	libipt->status = libipt_next(libipt->decoder, libipt->status, &libipt->next,
				     &libipt->next_is_interruption);
	libipt->has_next = true;
}

/* Returns false if libipt is not at this instruction. */
static bool run_on_bytes(struct libipt_backend *libipt, uint64_t address,
			 struct instruction instruction, uint64_t *next)
{
	while (!libipt->has_next || libipt->next_is_interruption)
		read_next(libipt);
	if (libipt->next.ip != address || libipt->next.size != instruction.size ||
	    libipt->status < 0)
		return false;
	read_next(libipt);
	*next = libipt->next.ip ?: *next;
	return true;
}

uint64_t libipt_backend_run(struct libipt_backend *libipt, uint64_t address,
			    struct instruction instruction, struct probe_outcome outcome,
			    uint64_t expected)
{
	bool is_compressed = instruction.class == CLASS_RETURN && outcome.kind == PROBE_BIT;
	uint8_t code[INSTRUCTION_MOST_BYTES];
	uint64_t next = expected;

	if (instruction.is_beyond_libipt) {
		libipt_backend_drop_decoder(libipt);
		return expected;
	}
	/* The SDM has every return pop the stack; libipt pops it only for compressed ones. */
	libipt->stacks_may_differ |= instruction.class == CLASS_RETURN && !is_compressed;
	if (libipt->decoder) {
		bool agrees = run_on_bytes(libipt, address, instruction, &next);

		if (agrees && !(is_compressed && libipt->stacks_may_differ && next != expected))
			return next;
		libipt_backend_drop_decoder(libipt);
		libipt->disagrees = !agrees && libipt->status != -pte_eos;
	}
	if (instruction.class < CLASS_JUMP ||
	    (instruction.class >= CLASS_CONDITIONAL && !outcome.kind))
		return expected;
	if (is_compressed)
		outcome = (struct probe_outcome){ PROBE_TARGET, expected };
	struct span bytes = { code, code_view_read(libipt->view, address, code, sizeof(code)) };

	return libipt_probe(bytes, address, code_view_mode(libipt->view, address), outcome, &next)
		       ? next
		       : expected;
}
