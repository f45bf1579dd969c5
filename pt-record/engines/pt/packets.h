/* The little that the recorder needs to know of PT packets, to tell whether tracing works. */
#pragma once

#include "common/util/cursor.h"

enum raw_packet_kind {
	RAW_PACKET_OTHER,
	RAW_PACKET_TSC,
	RAW_PACKET_TIP,
	RAW_PACKET_FLOW, /* any other packet that only traced code gives: TNT, TIP.PGE or PTW */
};

struct raw_packet {
	enum raw_packet_kind kind;
	uint64_t payload; /* of a TSC or a TIP, as far as the packet has it */
};

/* False at the end of the trace, or at bytes that are not a packet. */
bool raw_packet_next(struct cursor *trace, struct raw_packet *ret);
/* False only if the trace, which starts at a packet, surely shows no code running. */
bool trace_has_branches(struct span trace);
