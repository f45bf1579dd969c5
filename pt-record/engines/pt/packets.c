#include "pt-record/engines/pt/packets.h"

#include "common/pt/psb.h"

#define UNKNOWN_SIZE SIZE_MAX

/* The payload size of the packet that begins with 0x02 and `opcode`. */
static size_t extended_payload_size(uint8_t opcode, enum raw_packet_kind *kind)
{
	static const struct {
		uint8_t opcode, size;
	} others[] = {
		{ 0x82, PSB_SIZE - 2 }, { 0x23, 0 } /* PSBEND */, { 0x03, 2 } /* CBR */,
		{ 0x73, 5 } /* TMA */,	{ 0x43, 6 } /* PIP */,	  { 0xc8, 5 } /* VMCS */,
		{ 0xf3, 0 } /* OVF */,
	};

	for (size_t i = 0; i < COUNT_OF(others); i++) {
		if (others[i].opcode == opcode)
			return others[i].size;
	}
	*kind = RAW_PACKET_FLOW;
	if ((opcode & 0x1f) == 0x12) /* PTW */
		return opcode & 0x20 ? 8 : 4;
	return opcode == 0xa3 ? 6 : UNKNOWN_SIZE; /* a long TNT */
}

static size_t payload_size(struct cursor *trace, uint8_t header, enum raw_packet_kind *kind)
{
	static const size_t address_sizes[] = { 0, 2, 4, 6, 6, UNKNOWN_SIZE, 8, UNKNOWN_SIZE };

	if (header == 0x02)
		return extended_payload_size(cursor_u8(trace), kind);
	if (!(header & 1)) { /* PAD, or a short TNT */
		*kind = header ? RAW_PACKET_FLOW : RAW_PACKET_OTHER;
		return 0;
	}
	if ((header & 3) == 3) { /* CYC */
		for (bool goes_on = header & 4; goes_on;)
			goes_on = cursor_u8(trace) & 1;
		return 0;
	}
	if (header == 0x19) {
		*kind = RAW_PACKET_TSC;
		return 7;
	}
	if (header == 0x59 || header == 0x99) /* MTC, MODE */
		return 1;
	switch (header & 0x1f) {
	case 0x0d:
		*kind = RAW_PACKET_TIP;
		return address_sizes[header >> 5];
	case 0x11: /* TIP.PGE */
		*kind = RAW_PACKET_FLOW;
		return address_sizes[header >> 5];
	case 0x01: /* TIP.PGD */
	case 0x1d: /* FUP */
		return address_sizes[header >> 5];
	default:
		return UNKNOWN_SIZE;
	}
}

bool raw_packet_next(struct cursor *trace, struct raw_packet *ret)
{
	*ret = (struct raw_packet){ 0 };

	size_t size = payload_size(trace, cursor_u8(trace), &ret->kind);
	const uint8_t *payload = size == UNKNOWN_SIZE ? NULL : cursor_take(trace, size);

	if (!payload || trace->overrun)
		return false;
	memcpy(&ret->payload, payload, min_u64(size, sizeof(ret->payload)));
	return true;
}

bool trace_has_branches(struct span trace)
{
	struct cursor rest = cursor_over(trace);

	for (struct raw_packet packet; raw_packet_next(&rest, &packet);) {
		if (packet.kind == RAW_PACKET_TIP || packet.kind == RAW_PACKET_FLOW)
			return true;
	}
	return !rest.overrun;
}
