#include "pt-decode/pt/packets/token_reader.h"

#include "common/ptev/events.h"
#include "pt-decode/pt/packets/token_writer.h"

/* What a PSB+ says. */
struct psb_status {
	bool is_whole, has_address, has_mode;
	uint64_t address;
	uint8_t mode;
	uint32_t ratio;
};

void tokens_deinit(struct tokens *tokens)
{
	array_free(&tokens->list);
	timestamps_free(&tokens->timestamps);
	array_free(&tokens->targets);
	array_free(&tokens->async_events);
}

/* A byte gives at most six tokens. The slack covers the last packet and the wide stores. */
static int reserve_round(struct error *err, struct tokens *tokens)
{
	const size_t bytes = ROUND_BYTES + 64;

	if (ARRAY_RESERVE(err, &tokens->list, tokens->list.count + 6 * bytes) < 0 ||
	    timestamps_reserve(err, &tokens->timestamps, bytes) < 0 ||
	    ARRAY_RESERVE(err, &tokens->async_events, tokens->async_events.count + 8) < 0)
		return -1;
	return ARRAY_RESERVE(err, &tokens->targets, tokens->targets.count + bytes);
}

static size_t bytes_read(const struct token_writer *writer)
{
	return (size_t)(writer->packets.bytes.position - writer->segment->bytes.data);
}

static void add_token(struct tokens *tokens, enum token_type type)
{
	tokens->list.items[tokens->list.count++] = type;
}

/* An asynchronous event has a timestamp of its own, so that no time is spread across it. */
static void add_async(struct token_writer *writer, struct async_event async)
{
	if (writer->config->is_untimed)
		writer->clock.stamp = 8 * (writer->segment->offset +
					   min_u64(bytes_read(writer), writer->segment->size));
	writer_add_timestamp(writer);
	add_token(writer->tokens, TOKEN_ASYNC);
	writer->tokens->async_events.items[writer->tokens->async_events.count++] = async;
}

static bool is_flow_packet(enum packet_type type)
{
	return type <= PACKET_CUT || (type >= PACKET_TNT && type <= PACKET_FUP) ||
	       type == PACKET_PSB || type == PACKET_OVF;
}

static enum packet_type next_flow_packet(struct packet_reader ahead)
{
	for (size_t read = 0; cursor_left(&ahead.bytes) && read < PSB_LOOKAHEAD / 2;) {
		struct packet packet = packet_read(&ahead);

		if (is_flow_packet(packet.type))
			return packet.type;
		read += packet.size;
	}
	return cursor_left(&ahead.bytes) ? PACKET_PAD : PACKET_CUT;
}

/* Reads from the PSB to the PSBEND, or to whatever breaks the PSB+ off. */
static struct psb_status read_psb_status(struct token_writer *writer)
{
	struct psb_status status = { 0 };

	packet_read(&writer->packets);
	while (cursor_left(&writer->packets.bytes) && !status.is_whole) {
		struct packet_reader before = writer->packets;
		struct packet packet = packet_read(&writer->packets);

		if (is_flow_packet(packet.type) &&
		    (packet.type != PACKET_FUP || status.has_address)) {
			writer->packets = before;
			status.is_whole = packet.type != PACKET_CUT;
			writer->tokens->needs_newer_libipt = true;
			break;
		}
		writer_take_timing(writer, &packet);
		if (packet.type == PACKET_FUP) {
			status.has_address = packet.detail;
			status.address = packet.payload;
		} else if (packet.type == PACKET_MODE_EXEC) {
			status.has_mode = true;
			status.mode = packet.payload & 3;
		} else if (packet.type == PACKET_CBR) {
			status.ratio = (uint32_t)packet.payload;
		}
		status.is_whole = packet.type == PACKET_PSBEND;
	}
	/* BDM70: a PSB+ just before a TIP.PGE may claim that tracing is on already. */
	if (status.has_address && next_flow_packet(writer->packets) == PACKET_TIP_PGE) {
		status.has_address = false;
		writer->tokens->needs_newer_libipt = true;
	}
	return status;
}

static void take_ratio(struct token_writer *writer, uint32_t ratio)
{
	if (ratio && ratio != writer->ratio)
		add_async(writer, (struct async_event){ .type = ASYNC_FREQUENCY, .value = ratio });
	writer->ratio = ratio ?: writer->ratio;
}

/* Only damage separates a FUP from its TIP. libipt would pair the FUP with a later TIP. */
static void drop_awaited_target(struct token_writer *writer)
{
	writer->tokens->needs_newer_libipt |= writer->awaits_target.type != ASYNC_NOTHING;
	writer->awaits_target.type = ASYNC_NOTHING;
}

