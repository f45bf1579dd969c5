#include "pt-decode/code/libipt_probe.h"

#include "common/util/cursor.h"

DEFINE_CLEANUP(struct pt_insn_decoder *, pt_insn_free_decoder)
DEFINE_CLEANUP(struct pt_encoder *, pt_free_encoder)

struct probed_code {
	struct span code;
	uint64_t address;
};

static int read_probed_code(uint8_t *bytes, size_t size, const struct pt_asid *asid,
			    uint64_t address, void *context)
{
	const struct probed_code *probed = context;
	struct cursor code = cursor_over(probed->code);

	(void)asid;
	cursor_take(&code, address - probed->address);
	size = min_u64(size, cursor_left(&code));
	cursor_read(&code, bytes, size);
	return size ? (int)size : -pte_nomap;
}

int libipt_next(struct pt_insn_decoder *decoder, int status, struct pt_insn *instruction,
		bool *interrupted)
{
	struct pt_event event;

	*instruction = (struct pt_insn){ 0 };
	*interrupted = false;
	while (status >= 0 && (status & pts_event_pending)) {
		status = pt_insn_event(decoder, &event, sizeof(event));
		if (status < 0)
			break;
		if (event.type == ptev_async_branch)
			instruction->ip = event.variant.async_branch.from;
		else if (event.type == ptev_async_disabled)
			instruction->ip = event.variant.async_disabled.at;
		else if (event.type != ptev_overflow && event.type != ptev_disabled)
			continue;
		*interrupted = true;
		return status;
	}
	return status < 0 ? status : pt_insn_next(decoder, instruction, sizeof(*instruction));
}

static void encode_trace(struct pt_encoder *encoder, uint64_t address, enum cpu_mode mode,
			 struct probe_outcome outcome)
{
	struct pt_packet packets[] = {
		{ .type = ppt_psb },
		{ .type = ppt_mode,
		  .payload.mode = { pt_mol_exec, .bits.exec = { .csl = mode == MODE_64_BIT,
								.csd = mode == MODE_32_BIT } } },
		{ .type = ppt_fup, .payload.ip = { pt_ipc_full, address } },
		{ .type = ppt_psbend },
		{ .type = ppt_tnt_8,
		  .payload.tnt = { 1, outcome.kind == PROBE_BIT && outcome.value } },
		/* More trace, so that libipt goes on to the next instruction. */
		{ .type = ppt_tnt_8, .payload.tnt = { 1, 0 } },
	};

	if (outcome.kind == PROBE_TARGET)
		packets[4] = (struct pt_packet){ .type = ppt_tip,
						 .payload.ip = { pt_ipc_full, outcome.value } };
	for (size_t i = 0; i < COUNT_OF(packets); i++)
		pt_enc_next(encoder, &packets[i]);
}

static size_t probe(struct span code, uint64_t address, enum cpu_mode mode,
		    struct probe_outcome outcome, uint64_t *next_address, enum pt_insn_class *class)
{
	uint8_t trace[64] = { 0 };
	struct pt_config config = { .size = sizeof(config),
				    .begin = trace,
				    .end = trace + sizeof(trace) };
	struct probed_code probed = { code, address };
	AUTO(pt_free_encoderp) struct pt_encoder *encoder = pt_alloc_encoder(&config);
	AUTO(pt_insn_free_decoderp)
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
	struct pt_insn first, second;
	bool interrupted;

	if (!encoder || !decoder)
		return 0;
	encode_trace(encoder, address, mode, outcome);
	pt_image_set_callback(pt_insn_get_image(decoder), read_probed_code, &probed);
	int status = libipt_next(decoder, pt_insn_sync_set(decoder, 0), &first, &interrupted);

	if (status < 0)
		return 0;
	/* This may fail because there is no code at the next address, but it still reports that
	 * address. */
	libipt_next(decoder, status, &second, &interrupted);
	*next_address = second.ip;
	*class = first.iclass;
	return first.size;
}

size_t libipt_probe(struct span code, uint64_t address, enum cpu_mode mode,
		    struct probe_outcome outcome, uint64_t *next_address)
{
	enum pt_insn_class class;

	return probe(code, address, mode, outcome, next_address, &class);
}

uint8_t libipt_plain_instruction_size(struct span code, enum cpu_mode mode)
{
	enum pt_insn_class class = ptic_error;
	uint64_t next_address;
	size_t size = probe(code, 0x1000, mode, (struct probe_outcome){ PROBE_NOTHING, 0 },
			    &next_address, &class);

	return class == ptic_other ? (uint8_t)size : 0;
}
