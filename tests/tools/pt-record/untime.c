/* Copies raw PT from standard input without its timing packets, but for one TSC straight after each
 * PSB. So the trace can be replayed at another time, on another clock. libipt parses it. */
#include <intel-pt.h>
#include <stdio.h>

#include "common/util/buffer.h"

static bool is_timing(enum pt_packet_type type)
{
	return type == ppt_tsc || type == ppt_tma || type == ppt_mtc || type == ppt_cyc ||
	       type == ppt_cbr;
}

int main(void)
{
	AUTO(buffer_free) struct buffer trace = { 0 };
	struct pt_config config;
	struct pt_packet packet;
	uint64_t offset;

	for (int byte; (byte = getchar()) != EOF;)
		buffer_append(&trace, &(uint8_t){ (uint8_t)byte }, 1);
	pt_config_init(&config);
	config.begin = trace.data;
	config.end = trace.data + trace.size;

	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
	int status = pt_pkt_sync_forward(decoder);

	while (status >= 0 && pt_pkt_get_offset(decoder, &offset) >= 0 &&
	       (status = pt_pkt_next(decoder, &packet, sizeof(packet))) >= 0) {
		if (!is_timing(packet.type))
			fwrite(trace.data + offset, 1, packet.size, stdout);
		if (packet.type == ppt_psb)
			fwrite("\x19\1\1\1\1\1\1\1", 1, 8, stdout);
	}
	pt_pkt_free_decoder(decoder);
	return status != -pte_eos;
}