static void take_fup(struct token_writer *writer, const struct packet *packet)
{
	struct async_event async = writer->awaits_fup;

	writer->awaits_fup.type = ASYNC_NOTHING;
	async.has_from = packet->detail;
	async.from = packet->payload;
	if (writer->follows_overflow && async.type != ASYNC_PTWRITE && async.type != ASYNC_POWER) {
		/* APL12: the FUP may be a stray one, sent while tracing is off. */
		writer->is_enabled =
			async.has_from && next_flow_packet(writer->packets) != PACKET_TIP_PGE;
		if (writer->is_enabled)
			add_async(writer, (struct async_event){ .type = ASYNC_AT_ADDRESS,
								.has_to = true,
								.to = async.from });
		writer->follows_overflow = !writer->is_enabled;
		if (!async.type || !writer->is_enabled)
			return;
	}
	/* With event tracing, a change of the interrupt flag is a MODE.Exec and a FUP. */
	if (!async.type)
		async.type = writer->follows_mode ? ASYNC_WAYPOINT : ASYNC_INTERRUPT;
	if (async.type != ASYNC_INTERRUPT && async.type != ASYNC_ABORT) {
		writer->tokens->needs_newer_libipt |= async.type == ASYNC_WAYPOINT;
		add_async(writer, async);
	} else if (async.has_from) {
		drop_awaited_target(writer);
		writer->awaits_target = async;
	}
}

static void take_target(struct token_writer *writer, const struct packet *packet)
{
	struct async_event async = writer->awaits_target;
	bool disables = packet->type == PACKET_TIP_PGD || !packet->detail;

	writer->awaits_target.type = ASYNC_NOTHING;
	async.to = packet->payload;
	async.has_to = packet->detail;
	if (packet->type == PACKET_TIP_PGE) {
		add_async(writer, (struct async_event){ .type = ASYNC_ENABLE,
							.has_to = async.has_to,
							.to = async.to });
	} else if (async.type) {
		async.disables = disables;
		add_async(writer, async);
	} else if (disables) {
		add_async(writer, (struct async_event){ .type = ASYNC_DISABLE,
							.has_to = async.has_to,
							.to = async.to });
	} else {
		writer->tokens->targets.items[writer->tokens->targets.count++] = async.to;
		add_token(writer->tokens, TOKEN_TARGET);
	}
	writer->is_enabled = !disables;
	writer->follows_overflow = false;
}

static void take_tnt(struct token_writer *writer, const struct packet *packet)
{
	if (packet->size > 1)
		writer->tokens->first_long_tnt =
			min_u64(writer->tokens->first_long_tnt, writer->tokens->list.count);
	for (unsigned i = packet->detail; i--;)
		add_token(writer->tokens, packet->payload >> i & 1 ? TOKEN_TAKEN : TOKEN_NOT_TAKEN);
	/* SKD010: the FUP after an overflow may be missing. */
	writer->follows_overflow = false;
	drop_awaited_target(writer);
}

static struct async_event async_of(const struct token_writer *writer, const struct packet *packet)
{
	struct async_event async = { .type = ASYNC_POWER, .value = packet->payload };

	switch (packet->type) {
	case PACKET_MWAIT ... PACKET_PWRX:
		async.detail = POWER_MWAIT + (packet->type - PACKET_MWAIT);
		return async;
	case PACKET_EXSTOP:
		async.detail = POWER_STOP;
		return async;
	case PACKET_PIP:
	case PACKET_VMCS:
		return (struct async_event){
			.type = ASYNC_PAGING,
			.is_synchronous = packet->type == PACKET_PIP && !writer->awaits_target.type,
			.value = packet->payload,
			.detail = packet->type == PACKET_VMCS ? 2 : packet->detail
		};
	case PACKET_MNT:
		return (struct async_event){ .type = ASYNC_MAINTENANCE, .value = packet->payload };
	case PACKET_PTW:
		return (struct async_event){ .type = ASYNC_PTWRITE, .value = packet->payload };
	case PACKET_MODE_EXEC:
		return (struct async_event){ .type = ASYNC_MODE, .value = packet->payload & 3 };
	case PACKET_MODE_TSX:
		if (!writer->is_enabled && !writer->follows_overflow)
			return (struct async_event){ .type = ASYNC_NOTHING };
		return (struct async_event){
			.type = packet->payload & 2 ? ASYNC_ABORT : ASYNC_TRANSACTION,
			.detail = packet->payload & 1 ? TRANSACTION_BEGIN : TRANSACTION_COMMIT
		};
	default:
		return (struct async_event){ .type = packet->announces_fup ? ASYNC_WAYPOINT
									   : ASYNC_NOTHING };
	}
}

static void take_side_packet(struct token_writer *writer, const struct packet *packet)
{
	struct async_event async = async_of(writer, packet);

	writer->tokens->needs_newer_libipt |= packet->type >= PACKET_CFE;
	if (async.type && (packet->announces_fup || packet->type == PACKET_MODE_TSX))
		writer->awaits_fup = async;
	else if (async.type)
		add_async(writer, async);
}

/* A PTWRITE or power event is reported even if its FUP never comes. */
static void settle_awaited_fup(struct token_writer *writer)
{
	if (writer->awaits_fup.type == ASYNC_PTWRITE || writer->awaits_fup.type == ASYNC_POWER)
		add_async(writer, writer->awaits_fup);
	writer->awaits_fup.type = ASYNC_NOTHING;
}

/* Returns false where the rest of the segment cannot be read. */
static bool take_packet(struct token_writer *writer, const struct packet *packet)
{
	if (packet->type != PACKET_FUP && packet->type != PACKET_CUT &&
	    (is_flow_packet(packet->type) || packet->type == PACKET_PTW))
		settle_awaited_fup(writer);
	switch (packet->type) {
	case PACKET_PAD:
		/* packet_read reports the junk that an erratum leaves as a longer PAD. */
		writer->tokens->needs_newer_libipt |= packet->size > 1;
		return true;
	case PACKET_TSC ... PACKET_CBR:
		writer_take_timing(writer, packet);
		if (packet->type == PACKET_CBR)
			take_ratio(writer, (uint32_t)packet->payload);
		return true;
	case PACKET_TNT:
		take_tnt(writer, packet);
		break;
	case PACKET_TIP ... PACKET_TIP_PGD:
		take_target(writer, packet);
		break;
	case PACKET_FUP:
		take_fup(writer, packet);
		break;
	case PACKET_OVF:
		add_async(writer, (struct async_event){ .type = ASYNC_OVERFLOW });
		writer->awaits_target.type = ASYNC_NOTHING;
		writer->is_enabled = false;
		writer->follows_overflow = true;
		break;
	case PACKET_CUT:
		return false;
	case PACKET_BAD:
	case PACKET_PSB:
		add_async(writer, (struct async_event){ .type = ASYNC_BAD_PACKET });
		return false;
	default:
		take_side_packet(writer, packet);
	}
	writer->follows_mode = packet->type == PACKET_MODE_EXEC;
	return true;
}

static bool is_in_plain_flow(const struct token_writer *writer)
{
	return !writer->awaits_fup.type && !writer->awaits_target.type &&
	       !writer->follows_overflow && !writer->follows_mode &&
	       !writer->packets.block_item_size && writer->is_enabled;
}

static int read_body(struct error *err, struct token_writer *writer)
{
	struct cursor *bytes = &writer->packets.bytes;

	while (cursor_left(bytes)) {
		if (reserve_round(err, writer->tokens) < 0)
			return -1;
		if (cursor_left(bytes) > 16 && is_in_plain_flow(writer)) {
			const uint8_t *limit =
				bytes->position + min_u64(cursor_left(bytes) - 16, ROUND_BYTES);

			if (writer->config->reads_wide)
				read_wide_packets(writer, limit);
			read_common_packets(writer, limit);
		}
		struct packet packet = packet_read(&writer->packets);

		if (packet.type == PACKET_CUT &&
		    writer->segment->size < writer->segment->bytes.size)
			packet.type = PACKET_BAD;
		if (!take_packet(writer, &packet))
			break;
	}
	return reserve_round(err, writer->tokens);
}

static void read_next_psb(struct token_writer *writer)
{
	writer->packets.bytes = cursor_over(writer->segment->bytes);
	cursor_take(&writer->packets.bytes, writer->segment->size);
	settle_awaited_fup(writer);
	struct psb_status status = read_psb_status(writer);

	/* Because of BDM70, the address is in doubt until the packet after the PSB+ is
	 * available. */
	if (!status.is_whole ||
	    (!writer->is_enabled && next_flow_packet(writer->packets) == PACKET_CUT))
		return;
	add_async(writer, (struct async_event){ .type = ASYNC_NEXT_PSB,
						.has_to = status.has_address,
						.to = status.address });
	take_ratio(writer, status.ratio);
}

int tokens_read(struct error *err, struct tokens *tokens, const struct trace_config *config,
		const struct psb_segment *segment, uint64_t earliest_tsc)
{
	struct token_writer writer = {
		.tokens = tokens,
		.config = config,
		.segment = segment,
		.packets = { .bytes = cursor_over(
				     (struct span){ segment->bytes.data, segment->size }),
			     .errata = config->errata },
		.clock = { .config = config->clock, .reference = segment->reference_tsc },
	};

	tokens->list.count = tokens->timestamps.count = tokens->targets.count =
		tokens->async_events.count = 0;
	tokens->first_long_tnt = SIZE_MAX;
	tokens->needs_newer_libipt = false;
	if (reserve_round(err, tokens) < 0)
		return -1;
	tokens->timestamps.tsc[0] = tokens->timestamps.token_index[0] =
		tokens->timestamps.cycles[0] = 0;
	tokens->timestamps.count = 1;
	struct psb_status status = read_psb_status(&writer);

	if (!writer.clock.last_tsc)
		writer.clock.stamp = earliest_tsc;
	tokens->first_ratio = writer.ratio = status.ratio;
	writer.is_enabled = status.has_address;
	add_async(&writer,
		  (struct async_event){ .type = status.has_mode ? ASYNC_MODE : ASYNC_NOTHING,
					.value = status.mode });
	if (status.has_address)
		add_async(&writer, (struct async_event){ .type = ASYNC_AT_ADDRESS,
							 .has_to = true,
							 .to = status.address });
	if (read_body(err, &writer) < 0)
		return -1;
	if (segment->size < segment->bytes.size)
		read_next_psb(&writer);
	add_async(&writer, (struct async_event){ .type = ASYNC_END });
	/* Interpolation needs a timestamp after the last token. */
	writer_add_timestamp(&writer);
	return 0;
}
